"""Keep minor modes in the archive, and so within reach of the Metropolis steps.

A mode with a few percent of the mass now and then holds no particle. Proposals follow differences
of archived points, so if the archive forgot that mode too, it would be lost for good.
"""

import copy

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.state import Particles, Tuning

_MOST_SAMPLES = 512
_LANDMARKS = 16
# A minor mode may be far narrower than the metric says, so its landmark moves at several scales.
_RESCALINGS = (0.03, 0.1, 0.3, 1.0, 0.1, 0.3)
_DEPTH = 9.0  # a landmark's density may be exp(-9), or 1 in 8,000, of the usual


def thinned(positions: Floats) -> Floats:
    return positions[:: 1 + (len(positions) - 1) // _MOST_SAMPLES].copy()


def with_landmarks(sampler: Sampler, tuning: Tuning) -> Floats:
    """Double the archive of `tuning` with the most scattered plausible points, old or new.

    They are chosen by farthest-point traversal (Gonzalez 1985), in each block for itself.
    """
    starts, samples = sampler.settings.density.starts, tuning.archive
    pool = np.concatenate([samples, _old_landmarks(sampler, tuning)])
    logdensities = sampler.evaluate(pool).logdensities
    plausible = logdensities > np.median(logdensities[: len(samples)], axis=0) - _DEPTH
    units = np.where(tuning.metric.scales > 0, tuning.metric.scales, 1.0)
    gaps, sizes, columns = np.where(plausible, np.inf, -1.0), np.diff(starts), np.arange(starts[-1])
    landmarks: list[Floats] = []
    for _ in range(_LANDMARKS):
        landmarks.append(pool[np.repeat(gaps.argmax(axis=0), sizes), columns])
        distances = np.add.reduceat(((pool - landmarks[-1]) / units) ** 2, starts[:-1], axis=1)
        gaps = np.fmin(gaps, distances)
    return np.concatenate([samples, np.tile(landmarks, (len(samples) // _LANDMARKS, 1))])


def _old_landmarks(sampler: Sampler, tuning: Tuning) -> Floats:
    """Let the last landmarks follow their own modes, which narrow and move as data arrive."""
    positions = sampler.tuning.archive[-_LANDMARKS:]
    if not sampler.settings.density.smooth:
        return positions
    movers = copy.copy(sampler)
    movers.particles = Particles.at(positions, len(tuning.step_sizes))
    movers.retune(tuning._replace(metropolis=False), np.ones_like(sampler.rescaling))
    visited = []
    for rescaling in _RESCALINGS:
        movers.rescaling[:] = rescaling
        visited.append(movers.sweep(1, transitions=1).trace.positions)
    return np.concatenate(visited[len(_RESCALINGS) // 2 :])
