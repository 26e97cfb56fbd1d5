"""Look far from the particles: for possible positions when they have none, and for better modes."""

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.errors import DataError
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.transition import IMPLAUSIBLE_GAP

# One candidate in 200 lands in a mode that lies twenty prior widths away and has heavy tails. Early
# rows are the likeliest to raise one, so the candidates thin out after the first sixteen.
_FEWEST_CANDIDATES, _MOST_CANDIDATES, _EARLY_ROWS = 256, 2048, 16
# The search for a possible position ends in an error, so it tries harder: up to 48 batches, and
# fewer as the table grows beyond 1,000 rows.
_BATCH = 1024
_MOST_BATCHES, _CHEAP_ROWS = 48, 1000
_WIDTH_OF_A_MODE = 5.0  # standard deviations: the usual range of 128 Normal draws
_PRIOR_RANGES = 30.0  # the farthest shift: about a hundred of the prior's standard deviations


def replace_implausible(sampler: Sampler, lagging: bool = False) -> bool:
    """Resample without the impossible particles, and return whether there were any.

    With `lagging`, also drop those that lie far below the best.
    """
    logdensities = sampler.refresh().logdensities
    kept = logdensities > (logdensities.max(axis=0) - _gaps(sampler) if lagging else -np.inf)
    if kept.all():
        return False
    if not kept.any(axis=0).all():
        kept = _find_possible(sampler, kept)
    keep_only(sampler, kept)
    return True


def outweighed(sampler: Sampler) -> Bools:
    """Mark the particles that lie in a mode of next to no mass, as `(particle, block)`."""
    logdensities, sizes = sampler.evaluate().logdensities, np.diff(sampler.settings.density.starts)
    # Within one Normal mode, the log density has the variance size / 2.
    gaps = IMPLAUSIBLE_GAP + _WIDTH_OF_A_MODE * np.sqrt(sizes / 2)
    return logdensities < logdensities.max(axis=0) - gaps


def keep_only(sampler: Sampler, kept: Bools) -> None:
    sampler.reweight(np.where(kept, 0, -np.inf))
    sampler.resample(sampler.count)


def search_modes(sampler: Sampler, rows: float) -> bool:
    """Return whether a far better place was found. If so, the particles have moved there.

    Data can raise a mode where there was none, and no weight or gradient would show it.
    """
    floors = sampler.evaluate().logdensities.max(axis=0) + _gaps(sampler)
    count = max(int(_MOST_CANDIDATES * _EARLY_ROWS / max(rows, _EARLY_ROWS)), _FEWEST_CANDIDATES)
    found = _plant(sampler, _far_positions(sampler, count), floors)
    if found.any():
        old = sampler.particles.log_weights
        sampler.reweight(np.where(found.any(axis=0), np.where(found, 0, -np.inf), old))
    return bool(found.any())


def _gaps(sampler: Sampler) -> Floats:
    return IMPLAUSIBLE_GAP + np.diff(sampler.settings.density.starts)


def _far_positions(sampler: Sampler, count: int) -> Floats:
    """Shift particles, in all coordinates or in about one, by log-uniform distances."""
    density, rng = sampler.settings.density, sampler.stream.generator
    sizes, near = np.diff(density.starts), np.maximum(sampler.tuning.spreads, np.finfo(float).tiny)
    shape, ratios = (count, len(near)), 2 + _PRIOR_RANGES * sampler.settings.prior_ranges / near
    distances = near * np.exp(np.log(ratios) * rng.random((count, 1)))
    chances = np.where(rng.integers(2, size=(count, 1)), np.repeat(1 / sizes, sizes), 1.0)
    changed = rng.random(shape) < chances
    shifts = changed * distances * rng.standard_normal(shape)
    shifts[:, density.discrete] = shifts[:, density.discrete].round()
    return sampler.particles.positions[rng.integers(sampler.count, size=count)] + shifts


def _plant(sampler: Sampler, candidates: Floats, floors: Floats) -> Bools:
    """Overwrite particles with the candidates that lie above a block's floor, and mark them."""
    particles, starts = sampler.particles, sampler.settings.density.starts
    above = sampler.evaluate(candidates).logdensities > floors
    planted = np.zeros(particles.log_weights.shape, dtype=bool)
    for block in np.flatnonzero(above.any(axis=0)):
        columns = slice(starts[block], starts[block + 1])
        found = candidates[above[:, block], columns][: sampler.count]
        particles.positions[: len(found), columns], planted[: len(found), block] = found, True
    return planted


def _find_possible(sampler: Sampler, possible: Bools) -> Bools:
    batches = _MOST_BATCHES * _CHEAP_ROWS // max(sampler.table.size, _CHEAP_ROWS)
    for attempt in range(max(2, batches)):
        if attempt == 1:
            candidates = sampler.settings.density.prior_points(sampler.stream.generator, _BATCH)
        else:
            candidates = _far_positions(sampler, _BATCH)
        possible |= _plant(sampler, candidates, np.where(possible.any(axis=0), np.inf, -np.inf))
        if possible.any(axis=0).all():
            return possible
    raise DataError(
        "what was observed is impossible under the model: no value of θ was found that allows it "
        "together with the earlier outcomes. Correct the outcome, or widen the model's support"
    )
