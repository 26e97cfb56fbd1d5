"""Values that lie close together are pooled only as far as the posterior allows."""

import functools

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from ppbandits.inference import sampling
from ppbandits.inference.reductions import pooled
from ppbandits.jit import Stream
from ppbandits.model.roles import read_model
from tests.inference.sampling.hard_cases import on_grid, repeated
from tests.inference.sampling.support import errors, feed

DRAWS = 4000
TOLERANCE = 5 / np.sqrt(DRAWS / 2)


@functools.cache
def heavy_tails():
    with pm.Model() as model:
        pm.StudentT("y", 2, mu=pm.Normal("x", 0, 3), sigma=1)
    return sampling.plan(read_model(model, ["y"]))


def after(kind, as_log):
    """Return the error of an engine that has seen skewed values, and how many rows it reads."""
    values = np.random.default_rng(0).gamma(2, 1.5, 1500)
    values[1000:] -= 4 * (kind == "change")
    engine = heavy_tails().start(Stream.seeded(0))
    engine.update_rows(repeated(values)) if as_log else feed(engine, repeated(values))

    def log_density(points):
        coarse = points[::250]
        return np.interp(points, coarse, stats.t.logpdf(values[:, None], 2, coarse).sum(axis=0))

    expected = on_grid(lambda x: log_density(x) + stats.norm.logpdf(x, 0, 3), 1, 3.5)
    return max(errors(engine.draw_many(DRAWS), {0: expected})), engine.sampler.table.size


@pytest.mark.parametrize("as_log", [False, True])
@pytest.mark.parametrize("kind", ["plain", "change"])
def test_few_rows_stand_for_many(kind, as_log):
    error, rows = after(kind, as_log)
    assert error < TOLERANCE
    assert rows < 150


def test_too_eager_pooling_is_noticed(monkeypatch):
    monkeypatch.setattr(pooled, "TOLERANCE", 30.0)
    monkeypatch.setattr(pooled, "_MOVED", 30.0)
    assert after("plain", as_log=True)[0] > TOLERANCE
