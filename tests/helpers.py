"""What several test files share."""

import functools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import ppbandits as ppb
from ppbandits.io import modelfile

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def shared_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is outside data, and is absent")
    return DATA / name


@functools.cache
def model_file(name, **given):
    """Return a model file's problem and suggested options. Cached, so each compiles once."""
    return modelfile.load(ROOT / "models" / f"{name}.py", {k: str(v) for k, v in given.items()})


def zoo(name, **given):
    return model_file(name, **given)[0]


def errors_away(values, expected, expected_error=0.0):
    """Return how many standard errors the mean along the first axis lies from `expected`."""
    values = np.asarray(values, dtype=float)
    error = np.hypot(values.std(axis=0, ddof=1) / np.sqrt(len(values)), expected_error)
    return np.max(np.abs(values.mean(axis=0) - expected) / error)


def final_regret(result):
    return result["regret"].to_numpy()[0, :, -1]


def regrets(problem, policy, horizon, runs, **options):
    """Return each run's regret at the horizon."""
    options = {"horizon": horizon, "runs": runs, "measures": (), "rng": 0} | options
    return final_regret(ppb.simulate(problem, policy, **options))


def draws(agent, name, count=4000):
    values = agent.posterior(count).posterior[name].to_numpy()
    return values.reshape(-1, *values.shape[2:])
