"""Replace a row's log likelihood by a quadratic in its predictors, and measure the error.

The quadratic, or site, has the row's expected first and second derivatives under a Gaussian. It
is the least-squares fit there, so what is left over shifts no mean or variance to first order
(Opper and Archambeau 2009).
"""

import math
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.inference.reductions.linear_rows import LinearRows, constants_of, predict
from ppbandits.jit import call_address, kernel, pinned

# The sd over the posterior that folding may add to a log likelihood. In one direction that is a
# skewness of 0.07. An error that is spread over many shows less in each, so it may be larger, up to
# the size at which its square, a second-order effect, could change an sd by 3%.
TOLERANCE, _MAX_TOLERANCE = 0.03, 0.25
LEAST_SD = 1e-7  # as a share of a predictor's size: differences of derivatives need this room
# Seven points reach 3.75 sd, so they notice a wall that the posterior seldom touches.
_NODES, _SHARES = np.polynomial.hermite_e.hermegauss(7)
_SHARES /= _SHARES.sum()
_POINTS = len(_NODES)
_LEVELS = 12  # rows are folded in classes of risk, each half that of the one before
_CHUNK = 512  # rows at once, so that their points stay in the processor's cache


class Sites(NamedTuple):
    """A row is worth `level + slope · d - d · curvature · d / 2`, at a distance d from `centre`.

    For a weight of 1, `risks` holds the root mean square error of that, and `leverages` the number
    of directions that the row would account for.
    """

    centres: Floats  # (row, predictor)
    levels: Floats
    slopes: Floats
    curvatures: Floats  # (row, predictor, predictor)
    risks: Floats
    leverages: Floats

    @classmethod
    def about(cls, centres: Floats) -> Sites:
        rows, count = centres.shape
        shapes = rows, (rows, count), (rows, count, count), rows, rows
        return cls(centres, *map(np.zeros, shapes))

    def take(self, rows: Bools | Ints | slice) -> Sites:
        return Sites(*(array[rows] for array in self))


class Folding(NamedTuple):
    """Which rows may be folded. The other arrays have an entry for each index of the outcome."""

    folded: Bools
    thresholds: Floats  # the largest risk among the folded rows
    errors: Floats  # their measured error, as a share of what is allowed


@kernel
def site_at(
    centres: Floats, slopes: Floats, curvatures: Floats, row: int, predictors: Floats, at: int
) -> float:
    """Return a site, less its level, at place `at` of each predictor's column."""
    count, total = centres.shape[1], 0.0
    stride = len(predictors) // count
    for first in range(count):
        bend = 0.0
        for second in range(count):
            gap = predictors[second * stride + at] - centres[row, second]
            bend += curvatures[row, first, second] * gap
        gap = predictors[first * stride + at] - centres[row, first]
        total += gap * (slopes[row, first] - bend / 2)
    return total


@kernel
def fit_sites(
    function: int, constants: Floats, roots: Floats, centres: Floats, levels: Floats,
    slopes: Floats, curvatures: Floats, risks: Floats,
) -> None:  # fmt: skip
    """Fill in the sites for Gaussians about `centres`, whose covariances have triangular `roots`.

    The points lie along each column of a root. A row that is impossible at one has infinite risk.
    """
    rows, count = centres.shape
    each = count * _POINTS
    points = rows * each
    predictors, repeated = np.empty(count * points), np.empty(len(constants) * each)
    for at in range(len(constants)):
        for point in range(each):
            repeated[at * each + point] = constants[at]
    for own in range(count):
        for row in range(rows):
            for axis in range(count):
                for node in range(_POINTS):
                    at = own * points + row * each + axis * _POINTS + node
                    predictors[at] = centres[row, own] + _NODES[node] * roots[row, own, axis]
    found = call_address(function, (predictors, repeated))
    for row in range(rows):
        start, middle = row * each, row * each + _POINTS // 2
        for own in range(count):
            derivatives = found[(1 + own) * points :]
            slopes[row, own] = (1 - count) * derivatives[middle]
            for axis in range(count - 1, -1, -1):
                bend = 0.0
                for node in range(_POINTS):
                    part = _SHARES[node] * derivatives[start + axis * _POINTS + node]
                    slopes[row, own] += part
                    bend -= _NODES[node] * part
                for later in range(axis + 1, count):
                    bend -= curvatures[row, own, later] * roots[row, later, axis]
                curvatures[row, own, axis] = bend / roots[row, axis, axis]
        for own in range(count):
            for axis in range(own):
                mean = (curvatures[row, own, axis] + curvatures[row, axis, own]) / 2
                curvatures[row, own, axis] = curvatures[row, axis, own] = mean
        levels[row], variance = found[middle], 0.0
        for axis in range(count):
            mean = square = 0.0
            for node in range(_POINTS):
                at = start + axis * _POINTS + node
                miss = found[at] - found[middle]
                miss -= site_at(centres, slopes, curvatures, row, predictors, at)
                mean, square = mean + _SHARES[node] * miss, square + _SHARES[node] * miss**2
            levels[row], variance = levels[row] + mean, variance + square - mean**2
        risks[row] = np.sqrt(abs(variance)) if np.isfinite(variance) else np.inf


