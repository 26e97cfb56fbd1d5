"""Look far from the swarm: for possible points when it has none, and for better modes."""

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.errors import DataError
from ppbandits.inference.sampling.jumps import GULF
from ppbandits.inference.sampling.population import Population
from ppbandits.inference.sampling.swarm import DISCOVERED

_BATCH = 1024


def revive(population: Population) -> bool:
    """Replace the points that are impossible, or left behind. Return whether there were any."""
    logps = population.evaluate().logps
    alive = logps > -np.inf
    if population.swarm.counters[DISCOVERED]:
        alive = logps > logps.max(axis=0) - _gulfs(population)
    if alive.all():
        return False
    if not alive.any(axis=0).all():
        alive = _find_possible(population, alive)
    population.swarm.log_weights[:] = np.where(alive, 0, -np.inf)
    population.resample(population.count)
    return True


def scout(population: Population) -> bool:
    """Return whether a far better place was found. If so, the swarm now holds points from there."""
    floors = population.evaluate().logps.max(axis=0) + _gulfs(population)
    count = min(2 * _BATCH, max(_BATCH // 4, 2_000_000 // (1 + population.table.size)))
    found = _plant(population, _far_points(population, count), floors).any()
    if found:
        population.swarm.log_weights[:] = 0
        population.swarm.counters[DISCOVERED] = 1
    return bool(found)


def _gulfs(population: Population) -> Floats:
    return GULF + np.diff(population.swarm.starts)


def _far_points(population: Population, count: int) -> Floats:
    """Shift points, in all coordinates or in few, by anything up to a hundred prior widths."""
    swarm, rng = population.swarm, population.stream.generator
    sizes = np.diff(swarm.starts)
    shape, near = (count, len(swarm.here)), np.maximum(swarm.spreads, 1e-300)
    distances = near * (2 + 30 * swarm.spans / near) ** rng.random((count, 1))
    changed = rng.random(shape) < np.repeat(1 / sizes, sizes) ** rng.integers(2, size=(count, 1))
    shifts = changed * distances * rng.uniform(-1.5, 1.5, shape)
    discrete = population.setup.density.discrete
    shifts[:, discrete] = shifts[:, discrete].round()
    return swarm.points[rng.integers(population.count, size=count)] + shifts


def _plant(population: Population, candidates: Floats, floors: Floats) -> Bools:
    """Overwrite points with the candidates that lie above a block's floor, and mark them."""
    swarm = population.swarm
    above = population.evaluate(candidates).logps > floors
    planted = np.zeros(swarm.log_weights.shape, dtype=bool)
    for block in np.flatnonzero(above.any(axis=0)):
        columns = slice(swarm.starts[block], swarm.starts[block + 1])
        found = candidates[above[:, block], columns][: population.count]
        swarm.points[: len(found), columns], planted[: len(found), block] = found, True
    return planted


def _find_possible(population: Population, alive: Bools) -> Bools:
    for attempt in range(max(2, 48_000 // max(population.table.size, 1000))):
        if attempt == 1:
            candidates = population.setup.density.prior_points(population.stream.generator, _BATCH)
        else:
            candidates = _far_points(population, _BATCH)
        alive |= _plant(population, candidates, np.where(alive.any(axis=0), np.inf, -np.inf))
        if alive.any(axis=0).all():
            return alive
    raise DataError(
        "what was observed is impossible under the model: no value of θ was found that allows it "
        "together with the earlier outcomes. Correct the outcome, or widen the model's support"
    )
