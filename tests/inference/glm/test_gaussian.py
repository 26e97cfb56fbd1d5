"""A Gaussian that is stored by its envelope agrees with dense algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppbandits.inference.glm.gaussian import Gaussian, block_starts
from tests.helpers import seeded


def standard_normal(first):
    lengths = np.arange(len(first)) + 1 - first
    offsets, identity = lengths.cumsum() - lengths - first, np.zeros(lengths.sum())
    identity[lengths.cumsum() - 1] = 1
    shift, mean = np.zeros((2, len(first)))
    return Gaussian(first, offsets, block_starts(first), identity, shift, identity.copy(), mean)


@seeded(40)
@given(st.integers(1, 9), st.integers(2, 12), st.integers(0, 2**32))
def test_every_way_of_adding_rows_gives_the_dense_posterior(size, count, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, size)) * (rng.random((count, size)) < 0.3)
    rows[np.arange(count), rng.integers(size, size=count)] = 3
    slopes, curvatures = rng.normal(size=count), rng.exponential(size=count)
    rows[-1], curvatures[-1] = rows[0], -curvatures[0] / 2  # a sweep takes precision away too
    precision = np.eye(size) + rows.T * curvatures @ rows
    mean, covariance = np.linalg.solve(precision, slopes @ rows), np.linalg.inv(precision)
    first = (precision != 0).argmax(axis=1)
    singly, at_once, work = standard_normal(first), standard_normal(first), np.empty((3, size))
    starts = singly.starts
    for row, slope, curvature in zip(rows, slopes, curvatures, strict=True):
        columns = np.flatnonzero(row)
        block = np.searchsorted(starts, columns[0], side="right") - 1
        centre, variance = singly.moments(block, columns, row[columns], work[0])
        singly.add(columns, row[columns], slope, curvature)
        step = (slope - curvature * centre) / (1 + curvature * variance)
        singly.follow(block, work, step, curvature)
    variances = np.zeros(count)
    for block in range(len(starts) - 1):
        design = rows.T[starts[block] : starts[block + 1]].copy()
        at_once.add_each(block, design, slopes, curvatures)
        at_once.factorise(block)
        variances += at_once.moments_of_each(block, design)[1]
    np.testing.assert_allclose(variances, np.diag(rows @ covariance @ rows.T), rtol=1e-9)
    np.testing.assert_allclose(singly.precision, at_once.precision, atol=1e-9)
    np.testing.assert_allclose(singly.root, at_once.root, atol=1e-9)
    np.testing.assert_allclose([singly.mean, at_once.mean], [mean, mean], atol=1e-9)