def sites_for(
    function: int, table: LinearRows, rows: Ints, centres: Floats, roots: Floats
) -> Sites:
    sites = Sites.about(centres)
    for start in range(0, len(rows), _CHUNK):
        part = slice(start, start + _CHUNK)
        constants = constants_of(table.ends, table.numbers, rows[part])
        fit_sites(function, constants, roots[part], *sites.take(part)[:-1])
    sites.leverages[:] = np.einsum("rij,rik,rjk->r", sites.curvatures, roots, roots)
    return sites


@kernel
def _add_misses(
    function: int, ends: Ints, numbers: Floats, places: Ints, rows: Ints, centres: Floats,
    levels: Floats, slopes: Floats, curvatures: Floats, draws: Floats, groups: Ints, sums: Floats,
) -> None:  # fmt: skip
    """Add what each row's site misses, under each draw of the features, to its group's sums."""
    constants = constants_of(ends, numbers, rows)
    for draw in range(len(draws)):
        predictors = predict(ends, numbers, places, rows, draws[draw])
        found = call_address(function, (predictors, constants))
        for at in range(len(rows)):
            site = levels[at] + site_at(centres, slopes, curvatures, at, predictors, at)
            sums[groups[at], draw] += numbers[rows[at], -1] * (found[at] - site)


def choose_folding(
    function: int, table: LinearRows, rows: Ints, sites: Sites, draws: Floats, indices: int,
    share: float = 1.0,
) -> Folding:  # fmt: skip
    """Fold the safest rows of each index of the outcome, as far as their error allows.

    The error is measured against the full likelihood, at posterior `draws` of the features. It
    may take this `share` of the tolerance.
    """
    present, owners = np.unique(table.indices[rows], return_inverse=True)
    weights, each = table.weights[rows], np.arange(len(present))
    with np.errstate(all="ignore"):
        risks = sites.risks * weights / (2 * share * TOLERANCE)
        levels = np.log2(risks + 1e-300).clip(-_LEVELS, -1).astype(np.int64) + _LEVELS
        levels[~(risks < 1)] = _LEVELS
        groups, shape = owners * (_LEVELS + 1) + levels, (len(present), _LEVELS + 1)
        sums = np.zeros((math.prod(shape), len(draws)))
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            own = sites.take(part)[:4]
            _add_misses(function, *table, rows[part], *own, draws, groups[part], sums)
        sums = sums.reshape(*shape, len(draws))[:, :-1]
        spans = np.bincount(groups, weights * sites.leverages, math.prod(shape))
        spans = np.abs(spans.reshape(shape)[:, :-1])
        # A class is judged alone too, since a rare feature's few rows would hide among the rest.
        alone = sums.std(axis=2) <= share * _allowed(spans, table.width)
        sound = np.logical_and.accumulate(alone, axis=1)
        totals = np.pad(sums.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])
        allowed = share * _allowed(np.pad(spans.cumsum(axis=1), [(0, 0), (1, 0)]), table.width)
        errors = totals.std(axis=2) / allowed
        errors[:, 1:][~sound] = np.inf
    # Errors that agree across the indices would bias what they share, such as a scale.
    for limit in 0.5 ** np.arange(64):
        kept = _LEVELS - (errors <= limit)[:, ::-1].argmax(axis=1)
        if totals[each, kept].sum(axis=0).std() <= 2 * np.linalg.norm(allowed[each, kept]):
            break
    folding = Folding(levels < kept[owners], np.zeros(indices), np.zeros(indices))
    folding.errors[present] = errors[each, kept]
    folded = folding.folded
    np.maximum.at(folding.thresholds, present[owners[folded]], (sites.risks * weights)[folded])
    return folding


def load_site_kernels(function: int, table: LinearRows) -> None:
    """Compile what `sites_for` and `choose_folding` call."""
    rows, sites = np.arange(0), Sites.about(np.empty((0, 1)))
    pinned(fit_sites, function, sites.levels, sites.curvatures, *sites[:-1])
    pinned(_add_misses, function, *table, rows, *sites[:4], sites.centres, rows, sites.centres)


def _allowed(leverage: Floats, width: int) -> Floats:
    """Return the tolerance for rows with this total leverage, which each read `width` features."""
    directions = np.clip(2 * leverage, 1, max(width, 1))
    return np.minimum(TOLERANCE * directions**0.7, _MAX_TOLERANCE)


@kernel
def drift_limit(error: float, features: int) -> float:
    """Return how far a posterior may move, as a squared distance in sds, before a refit.

    A site's error grows with that square. A quarter more rows move each feature by half an sd.
    `error` is the share of the tolerance that was used; a small one says little about far away.
    """
    return (1.5 + 0.4 * features) / max(error, 0.25)
