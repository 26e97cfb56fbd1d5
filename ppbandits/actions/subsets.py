"""An action set that is listed in full."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ppbandits.actions.components import KernelSolver, members, stable_text
from ppbandits.actions.ordering import ROUNDING, cheapest
from ppbandits.actions.protocol import USUAL, ActionSet, Constraints, Solver
from ppbandits.actions.structure import Structure
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream, Struct, kernel, struct


class Subsets(ActionSet):
    """An action is one of the listed tuples of labels, in the order listed."""

    def __init__(self, subsets: Iterable[Any]) -> None:
        self.subsets = tuple(
            # A Python set's order differs between processes.
            tuple(
                sorted(subset, key=stable_text)
                if isinstance(subset, set | frozenset)
                else members(subset)
            )
            for subset in members(subsets)
        )
        if not any(self.subsets):
            raise ActionError("Subsets lists no component; give it at least one tuple of labels")

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return SubsetsSolver(self.subsets, labels, minimize)


@struct
class BestListed(Struct):
    """Subset `row` is `components[starts[row]:starts[row + 1]]`. The last three are scratch."""

    sign: float
    starts: Ints
    components: Ints
    totals: Floats
    sizes: Floats
    noise: Floats

    @classmethod
    def of(cls, choices: Sequence[Sequence[int]], sign: float, components: int) -> BestListed:
        starts = np.cumsum([0, *map(len, choices)])
        scratch = np.zeros(len(choices)), np.zeros(len(choices)), np.zeros(components)
        return cls(sign, starts, np.fromiter(chain(*choices), np.int64), *scratch)

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        starts, components, totals, sizes = self.starts, self.components, self.totals, self.sizes
        best, least = -1, np.inf
        for row in range(len(totals)):
            total = size = 0.0
            for place in range(starts[row], starts[row + 1]):
                total += scores[components[place]]
                size += abs(scores[components[place]])
            totals[row], sizes[row] = self.sign * total, size
            if totals[row] < least:
                best, least = row, totals[row]
        if not abs(least) < np.inf:
            return -1
        tied = 0
        for row in range(len(totals)):
            within = totals[row] - least - ROUNDING * (sizes[row] + sizes[best]) <= 0
            totals[row] = 0.0 if within else np.inf
            tied += within
        if tied > 1:
            # Whole numbers sum exactly, so two orders of one subset tie again and share its chance.
            for index in range(len(scores)):
                self.noise[index] = int(stream.generator.random() * 2.0**32) - 2.0**31
            for row in range(len(totals)):
                for place in range(starts[row], starts[row + 1]):
                    totals[row] += self.noise[components[place]]
            best = cheapest(totals, 1.0, stream)
        for place in range(starts[best], starts[best + 1]):
            out[place - starts[best]] = components[place]
        return starts[best + 1] - starts[best]


class SubsetsSolver(KernelSolver):
    def __init__(self, subsets: Sequence[tuple[Any, ...]], labels: Labels, minimize: bool) -> None:
        super().__init__(labels, minimize, max(map(len, subsets)))
        self.structure = Structure(compiled=True, ordered=True)
        self._choices = list(dict.fromkeys(tuple(map(labels.find, subset)) for subset in subsets))
        for choice in self._choices:
            super().check(np.array(choice, np.int64), USUAL)
        self._sets = set(map(frozenset, self._choices))
        self.kernel = BestListed.of(self._choices, self.sign, len(labels))

    def _open_choices(self, constraints: Constraints) -> list[tuple[int, ...]]:
        usable = set(self.open_components(constraints).tolist())
        choices = list(filter(usable.issuperset, self._choices))
        if not choices:
            raise ActionError("no listed subset is wholly available; make more available")
        return choices

    def failure(self, scores: Floats, constraints: Constraints) -> ActionError:
        self._open_choices(constraints)
        return super().failure(scores, constraints)

    def check(self, choice: Ints, constraints: Constraints) -> None:
        super().check(choice, constraints)
        if frozenset(choice.tolist()) not in self._sets:
            raise ActionError(f"{self.name(choice)!r} is not one of the listed subsets")

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        return self.rows(self._open_choices(constraints), limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        return float(np.log(len(self._open_choices(constraints))))

    def describe(self) -> str:
        return f"one of {len(self._choices):,} listed subsets of {len(self.labels):,} components"

    def identity(self) -> str:
        return self.fingerprint("subsets", sorted(self._choices))
