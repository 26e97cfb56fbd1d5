import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppbandits as ppb
from ppbandits.core.rows import Rows
from ppbandits.inference.choice import choose_plan
from ppbandits.inference.conjugate.engine import update_rows as update_one_by_one
from ppbandits.jit import Stream
from ppbandits.model.copies import quiet_copying
from ppbandits.model.forward import outcome_sampler
from ppbandits.model.functions import interpret
from ppbandits.model.roles import read_model
from tests.helpers import errors_away, seeded
from tests.inference.conjugate.closed_forms import gaussian_moments, log_density
from tests.inference.conjugate.spellings import SPELLINGS, build


def play(name, arms, seed):
    """Return a model, its engine at the prior, and a few full rounds of data."""
    rng = np.random.default_rng(seed)
    model, options = build(name, arms, rng)
    spec = read_model(model, ["y"], ["x"] if "context" in options else [])
    plan = choose_plan(spec, "conjugate")
    truth, sampler = plan.start(Stream.seeded(seed)).draw(), outcome_sampler(spec, compiled=False)
    inputs = rng.normal(size=(3, spec.inputs.size))
    values = np.array([sampler(rng, truth[None], x)[0] for x in inputs])
    return model, spec, plan, inputs, values


def model_log_density(model, spec, inputs, values, weights):
    """The user's own model, through PyMC alone."""
    with quiet_copying():
        plain = pm.model.transform.conditioning.remove_value_transforms(model)
    prior = plain.logp([plain[name] for name in spec.theta.names])
    arguments = [plain.rvs_to_values[plain[name]] for name in (*spec.theta.names, "y")]
    function = interpret(arguments, [prior, plain.logp([plain["y"]])])

    def density(theta):
        total = 0.0
        for x, y, weight in zip(inputs, values, weights, strict=True):
            if len(x):
                plain["x"].set_value(x)
            terms = function(*spec.theta.unpack(theta).values(), spec.outcomes.unpack(y)["y"])
            total += weight * terms[1]
        return total + terms[0]

    return density


def differences(engine, density):
    thetas = engine.draw_many(5)
    return np.array([log_density(engine.family, theta) - density(theta) for theta in thetas])


@pytest.mark.parametrize("name", SPELLINGS)
@seeded(2)
@given(arms=st.integers(1, 5), seed=st.integers(0, 2**16), forgetting=st.sampled_from([0.7, 1.0]))
def test_closed_form_is_the_models_density_and_batches_agree(name, arms, seed, forgetting):
    arms += 1 if "contextual" in name else 0
    model, spec, plan, inputs, values = play(name, arms, seed)
    size, weights = spec.outcomes.size, np.array([1.0, 2.0, 0.5])
    single, batch = plan.start(Stream.seeded(0)), plan.start(Stream.seeded(0))
    for x, y, weight in zip(inputs, values, weights, strict=True):
        order = np.random.default_rng(seed).permutation(size)
        single.update(order[:1], y[order[:1]], x, weight, 0)
        single.update(order, y[order], x, weight, 1)
        single.forget(forgetting)
    weights = weights * forgetting ** np.array([3, 2, 1])
    indices = np.tile(np.arange(size), 3)
    batch.update_rows(Rows(np.arange(4) * size, indices, values.ravel(), inputs, weights))

    np.testing.assert_allclose(single.draw(), batch.draw(), rtol=1e-7, atol=1e-9)
    gaps = differences(batch, model_log_density(model, spec, inputs, values, weights))
    assert np.ptp(gaps) < 1e-5


def test_a_lost_observation_is_noticed():
    model, spec, plan, inputs, values = play("centred_hierarchy", 3, 0)
    engine = plan.start(Stream.seeded(0))
    for x, y in zip(inputs[1:], values[1:], strict=True):
        engine.update(np.arange(3), y, x, 1.0, 0)
    density = model_log_density(model, spec, inputs, values, np.ones(3))
    assert np.ptp(differences(engine, density)) > 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "beta_by_mean_and_sd_with_binomial",
        "gamma_poisson_with_exposure",
        "inverse_gamma_mean_of_a_gamma",
        "normal_inverse_gamma",
        "regression_with_one_unknown_precision",
        "dirichlet_categorical",
        "lognormal_prior_and_outcome",
        "centred_hierarchy",
    ],
)
def test_draws_follow_the_closed_form(name):
    """Updating one set of draws by importance weights must give the engine's own next set."""
    _, _, plan, inputs, values = play(name, 2, 1)
    engine, index = plan.start(Stream.seeded(0)), np.array([0])
    engine.update(np.array([1]), values[0, 1:], inputs[0], 1.0, 0)
    before = engine.draw_many(3000)
    old = np.array([log_density(engine.family, theta) for theta in before])
    engine.update(index, values[1, index], inputs[1], 3.0, 0)
    weights = np.exp([log_density(engine.family, theta) for theta in before] - old)
    after = np.tanh(engine.draw_many(100_000)).mean(axis=0)
    assert errors_away(weights[:, None] * (np.tanh(before) - after), 0) < 4
    assert errors_away(np.tanh(before) - after, 0) > 4  # an engine that ignored the row


