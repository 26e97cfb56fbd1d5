"""Default settings get hard posteriors right. Set PPBANDITS_ALL_CASES to try every case."""

import os

import numpy as np
import pymc as pm
import pytest

from ppbandits.core.errors import DataError, InferenceError, ModelError
from ppbandits.inference import sampling
from ppbandits.jit import Stream
from ppbandits.model.roles import read_model
from tests.inference.sampling.hard_cases import CASES, build, plan_for, repeated
from tests.inference.sampling.support import errors, feed

DRAWS = 3000
# Five standard errors of a mean, if half of the draws count. That of a standard deviation is
# no larger for a kurtosis up to 5.
TOLERANCE = 5 / np.sqrt(DRAWS / 2)


USUAL = [
    "centred_funnel",
    "standardised_hierarchy_with_much_data",
    "two_modes",
    "correlated_at_999",
    "scales_a_million_apart",
    "twenty_deviations_away",
    "a_mode_that_rises_far_away",
    "impossible_for_every_particle",
    "category_as_an_index",
    "ordered_with_prior_knowledge",
    "no_gradient",
]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["smc", "mcmc"])
@pytest.mark.parametrize("name", CASES if os.environ.get("PPBANDITS_ALL_CASES") else USUAL)
def test_moments(name, engine):
    _, rows, expected = build(name)
    started = plan_for(name, engine).start(Stream.seeded(0))
    if len(rows.weights) > 1000:
        started.update_rows(rows)
    else:
        feed(started, rows)
    assert max(errors(started.look(DRAWS, Stream.seeded(1)).flat, expected)) < TOLERANCE
    assert max(errors(started.draw_many(DRAWS), expected)) < TOLERANCE


def test_independent_entries_are_kept_apart():
    _, rows, expected = build("hundred_spikes_and_slabs")
    engine = plan_for("hundred_spikes_and_slabs", "smc").start(Stream.seeded(0))
    engine.update_rows(rows)
    assert len(engine.sampler.tuning.step_sizes) == 100
    assert max(errors(engine.draw_many(DRAWS), expected)) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "engine", "cause"),
    [
        ("centred_funnel", "mcmc", "one mode"),
        ("standardised_hierarchy_with_much_data", "mcmc", "one mode"),
        ("two_modes", "smc", "formula for the parameters of 'y'"),
        ("a_mode_that_rises_far_away", "smc", "distribution of 'y'"),
        ("category_as_an_index", "smc", "discrete variable 'k'"),
        ("hundred_spikes_and_slabs", "mcmc", "200 entries"),
    ],
)
def test_auto_says_what_it_chose(name, engine, cause):
    plan = sampling.plan(build(name)[0])
    assert plan.name == engine
    assert cause in plan.reason


@pytest.mark.parametrize("engine", ["smc", "mcmc"])
def test_what_the_whole_prior_rules_out_is_refused(engine):
    started = plan_for("impossible_for_every_particle", engine).start(Stream.seeded(0))
    before = started.sampler.table
    with pytest.raises(DataError, match="impossible under the model"):
        feed(started, repeated([-1]))
    assert started.sampler.table is before
    assert np.isfinite(started.draw()).all()


def test_an_improper_prior_is_refused():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("undo", x**2 / 2)
        pm.Normal("y", x)
    with pytest.raises(ModelError, match="may be improper"):
        sampling.plan(read_model(model, ["y"])).start(Stream.seeded(0))


def test_a_posterior_beyond_the_sampler_is_an_error(monkeypatch):
    monkeypatch.setattr("ppbandits.inference.sampling.work.BUDGET", 1e6)
    with pm.Model() as model:
        x = pm.Normal("x", shape=12)
        pm.Normal("y", pm.math.sin(40 * x * x[::-1]).sum() + x[0], 1e-4)
    engine = sampling.plan(read_model(model, ["y"])).start(Stream.seeded(0))
    with pytest.raises(InferenceError, match="'x' mixes worst"):
        feed(engine, repeated([3]))
    assert abs(engine.draw_many(1000).std() - 1) < 0.1  # still the prior
