"""Call each real mushroom edible or poisonous, and learn only whether that call was right.

`table` is the UCI mushroom table, with a header line. Without it, the mushrooms are made up.
"""

import numpy as np
import pandas as pd
import pymc as pm

import ppbandits as ppb


def read(table, traits, seed=0):
    """Return one-hot features and edibility, in a shuffled order."""
    if table is None:
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"odor": rng.choice(list("almnp"), 2000)})
        return pd.get_dummies(frame, dtype=float), frame["odor"] < "n"
    frame = pd.read_csv(table).sample(frac=1, random_state=seed)
    return pd.get_dummies(frame[traits.split(",")], dtype=float), frame["edibility"] == "e"


def problem(table=None, traits="odor,spore-print-color,gill-size,bruises"):
    features, _ = read(table, traits)
    with pm.Model(coords={"call": ["edible", "poisonous"], "trait": features.columns}) as model:
        x = pm.Data("x", features.iloc[0].to_numpy(), dims="trait")
        weight = pm.Normal("weight", 0, 2, dims=("call", "trait"))
        pm.Bernoulli("right", logit_p=weight @ x, dims="call")
    return ppb.Problem(model, "right", context="x")


def simulation(table=None, traits="odor,spore-print-color,gill-size,bruises"):
    features, edible = read(table, traits)
    truth = pd.DataFrame({"edible": edible, "poisonous": ~edible})
    return {"contexts": {"x": features}, "truth": truth, "runs": 5}
