"""Rows that are listed: equal ones merge, and values that lie close together are pooled.

Within a bin, two weighted values with the same first three moments stand for all the others
(Gauss's rule). That is exact for a Normal, and for other outcomes its error is measured.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.reductions.archive import FEW_ROWS, GROWTH, Archive, matter
from ppbandits.inference.reductions.linear_rows import distinct_rows
from ppbandits.inference.reductions.sites import TOLERANCE
from ppbandits.model.density.factors import Factors, concatenate
from ppbandits.model.density.listed import ListedTerm

_MOVED = 0.3  # an sd of the change in log density that the sampler follows without a warm-up
_MAX_HALVINGS = 12


class PooledRows(NamedTuple):
    """One outcome's observations. It never changes, so that keeping it undoes later calls."""

    term: ListedTerm
    live: Factors
    settled: int = 0  # how many of the live rows were there at the last merge
    pooled: Archive = Archive()  # what the settled rows stand for, unless that is exact
    width: float = 0.0  # of a bin; 0 where nothing is pooled
    weight: float = 0.0  # of the rows since the refit
    due: float = 0.0  # the weight at which the next refit is due

    @classmethod
    def empty(cls, term: ListedTerm) -> PooledRows:
        return cls(term, term.term.nothing, width=np.inf if term.pools_exactly else 0.0)

    @property
    def size(self) -> int:
        return self.live.size

    @property
    def is_stale(self) -> bool:
        many = self.width or self.settled >= max(FEW_ROWS, 4 * len(self.live.covariates))
        return self.term.likelihood is not None and bool(many) and self.weight >= self.due

    def read(self, factors: Factors) -> Factors:
        return factors

    def weigh(self, factors: Factors, thetas: Floats) -> Floats:
        """Return the weighted log likelihood of a few new `factors` under each θ."""
        assert self.term.likelihood is not None
        return self.term.likelihood(thetas, factors)

    def rows(self) -> Factors:
        if not self.pooled.chunks:
            # A late part of a vector takes back its earlier part, and the two must stay together.
            return merge(self.live) if self.live.weights.min(initial=0) < 0 else self.live
        return concatenate([*self.pooled.read(), self.live.take(slice(self.settled, None))])

    def plus(self, rows: Factors, *, tidy: bool = True) -> PooledRows:
        live = concatenate([self.live, rows])
        after = self._replace(live=live, weight=self.weight + rows.weights.sum())
        # Merging sorts the rows, so it waits until their number has grown by a fixed share.
        if not tidy or live.size <= 1.125 * self.settled + (FEW_ROWS / 4 if self.width else 8):
            return after
        if self.pooled.chunks:
            after = after._replace(pooled=self.pooled.plus(live.take(slice(self.settled, None))))
        live = pool(merge(live), self.width, self.term)
        return after._replace(live=live, settled=live.size)

    def scaled(self, factor: float) -> PooledRows:
        live = self.live.scaled(factor)
        kept = live.weights != 0  # 0 would turn an impossible row's -inf into NaN
        return self._replace(
            live=live if kept.all() else live.take(kept),
            settled=int(kept[: self.settled].sum()),
            pooled=self.pooled.scaled(factor),
            weight=self.weight * factor,
            due=self.due * factor,
        )

    def refitted(self, thetas: Floats) -> tuple[PooledRows, bool]:
        """Find the widest bins that change the log likelihood too little to matter."""
        term, rows = self.term, merge(self.rows())
        assert term.likelihood is not None
        exact, weight = term.likelihood(thetas, rows), rows.weights.sum()
        after = PooledRows(term, rows, rows.size, due=weight)
        spread = np.ptp(np.nan_to_num(term.scale_of(rows.values), neginf=0))
        widths = min(2 * self.width or np.inf, spread) / 2.0 ** np.arange(_MAX_HALVINGS)
        with np.errstate(all="ignore"):
            for width in (np.inf, *widths) if self.width in (0, np.inf) else widths:
                live = pool(rows, width, term)
                if live.size > 0.75 * rows.size:
                    break
                if (error := np.std(term.likelihood(thetas, live) - exact)) <= TOLERANCE:
                    # Where one bin is exact, only a change in the posterior's form could matter.
                    due = max(GROWTH * weight, FEW_ROWS) if error > 1e-6 else 4 * weight
                    after = PooledRows(term, live, live.size, Archive().plus(rows), width, due=due)
                    break
            was_right = np.std(term.likelihood(thetas, self.live) - exact) <= _MOVED
        return (
            (after, True)
            if was_right
            else (after._replace(due=0.0 if after.width else weight), False)
        )

    def packed(self) -> tuple[list[Any], list[Any]]:
        return self.live.packed()

    def state(self) -> dict[str, Any]:
        tables = {"live": self.live} | {f"pooled{at}": c for at, c in enumerate(self.pooled.chunks)}
        arrays = {
            f"{name}_{part}": array
            for name, factors in tables.items()
            for part, array in factors._asdict().items()
        }
        return (
            arrays
            | {name: getattr(self, name) for name in _NUMBERS}
            | {"factors": self.pooled.factors}
        )

    def restored(self, state: Mapping[str, Any]) -> PooledRows:
        def table(name: str) -> Factors:
            return Factors(*(state[f"{name}_{part}"] for part in Factors._fields))

        chunks = tuple(table(f"pooled{at}") for at in range(len(state["factors"])))
        numbers = {name: state[name].item() for name in _NUMBERS}
        return PooledRows(
            self.term, table("live"), pooled=Archive(chunks, state["factors"]), **numbers
        )


