"""All that was seen, in the form that the compiled density reads. A table never changes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.reductions.folded import FoldedRows
from ppbandits.inference.reductions.pooled import PooledRows
from ppbandits.inference.reductions.summarised import add_summaries, discounted, summarised
from ppbandits.model.density.factors import pack
from ppbandits.model.density.posterior import Density
from ppbandits.model.density.predictors import LinearTerm
from ppbandits.model.density.sufficient_statistics import STATISTICS

_FIRST_PIECE = 256
_NO_INTS: Ints = np.empty(0, dtype=np.int64)


class Table(NamedTuple):
    density: Density
    statistics: Floats  # the weight of the prior knowledge, then the entries' summary statistics
    parts: tuple[Any, ...]  # `FoldedRows` or `PooledRows`, for each outcome that has no summary
    floats: Floats
    ints: Ints

    @classmethod
    def of(cls, density: Density, statistics: Floats, parts: tuple[Any, ...]) -> Table:
        if not parts:
            return cls(density, statistics, parts, statistics, _NO_INTS)
        return cls(density, statistics, parts, *pack(statistics, [part.packed() for part in parts]))

    @classmethod
    def empty(cls, density: Density, prior_terms: float = 0.0) -> Table:
        parts = tuple(
            FoldedRows.empty(term) if isinstance(term, LinearTerm) else PooledRows.empty(term)
            for term in density.listed
        )
        statistics = np.append(prior_terms, np.zeros(STATISTICS * len(density.kinds)))
        return cls.of(density, statistics, parts)

    @classmethod
    def from_rows(cls, density: Density, rows: Rows) -> Table:
        empty, weights = cls.empty(density), np.repeat(rows.weights, np.diff(rows.starts))
        statistics = summarised(density, empty.statistics, rows.indices, rows.values, weights)
        parts = tuple(part.plus(part.read(part.term.term.factors(rows)[0])) for part in empty.parts)
        return cls.of(density, statistics, parts)

    def with_row(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> Table:
        """Add one row, of which the first `known` entries were added before."""
        density, statistics = self.density, self.statistics
        if len(self.parts) < len(density.spec.outcomes.names):
            fresh = (indices[known:], values[known:]) if known else (indices, values)
            statistics = summarised(density, statistics, *fresh, np.array([weight]))
        row = indices, values, inputs, weight, known
        parts = [part.plus(part.read(part.term.term.factors_of_row(*row))) for part in self.parts]
        return Table.of(density, statistics, tuple(parts))

    @property
    def can_weigh(self) -> bool:
        """Whether every outcome has a compiled likelihood of its own, for `weigh`."""
        terms = self.density.listed
        return len(terms) == len(self.density.spec.outcomes.names) and all(
            isinstance(term, LinearTerm) or term.likelihood for term in terms
        )

    def weigh(self, thetas: Floats, *row: Any) -> Floats:
        """Return the log likelihood of a row as `with_row` takes it, under each θ."""
        each = [part.weigh(part.term.term.factors_of_row(*row), thetas) for part in self.parts]
        return sum(each[1:], each[0])

    def load_kernels(self) -> None:
        self.joined(self)
        for part in self.parts:
            if isinstance(part, FoldedRows):
                part.load_kernels()

    def joined(self, other: Table, power: float = 1.0) -> Table:
        """Add `other`, with its weights multiplied by `power`."""
        statistics = self.statistics.copy()
        add_summaries(statistics, other.statistics, power, self.density.kinds)
        # A tempered row may have almost no weight, but it still rules some points out.
        parts = tuple(
            old.plus((new.scaled(power) if power != 1 else new).rows(), tidy=power >= 1)
            for old, new in zip(self.parts, other.parts, strict=True)
        )
        return Table.of(self.density, statistics, parts)

    def discounted(self, factor: float) -> Table:
        statistics = discounted(self.statistics, factor)
        return Table.of(self.density, statistics, tuple(part.scaled(factor) for part in self.parts))

    def pieces(self, rng: np.random.Generator) -> Iterator[Table]:
        """Split at random into growing pieces, so that most of the tempering reads few rows."""
        rows = [part.rows() for part in self.parts]
        total, empty = sum(own.size for own in rows), Table.empty(self.density).parts
        many = total > 2 * _FIRST_PIECE
        lots = [rng.random(own.size) * total if many else np.zeros(own.size) for own in rows]
        statistics, low, high = self.statistics, 0, _FIRST_PIECE if many else total + 1
        while low < total or not low:
            chosen = [(lot >= low) & (lot < high) for lot in lots]
            parts = tuple(
                part.plus(own.take(lot), tidy=False)
                for part, own, lot in zip(empty, rows, chosen, strict=True)
            )
            yield Table.of(self.density, statistics, parts)
            statistics, low, high = np.zeros_like(statistics), high, 4 * high

    @property
    def arrays(self) -> tuple[Any, ...]:
        """What the compiled density takes after the point and the centring."""
        return self.floats, self.ints

    @property
    def has_prior_terms(self) -> bool:
        return bool(self.statistics[0])

    @property
    def size(self) -> int:
        """How many rows an evaluation reads."""
        return sum(part.size for part in self.parts)

    @property
    def is_stale(self) -> bool:
        """Whether `refitted` is due."""
        return bool(self.parts) and any(part.is_stale for part in self.parts)

    def refitted(self, thetas: Floats) -> tuple[Table, bool]:
        """Compress all rows anew, for some dozens of draws from this table's posterior.

        Also return whether that posterior was right. If not, sample again and repeat.
        """
        found = [part.refitted(thetas) if part.is_stale else (part, True) for part in self.parts]
        parts, were_right = zip(*found, strict=True)
        return Table.of(self.density, self.statistics, parts), all(were_right)

    def state(self) -> dict[str, Any]:
        arrays = {"statistics": self.statistics}
        for place, part in enumerate(self.parts):
            arrays |= {f"rows{place}_{name}": np.asarray(v) for name, v in part.state().items()}
        return arrays

    def restored(self, state: Mapping[str, Any]) -> Table:
        def own(prefix: str) -> dict[str, Any]:
            names = (name for name in state if name.startswith(prefix))
            return {name.removeprefix(prefix): np.array(state[name], order="C") for name in names}

        parts = tuple(part.restored(own(f"rows{at}_")) for at, part in enumerate(self.parts))
        return Table.of(self.density, np.array(state["statistics"]), parts)
