"""The compiled density equals SciPy's up to a constant, however the rows arrive."""

import functools

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from ppbandits.core.errors import DataError
from ppbandits.inference.sampling.table import Table
from ppbandits.inference.sampling.target import evaluate
from ppbandits.model import quick_math
from ppbandits.model.density.posterior import Density
from ppbandits.model.roles import read_model
from tests.inference.sampling.support import rows_of

SHAPE = np.array([[1.0, 0.4], [0.4, 2.0]])
# Each outcome has two entries: PyMC's distribution, SciPy's, and a value that it never gives.
FAMILIES = [
    (lambda x: pm.Normal.dist(x, pt.exp(x)), lambda x: stats.norm(x, np.exp(x)), np.inf),
    (lambda x: pm.LogNormal.dist(x, 2), lambda x: stats.lognorm(2, 0, np.exp(x)), 0),
    (lambda x: pm.Gamma.dist(pt.exp(x), 2), lambda x: stats.gamma(np.exp(x), 0, 0.5), -1),
    (lambda x: pm.Exponential.dist(pt.exp(x)), lambda x: stats.expon(0, np.exp(-x)), -1),
    (lambda x: pm.Poisson.dist(pt.exp(x)), lambda x: stats.poisson(np.exp(x)), 0.5),
    (
        lambda x: pm.Binomial.dist(5, 0.5 * pt.sigmoid(x)),
        lambda x: stats.binom(5, special.expit(x) / 2),
        6,
    ),
    (lambda x: pm.Bernoulli.dist(logit_p=x), lambda x: stats.bernoulli(special.expit(x)), 2),
    (lambda x: pm.Laplace.dist(x, 2), lambda x: stats.laplace(x, 2), None),
]


def density_of(model):
    return Density(read_model(model, [variable.name for variable in model.free_RVs[1:]]))


@functools.cache
def families():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        for place, (ours, _, _) in enumerate(FAMILIES):
            model.register_rv(ours(x), f"y{place}")
    return density_of(model)


def assert_matches(table, log_likelihood):
    points = np.array([[0.3, -0.6], [-0.2, 0.9]])
    found = evaluate(table, np.empty(0), points)

    def logp(x):
        return log_likelihood(x) + stats.norm.logpdf(x).sum()

    rise = np.diff(found.logdensities.sum(axis=1))
    np.testing.assert_allclose(rise, logp(points[1]) - logp(points[0]), rtol=1e-9, atol=1e-9)
    slopes = [(logp(points[0] + step) - logp(points[0] - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(found.gradients[0], slopes, rtol=1e-5, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 15), st.floats(0.1, 3)), min_size=1, max_size=30), st.data()
)
def test_summaries_and_merging_lose_nothing(seen, data):
    density, rng = families(), np.random.default_rng(len(seen))
    indices, weights = map(np.array, zip(*seen, strict=True))
    values = [np.round(FAMILIES[index // 2][1](0.5).rvs(random_state=rng), 1) for index in indices]
    values = [v + 0.1 * (index // 2 in (1, 2)) for index, v in zip(indices, values, strict=True)]
    rows = rows_of(*({s: v} for s, v in zip(indices, values, strict=True)))._replace(
        weights=weights
    )

    def log_likelihood(x):
        each = [FAMILIES[index // 2][1](x[index % 2]) for index in indices]
        logps = [d.logpmf if hasattr(d.dist, "pmf") else d.logpdf for d in each]
        return weights @ [logp(value) for logp, value in zip(logps, values, strict=True)] / 2

    cut = data.draw(st.integers(0, len(seen)))
    table = Table.empty(density)
    for row in range(cut):
        one = rows.between(row, row + 1)
        table = table.with_row(one.indices, one.values, one.inputs[0], one.weights[0], 0)
    rest = Table.from_rows(density, rows.between(cut, len(seen)))
    assert_matches(table.discounted(0.5).joined(rest, 0.5), log_likelihood)


def test_entries_that_share_nothing_are_separate_blocks():
    assert families().starts.tolist() == [0, 1, 2]


@pytest.mark.parametrize("place", range(7))
def test_impossible_values_are_named(place):
    with pytest.raises(DataError, match=f"'y{place}' cannot be"):
        Table.from_rows(families(), rows_of({2 * place: FAMILIES[place][2]}))


def test_parts_of_a_student_vector_with_unknown_scale():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.MvStudentT("y", nu=4, mu=x, scale=SHAPE + pt.exp(x[0]) * np.ones((2, 2)))
    density = density_of(model)

    def log_likelihood(x):
        scale = SHAPE + np.exp(x[0])
        whole = stats.multivariate_t(x, scale, df=4).logpdf([[1, 2], [0, -1]]).sum()
        return whole + stats.t.logpdf(0.5, 4, x[1], np.sqrt(scale[1, 1]))

    rows = rows_of({0: 1, 1: 2}, {1: 0.5}, {1: -1, 0: 0})
    assert_matches(Table.from_rows(density, rows), log_likelihood)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("exp", np.exp),
        ("log", np.log),
        ("log1p", np.log1p),
        ("sigmoid", special.expit),
        ("softplus", lambda x: np.logaddexp(0, x)),
    ],
)
def test_quick_functions_agree_with_the_library(name, reference):
    quick = getattr(quick_math, name)
    sizes = np.r_[np.geomspace(5e-324, 1e308, 5000), np.linspace(0, 750, 5001), 1, np.inf, np.nan]
    points = np.r_[sizes, -sizes]
    with np.errstate(all="ignore"):
        found, expected = numba.vectorize(lambda x: quick(x))(points), reference(points)
    np.testing.assert_allclose(found, expected, rtol=2e-15, atol=1e-307)
