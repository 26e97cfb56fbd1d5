"""Models that must be collapsed. Each returns its problem and a function `rng -> context`.

A model mixes several spellings, since each costs a compilation.
"""

import functools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppbandits as ppb

PLACES = np.linspace(0, 3, 5)[:, None]


def no_context(rng):
    return None


@functools.cache
def hierarchy():
    with pm.Model() as model:
        mu = pm.Normal("mu", pm.Normal("usual"), pm.HalfNormal("tau"), shape=4)
        pm.Normal("y", mu, pm.HalfNormal("sigma"))
    return ppb.Problem(model, "y"), no_context


@functools.cache
def rates():
    with pm.Model() as model:
        mean, strength = pm.Beta("mean", 2, 4), pm.Pareto("strength", 1, 1)
        p = pm.Beta("p", mean * strength, (1 - mean) * strength, shape=4)
        pm.Binomial("y", 10, p)
    return ppb.Problem(model, "y"), no_context


@functools.cache
def counts():
    with pm.Model() as model:
        exposure = pm.Data("exposure", 1.0)
        usual, spread = pm.LogNormal("usual"), pm.Exponential("spread", 1)
        rate = pm.Gamma("rate", mu=usual, sigma=spread, shape=3)
        pm.Poisson("y", exposure * rate)
    return ppb.Problem(model, "y", context="exposure"), lambda rng: {"exposure": rng.uniform(1, 5)}


@functools.cache
def regression():
    """Vague priors, as for unscaled features."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(3))
        w = pm.Normal("w", 0, 100, shape=(3, 2))
        pm.Normal("y", pt.einsum("fa,f->a", w, x), pm.HalfCauchy("sigma", 2.5))
    return ppb.Problem(model, "y", context="x"), lambda rng: {"x": rng.normal(size=3)}


@functools.cache
def switched():
    """No probe takes the branch for negative x, so the strata must make room as rows arrive."""
    with pm.Model() as model:
        x = pm.Data("x", 1.0)
        own, shared = pm.Normal("own", shape=3), pm.Normal("shared")
        precision = pm.Gamma("precision", 2, 1, shape=2)
        mean = own + pt.switch(x < 0, shared * x + own[::-1], 0)
        pm.Normal("y", mean, tau=precision[(x < -1).astype("int64")] * (1 + x**2))
    return ppb.Problem(model, "y", context="x"), lambda rng: {"x": 2 * rng.normal()}


@functools.cache
def segments():
    """The context comes between a scale and what it scales, and each arm has its own noise."""
    with pm.Model() as model:
        s, x = pm.Data("s", np.array(0)), pm.Data("x", np.zeros(2))
        z, tau = pm.Normal("z", shape=(3, 2)), pm.HalfNormal("tau", shape=2)
        slopes = pm.HalfNormal("spread") * x @ pm.Normal("w", shape=(2, 2))
        sigma = pt.sqrt(pm.InverseGamma("variance", 3, 2, shape=2))
        pm.LogNormal("y", pm.Normal("base") + tau * (z[s] + 1) + slopes + x[0], sigma)
    problem = ppb.Problem(model, "y", context=["s", "x"])
    return problem, lambda rng: {"s": rng.integers(3), "x": rng.normal(size=2)}


@functools.cache
def correlated():
    with pm.Model() as model:
        x = pm.Data("x", 0.0)
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        line = pm.MvNormal("line", pm.Normal("mu", shape=2), chol=root, shape=(3, 2))
        pm.Normal("y", line[:, 0] + line[:, 1] * x, 0.5)
    return ppb.Problem(model, "y", context="x"), lambda rng: {"x": rng.normal()}


@functools.cache
def process():
    with pm.Model() as model:
        kernel = pm.gp.cov.Matern32(1, ls=pm.LogNormal("length"))
        f = pm.gp.Latent(cov_func=kernel).prior("f", X=PLACES)
        pm.Normal("y", f, pm.HalfNormal("sigma"))
    return ppb.Problem(model, "y"), no_context


@functools.cache
def composite():
    """Gaussians that are built from others, and a mean that is nonlinear in ψ."""
    with pm.Model() as model:
        scale, middle = pm.HalfNormal("scale"), pm.Normal("middle")
        walk = pm.GaussianRandomWalk("walk", sigma=scale, init_dist=pm.Normal.dist(), shape=3)
        contrast = pm.ZeroSumNormal("contrast", sigma=scale, shape=3)
        size = pm.LogNormal("size", 0, scale)
        curve = pm.Normal("top") * pt.sigmoid(np.arange(3) - middle)
        pm.Normal("y", walk + contrast + curve + pt.log(size), pt.sqrt(scale**2 + np.arange(3)))
    return ppb.Problem(model, "y"), no_context


@functools.cache
def basis():
    """Many arms on a few basis functions."""
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(1, ls=pm.LogNormal("length", -0.5, 0.3))
        f = pm.gp.HSGP(m=[4], c=1.5, cov_func=kernel).prior("f", X=np.linspace(0, 3, 20)[:, None])
        pm.Normal("y", f + pm.Normal("level"), pm.HalfNormal("sigma"))
    return ppb.Problem(model, "y"), no_context


@functools.cache
def conflict():
    """Outcomes far from the prior's mean are either very noisy or a surprise: two modes."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=1), pm.HalfCauchy("sigma", 2.5))
    return ppb.Problem(model, "y"), no_context


def slow(*makers):
    return [pytest.param(make, marks=pytest.mark.slow) for make in makers]


GAUSSIAN = hierarchy, *slow(regression, switched, segments, correlated, process, composite, basis)
