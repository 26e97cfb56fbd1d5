"""Doses on a line, whose effects a Gaussian process ties to their neighbours'."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(arms=50, length_scale=0.15, noise=0.5):
    doses = np.linspace(0, 1, arms).round(6)
    with pm.Model(coords={"dose": doses}) as model:
        process = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, length_scale))
        effect = process.prior("effect", doses[:, None], dims="dose")
        pm.Normal("response", effect, noise, dims="dose")
    return ppb.Problem(model, "response")
