"""The chains follow the posterior of ψ. Tolerances are in standard errors."""

import signal

import numpy as np
import pytest
from scipy import special, stats

import ppbandits as ppb
from ppbandits.inference.collapsed import adaptation, moves
from ppbandits.inference.collapsed.engine import Collapsed
from ppbandits.jit import Stream
from tests.inference.collapsed import spellings
from tests.inference.collapsed.references import feed, random_rows, single_rows, start

LIMIT = 4


def hierarchy_posterior(rows):
    """Return a grid of (log tau, log sigma) and its weights, from the arms' means' covariance."""
    axis = np.linspace(-10, 3, 131)
    grid = np.stack(np.meshgrid(axis, np.linspace(-10, 3, 2601)), axis=-1).reshape(-1, 2)
    tau, sigma = np.exp(grid.T[:, :, None])
    counts = np.bincount(rows.indices, rows.weights)
    means = np.bincount(rows.indices, rows.weights * rows.values) / counts
    squares = rows.weights @ (rows.values - means[rows.indices]) ** 2
    precisions = 1 / (tau**2 + sigma**2 / counts)
    pooled = 1 + precisions.sum(axis=1)
    logs = np.log(precisions).sum(axis=1) - np.log(pooled) - precisions @ means**2
    logs += (precisions @ means) ** 2 / pooled - (squares / sigma**2 + tau**2 + sigma**2)[:, 0]
    logs = logs / 2 + grid.sum(axis=1) - (counts.sum() - len(counts)) * grid[:, 1]
    return grid, special.softmax(logs)


def hierarchy_errors(thetas, rows):
    """Compare the share of draws below the 2%, 50% and 98% points of each scale."""
    values = spellings.hierarchy()[0].marginalised.theta.unpack(thetas)
    grid, weights = hierarchy_posterior(rows)
    errors = []
    for column, name in zip(grid.T, ("tau", "sigma"), strict=True):
        axis, which = np.unique(column, return_inverse=True)
        totals = np.bincount(which, weights).cumsum()
        for at in np.searchsorted(totals, [0.02, 0.5, 0.98]):
            below = np.log(values[name]) < (axis[at] + axis[at + 1]) / 2
            batches = below.reshape(20, -1).mean(axis=1)
            least = np.sqrt(totals[at] * (1 - totals[at]) / len(below))
            errors.append((below.mean() - totals[at]) / max(stats.sem(batches), least))
    return np.abs(errors)


def hierarchy_rows(count, spread, noise, seed=0):
    rng, indices = np.random.default_rng(seed), np.arange(count) % 4
    return single_rows(indices, rng.normal(spread * np.array([-1, 0, 1, 2])[indices], noise))


@pytest.mark.parametrize("count", [4, 2000])
def test_draws_and_looks_reach_a_funnels_neck(count):
    engine, rows = start(spellings.hierarchy()[0]), hierarchy_rows(count, 0, 1)
    engine.update_rows(rows)
    assert hierarchy_errors(engine.look(20_000, Stream.seeded(1)).flat, rows).max() < LIMIT
    assert hierarchy_errors(engine.draw_many(20_000), rows).max() < LIMIT


def test_slice_sampling_alone_has_the_same_posterior():
    engine, rows = start(spellings.hierarchy()[0]), hierarchy_rows(12, 0.5, 1)
    engine.update_rows(rows)
    engine._settings = engine._settings._replace(steps=0, sweeps=1)
    assert hierarchy_errors(engine.draw_many(40_000), rows).max() < LIMIT


def test_tempered_transitions_leave_their_target_invariant():
    """At the power 0 the target is the base, of which exact draws are at hand."""
    engine, stream = start(spellings.hierarchy()[0]), Stream.seeded(2)
    proposal, target = engine._settings.proposal, engine._target
    base = proposal.moved(proposal.location + 1, proposal.root / 2)
    target = moves.Target(target.marginal, base, 1e-200, target.conditionals)
    points, fresh = moves.propose(base, 20_000, stream), moves.propose(base, 20_000, stream)
    logdensities, staying = moves.evaluate(target, points), np.ones(len(points))
    moves.move_all(target, proposal, 3, 1, points, logdensities, staying, stream)
    assert stats.ks_2samp(points, fresh).pvalue.min() > 1e-3


