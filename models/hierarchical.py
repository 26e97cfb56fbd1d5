"""Bernoulli arms whose rates come from one unknown population. `m` plays that many at once."""

import pymc as pm

import ppbandits as ppb


def problem(arms=20, m=1):
    with pm.Model(coords={"arm": range(arms)}) as model:
        mu = pm.Normal("mu", -1, 1)
        tau = pm.HalfNormal("tau", 1)
        z = pm.Normal("z", 0, 1, dims="arm")
        pm.Bernoulli("click", logit_p=mu + tau * z, dims="arm")
    return ppb.Problem(model, "click", ppb.Arms() if m == 1 else ppb.TopM(m))
