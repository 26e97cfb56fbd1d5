"""Random tie-breaking round solvers that are not ours."""

from collections.abc import Callable

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.jit import Stream

NOISE = 1e-10


def with_noise(best: Callable[[Floats, Floats], Floats], costs: Floats, stream: Stream) -> Floats:
    """Return the cheapest point for each row of `costs`, with tiny noise added to them.

    `best(costs, scales)` solves rows, given the size of the costs that matter in each. Noise must
    be small beside the costs that the answer uses, yet survive being added to them. Their size is
    guessed, and the rows where the guess was far off are solved again.
    """
    noise = NOISE * (stream.generator.random(costs.shape) - 0.5)
    sizes = np.abs(costs)
    least = sizes.min(axis=1, where=sizes > 0, initial=np.inf)
    least[least == np.inf] = 1.0
    middle = (sizes.shape[1] - 1) // 2
    scales = np.maximum(np.partition(sizes, middle)[:, middle] / 4, least)
    points = np.empty(costs.shape)
    rows = np.arange(len(costs))
    for _ in range(4):
        if not len(rows):
            break
        points[rows] = best(costs[rows] + noise[rows] * scales[rows, None], scales[rows])
        amounts = np.abs(points)
        used = (sizes * amounts).sum(axis=1) / amounts.sum(axis=1).clip(1e-300)
        used = np.maximum(used, least)
        rows = np.flatnonzero((scales > 4 * used) | (scales < used / 100))
        scales[rows] = used[rows]
    return points
