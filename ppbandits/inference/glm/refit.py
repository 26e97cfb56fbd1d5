"""Fit some blocks' sites anew, and decide which of their rows can be folded."""

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.inference.glm.state import FIRST_REFIT, Posterior
from ppbandits.inference.glm.sweeps import settle
from ppbandits.inference.reductions.archive import GROWTH
from ppbandits.inference.reductions.sites import Sites, choose_folding
from ppbandits.jit import Stream, kernel

_REFERENCE_DRAWS = 32  # at which the error of folding is measured
_WARM_UP = 4  # extra transitions, since a chain's position may now stand for another point
_LEAST_LEVERAGE = 0.1  # as a share of the block's mean, since a site's curvature may be 0


@kernel
def rows_of(posterior: Posterior, blocks: Bools) -> Ints:
    """Return the rows of the marked blocks, block by block."""
    owners = posterior.observations.blocks[: posterior.observations.count[0]]
    places, total = np.zeros(len(blocks), np.int64), 0
    for block in owners:
        if blocks[block]:
            places[block] += 1
    for block in range(len(blocks)):
        places[block], total = total, total + places[block]
    rows = np.empty(total, np.int64)
    for row, block in enumerate(owners):
        if blocks[block]:
            rows[places[block]] = row
            places[block] += 1
    return rows


def refit(posterior: Posterior, function: int, blocks: Bools, rows: Ints, stream: Stream) -> None:
    """Change the `rows`' sites, the list of live rows and the posterior's memory."""
    data, schedule, diagnostics = posterior.observations, posterior.schedule, posterior.diagnostics
    table, count = data.rows(), len(blocks)
    owners, weights, indices = data.blocks[rows], table.weights[rows], table.indices[rows]
    sites = _settled_sites(posterior, function, rows)
    draws = stream.generator.standard_normal((_REFERENCE_DRAWS, len(posterior.block_of)))
    _colour(posterior, blocks, draws)
    folded, thresholds, errors = choose_folding(
        function, table, rows, sites, draws, len(schedule.thresholds)
    )

    listed = data.live[: data.live_count[0]]
    live = np.sort(np.concatenate([listed[~blocks[data.blocks[listed]]], rows[~folded]]))
    data.live[: len(live)], data.live_count[0] = live, len(live)
    schedule.thresholds[indices] = thresholds[indices]
    schedule.errors[blocks] = 0
    np.maximum.at(schedule.errors, owners[folded], errors[indices[folded]] + 1e-300)

    def total(values: Floats | Bools | None) -> Floats:
        return np.bincount(owners, values, count).astype(np.float64)

    risks, leverages = np.minimum(weights * sites.risks, 1), weights * sites.leverages
    sizes, directions = total(None), total(leverages) + 1e-300
    least = _LEAST_LEVERAGE * directions / np.maximum(sizes, 1)
    # A risk is a third derivative over the root of 6, so this is the rms rate at which the folded
    # rows' curvatures change as the mean moves.
    sensitivity = np.sqrt(6 * total(folded * risks**2 / (leverages + least[owners])))
    # While most rows stay live, a refit gains little, so the next waits until they have doubled.
    growth = np.where(2 * total(~folded) > sizes, 1, GROWTH)
    for array, values in (
        (schedule.weight, 0),
        (schedule.due, np.maximum(growth * total(weights), FIRST_REFIT)),
        (schedule.age, 1),
        (schedule.is_drifted, 0),
        (schedule.sensitivity, sensitivity / np.maximum(directions, 1)),
        (schedule.least_leverage, least),
        (diagnostics.live_rows, total(~folded)),
        (diagnostics.risk, total(~folded * risks**2)),
        (posterior.settings.warm_up, _WARM_UP),
    ):
        np.copyto(array, values, where=blocks)
    np.copyto(schedule.reference, posterior.gaussian.mean, where=blocks[posterior.block_of])


def _settled_sites(posterior: Posterior, function: int, rows: Ints) -> Sites:
    """Return the rows' new sites, about their predictors' means."""
    moments, data = np.empty((len(rows), 3)), posterior.observations
    settle(posterior, function, rows, moments)
    (means, variances, risks), (slopes, curvatures) = moments.T, data.sites[rows].T
    return Sites(
        centres=(means + data.numbers[rows, data.ends[1]])[:, None],
        levels=np.zeros(len(rows)),
        slopes=(slopes - curvatures * means)[:, None],
        curvatures=curvatures[:, None, None].copy(),
        risks=risks.copy(),
        leverages=curvatures * variances,
    )


@kernel
def _colour(posterior: Posterior, blocks: Bools, draws: Floats) -> None:
    gaussian = posterior.gaussian
    for noise in draws:
        for block in range(len(blocks)):
            if blocks[block]:
                gaussian.colour(block, noise)
                for at in range(gaussian.starts[block], gaussian.starts[block + 1]):
                    noise[at] += gaussian.mean[at]
