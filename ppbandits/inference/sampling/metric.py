"""Learn the posterior's scales and correlations from points and their gradients.

For a Normal posterior, the geometric mean of the points' covariance and of the inverse of their
gradients' covariance is the posterior's covariance, wherever the points lie.
"""

from itertools import pairwise

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.swarm import Tuning
from ppbandits.model.density.posterior import Density

# A direction gets a stretch of its own if its width differs from its neighbours' by this factor.
_WORTHWHILE = 1.5
_MAX_STRETCH = 1e6
_ARCHIVE = 512


def fit(
    density: Density, points: Floats, gradients: Floats, old: Tuning, reaches: Floats
) -> Tuning:
    """Return a new tuning. `reaches` says how far trajectories have carried each coordinate."""
    offsets, robust = _tamed(points)
    forces, _ = _tamed(gradients)
    widths, pulls = offsets.std(axis=0), forces.std(axis=0)
    # Against an edge of the support the gradient varies less than it should.
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = np.fmin(np.sqrt(widths / pulls), 2 * widths)
    stuck = ~(scales > 0)
    scales = np.where(stuck, old.scales / 2, scales)
    blind = (widths * pulls < 0.25) | stuck
    offsets = np.where(density.discrete | stuck, 0, (offsets - offsets.mean(axis=0)) / scales)
    forces = np.where(blind, -offsets, (forces - forces.mean(axis=0)) * scales)
    forces[:, density.discrete] = 0
    directions, stretches = _directions(density.starts, offsets, forces)
    sizes = np.diff(density.starts)
    lifts = (np.repeat(stretches, sizes, axis=0).T ** 2 - 1) * directions**2
    speeds = scales * np.sqrt(np.maximum(1 + lifts.sum(axis=0), _MAX_STRETCH**-2))
    # Separate modes make the posterior look wide, but no trajectory gets from one to another.
    distances = np.minimum(np.pi / 2 * widths, 3.5 * reaches)
    durations = np.where(density.discrete, 0, distances / speeds)
    durations = np.maximum.reduceat(durations, density.starts[:-1])
    return Tuning(
        scales=np.where(density.discrete, 0, scales),
        directions=directions,
        stretches=stretches,
        durations=np.where(durations > 0, durations, 1.0),
        spreads=np.where(density.discrete, np.maximum(robust, 1), np.maximum(robust, scales)),
        archive=points[:: 1 + (len(points) - 1) // _ARCHIVE].copy(),
        centring=old.centring,
    )


def spreads(values: Floats) -> Floats:
    return _tamed(values)[1]


def _tamed(values: Floats) -> tuple[Floats, Floats]:
    """Centre the columns and clip their outliers. Also return a robust standard deviation."""
    count = len(values)
    low, middle, high = np.sort(values, axis=0)[[count // 8, count // 2, -1 - count // 8]]
    robust = (high - low) / 2.3
    limits = np.where(robust > 0, 8 * robust, 1e100)
    return np.clip(values - middle, -limits, limits), robust


def _directions(starts: Ints, offsets: Floats, forces: Floats) -> tuple[Floats, Floats]:
    """Find the directions in which each block is much wider or narrower than its scales say."""
    found = {
        block: _block_directions(offsets[:, start:stop], forces[:, start:stop])
        for block, (start, stop) in enumerate(pairwise(starts))
        if stop - start > 1
    }
    rank = max((len(widths) for _, widths in found.values()), default=0)
    directions, stretches = np.zeros((rank, starts[-1])), np.ones((len(starts) - 1, rank))
    for block, (vectors, widths) in found.items():
        directions[: len(widths), starts[block] : starts[block + 1]] = vectors
        stretches[block, : len(widths)] = widths
    return directions, stretches


def _block_directions(offsets: Floats, forces: Floats) -> tuple[Floats, Floats]:
    count, size = offsets.shape
    # Under a standard Normal the force is minus the offset, so the sum shows what is left to fit.
    misfit = offsets + forces
    values, vectors = np.linalg.eigh(misfit.T @ misfit if size <= count else misfit @ misfit.T)
    floor = max(count * (_WORTHWHILE - 1 / _WORTHWHILE) ** 2, 1e-14 * values[-1])
    basis = vectors[:, values > floor][:, -(count // 2) :]
    if not basis.size:
        return np.empty((0, size)), np.empty(0)
    if size > count:
        basis = np.linalg.qr(misfit.T @ basis)[0]
    offsets, forces = offsets @ basis, forces @ basis
    # With forces = U S V', the geometric mean is V S^-1 (S V' C V S)^(1/2) S^-1 V'.
    _, strengths, axes = np.linalg.svd(forces, full_matrices=False)
    strengths = np.maximum(strengths, 1 / _MAX_STRETCH)
    _, roots, turn = np.linalg.svd(offsets @ axes.T * strengths, full_matrices=False)
    vectors, widths, _ = np.linalg.svd(axes.T / strengths @ turn.T * np.sqrt(roots))
    vectors = vectors.T @ basis.T
    # Noise in the scales also shows as misfit, but has no width of its own.
    widths = np.minimum(widths, 2 * (offsets @ basis.T @ vectors.T).std(axis=0))
    widths = np.clip(widths, 1 / _MAX_STRETCH, _MAX_STRETCH)
    kept = np.abs(np.log(widths)) > np.log(_WORTHWHILE)
    return vectors[kept], widths[kept]
