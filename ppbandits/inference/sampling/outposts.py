"""Keep minor modes within reach of the jumps.

A mode with a few percent of the mass now and then holds no point. Jumps follow differences of
archived points, so if the archive forgot that mode too, it would be lost for good.
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.population import Population
from ppbandits.inference.sampling.swarm import Tuning

_COUNT = 16
_WIDTHS = (0.03, 0.1, 0.3, 1.0, 0.1, 0.3)  # a minor mode may be far narrower than the tuning says
_DEPTH = 9.0  # how far below the usual log density an outpost may lie


def with_outposts(population: Population, tuning: Tuning) -> Tuning:
    """Give half of the new archive to the most scattered plausible points, old or new."""
    starts, fresh = population.swarm.starts, len(tuning.archive)
    pool = np.concatenate([tuning.archive, _followed(population, tuning)])
    logps = population.evaluate(pool).logps
    plausible = logps > np.median(logps[:fresh], axis=0) - _DEPTH
    units = np.where(tuning.scales > 0, tuning.scales, 1.0)
    gaps = np.where(plausible, np.inf, -1.0)
    outposts: list[Floats] = []
    for _ in range(_COUNT):
        rows = np.repeat(gaps.argmax(axis=0), np.diff(starts))
        outposts.append(pool[rows, np.arange(len(rows))])
        distances = np.add.reduceat(((pool - outposts[-1]) / units) ** 2, starts[:-1], axis=1)
        gaps = np.fmin(gaps, distances)
    copies = np.tile(outposts, (max(fresh // _COUNT, 1), 1))
    return tuning._replace(archive=np.concatenate([tuning.archive, copies]))


def _followed(population: Population, tuning: Tuning) -> Floats:
    """Let the last outposts follow their own modes, which narrow and move as data arrive."""
    points = population.swarm.archive[-_COUNT:]
    if not population.swarm.smooth:
        return points
    movers = Population.at(population.setup, population.stream, population.table, points, tuning)
    movers.rebuild(jumps=False)
    visited = []
    for width in _WIDTHS:
        movers.swarm.shrinks[:] = width
        visited.append(movers.sweep(2, 0.0)[-1, :, : points.shape[1]])
    return np.concatenate(visited[len(_WIDTHS) // 2 :])
