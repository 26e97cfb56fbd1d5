"""The Gaussian factor that best stands for one row, given what all the others say.

That is a step of expectation propagation (Minka 2001). For a nearly Gaussian row, its expected
derivatives give the same answer from far fewer points.
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import DataError
from ppbandits.inference.reductions.sites import LEAST_SD, fit_sites
from ppbandits.jit import call_address, kernel

# A site is final when it moves the predictor's mean by fewer sds, and its log variance by less.
_SETTLED = 0.2
_NEARLY_GAUSSIAN = 0.06  # a risk up to which derivatives serve; no riskier row is ever folded
_MAX_ITERATIONS = 60
_GRID = np.linspace(-6, 6, 49)  # in sds


@kernel
def least_variance(mean: float) -> float:
    return (LEAST_SD * (1 + abs(mean))) ** 2


@kernel
def is_final(squared_shift: float, shrinkage: float, risk: float) -> bool:
    """Whether expected derivatives serve as a site, given what they do to their own predictor."""
    return squared_shift < _SETTLED**2 and abs(shrinkage) < _SETTLED and risk <= _NEARLY_GAUSSIAN


@kernel
def _expected(
    function: int, constants: Floats, mean: float, variance: float
) -> tuple[float, float, float, float]:
    """Return the expected log likelihood, its slope and its curvature, and the site's risk."""
    numbers = np.empty(6)
    numbers[0], numbers[1] = np.sqrt(max(variance, least_variance(mean))), mean
    root, curvature = numbers[:1].reshape((1, 1, 1)), numbers[4:5].reshape((1, 1, 1))
    centre, slope = numbers[1:2].reshape((1, 1)), numbers[3:4].reshape((1, 1))
    fit_sites(function, constants, root, centre, numbers[2:3], slope, curvature, numbers[5:])
    value = numbers[2] - numbers[4] * numbers[0] ** 2 / 2
    return value if numbers[5] < np.inf else -np.inf, numbers[3], max(numbers[4], 0.0), numbers[5]


@kernel
def _tilted(
    function: int, constants: Floats, weight: float, cavity: tuple[float, float], mean: float,
    variance: float,
) -> tuple[float, float]:  # fmt: skip
    """Return the mean and variance of the cavity times the row's likelihood.

    One grid covers the cavity, and another the guess `mean` and `variance`.
    """
    count, wide, narrow = 2 * len(_GRID), np.sqrt(cavity[1]), np.sqrt(variance)
    points, repeated, first = np.empty(count), np.empty(len(constants) * count), 0
    for at in range(count):
        one = cavity[0] + wide * _GRID[first] if first < len(_GRID) else np.inf
        other = mean + narrow * _GRID[at - first] if at - first < len(_GRID) else np.inf
        points[at], first = min(one, other), first + (one <= other)
        for column in range(len(constants)):
            repeated[column * count + at] = constants[column]
    found, logs, top = call_address(function, (points, repeated)), np.empty(count), -np.inf
    for at in range(count):
        logs[at] = weight * found[at] - ((points[at] - cavity[0]) / wide) ** 2 / 2
        top = logs[at] if logs[at] > top else top
    total = shift = square = 0.0
    for at in range(1, count - 1):
        if logs[at] > top - 40:
            mass, gap = (
                np.exp(logs[at] - top) * (points[at + 1] - points[at - 1]),
                points[at] - mean,
            )
            total, shift, square = total + mass, shift + mass * gap, square + mass * gap**2
    spread = square / total - (shift / total) ** 2
    return (mean + shift / total, min(spread, cavity[1])) if spread > 0 else (mean, variance)


@kernel
def best_site(
    function: int, constants: Floats, weight: float, cavity: tuple[float, float], mean: float,
    variance: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Return a row's slope at 0, its curvature and its risk, each for a weight of 1.

    `cavity` holds the predictor's mean and variance without this row. The search starts at `mean`
    and `variance`, and climbs the variational bound.
    """
    before, spread = cavity
    value, slope, curvature, risk = _expected(function, constants, mean, variance)
    for attempt in range(_MAX_ITERATIONS):  # a wide prior can reach where the likelihood overflows
        if value > -np.inf:
            break
        mean, variance = mean / 2 if attempt > 8 else mean, variance / 16
        value, slope, curvature, risk = _expected(function, constants, mean, variance)
    if not value > -np.inf:
        raise DataError("the outcome is impossible under the model, with this round's context")
    bound = weight * value - ((mean - before) ** 2 + variance) / spread / 2 + np.log(variance) / 2
    rate = 1.0
    for _ in range(_MAX_ITERATIONS):
        precision = 1 / spread + weight * curvature
        step = (weight * slope - (mean - before) / spread) / precision
        shrink = -np.log(precision * variance)
        if is_final(step**2 * precision, shrink, weight * risk):
            return slope + curvature * mean, curvature, risk
        if is_final(step**2 * precision, shrink, 0.0):
            break
        there, wide = mean + rate * step, min(variance * np.exp(rate * max(shrink, -8.0)), spread)
        found = _expected(function, constants, there, wide)
        higher = weight * found[0] - ((there - before) ** 2 + wide) / spread / 2 + np.log(wide) / 2
        if higher > bound:
            mean, variance, bound, rate = there, wide, higher, min(4 * rate, 1.0)
            value, slope, curvature, risk = found
        else:
            rate /= 4
    mean, variance = _tilted(function, constants, weight, cavity, mean, variance)
    slope, curvature = mean / variance - before / spread, 1 / variance - 1 / spread
    return slope / weight, curvature / weight, max(risk, 1.01 * _NEARLY_GAUSSIAN / weight)