def gaussian_agent(design, prior, noise=1.0):
    with pm.Model() as model:
        pm.Normal("y", design @ pm.MvNormal("beta", np.zeros(len(prior)), prior), noise)
    return ppb.Agent(ppb.Problem(model, "y"), engine="conjugate", rng=0)


@pytest.mark.parametrize("case", ["collinear features", "singular GP"])
def test_a_million_updates_stay_accurate(case):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 12)
    design, prior = np.eye(12), np.exp(-(np.subtract.outer(grid, grid) ** 2) / 2)
    if case == "collinear features":
        design, prior = rng.normal(size=(12, 2)) @ rng.normal(size=(2, 5)), 1e4 * np.eye(5)
    engine = gaussian_agent(design, prior)._learner.engine
    indices = rng.integers(12, size=1_000_000)
    values = (design @ engine.draw())[indices] + rng.normal(size=len(indices))
    ones, nothing = np.ones(len(indices)), np.empty((len(indices), 0))
    update_one_by_one(engine.family, np.arange(len(indices) + 1), indices, values, nothing, ones)

    counts = np.bincount(indices)
    gain = np.linalg.solve(design @ prior @ design.T + np.diag(1 / counts), design @ prior).T
    expected = design @ gain @ (np.bincount(indices, values) / counts)
    mean, covariance = gaussian_moments(engine.family)
    np.testing.assert_allclose(
        design @ mean, expected, atol=1e-4 * counts.mean() ** -0.5, rtol=1e-7
    )
    np.testing.assert_allclose(
        np.diag(design @ covariance @ design.T), np.diag(design @ gain) / counts, rtol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", ["independent", "features", "hierarchy"])
def test_100_000_arms_need_no_square_matrix(case):
    arms = 100_000
    with pm.Model() as model:
        if case == "features":
            features = np.random.default_rng(0).normal(size=(arms, 20))
            mean = features @ pm.Normal("beta", shape=20)
        else:
            level = pm.Normal("level", shape=5)[np.arange(arms) % 5] if case == "hierarchy" else 0
            mean = pm.Normal("mu", level, 1, shape=arms)
        pm.Normal("y", mean, 0.01)
    agent = ppb.Agent(ppb.Problem(model, "y"), engine="conjugate", rng=0)
    agent.observe(99_999, 7.0)
    assert agent.choose().scores[-1] == pytest.approx(7.0, abs=0.05)
    assert sum(array.size for array in agent._learner.engine.state().values()) < 10 * arms


def test_hypotheses_are_enumerated_beside_an_exact_block():
    table = np.array([[0.2, 0.9], [0.6, 0.5], [0.7, 0.0]])
    with pm.Model() as model:
        which = pm.Categorical("which", [0.5, 0.3, 0.2])
        click = pm.Bernoulli("click", pm.math.constant(table)[which])
        spend = pm.Poisson("spend", pm.Gamma("rate", 2, 1, shape=2))
        pm.Deterministic("value", click * spend)
    problem = ppb.Problem(model, ["click", "spend"], score="value")
    agent = ppb.Agent(problem, rng=0)
    agent.observe(0, {"click": 1, "spend": 4})
    agent.observe(1, {"click": 1})
    assert agent.engine == "conjugate"
    assert "2 independent blocks" in problem.explain()
    posterior = agent.posterior(20_000).posterior.dataset.stack(sample=["chain", "draw"])
    weights = [0.5, 0.3, 0.2] * table.prod(axis=1)
    found = posterior["which"].to_numpy()[:, None] == [0, 1]
    assert errors_away(found, weights[:2] / weights.sum()) < 4
    assert (posterior["which"] != 2).all()
    assert errors_away(posterior["rate"].T, [3, 2]) < 4


def shocked_model(shared):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1, shape=3)
        shock = pm.Normal("shock", 0.5, 2, shape=() if shared else 3)
        pm.Normal("y", mu + [1, 2, 3] * shock, np.array([0.5, 1, 2]))
    loadings = np.array([2.0, 4, 6])
    noise = np.diag([0.25, 1, 4]) + np.outer(loadings, loadings) * (1 if shared else np.eye(3))
    return model, noise


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("feedback", ["semi", "sum"])
def test_shocks_and_sums_are_integrated_out(shared, feedback):
    model, noise = shocked_model(shared)
    problem = ppb.Problem(model, "y", ppb.TopM(2), per_round="shock", feedback=feedback)
    agent = ppb.Agent(problem, engine="conjugate")
    seen = np.eye(3)[[2, 0]] if feedback == "semi" else np.array([[1.0, 0, 1]])
    values = seen @ [3.0, 0, -1]
    agent.observe((2, 0), values)

    gain = np.linalg.solve(seen @ (np.eye(3) + noise) @ seen.T, seen).T
    mean, covariance = gaussian_moments(agent._learner.engine.family)
    np.testing.assert_allclose(mean, gain @ (values - seen @ [0.5, 1, 1.5]), atol=1e-12)
    np.testing.assert_allclose(covariance, np.eye(3) - gain @ seen, atol=1e-12)
