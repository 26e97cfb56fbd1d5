"""Fit the sites of old rows anew, many at a time."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.glm.site import is_final, least_variance
from ppbandits.inference.glm.state import Posterior
from ppbandits.inference.glm.updates import MAX_UNFACTORISED, factorise_if_behind, propagate
from ppbandits.inference.reductions.linear_rows import constants_of
from ppbandits.inference.reductions.sites import fit_sites
from ppbandits.jit import kernel
from ppbandits.jit.signals import check_signals

_MAX_SWEEPS = 30
# A sweep is a Newton step, so one that moves the mean by less than this, in sds squared, leaves an
# error about a hundred times smaller.
_SETTLED = 0.05
_CHUNK = 64


@kernel
def settle(posterior: Posterior, function: int, rows: Ints, moments: Floats) -> None:
    """Sweep all the rows of some blocks, which come block by block, until the means settle.

    `moments` gets each row's predictor's mean and variance, and its risk.
    """
    gaussian, schedule, blocks = (
        posterior.gaussian,
        posterior.schedule,
        posterior.observations.blocks,
    )
    first, work = 0, np.empty((3, len(gaussian.mean)))
    while first < len(rows):
        block, stop = blocks[rows[first]], first
        while stop < len(rows) and blocks[rows[stop]] == block:
            stop += 1
        for _ in range(_MAX_SWEEPS):
            schedule.centre_on(gaussian, block)
            for start in range(first, stop, _CHUNK):
                end = min(start + _CHUNK, stop)
                _refit_chunk(posterior, function, block, rows[start:end], moments[start:end], work)
                check_signals()
            factorise_if_behind(posterior, block, -1.0)
            if gaussian.squared_distance(block, schedule.centre) < _SETTLED:
                break
        posterior.settings.note_change(block)
        first = stop


@kernel
def _refit_chunk(
    posterior: Posterior, function: int, block: int, rows: Ints, moments: Floats, work: Floats
) -> None:
    """Refit at once the sites that hardly change, and the others one by one."""
    data, gaussian, count = posterior.observations, posterior.gaussian, len(rows)
    start, width = gaussian.starts[block], data.ends[1]
    design = np.zeros((gaussian.starts[block + 1] - start, count))
    for at, row in enumerate(rows):
        for column in range(width):
            if data.numbers[row, column] != 0:
                design[data.places[row, column] - start, at] = data.numbers[row, column]
    means, variances = gaussian.moments_of_each(block, design)
    centres, roots = np.empty((count, 1)), np.empty((count, 1, 1))
    for at, row in enumerate(rows):
        centres[at, 0] = means[at] + data.numbers[row, width]
        variances[at] = max(variances[at], least_variance(centres[at, 0]))
        roots[at, 0, 0] = np.sqrt(variances[at])
    levels, risks = np.empty(count), np.empty(count)
    slopes, curvatures = np.empty((count, 1)), np.empty((count, 1, 1))
    constants = constants_of(data.ends, data.numbers, rows)
    fit_sites(function, constants, roots, centres, levels, slopes, curvatures, risks)
    tilts, bends = np.zeros(count), np.zeros(count)
    for at, row in enumerate(rows):
        weight, curvature = data.numbers[row, -1] * data.scale[0], max(curvatures[at, 0, 0], 0.0)
        slope = slopes[at, 0] + curvature * means[at]
        tilt, bend = (
            weight * (slope - data.sites[row, 0]),
            weight * (curvature - data.sites[row, 1]),
        )
        shift, shrink = variances[at] * (tilt - bend * means[at]) ** 2, variances[at] * abs(bend)
        moments[at, 0], moments[at, 1], moments[at, 2] = means[at], variances[at], np.nan
        if is_final(shift, shrink, weight * risks[at]):
            data.sites[row, 0], data.sites[row, 1] = slope, curvature
            tilts[at], bends[at], moments[at, 2] = tilt, bend, risks[at]
            posterior.schedule.unfactorised[block] += shift + shrink
    gaussian.add_each(block, design, tilts, bends)
    for at, row in enumerate(rows):
        if np.isnan(moments[at, 2]):
            moments[at, 0], moments[at, 1], moments[at, 2] = propagate(
                posterior, function, row, work
            )
    factorise_if_behind(posterior, block, MAX_UNFACTORISED)
