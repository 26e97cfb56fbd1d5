"""Every record agrees with PyMC's own distribution. A new variate needs a line in EXAMPLES."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import ppbandits as ppb
from ppbandits.jit import Stream, variates
from ppbandits.model.distributions import RECORDS, record_of
from ppbandits.model.functions import INTERPRETED, interpret, parameters

EXAMPLES = [
    pm.Bernoulli.dist(0.3),
    pm.Binomial.dist(7, 0.3),
    pm.Binomial.dist(500, 0.8),
    pm.Poisson.dist(40),
    pm.Normal.dist(-1, 2),
    pm.LogNormal.dist(1, 0.4),
    pm.Exponential.dist(3),
    pm.Gamma.dist(0.7, 2),
    pm.Geometric.dist(0.2),
    pm.NegativeBinomial.dist(n=2.5, p=0.3),
    pm.Uniform.dist(-3, -1),
    pm.Pareto.dist(3, 2),
    pm.HalfNormal.dist(2),
    pm.Weibull.dist(1.5, 2),
    pm.Laplace.dist(1, 2),
]
each_example = pytest.mark.parametrize("draw", EXAMPLES, ids=lambda draw: draw.owner.op.name)


def numbers_of(draw):
    return np.array(interpret([], parameters(draw))(), dtype=float)


def variates_of(draw, numbers, count=20_000):
    values, address = np.empty(count), variates.variate_address(record_of(draw).variate)
    tiled = np.tile(numbers[[0, -1]], count)
    variates.sample_outcome(address, tiled, np.arange(count), Stream.seeded(0), values)
    return values


def test_every_variate_has_an_example():
    expected = {op for op, record in RECORDS.items() if record.variate}
    assert {type(draw.owner.op) for draw in EXAMPLES} == expected


@each_example
def test_variates_follow_pymc_within_the_bounds(draw):
    numbers = numbers_of(draw)
    many = pm.distributions.shape_utils.change_dist_size(draw, (20_000,))
    theirs = pm.draw(many, random_seed=0, mode=INTERPRETED)
    ours = variates_of(draw, numbers)
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3
    numbers[-1] *= 1.2
    assert stats.ks_2samp(variates_of(draw, numbers), theirs).pvalue < 1e-3
    if bounds := record_of(draw).bounds:
        low, high = bounds(*numbers_of(draw))
        assert low <= theirs.min() <= theirs.max() <= high


@each_example
@pytest.mark.parametrize("wrong", [-9.0, np.nan])
def test_invalid_parameters_are_refused(draw, wrong):
    numbers = numbers_of(draw)
    numbers[-1] = wrong
    with pytest.raises(ppb.ModelError, match="invalid parameters"):
        variates_of(draw, numbers, 1)


def test_the_best_of_categoricals_that_share_their_probabilities():
    with pm.Model() as model:
        ratings = pm.Categorical("ratings", pm.Dirichlet("p", np.ones(3)), shape=2)
        pm.Deterministic("best", ratings.max() + np.zeros(2))
    problem = ppb.Problem(model, "ratings", score="best", feedback="full")
    scores = problem.objective.score.mean.at(np.array([0.2, 0.5, 0.3]), np.empty(0))
    assert scores == pytest.approx(2 - 0.2**2 - 0.7**2, abs=0.005)
