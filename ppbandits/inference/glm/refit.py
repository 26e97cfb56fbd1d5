"""Fit some blocks' sites anew, and decide which of their rows can be folded."""

from dataclasses import replace

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.inference.glm.state import FIRST_REFIT, Posterior, growing_arrays
from ppbandits.inference.glm.updates import propagate
from ppbandits.inference.reductions.archive import GROWTH, matter
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.inference.reductions.sites import REFERENCE_DRAWS, Sites, choose_folding
from ppbandits.jit import Stream, kernel

_MAX_SWEEPS = 30
# A sweep is a Newton step, so one that moves the mean by less than this, in sds squared, leaves an
# error about a hundred times smaller.
_SETTLED = 0.05
_WARM_UP = 4  # extra transitions, since a chain's position may now stand for another point


def refitted(posterior: Posterior, function: int, blocks: Bools, stream: Stream) -> Posterior:
    """Return a posterior on the same memory, in which the marked blocks are refitted."""
    posterior = _copied(posterior)
    data, schedule, diagnostics = posterior.observations, posterior.schedule, posterior.diagnostics
    table, count = data.rows(), len(blocks)
    rows = np.flatnonzero(blocks[data.blocks[: table.size]])
    owners, weights = data.blocks[rows], table.weights[rows]
    sites = _propagated(posterior, function, blocks, table, rows)
    draws = stream.generator.standard_normal((REFERENCE_DRAWS, len(posterior.block_of)))
    _colour(posterior, blocks, draws)
    folding = choose_folding(function, table, rows, sites, draws, len(schedule.thresholds))

    listed = data.live[: data.live_count[0]]
    live = np.sort(np.concatenate([listed[~blocks[data.blocks[listed]]], rows[~folding.folded]]))
    data.live[: len(live)], data.live_count[0] = live, len(live)
    indices, errors = table.indices[rows], np.zeros(count)
    schedule.thresholds[indices] = folding.thresholds[indices]
    np.maximum.at(errors, owners[folding.folded], folding.errors[indices[folding.folded]] + 1e-300)
    total = np.bincount(owners, weights, count)
    live_rows = np.bincount(owners, ~folding.folded, count)
    risks = np.where(folding.folded, 0, np.minimum(weights * sites.risks, 1))
    # While most rows stay live, a refit gains little, so the next waits until they have doubled.
    growth = np.where(2 * live_rows > np.bincount(owners, minlength=count), 1, GROWTH)
    for array, values in (
        (schedule.errors, errors),
        (schedule.weight, 0),
        (schedule.due, np.maximum(growth * total, FIRST_REFIT)),
        (schedule.age, 1),
        (diagnostics.live_rows, live_rows),
        (diagnostics.risk, np.bincount(owners, risks**2, count)),
        (posterior.settings.warm_up, _WARM_UP),
    ):
        np.copyto(array, values, where=blocks)
    np.copyto(schedule.reference, posterior.gaussian.mean, where=blocks[posterior.block_of])
    return posterior


def _copied(posterior: Posterior) -> Posterior:
    """Copy the rows that a refit changes. The discount goes into the weights, and drops some."""
    data = posterior.observations
    arrays = {"sites": data.sites.copy(), "live": data.live.copy()}
    if data.scale[0] != 1:
        table, live = data.rows().scaled(data.scale[0]), data.live[: data.live_count[0]]
        kept = np.flatnonzero(matter(table.weights))
        live = np.searchsorted(kept, live[np.isin(live, kept)])
        own = table.take(kept), data.sites[kept], data.blocks[kept]
        arrays = growing_arrays(*own, live, len(data.live))
        data.count[0], data.live_count[0], data.scale[0] = len(kept), len(live), 1
    return replace(posterior, observations=replace(data, **arrays))


def _propagated(
    posterior: Posterior, function: int, blocks: Bools, table: LinearRows, rows: Ints
) -> Sites:
    """Sweep the rows until the means settle. Return the sites about their predictors' means."""
    moments, moving, data = np.empty((len(rows), 3)), blocks.copy(), posterior.observations
    for _ in range(_MAX_SWEEPS):
        _sweep(posterior, function, moving, rows, moments)
        if not moving.any():
            break
    (means, variances, risks), (slopes, curvatures) = moments.T, data.sites[rows].T
    return Sites(
        centres=(means + table.numbers[rows, table.width])[:, None],
        levels=np.zeros(len(rows)),
        slopes=(slopes - curvatures * means)[:, None],
        curvatures=curvatures[:, None, None].copy(),
        risks=risks.copy(),
        leverages=curvatures * variances,
    )


@kernel
def _sweep(posterior: Posterior, function: int, moving: Bools, rows: Ints, moments: Floats) -> None:
    """Refit the sites of the `moving` blocks, and unmark those whose mean hardly moved."""
    gaussian, blocks = posterior.gaussian, posterior.observations.blocks
    before, work = gaussian.mean.copy(), np.zeros(len(gaussian.mean))
    for at, row in enumerate(rows):
        if moving[blocks[row]]:
            moments[at, 0], moments[at, 1], moments[at, 2] = propagate(
                posterior, function, row, work
            )
    for block in range(len(moving)):
        if moving[block]:
            gaussian.factorise(block)
            posterior.schedule.unfactorised[block] = 0
            moving[block] = gaussian.squared_distance(block, before) > _SETTLED


@kernel
def _colour(posterior: Posterior, blocks: Bools, draws: Floats) -> None:
    gaussian = posterior.gaussian
    for noise in draws:
        for block in range(len(blocks)):
            if blocks[block]:
                gaussian.colour(block, noise)
                for at in range(gaussian.starts[block], gaussian.starts[block + 1]):
                    noise[at] += gaussian.mean[at]
