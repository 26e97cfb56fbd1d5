"""Time the way from a model to its first decision in a new process, beside one `pm.sample`."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pymc as pm

MODELS = ("10 Bernoulli arms", "Hierarchy, 20 arms")


def write_model(name, observed):
    with pm.Model() as model:
        if name == MODELS[0]:
            rates = pm.Beta("p", 1, 1, shape=10)
        else:
            logits = pm.Normal("mu", -1) + pm.HalfNormal("tau") * pm.Normal("z", shape=20)
            rates = pm.math.sigmoid(logits)
        if observed:
            rng = np.random.default_rng(0)
            pm.Bernoulli("y", rates[rng.integers(10, size=500)], observed=rng.integers(2, size=500))
        else:
            pm.Bernoulli("y", rates)
    return model


def child(name, side):
    import ppbandits as ppb

    model, start = write_model(name, observed=side == "peer"), time.perf_counter()
    if side == "peer":
        # The sampler that a plain PyMC install uses, whatever else this environment holds.
        pm.sample(model=model, nuts_sampler="pymc", progressbar=False, random_seed=0)
    else:
        ppb.Agent(ppb.Problem(model, "y"), rng=0).choose()
    print(time.perf_counter() - start)


def cold_and_warm(name, side):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        command = [sys.executable, "-m", "benchmarks.startup", name, side]
        runs = [
            subprocess.run(
                command, env=os.environ | caches, capture_output=True, text=True, check=True
            )
            for _ in range(2)
        ]
    return [1e6 * float(run.stdout.split()[-1]) for run in runs]


def measure():
    return [
        {
            "work": f"{name}, first decision",
            "through": f"{state} caches",
            "ours_us": ours,
            "peer": "pm.sample",
            "peer_us": theirs,
        }
        for name in MODELS
        for state, ours, theirs in zip(
            ("cold", "warm"), cold_and_warm(name, "ours"), cold_and_warm(name, "peer"), strict=True
        )
    ]


if __name__ == "__main__":
    child(*sys.argv[1:])
