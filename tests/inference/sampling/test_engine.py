"""Saving, undoing, looking, forgetting and late outcomes."""

import functools

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

from ppbandits.inference import sampling
from ppbandits.jit import Stream
from ppbandits.model.roles import read_model
from tests.inference.sampling.hard_cases import build, plan_for
from tests.inference.sampling.support import errors, feed, rows_of

NOISE = np.array([[1.0, 0.8, 0.0], [0.8, 1.0, 0.3], [0.0, 0.3, 1.0]])
NO_INPUTS = np.empty(0)
TOLERANCE = 5 / np.sqrt(2000)
ENGINES = pytest.mark.parametrize("name", ["smc", "mcmc"])


@functools.cache
def coupled(name):
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", shape=3), NOISE)
    return sampling.plan(read_model(model, ["y"]), name)


def exact(*rows):
    precision, shift = np.eye(3), np.zeros(3)
    for indices, values, weight in rows:
        inverse = weight * np.linalg.inv(NOISE[np.ix_(indices, indices)])
        precision[np.ix_(indices, indices)] += inverse
        shift[indices] += inverse @ values
    covariance = np.linalg.inv(precision)
    return dict(enumerate(zip(covariance @ shift, np.sqrt(np.diag(covariance)), strict=True)))


def play(engine, rounds, seed):
    rng, draws = np.random.default_rng(seed), []
    for _ in range(rounds):
        draws.append(engine.draw())
        indices = rng.permutation(3)[: rng.integers(1, 4)]
        engine.forget(0.98)
        engine.update(indices, rng.normal(2, 1, len(indices)), NO_INPUTS, 1.0, 0)
    return np.array(draws)


@ENGINES
def test_restore_and_undo_continue_bit_for_bit(name):
    stream, other = Stream.seeded(0), Stream.seeded(1)
    engine, twin = coupled(name).start(stream), coupled(name).start(other)
    play(engine, 30, 0)
    state, undo, words = engine.state(), engine.checkpoint(), bytes(stream.memory)
    assert all(array.dtype.kind in "bif" for array in state.values())
    expected = play(engine, 150, 1)
    undo()
    twin.restore(state)
    stream.memory[:] = other.memory[:] = words
    np.testing.assert_array_equal(play(engine, 150, 1), expected)
    np.testing.assert_array_equal(play(twin, 150, 1), expected)


@ENGINES
def test_looking_changes_nothing(name):
    watched, alone = (coupled(name).start(Stream.seeded(0)) for _ in range(2))
    for seed in range(3):
        watched.look(200, Stream.seeded(seed))
        np.testing.assert_array_equal(play(watched, 10, seed), play(alone, 10, seed))


@ENGINES
def test_a_late_part_replaces_its_row(name):
    engine, indices, values = coupled(name).start(Stream.seeded(0)), [1, 0], [3.0, -1.0]
    engine.update(np.array(indices[:1]), np.array(values[:1]), NO_INPUTS, 2.0, 0)
    engine.update(np.array(indices), np.array(values), NO_INPUTS, 2.0, 1)
    draws = engine.draw_many(4000)
    assert max(errors(draws, exact((indices, values, 2)))) < TOLERANCE
    assert max(errors(draws, exact((indices, values, 2), (indices[:1], values[:1], 2)))) > TOLERANCE


@ENGINES
@pytest.mark.parametrize(("factor", "times"), [(1e-4, 1), (0.9, 88)])
def test_forgetting_widens_the_posterior(name, factor, times):
    engine = coupled(name).start(Stream.seeded(0))
    engine.update(np.array([0]), np.array([5.0]), NO_INPUTS, 1e4, 0)
    for _ in range(times):
        engine.forget(factor)
    expected = exact(([0], [5.0], 1e4 * factor**times))
    assert max(errors(engine.look(4000, Stream.seeded(1)).flat, expected)) < TOLERANCE
    assert max(errors(engine.draw_many(4000), expected)) < TOLERANCE


@ENGINES
def test_an_engine_that_is_never_drawn_from_keeps_up(name):
    engine, values = coupled(name).start(Stream.seeded(0)), np.linspace(1, 3, 300)
    for value in values:
        engine.update(np.array([2]), np.array([value]), NO_INPUTS, 1.0, 0)
    looked = engine.look(4000, Stream.seeded(1)).flat
    assert max(errors(looked, exact(([2], [2.0], 300)))) < TOLERANCE


def test_equal_rows_do_not_pile_up():
    engine = coupled("mcmc").start(Stream.seeded(0))
    feed(engine, rows_of(*({round_ % 3: round_ % 2} for round_ in range(500))))
    assert engine.sampler.table.size < 16


@pytest.mark.slow
@ENGINES
def test_effective_sample_sizes_are_truthful(name):
    """The error of the mean over independent engines is as large as ArviZ says, and no larger."""
    _, rows, expected = build("two_modes")
    (mean, deviation), scores = expected[0], []
    for seed in range(25):
        engine = plan_for("two_modes", name).start(Stream.seeded(seed))
        engine.update_rows(rows)
        chains = engine.look(1000, Stream.seeded(100 + seed)).theta[..., 0]
        scores.append((chains.mean() - mean) / deviation * np.sqrt(az.ess(chains, method="mean")))
    assert 0.001 < stats.chi2.sf(np.sum(np.square(scores)), len(scores)) < 0.999
