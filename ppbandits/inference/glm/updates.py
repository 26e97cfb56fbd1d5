"""Take new rows into a regression's Gaussian, each as the site that fits it best on arrival."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.glm.site import best_site, least_variance
from ppbandits.inference.glm.state import FIRST_REFIT, Posterior
from ppbandits.inference.reductions.archive import GROWTH
from ppbandits.inference.reductions.linear_rows import fill_rows
from ppbandits.inference.reductions.sites import drift_limit
from ppbandits.jit import VectorFunction, kernel
from ppbandits.jit.signals import check_signals

DONE, SWEEP, REFIT, NO_ROOM = range(4)
# The rows of a sweep share a root until they have added this much to a precision of 1.
MAX_UNFACTORISED = 0.25
# No row's own predictor may move further than this, in sds squared, between refits. A quarter more
# rows move it by half an sd.
_MAX_DRIFT = 4.0
# Between refits, folded rows' sites are fitted anew before their curvatures are off by this share,
# as a root mean square or in one row, and before their slopes could put the mean this many sds off.
_MAX_BEND, _MAX_ROW_BEND, _MAX_BIAS = 0.04, 0.12, 0.07
_MAX_RISK = 0.5  # a row that is further from Gaussian spoils its block's other sites
_ROWS_AT_ONCE = 256  # Ctrl-C waits for no more
_LEAST_KEPT = 1e-3  # of a precision; taking more out of a root would lose too many digits
_LEAST_SHARE = 1e-12  # of a precision, that rounding may leave when one row's is taken out


@kernel
def factorise_if_behind(posterior: Posterior, block: int, allowed: float) -> None:
    if posterior.schedule.unfactorised[block] > allowed:
        posterior.gaussian.factorise(block)
        posterior.schedule.unfactorised[block] = 0


@kernel
def propagate(
    posterior: Posterior, function: int, row: int, work: Floats
) -> tuple[float, float, float]:
    """Fit a row's site anew. Return its predictor's mean and variance then, and its risk."""
    data, gaussian = posterior.observations, posterior.gaussian
    width, block, numbers, site = data.ends[1], data.blocks[row], data.numbers[row], data.sites[row]
    columns, coefficients = data.places[row][:width], numbers[:width]
    offset, weight = numbers[width], numbers[-1] * data.scale[0]
    factorise_if_behind(posterior, block, MAX_UNFACTORISED)
    mean, variance = gaussian.moments(block, columns, coefficients, work[0])
    variance = max(variance, least_variance(mean + offset))
    spread = variance / max(1 - weight * site[1] * variance, _LEAST_SHARE)
    cavity = offset + mean - spread * weight * (site[0] - site[1] * mean), spread
    constants = numbers[width + 1 : -1]
    slope, curvature, risk = best_site(function, constants, weight, cavity, offset + mean, variance)
    slope -= curvature * offset
    tilt, bend = weight * (slope - site[0]), weight * (curvature - site[1])
    gaussian.add(columns, coefficients, tilt, bend)
    site[0], site[1], pull = slope, curvature, tilt - bend * mean
    shrinkage = max(1 + bend * variance, _LEAST_SHARE)
    if shrinkage > _LEAST_KEPT:
        gaussian.follow(block, work, pull / shrinkage, bend)
    else:
        gaussian.factorise(block)
    return mean + pull * variance / shrinkage, variance / shrinkage, risk


@kernel
def block_of_row(posterior: Posterior, row: int) -> int:
    """Return the block that a row reads, -1 if it reads none, and -2 if it leaves the envelope."""
    data, first = posterior.observations, posterior.gaussian.first
    least, reach = len(first), 0
    for at in range(data.ends[1]):
        if data.numbers[row, at] != 0:
            column = data.places[row, at]
            least, reach = min(least, column), max(reach, first[column])
    return -1 if least == len(first) else posterior.block_of[least] if reach <= least else -2


@kernel
def absorb(posterior: Posterior, function: int, stop: int) -> None:
    """Take in the rows that have been written up to `stop`, with their weights not yet scaled."""
    data, schedule, diagnostics = posterior.observations, posterior.schedule, posterior.diagnostics
    width, work = data.ends[1], np.empty((3, len(posterior.block_of)))
    for row in range(data.count[0], stop):
        reads, weight = block_of_row(posterior, row), data.numbers[row, -1]
        block = data.blocks[row] = max(reads, 0)
        data.sites[row, 0], data.sites[row, 1], data.numbers[row, -1] = 0, 0, weight / data.scale[0]
        mean, variance, risk = propagate(posterior, function, row, work)
        if reads < 0:
            continue
        risk *= weight
        if risk <= schedule.thresholds[data.places[row, width]]:
            # The row speaks for those like it, which may be too few to show in the block's drift.
            leverage = weight * data.sites[row, 1] * variance + schedule.least_leverage[block]
            drift = (mean - _predictor(posterior, row, schedule.centre)) ** 2 / variance
            if 6 * risk**2 * drift > (_MAX_ROW_BEND * leverage) ** 2:
                schedule.is_drifted[block] = 1
        else:
            data.live[data.live_count[0]] = row
            data.live_count[0] += 1
            diagnostics.live_rows[block] += 1
            diagnostics.risk[block] += min(risk, 1.0) ** 2
        schedule.weight[block] += weight
        posterior.settings.note_change(block)
        drift = (mean - _predictor(posterior, row, schedule.reference)) ** 2 / variance
        error = schedule.errors[block]
        if (error and drift * max(error, 0.25) > _MAX_DRIFT) or risk > _MAX_RISK:
            schedule.due[block] = 0
        if row % _ROWS_AT_ONCE == 0:
            check_signals()
    data.count[0] = stop


@kernel
def _predictor(posterior: Posterior, row: int, point: Floats) -> float:
    data, total = posterior.observations, 0.0
    for at in range(data.ends[1]):
        total += data.numbers[row, at] * point[data.places[row, at]]
    return total


@kernel
def observe(
    posterior: Posterior, function: int, design: VectorFunction, ranks: Ints, input_places: Ints,
    indices: Ints, values: Floats, inputs: Floats, weight: float,
) -> int:  # fmt: skip
    """Take in one round. Return `NO_ROOM`, with nothing changed, if the arrays must grow first."""
    data, count = posterior.observations, len(indices)
    start, stop = data.count[0], data.count[0] + count
    if stop > len(data.numbers):
        return NO_ROOM
    covariates, weights = np.empty((1, len(input_places))), np.full(count, weight)
    for at in range(len(input_places)):
        covariates[0, at] = inputs[input_places[at]]
    factors = (
        covariates,
        np.zeros(count, np.int64),
        indices.reshape((count, 1)),
        values.reshape((count, 1)),
    )
    room = data.numbers[start:stop], data.places[start:stop]
    if not fill_rows(design, *factors, weights, data.ends, *room, np.zeros(1, np.int64)):
        return NO_ROOM
    for row in range(start, stop):
        for at in range(data.ends[1]):
            data.places[row, at] = ranks[data.places[row, at]]
        if block_of_row(posterior, row) == -2:
            return NO_ROOM
    absorb(posterior, function, stop)
    verdict = DONE
    for row in range(start, stop):
        verdict = max(verdict, catch_up(posterior, data.blocks[row]))
    return verdict


@kernel
def catch_up(posterior: Posterior, block: int) -> int:
    """Bring a block's root up to date, and say whether its mean has drifted too far."""
    gaussian, schedule = posterior.gaussian, posterior.schedule
    factorise_if_behind(posterior, block, 0.0)
    if schedule.errors[block]:
        size = gaussian.starts[block + 1] - gaussian.starts[block]
        limit = drift_limit(schedule.errors[block], size)
        # Forgetting widens the posterior beyond where the sites were measured.
        widened = schedule.age[block] < 1 / (1 + GROWTH) ** 2
        if widened or gaussian.squared_distance(block, schedule.reference) > limit:
            schedule.due[block] = 0
        rate, drift = schedule.sensitivity[block], gaussian.squared_distance(block, schedule.centre)
        if rate**2 * drift > _MAX_BEND**2 or rate * drift > _MAX_BIAS:
            schedule.is_drifted[block] = 1
    if schedule.weight[block] >= schedule.due[block]:
        return REFIT
    return SWEEP if schedule.is_drifted[block] else DONE