def errors_after(change, runs=200):
    """Take the very first draw after a change, from each of many engines."""
    thetas, before = [], hierarchy_rows(400, 0.2, 0.2)._replace(weights=np.full(400, 20.0))
    for run in range(runs):
        engine = start(spellings.hierarchy()[0], run)
        engine.update_rows(before)
        rows = change(engine, before)
        thetas.append(engine.draw())
    return hierarchy_errors(np.array(thetas), rows)


def wild_outcome(engine, before):
    engine.update(np.array([0]), np.array([30.0]), np.empty(0), 1.0, 0)
    return single_rows([*before.indices, 0], [*before.values, 30], weights=np.r_[before.weights, 1])


def long_silence(engine, before):
    engine.forget(1e-3)
    return before._replace(weights=before.weights * 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("change", [wild_outcome, long_silence])
def test_the_first_draw_after_a_sudden_change_is_right(change, monkeypatch):
    assert errors_after(change).max() < LIMIT
    monkeypatch.setattr(Collapsed, "_check", lambda *_: None)
    assert errors_after(change).max() > LIMIT


def quiet_share(values):
    """Return the mass of the conflict model's mode of small noise."""
    count, logs = len(values), np.linspace(-3, 6, 3001)
    noise = np.exp(2 * logs)
    spread = 1 + noise / count
    fall = count * values.var() / noise + np.log(spread) + values.mean() ** 2 / spread
    weights = special.softmax((2 - count) * logs - np.log1p(noise / 2.5**2) - fall / 2)
    return weights[noise < 16].sum()


def are_quiet(thetas):
    return spellings.conflict()[0].marginalised.theta.unpack(thetas)["sigma"] < 4


def engines_in_conflict(count, runs=40):
    values = np.random.default_rng(0).normal(14, 1, count)
    engines = [start(spellings.conflict()[0], run) for run in range(runs)]
    for engine in engines:
        feed(engine, single_rows(np.zeros(count, dtype=int), values))
    return engines, quiet_share(values)


def test_a_look_gives_a_minor_mode_its_share():
    engines, share = engines_in_conflict(34)
    looks = [engine.look(400, Stream.seeded(run)) for run, engine in enumerate(engines)]
    shares = [are_quiet(draws.flat).mean() for draws in looks]
    assert 0.1 < share < 0.15
    assert abs(np.mean(shares) - share) < LIMIT * stats.sem(shares) < share / 3


@pytest.mark.slow
def test_draws_go_over_to_a_mode_that_has_risen_far_away(monkeypatch):
    """It took the lead nine rows ago. The planted bug is that no far draw ever counts."""

    def misses():
        engines, share = engines_in_conflict(44, runs=100)
        assert share > 1 - 1e-6
        return sum(not are_quiet(engine.draw()) for engine in engines)

    assert misses() < 10
    check = Collapsed._check
    monkeypatch.setattr(
        Collapsed, "_check", lambda engine, far_draws: check(engine, far_draws, -np.inf)
    )
    assert misses() > 15


def test_outcomes_that_show_no_noise_are_survived():
    """Ties make the posterior improper, until one outcome differs."""
    rows = single_rows(np.arange(40) % 4, np.r_[np.zeros(36), 1, 2, 0, 1])
    engine = start(spellings.hierarchy()[0])
    feed(engine, rows)
    assert hierarchy_errors(engine.draw_many(10_000), rows).max() < LIMIT


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no timer signal")
def test_a_kernel_can_be_interrupted_and_leaves_the_agent_whole(monkeypatch):
    agent, twin = (ppb.Agent(spellings.hierarchy()[0], rng=0) for _ in range(2))

    def move_for_ever(target, proposal, steps, sweeps, *rest):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        moves.move_all(target, proposal, steps, 10**15, *rest)

    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(adaptation, "move_all", move_for_ever)
        agent.observe(0, 100.0)
    signal.signal(signal.SIGVTALRM, usual)
    np.testing.assert_array_equal(agent.choose().scores, twin.choose().scores)


def test_a_discount_follows_a_change_of_the_noise():
    agent = ppb.Agent(spellings.hierarchy()[0], discount=0.98, rng=0)
    values = np.r_[hierarchy_rows(200, 1, 2).values, hierarchy_rows(400, 0.1, 0.3).values]
    rows = single_rows(np.arange(600) % 4, values, weights=0.98 ** np.arange(600.0)[::-1])
    for arm, value in zip(rows.indices.tolist(), values, strict=True):
        agent.observe(arm, value)
    assert hierarchy_errors(agent._learner.engine.draw_many(20_000), rows).max() < LIMIT


def calibration_errors(runs, rounds=40):
    """Under Thompson sampling from empty, the truth falls above a draw half of the time."""
    problem, results = spellings.hierarchy()[0], []
    layout, rng = problem.marginalised.theta, np.random.default_rng(3)
    for run in range(runs):
        usual, (tau, sigma) = rng.normal(), np.abs(rng.normal(size=2))
        mu, engine, each = rng.normal(usual, tau, 4), start(problem, run), []
        truth = layout.pack({"usual": usual, "tau": tau, "sigma": sigma, "mu": mu})
        arms, values = np.empty(0, dtype=int), np.empty(0)
        for _ in range(rounds):
            thetas = np.array([engine.draw(), engine.draw(), truth])
            parts = layout.unpack(thetas)
            # Draws from the prior would pass without a measure that reads the data.
            surprises = ((values - parts["mu"][:, arms]) / parts["sigma"][:, None]) ** 2
            fits = surprises.sum(axis=1) / 2 + len(arms) * np.log(parts["sigma"])
            first, second, true = np.c_[thetas, fits + 1e-9 * rng.random(3)]
            inside = (first < true) != (second < true)  # one time in three
            each.append(np.r_[(first < true) - 1 / 2, inside - 1 / 3])
            arms = np.append(arms, parts["mu"][0].argmax())
            values = np.append(values, rng.normal(mu[arms[-1]], sigma))
            engine.update(arms[-1:], values[-1:], np.empty(0), 1.0, 0)
        results.append(np.mean(each, axis=0))
    return np.abs(np.mean(results, axis=0) / stats.sem(results))


@pytest.mark.slow
def test_draws_are_calibrated_from_empty_and_a_lazy_samplers_are_not(monkeypatch):
    assert calibration_errors(200).max() < LIMIT
    draw = Collapsed._draw

    def stay(engine, turns, thetas):
        engine._settings = engine._settings._replace(steps=0)
        return draw(engine, turns, thetas)

    monkeypatch.setattr(Collapsed, "_draw", stay)
    monkeypatch.setattr(Collapsed, "_check", lambda *_: None)
    assert calibration_errors(60).max() > LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("make", [spellings.switched, spellings.counts])
def test_restoring_and_undoing_continue_bit_for_bit(make):
    problem, context = make()
    rows = random_rows(problem, context, 60, np.random.default_rng(0))
    engine, other = start(problem), start(problem, 1)
    feed(engine, rows.between(0, 2))
    engine.forget(0.9)
    undo, state, words = engine.checkpoint(), engine.state(), engine._stream.words()
    other.restore(state)

    def go_on(engine):
        engine._stream.reset(words)
        feed(engine, rows.between(2, 60))
        return engine.draw_many(100)

    expected = go_on(engine)
    undo()
    engine.look(10, Stream.seeded(5))
    np.testing.assert_array_equal(go_on(engine), expected)
    np.testing.assert_array_equal(go_on(other), expected)
    other.restore(engine.state())
    other._stream.reset(engine._stream.words())
    np.testing.assert_array_equal(other.draw(), engine.draw())
