"""The hard instances behind the lower bounds, each as a prior over a finite set of hypotheses.

Arm 0 pays with probability 1/2. The others pay with (1 - gap)/2, unless one of them is the hidden
arm that pays with (1 + gap)/2. Two arms give the log(T gap²)/(16 gap) bound. For the sqrt(KT)
bound, leave `gap` out: it is then sqrt((arms - 1) / (8 rounds)).
"""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(arms=2, gap=None, rounds=500):
    gap = np.sqrt((arms - 1) / (8 * rounds)) if gap is None else gap
    table = (1 - gap) / 2 + gap * np.eye(arms)
    table[:, 0] = 1 / 2
    with pm.Model(coords={"arm": range(arms)}) as model:
        best = pm.Categorical("best", np.full(arms, 1 / arms))
        pm.Bernoulli("success", pm.math.constant(table)[best], dims="arm")
    return ppb.Problem(model, "success")
