"""Importance weights, with one column for each independent block."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.metropolis import pick
from ppbandits.jit import Stream, kernel

# Bisection of the power's logarithm, from this floor, finds it to within 4%.
_LEAST_POWER = 1e-30
_BISECTIONS = 11


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return weights / weights.sum(axis=0)


def effective_size(log_weights: Floats) -> float:
    """Return the smallest effective sample size of any block: 0 if one has no weight left."""
    tops = log_weights.max(axis=0)
    if tops.min() == -np.inf:
        return 0.0
    weights = np.exp(log_weights - tops)
    return float((weights.sum(axis=0) ** 2 / (weights * weights).sum(axis=0)).min())


def ancestral_size(log_weights: Floats, ancestors: Ints) -> Floats:
    """Return each block's effective sample size, counting the copies of an ancestor as one."""
    count, blocks = ancestors.shape
    keys = ancestors + count * np.arange(blocks)
    shares = np.bincount(keys.ravel(), normalised(log_weights).ravel(), count * blocks)
    return 1 / (shares.reshape(blocks, count) ** 2).sum(axis=1)


def largest_power(log_weights: Floats, log_likelihoods: Floats, limit: float) -> float:
    """Return the power of new data, up to `limit`, that about halves the effective size."""
    possible = np.where(log_likelihoods > -np.inf, log_weights, -np.inf)
    wanted = min(effective_size(possible), len(log_likelihoods)) / 2
    if effective_size(log_weights + limit * log_likelihoods) >= wanted:
        return limit
    low, high = np.log(_LEAST_POWER), np.log(limit)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = effective_size(log_weights + np.exp(middle) * log_likelihoods) >= wanted
        low, high = (middle, high) if enough else (low, middle)
    return float(np.exp(low))


def resample(log_weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Choose `count` rows for each block systematically. Copies of a row stay side by side."""
    totals = np.cumsum(normalised(log_weights), axis=0)
    marks = (np.arange(count)[:, None] + 1 - rng.random(totals.shape[1])) / count
    pairs = zip(totals.T, marks.T, strict=True)
    return np.column_stack([np.searchsorted(total, mark * total[-1]) for total, mark in pairs])


@kernel
def choose(log_weights: Floats, stream: Stream, rows: Ints) -> None:
    """Fill `rows[0]` with a row for each block, by rejection: the weights are never very uneven."""
    for block in range(rows.shape[1]):
        while True:
            rows[0, block] = pick(stream, len(log_weights))
            if log_weights[rows[0, block], block] > np.log(stream.generator.random()):
                break
