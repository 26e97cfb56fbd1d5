"""Rows with linear predictors: the settled ones as one quadratic, and the others as they are."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.reductions.archive import FEW_ROWS, GROWTH, Archive, matter
from ppbandits.inference.reductions.linear_rows import (
    LinearRows,
    concatenate,
    constants_of,
    predict,
    pull_back,
    read_rows,
)
from ppbandits.inference.reductions.quadratic import Quadratic, add_quadratic
from ppbandits.inference.reductions.sites import (
    LEAST_SD,
    TOLERANCE,
    Sites,
    choose_folding,
    drift_limit,
    load_site_kernels,
    sites_for,
)
from ppbandits.jit import address_of, call_address, kernel, pinned
from ppbandits.jit.vectors import multiply
from ppbandits.model.density.factors import Factors
from ppbandits.model.density.predictors import LinearTerm

# Of the tolerance. These posteriors need not be Gaussian, and their sites rest on few draws: with
# all of it, a pooled regression's worst score was off by 0.13 sd, and its sd by 18%.
_SHARE = 0.6
# Of one index's limit on drift. With all of it, a sudden change left a mean off by 0.11 sd.
_DRIFT_SHARE = 0.4
_LEAST_ERROR = 0.5  # as a share of what is allowed; so few draws can miss that much
_MAX_ATTEMPTS = 6  # refits in a row that move the posterior, before all rows are left live
_MOVED = 0.3  # an sd of the change in log density that the sampler follows without a warm-up
_ROWS_PER_FEATURE = np.array([4, 16])  # a sum of so many has a relative noise of 1/2 and 1/4
_LEAST_GAP = 8 * FEW_ROWS  # rows between refits that no drift calls for; each has a fixed cost
_CHUNK = 4096
_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)


@dataclass(frozen=True)
class Fit:
    """What the last refit found. `arrays` is `quadratic`, packed."""

    draws: Floats  # of the features, from the posterior at that time
    thresholds: Floats  # by index: a later row with no more risk than this is folded too
    errors: Floats  # by index: the measured error, as a share of what is allowed
    quadratic: Quadratic
    arrays: tuple[Floats, Ints]

    @classmethod
    def of(cls, draws: Floats, thresholds: Floats, errors: Floats, quadratic: Quadratic) -> Fit:
        floats, ints = quadratic.packed()
        arrays = np.concatenate(floats), np.concatenate(ints)
        return cls(draws, thresholds, errors, quadratic, arrays)


class FoldedRows(NamedTuple):
    """One outcome's observations. It never changes, so that keeping it undoes later calls."""

    term: LinearTerm
    live: LinearRows
    new: LinearRows  # live too, and not yet considered for folding
    folded: Archive = Archive()
    fit: Fit | None = None
    fade: float = 1.0  # the discount that the quadratic has yet to take
    age: float = 1.0  # the discount since the refit
    gains: Floats = _NO_FLOATS  # (index, draw): the log likelihood of the rows since the refit
    drifted: bool = False
    weight: float = 0.0  # of the rows since the refit
    due: float = 0.0  # the weight at which the next refit is due
    attempts: int = 0

    @classmethod
    def empty(cls, term: LinearTerm) -> FoldedRows:
        nothing = LinearRows.empty(term.design)
        return cls(term, nothing, nothing)

    @property
    def size(self) -> int:
        return self.live.size + self.new.size

    @property
    def is_stale(self) -> bool:
        if self.fit is None:
            return self.size >= FEW_ROWS and self.weight >= self.due
        # Forgetting widens the posterior beyond where the sites were measured.
        return self.drifted or self.weight >= self.due or self.age < 1 / (1 + GROWTH) ** 2

    def read(self, factors: Factors) -> LinearRows:
        return read_rows(self.term.design, factors, self.new)

    def weigh(self, factors: Factors, thetas: Floats) -> Floats:
        """Return the weighted log likelihood of a few new `factors` under each θ."""
        rows, draws = self.read(factors), self.term.features.each(thetas, _NO_FLOATS)
        found = _log_likelihoods(self.term.function, *rows, draws)[: len(draws) * rows.size]
        return found.reshape(len(draws), rows.size) @ rows.weights

    def load_kernels(self) -> None:
        """Pay now for all compiling, which would otherwise stall some later round."""
        term, rows = self.term, self.read(self.term.term.nothing)
        self.weigh(term.term.nothing, np.empty((0, term.term.spec.theta.size)))
        draws = np.zeros((0, term.design.size))
        pinned(_add_gains, term.function, *rows, draws, _NO_FLOATS, draws)
        load_site_kernels(term.function, rows)

    def rows(self) -> LinearRows:
        return concatenate([*self.folded.read(), self.live, self.new])

    def plus(self, rows: LinearRows, *, tidy: bool = True) -> FoldedRows:
        new, fit, gains, drifted = concatenate([self.new, rows]), self.fit, self.gains, self.drifted
        weight = self.weight + sum(rows.weights.tolist())
        if fit is not None and not drifted and weight < self.due:
            gains = gains.copy()
            drifted = not _add_gains(self.term.function, *rows, fit.draws, fit.errors, gains) < 1
        live = self.live.widened(new.ends)
        after = self._replace(live=live, new=new, weight=weight, gains=gains, drifted=drifted)
        return after._tidied() if tidy and new.size >= FEW_ROWS else after

    def scaled(self, factor: float) -> FoldedRows:
        live, new = self.live.scaled(factor), self.new.scaled(factor)
        if not (live.weights.all() and new.weights.all()):  # 0 would turn -inf into NaN
            live, new = live.take(live.weights > 0), new.take(new.weights > 0)
        return self._replace(
            live=live,
            new=new,
            folded=self.folded.scaled(factor),
            fade=self.fade * factor,
            age=self.age * factor,
            weight=self.weight * factor,
            due=self.due * factor,
        )

    def _tidied(self) -> FoldedRows:
        """Fold the new rows that are as safe as those which were measured, and merge the rest."""
        new, fit, after = self.new, self.fit, self._replace(new=self.new.take(slice(0)))
        if fit is not None and not self.is_stale:
            sites = _sites(self.term, new, fit.draws)
            safe = sites.risks * new.weights <= fit.thresholds[new.indices]
            if safe.any():
                total = fit.quadratic.scaled(self.fade).plus(new.take(safe), sites.take(safe))
                if _are_concave(sites.take(safe)).all() or total.is_concave():
                    fit = Fit.of(fit.draws, fit.thresholds, fit.errors, total)
                    after = after._replace(
                        folded=self.folded.plus(new.take(safe)), fit=fit, fade=1.0
                    )
                    new = new.take(~safe)
        live = concatenate([self.live, new])
        # Merging sorts the rows, so where they are many it waits for the next refit.
        return after._replace(
            live=live.merged() if live.size < 4 * FEW_ROWS + 8 * new.size else live
        )

    def refitted(self, thetas: Floats) -> tuple[FoldedRows, bool]:
        term, rows = self.term, self.rows().merged()
        rows, draws = rows.take(matter(rows.weights)), term.features.each(thetas, _NO_FLOATS)
        weight = rows.weights.sum()
        after = FoldedRows(term, rows, rows.take(slice(0)), due=weight)
        if rows.size >= FEW_ROWS and self.attempts < _MAX_ATTEMPTS:
            after = after._folded(draws)
        with np.errstate(all="ignore"):
            change = np.std(after.log_likelihoods(draws) - self.log_likelihoods(draws))
        if change <= _MOVED + 2 * TOLERANCE * np.sqrt(draws.shape[1]):
            return after, True
        return after._replace(drifted=True, attempts=self.attempts + 1), False

    def _folded(self, draws: Floats) -> FoldedRows:
        """Fold what can be folded of the live rows, which must be all."""
        term, rows = self.term, self.live
        sites = _sites(term, rows, draws)
        zero = Quadratic.zero(draws.mean(axis=0), term.indices)
        counts = np.bincount(rows.indices)[rows.indices]
        # Sites that curve the wrong way must be outweighed, which takes enough rows of an index.
        for least in (0, *(_ROWS_PER_FEATURE * rows.width), np.inf):
            if least:
                allowed = (counts >= least) | _are_concave(sites)
                if allowed[np.isfinite(sites.risks)].all():
                    continue
                sites = sites._replace(risks=np.where(allowed, sites.risks, np.inf))
            folding = choose_folding(
                term.function, rows, np.arange(rows.size), sites, draws, term.indices, _SHARE
            )
            folded, own = rows.take(folding.folded), sites.take(folding.folded)
            if folded.size < max(FEW_ROWS / 2, rows.size / 4):
                break
            quadratic = zero.plus(folded, own)
            if _are_concave(own).all() or quadratic.is_concave():
                return self._replace(
                    live=rows.take(~folding.folded),
                    folded=Archive().plus(folded),
                    fit=Fit.of(draws, folding.thresholds, folding.errors, quadratic),
                    gains=np.zeros((term.indices + 1, len(draws))),
                    due=max(GROWTH * rows.weights.sum(), _LEAST_GAP * np.median(rows.weights)),
                )
        return self

    def log_likelihoods(self, features: Floats) -> Floats:
        floats, ints = (np.concatenate(parts) for parts in self.packed())
        return np.array(
            [_likelihood((row, floats, ints))[0][: self.term.indices].sum() for row in features]
        )

    def packed(self) -> tuple[list[Any], list[Any]]:
        """Lay out the arguments of `_likelihood`."""
        live, new, term = self.live, self.new, self.term
        floats, ints = (_NO_FLOATS, _NO_INTS) if self.fit is None else self.fit.arrays
        header = [
            _address(), term.function, term.indices, self.size, live.numbers.shape[1],
            len(live.ends), len(floats), len(ints),
        ]  # fmt: skip
        return (
            [[self.fade], floats, live.numbers.ravel(), new.numbers.ravel()],
            [header, ints, live.ends, live.places.ravel(), new.places.ravel()],
        )

    def state(self) -> dict[str, Any]:
        tables = {"live": self.live, "new": self.new}
        tables |= {f"folded{at}": chunk for at, chunk in enumerate(self.folded.chunks)}
        arrays = {
            f"{name}_{part}": array
            for name, rows in tables.items()
            for part, array in rows._asdict().items()
        }
        arrays |= {name: getattr(self, name) for name in _NUMBERS} | {
            "factors": self.folded.factors
        }
        if fit := self.fit:
            quadratic, matrix = fit.quadratic, fit.quadratic.curvature
            arrays |= {name: getattr(fit, name) for name in ("draws", "thresholds", "errors")}
            arrays |= {
                name: getattr(quadratic, name) for name in ("centre", "levels", "slope", "owners")
            }
            arrays |= {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        return arrays

    def restored(self, state: Mapping[str, Any]) -> FoldedRows:
        def table(name: str) -> LinearRows:
            return LinearRows(*(state[f"{name}_{part}"] for part in LinearRows._fields))

        chunks = tuple(table(f"folded{at}") for at in range(len(state["factors"])))
        fit = None
        if "draws" in state:
            shape = (len(state["centre"]),) * 2
            matrix = sparse.csr_array((state["data"], state["indices"], state["indptr"]), shape)
            quadratic = Quadratic(
                state["centre"], state["levels"], state["slope"], matrix, state["owners"]
            )
            fit = Fit.of(state["draws"], state["thresholds"], state["errors"], quadratic)
        numbers = {name: state[name][()] for name in _NUMBERS}
        return FoldedRows(
            self.term,
            table("live"),
            table("new"),
            Archive(chunks, state["factors"]),
            fit,
            **numbers,
        )


_NUMBERS = "fade", "age", "gains", "drifted", "weight", "due", "attempts"


def _are_concave(sites: Sites) -> Any:
    curvatures = np.nan_to_num(sites.curvatures, posinf=0, neginf=0)
    values = curvatures[:, 0] if curvatures.shape[1] == 1 else np.linalg.eigvalsh(curvatures)
    return values[:, 0] >= -1e-9 * np.abs(values[:, -1]) - 1e-12


def _sites(term: LinearTerm, rows: LinearRows, draws: Floats) -> Sites:
    """Fit each row's site where the draws put its predictors."""
    count, centre = term.design.count, draws.mean(axis=0)
    offsets = rows.numbers[:, rows.width : rows.width + count]
    centres, covariances = np.empty((rows.size, count)), np.empty((rows.size, count, count))
    for start in range(0, rows.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        design = rows.take(part).matrix(len(centre))
        centres[part] = (design @ centre).reshape(-1, count) + offsets[part]
        gaps = (design @ (draws - centre).T).reshape(-1, count, len(draws))
        covariances[part] = np.einsum("rid,rjd->rij", gaps, gaps) / (len(draws) - 1)
    # A predictor can be known, or follow from the others, yet a derivative needs some room.
    diagonal = np.einsum("rii->ri", covariances)
    diagonal += 1e-8 * diagonal + (LEAST_SD * (1 + np.abs(centres))) ** 2
    roots = np.sqrt(covariances) if count == 1 else np.linalg.cholesky(covariances)
    return sites_for(term.function, rows, np.arange(rows.size), centres, roots)


@kernel
def _add_gains(
    function: int,
    ends: Ints,
    numbers: Floats,
    places: Ints,
    draws: Floats,
    errors: Floats,
    gains: Floats,
) -> float:
    """Add rows to `gains`, whose last line is the total. Return the drift, as a share of its limit.

    The variance of new rows' log likelihood over old draws is the squared distance that they move
    the posterior by.
    """
    rows, total = np.arange(len(numbers)), len(gains) - 1
    each = max(1, _CHUNK // max(len(rows), 1))  # draws in one call, which has a fixed cost
    for first in range(0, len(draws), each):
        found = _log_likelihoods(function, ends, numbers, places, draws[first : first + each])
        for draw in range(min(each, len(draws) - first)):
            for row in rows:
                gain = numbers[row, -1] * found[draw * len(rows) + row]
                gains[places[row, -1], first + draw] += gain
                gains[total, first + draw] += gain
    drift = _variance(gains[total]) / drift_limit(errors.max(), draws.shape[1])
    for row in rows:
        index = places[row, -1]
        limit = _DRIFT_SHARE * drift_limit(max(errors[index], _LEAST_ERROR), ends[-1])
        own = _variance(gains[index]) / limit
        drift = drift if drift > own else own
    return drift


@kernel
def _log_likelihoods(
    function: int, ends: Ints, numbers: Floats, places: Ints, draws: Floats
) -> Floats:
    """Return each row's under the first draw, then under the second, and so on."""
    rows, count, size = np.arange(len(numbers)), len(ends) - 1, len(numbers)
    repeated = np.empty(len(draws) * size, dtype=np.int64)
    predictors = np.empty(count * len(repeated))
    for draw in range(len(draws)):
        own = predict(ends, numbers, places, rows, draws[draw])
        for row in range(size):
            repeated[draw * size + row] = row
            for column in range(count):
                predictors[column * len(repeated) + draw * size + row] = own[column * size + row]
    return call_address(function, (predictors, constants_of(ends, numbers, repeated)))


@kernel
def _variance(values: Floats) -> float:
    mean = square = 0.0
    for value in values:
        mean += (value - values[0]) / len(values)
        square += (value - values[0]) ** 2 / len(values)
    return square - mean**2 if np.isfinite(square) else np.inf


@kernel
def _likelihood(arguments: tuple[Floats, Floats, Ints]) -> tuple[Floats]:
    """Return each index's log likelihood, and then their total's gradient by the features."""
    features, floats, ints = arguments
    function, indices, count, columns, bounds = ints[1], ints[2], ints[3], ints[4], ints[5]
    result = np.zeros(indices + len(features))
    logps, gradient = result[:indices], result[indices:]
    if ints[6]:
        add_quadratic(floats[1:], ints[8:], features, logps, gradient)
        multiply(result, floats[0])
    if count:
        ends = ints[8 + ints[7] :][:bounds]
        numbers = floats[1 + ints[6] :][: count * columns].reshape((count, columns))
        places = ints[8 + ints[7] + bounds :][: count * (ends[-1] + 1)].reshape((count, -1))
        rows = np.arange(count)
        predictors = predict(ends, numbers, places, rows, features)
        found = call_address(function, (predictors, constants_of(ends, numbers, rows)))
        pull_back(ends, numbers, places, rows, found[count:], gradient)
        index, weight = np.uint64(ends[-1]), np.uint64(columns - 1)
        for row in range(np.uint64(count)):
            logps[np.uint64(places[row, index])] += numbers[row, weight] * found[row]
    return (result,)


@functools.cache
def _address() -> int:
    return address_of(_likelihood, (_NO_FLOATS, _NO_FLOATS, _NO_INTS))
