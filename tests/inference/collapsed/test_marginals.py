"""The density of ψ, and the draws of u given ψ, are exact."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats

from ppbandits.inference.collapsed.moves import evaluate
from ppbandits.inference.collapsed.recognition import gaussian
from ppbandits.jit import Stream
from tests.inference.collapsed import spellings
from tests.inference.collapsed.references import (
    DenseGaussian,
    feed,
    random_rows,
    single_rows,
    start,
)


def draws_given(engine, point, count):
    marginal, conditional = engine._target.marginal, engine._target.conditionals[0]
    marginal.logdensity(point, conditional)
    thetas, stream = np.empty((count, marginal.place.size)), Stream.seeded(1)
    for theta in thetas:
        marginal.draw(point, conditional, stream, theta)
    return thetas


@pytest.mark.parametrize("make", spellings.GAUSSIAN)
def test_gaussians_are_integrated_out_exactly(make):
    (problem, context), rng = make(), np.random.default_rng(0)
    spec, engine = problem.marginalised, start(problem)
    rows = random_rows(problem, context, 15, rng)
    engine.update_rows(rows)
    latent = gaussian.choose_latent(spec).values
    dense = DenseGaussian(spec, [v for v in spec.theta.variables if v not in latent], rows)
    points = rng.normal(0, 0.5, engine._points[:3].shape)
    logdensities, means, covariances = zip(*map(dense.given, points), strict=True)
    assert np.ptp(evaluate(engine._target, points) - logdensities) < 1e-6

    normals = rng.multivariate_normal(means[0], covariances[0], 1500)
    expected = np.array([dense.theta(points[0], normal) for normal in normals])
    found = draws_given(engine, points[0], 10_000)
    directions = np.c_[np.eye(spec.theta.size), rng.normal(size=(spec.theta.size, 5))]
    tests = stats.ks_2samp(*((x @ directions).round(9) for x in (found, expected)), method="asymp")
    assert tests.pvalue.min() > 1e-4


def test_beta_entries_are_integrated_out_exactly():
    (problem, context), rng = spellings.rates(), np.random.default_rng(0)
    engine, rows = start(problem), random_rows(problem, context, 15, rng)
    engine.update_rows(rows)
    points = np.c_[rng.normal(size=5), [0.0, 2, 6, 12, 40]]
    mean, strength = special.expit(points[:, :1]), 1 + np.exp(points[:, 1:])
    prior = stats.beta.logpdf(mean, 2, 4) + np.log(mean * (1 - mean) * (strength - 1) / strength**2)
    wins, losses = (
        np.bincount(rows.indices, rows.weights * n) for n in (rows.values, 10 - rows.values)
    )
    a, b = mean * strength, (1 - mean) * strength
    marginalised = special.betaln(a + wins, b + losses) - special.betaln(a, b)
    marginalised[-1] = wins * np.log(mean[-1]) + losses * np.log1p(-mean[-1])  # all arms are alike
    assert np.ptp(evaluate(engine._target, points) - prior[:, 0] - marginalised.sum(axis=1)) < 1e-6
    drawn = problem.marginalised.theta.unpack(draws_given(engine, points[1], 2000))["p"]
    levels = stats.beta.cdf(drawn, a[1] + wins, b[1] + losses)
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3


def test_gamma_entries_are_integrated_out_exactly():
    (problem, context), rng = spellings.counts(), np.random.default_rng(0)
    engine, rows = start(problem), random_rows(problem, context, 15, rng)
    engine.update_rows(rows)
    points, rate = rng.normal(0, 0.3, (3, 2)), np.linspace(1e-9, 12, 20_001)
    logs = rows.weights * stats.poisson.logpmf(rows.values, rate[:, None] * rows.inputs[:, 0])
    likelihoods = np.exp(logs @ np.eye(3)[rows.indices])
    expected = [
        np.log(
            stats.gamma.pdf(rate, (usual / spread) ** 2, 0, spread**2 / usual) @ likelihoods
        ).sum()
        + stats.norm.logpdf(np.log(usual))
        + np.log(spread)
        - spread
        for usual, spread in np.exp(points)
    ]
    assert np.ptp(evaluate(engine._target, points) - expected) < 1e-5


def test_large_collinear_features_and_tiny_noise_lose_no_accuracy():
    """With two rows and three weights, the reference is a 2 x 2 covariance in exact fractions."""
    engine = start(spellings.regression()[0])
    x, y = np.array([[1, 4500, 4500], [1, 4501, 4501]]), [310_000, 310_070]
    engine.update_rows(single_rows([0, 0], y, x))
    expected, sigmas = [], [Fraction(1, 10**power) for power in (0, 3, 5)]
    for sigma in sigmas:
        (a, b), (_, c) = (100**2 * x @ x.T).tolist() + sigma**2 * np.eye(2, dtype=object)
        determinant = a * c - b * b
        distance = (c * y[0] ** 2 - 2 * b * y[0] * y[1] + a * y[1] ** 2) / determinant
        prior = stats.halfcauchy.logpdf(float(sigma), scale=2.5) + np.log(float(sigma))
        expected.append(prior - (np.log(float(determinant)) + float(distance)) / 2)
    points = np.log(np.array(sigmas, dtype=float))[:, None]
    assert np.ptp(evaluate(engine._target, points) - expected) < 1e-3


@pytest.mark.parametrize(
    "make", spellings.slow(spellings.switched, spellings.segments, spellings.counts)
)
def test_a_batch_equals_its_rows_with_a_discount_between(make):
    (problem, context), rng = make(), np.random.default_rng(1)
    rows, batch, single = random_rows(problem, context, 40, rng), start(problem), start(problem)
    batch.update_rows(rows._replace(weights=rows.weights * np.repeat([0.3, 1], 20)))
    feed(single, rows.between(0, 20))
    single.forget(0.3)
    feed(single, rows.between(20, 40))
    np.testing.assert_allclose(*(evaluate(e._target, batch._points) for e in (batch, single)))


@pytest.mark.parametrize(
    ("make", "width", "hubs"),
    [(spellings.hierarchy, 1, 1), (spellings.regression, 3, 0), (spellings.correlated, 2, 2)],
)
def test_work_follows_the_structure(make, width, hubs):
    elimination = start(make()[0])._target.marginal.elimination
    assert (elimination.width, elimination.hubs) == (width, hubs)


def test_many_arms_on_a_basis_cost_what_the_basis_does():
    assert len(start(spellings.basis()[0])._target.marginal.strata.roots) == 5
