"""Learn the inverse mass matrix from positions and their gradients, as nutpie does.

For a Normal posterior, the geometric mean of the positions' covariance and of the inverse of their
gradients' covariance is the posterior's covariance, wherever the positions lie.
"""

import functools
import threading
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.state import Metric
from ppbandits.model.density.posterior import Density

# A direction gets a stretch of its own if its width differs from its neighbours' by this factor.
# nutpie's default is a factor of 2 in the variance.
_WORTHWHILE = 1.5
_MAX_STRETCH = 1e6  # its square still leaves four digits of a float
_ROUNDING = 1e-14  # smaller eigenvalues than this share of the largest are noise
# The first and last octiles of a Normal lie this many standard deviations apart.
_OCTILE_RANGE = 2.3
_OUTLIER = 8.0  # robust standard deviations
# Against an edge of the support, the gradient varies less than a smooth density's must: the product
# of the two standard deviations is then far below 1. No scale may exceed the width by much.
_BLIND_PRODUCT = 0.25
_WIDEST = 2.0

# These matrices are so small that BLAS threads only wait for each other. The limit is the whole
# process's, so one thread at a time sets it and puts it back.
_thread_pools = functools.cache(ThreadpoolController)
_LIMIT_LOCK = threading.Lock()


def fit_metric(density: Density, positions: Floats, gradients: Floats, old: Metric) -> Metric:
    offsets, forces = clipped(positions), clipped(gradients)
    widths, pulls = offsets.std(axis=0), forces.std(axis=0)
    scales = np.fmin(np.sqrt(widths / pulls), _WIDEST * widths)
    stuck = ~(scales > 0)
    scales = np.where(stuck, old.scales / 2, scales)
    blind = (widths * pulls < _BLIND_PRODUCT) | stuck
    offsets = np.where(density.discrete | stuck, 0, (offsets - offsets.mean(axis=0)) / scales)
    forces = np.where(blind, -offsets, (forces - forces.mean(axis=0)) * scales)
    forces[:, density.discrete] = 0
    with _LIMIT_LOCK, _thread_pools().limit(limits=1, user_api="blas"):
        directions = _directions(density.starts, offsets, forces)
    return Metric(np.where(density.discrete, 0, scales), *directions)


def fit_local_metric(density: Density, positions: Floats, gradients: Floats, old: Metric) -> Metric:
    """Fit to the gradients alone (Tran and Kleppe 2024), for particles that lie on a long ridge."""
    scales = np.fmin(1 / clipped(gradients).std(axis=0), _WIDEST * clipped(positions).std(axis=0))
    scales = np.where(scales > 0, scales, old.scales / 2)
    return Metric.diagonal(np.where(density.discrete, 0, scales), len(old.stretches))


def speeds(metric: Metric, starts: Ints) -> Floats:
    """Return the standard deviation of each coordinate's velocity."""
    stretches = np.repeat(metric.stretches, np.diff(starts), axis=0).T
    variances = 1 + ((stretches**2 - 1) * metric.directions**2).sum(axis=0)
    return metric.scales * np.sqrt(np.maximum(variances, _MAX_STRETCH**-2))


def medians(values: Floats) -> Floats:
    """Return each column's upper median, several times sooner than `np.median` does."""
    return _middles_and_spreads(values)[0]


def robust_spreads(values: Floats) -> Floats:
    """Return each column's standard deviation, as its octiles suggest."""
    return _middles_and_spreads(values)[1]


def clipped(values: Floats) -> Floats:
    """Centre the columns, and draw their outliers in."""
    middles, spreads = _middles_and_spreads(values)
    limits = np.where(spreads > 0, _OUTLIER * spreads, np.finfo(float).max ** 0.25)
    return np.clip(values - middles, -limits, limits)


def _middles_and_spreads(values: Floats) -> tuple[Floats, Floats]:
    count = len(values)
    low, middle, high = np.sort(values, axis=0)[[count // 8, count // 2, -1 - count // 8]]
    return middle, (high - low) / _OCTILE_RANGE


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
    floor = max(count * (_WORTHWHILE - 1 / _WORTHWHILE) ** 2, _ROUNDING * values[-1])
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
    widths = np.minimum(widths, _WIDEST * (offsets @ basis.T @ vectors.T).std(axis=0))
    widths = np.clip(widths, 1 / _MAX_STRETCH, _MAX_STRETCH)
    kept = np.abs(np.log(widths)) > np.log(_WORTHWHILE)
    return vectors[kept], widths[kept]
