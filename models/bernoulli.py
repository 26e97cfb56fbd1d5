"""Independent Bernoulli arms with uniform priors."""

import pymc as pm

import ppbandits as ppb


def problem(arms=10):
    with pm.Model(coords={"arm": range(arms)}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Bernoulli("success", p, dims="arm")
    return ppb.Problem(model, "success")
