"""On every engine that folds rows, decisions come from the posterior that a grid gives."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from ppbandits.inference import sampling
from ppbandits.inference.reductions import sites

pytestmark = pytest.mark.slow

DRAWS = 6000
# What folding may cost in a mean (in sds), an sd and a skewness, and four Monte Carlo errors.
LIMITS = np.array([0.04, 0.03, 0.15]) + 4 * np.sqrt(np.array([1, 0.5, 6]) / DRAWS)
PROBES = np.array([[1, 0], [0, 1], [1, 1], [1, -1]])
PRIOR_SD = 3
ENGINES = "auto", "mcmc", "smc"
KINDS = "few", "plain", "sorted", "separable", "rare", "change", "discount"


@functools.cache
def clicks():
    with pm.Model(coords={"arm": ["a", "b"]}) as model:
        weights = pm.Normal("w", 0, PRIOR_SD, shape=(2, 2))
        pm.Bernoulli("y", logit_p=weights @ pm.Data("x", np.zeros(2)), dims="arm")
    problem = ppb.Problem(model, "y", context="x")
    # "auto" finds the regression, so the chains that serve any other model take this name.
    problem.compiled.plans["mcmc"] = sampling.plan(problem.marginalised, "mcmc")
    return problem


def history(kind):
    """Return the contexts and outcomes of arm "b", and a discount."""
    rng = np.random.default_rng(list(kind.encode()))
    count = {"few": 6, "separable": 300, "rare": 6000, "seldom": 3000}.get(kind, 1200)
    feature, level = rng.normal(size=count), -6.5 if kind == "seldom" else -1
    if kind == "rare":
        feature = 1.0 * (np.arange(count) % 3000 == 1500)
    if kind == "sorted":
        feature.sort()
    logits = level + 1.5 * feature
    if kind in ("change", "discount"):
        logits[-150:] *= -2
    noise = 0 if kind == "separable" else rng.logistic(size=count)
    contexts = np.column_stack([np.ones(count), feature])
    return contexts, 1 * (logits > noise), 0.99 if kind == "discount" else 1.0


def on_a_grid(contexts, outcomes, weights):
    """Return points and their posterior masses, from grids that close in on it."""
    signed = contexts * (2 * outcomes - 1)[:, None]
    unit = np.stack(np.meshgrid(*[np.linspace(-7, 7, 45)] * 2), -1).reshape(-1, 2)
    mean, covariance = np.zeros(2), PRIOR_SD**2 * np.eye(2)
    signed, groups = np.unique(signed, axis=0, return_inverse=True)
    counts = np.bincount(groups, weights)
    for kept in 0.02, 0.02, 0.02, 0:
        points = mean + unit @ np.linalg.cholesky(covariance).T
        logs = -np.logaddexp(0, -points @ signed.T) @ counts
        logs -= (points**2).sum(axis=1) / (2 * PRIOR_SD**2)
        mass = np.exp(logs - logs.max())
        mean = np.average(points, 0, mass)
        covariance = np.cov(points.T, aweights=mass, ddof=0) + kept * covariance
    return points, mass


def moments(points, mass=None):
    mean = np.average(points @ PROBES.T, 0, mass)
    second, third = (np.average((points @ PROBES.T - mean) ** k, 0, mass) for k in (2, 3))
    return np.array([mean, np.sqrt(second), third / second**1.5])


@functools.cache
def exact_moments(kind):
    contexts, outcomes, discount = history(kind)
    return moments(*on_a_grid(contexts, outcomes, discount ** np.arange(len(outcomes))[::-1]))


def errors(engine, kind, as_log):
    contexts, outcomes, discount = history(kind)
    agent = ppb.Agent(clicks(), engine=engine, discount=discount, rng=0)
    if as_log:
        agent.observe_log(pd.DataFrame({"component": "b", "y": outcomes, "x": list(contexts)}))
    else:
        for context, outcome in zip(contexts, outcomes, strict=True):
            agent.observe("b", outcome, {"x": context})
    exact = exact_moments(kind)
    looked = agent.posterior(DRAWS).posterior["w"].to_numpy().reshape(-1, 2, 2)[:, 1]
    found = np.array([moments(looked), moments(agent._learner.engine.draw_many(DRAWS)[:, 2:])])
    return np.abs((found - exact) / [exact[1], exact[1], np.ones(len(PROBES))]).max(axis=(0, 2))


@pytest.mark.parametrize("as_log", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("engine", ENGINES)
def test_draws_match_the_grid(engine, kind, as_log):
    np.testing.assert_array_less(errors(engine, kind, as_log), LIMITS)


@pytest.mark.parametrize(("engine", "as_log"), [("auto", False), ("auto", True), ("mcmc", True)])
def test_draws_match_the_grid_where_clicks_are_seldom(engine, as_log):
    np.testing.assert_array_less(errors(engine, "seldom", as_log), LIMITS)


@pytest.mark.parametrize("engine", ENGINES)
def test_too_eager_folding_is_noticed(engine, monkeypatch):
    monkeypatch.setattr(sites, "TOLERANCE", 30.0)
    monkeypatch.setattr(sites, "_MAX_TOLERANCE", 30.0)
    assert (errors(engine, "separable", as_log=False) > LIMITS).any()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_history_leaves_few_rows_to_read(engine):
    contexts, outcomes, _ = history("plain")
    agent = ppb.Agent(clicks(), engine=engine, rng=0)
    for _ in range(5):
        agent.observe_log(pd.DataFrame({"component": "b", "y": outcomes, "x": list(contexts)}))
    kept = agent._learner.engine
    assert (len(kept.state()["live"]) if engine == "auto" else kept.sampler.table.size) < 60