_NUMBERS = "settled", "width", "weight", "due"


def merge(factors: Factors) -> Factors:
    """Add up the weights of equal rows, and drop those that have almost none."""
    first_givens, group_of = distinct_rows(factors.covariates)
    groups = group_of[factors.groups]
    first, factor_of = distinct_rows(np.column_stack([groups, factors.entries, factors.values]))
    weights = np.bincount(factor_of, factors.weights, len(first)).astype(np.float64)
    covariates = factors.covariates[first_givens]
    merged = Factors(
        covariates, groups[first], factors.entries[first], factors.values[first], weights
    )
    return merged.take(matter(weights))


def pool(factors: Factors, width: float, term: ListedTerm) -> Factors:
    """Replace the values in each bin by two. `factors` must be merged."""
    if not width or factors.size < 3:
        return factors
    owners = factors.groups * term.indices + factors.entries[:, 0]
    order = np.lexsort((factors.values[:, 0], owners))
    factors, owners = (
        Factors(factors.covariates, *(field[order] for field in factors[1:])),
        owners[order],
    )
    values, firsts = term.scale_of(factors.values[:, 0]), np.diff(owners, prepend=-1) != 0
    with np.errstate(invalid="ignore"):
        starts = firsts | (np.diff(np.floor(values / width), prepend=0) != 0)
    if not term.pools_exactly:  # the least and the greatest value may mark an edge or an atom
        starts |= np.roll(firsts, 1) | np.roll(firsts, -1)
    bins = starts.cumsum() - 1
    weights = np.bincount(bins, factors.weights)
    with np.errstate(all="ignore"):
        means = np.bincount(bins, factors.weights * values) / weights
        gaps = values - means[bins]
        deviations = np.sqrt(np.bincount(bins, factors.weights * gaps**2) / weights)
        half_skews = np.bincount(bins, factors.weights * gaps**3) / weights / deviations**3 / 2
    crowded = (np.bincount(bins) > 2) & np.isfinite(half_skews)
    first, reach = np.flatnonzero(starts)[crowded], np.hypot(1, half_skews[crowded])
    signs = np.array([[-1.0], [1.0]])
    nodes = means[crowded] + deviations[crowded] * (half_skews[crowded] + signs * reach)
    shares = weights[crowded] * (1 - signs * half_skews[crowded] / reach) / 2
    kept = np.flatnonzero(~crowded[bins])
    rows = np.concatenate([kept, first, first])
    return Factors(
        factors.covariates,
        factors.groups[rows],
        factors.entries[rows],
        np.concatenate([factors.values[kept, 0], term.value_of(nodes.ravel())])[:, None],
        np.concatenate([factors.weights[kept], shares.ravel()]),
    )