@kernel
def forget(posterior: Posterior, factor: float) -> int:
    """Multiply every row's weight by `factor`, which may be 1 to bring all roots up to date."""
    schedule, verdict = posterior.schedule, DONE
    posterior.observations.scale[0] *= factor
    for block in range(len(schedule.age)):
        if factor != 1:
            posterior.gaussian.fade(block, factor)
            posterior.diagnostics.risk[block] *= factor**2
            posterior.settings.note_change(block)
            schedule.unfactorised[block], schedule.age[block] = 1, schedule.age[block] * factor
            # Faded rows cost as much as any until they are folded, so new rows keep their count.
            schedule.due[block] = max(
                schedule.due[block] * factor, min(schedule.due[block], FIRST_REFIT)
            )
        verdict = max(verdict, catch_up(posterior, block))
    return verdict


@kernel
def add_sites(posterior: Posterior) -> None:
    """Put every row's site into a Gaussian that has none."""
    data, width = posterior.observations, posterior.observations.ends[1]
    for row in range(data.count[0]):
        weight, site = data.numbers[row, -1] * data.scale[0], data.sites[row]
        columns, coefficients = data.places[row][:width], data.numbers[row][:width]
        posterior.gaussian.add(columns, coefficients, weight * site[0], weight * site[1])
    for block in range(len(posterior.schedule.due)):
        posterior.gaussian.factorise(block)
