"""Less usual ways to write a model give the right answer, or a refusal that names the cause."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import ppbandits as ppb
from ppbandits.inference.sampling import archive
from tests.helpers import draws, errors_away


def test_a_multinomial_is_never_taken_in_part():
    with pm.Model() as model:
        pm.Multinomial("y", 100, pm.Dirichlet("p", np.ones(3)))
    with pytest.raises(ppb.ModelError, match="only a part of 'y'"):
        ppb.Problem(model, "y")
    agent = ppb.Agent(ppb.Problem(model, "y", feedback="full"))
    agent.observe(0, [10, 40, 50])
    with pytest.raises(ppb.DataError, match="only a part of 'y'"):
        agent.observe(0, [10, np.nan, 50])
    with pytest.raises(ppb.DataError, match="only a part of 'y'"):
        agent.observe_log(agent.history[:2])
    assert agent._learner.engine.mean() == pytest.approx(np.array([11, 41, 51]) / 103)


def test_an_observed_variable_stands_for_its_data():
    with pm.Model() as model:
        x = pm.Normal("x", observed=np.array([1.0, 2.0, 3.0]))
        pm.Normal("y", pm.Normal("slope", 0, 10, shape=3) * x, 0.1)
    agent = ppb.Agent(ppb.Problem(model, "y"), rng=0)
    agent.observe(1, 4.0)
    assert errors_away(draws(agent, "slope")[:, 1], 800 / 400.01) < 4


def test_a_scale_that_underflows_leaves_the_prior_whole():
    with pm.Model() as model:
        length = pm.LogNormal("length")
        spectrum = pm.math.sqrt(pm.math.exp(-((length * np.array([0.1, 30.0])) ** 2)))
        pm.Normal("y", spectrum * pm.Normal("z", shape=2))
    logs = np.log(draws(ppb.Agent(ppb.Problem(model, "y"), rng=0), "length"))
    assert errors_away((logs > 0).reshape(40, -1).mean(axis=1), 0.5) < 4


def test_a_rate_of_zero_in_one_row_keeps_the_gradient():
    with pm.Model() as model:
        click = pm.Bernoulli("click", 0.5, shape=1)
        pm.Poisson("sales", click * pm.math.exp(pm.Normal("mu", shape=1)) ** 1.5)
    agent = ppb.Agent(ppb.Problem(model, ["click", "sales"], score="sales"), rng=0)
    agent.observe(0, {"click": 0, "sales": 0})
    agent.observe(0, {"click": 1, "sales": 3})
    sampler = agent._learner.engine.sampler
    assert sampler.evaluate(np.zeros((1, 1))).gradients.item() == pytest.approx(1.5 * (3 - 1))


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Censored("mu", pm.Normal.dist(), lower=0, upper=None, shape=2),
        lambda: pm.HurdleLogNormal("mu", 0.5, shape=2),
    ],
)
@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_a_prior_with_a_point_mass_is_refused(prior):
    with pm.Model() as model:
        pm.Normal("y", prior())
    with pytest.raises(ppb.ModelError, match="point mass"):
        ppb.Problem(model, "y")


def test_action_data_must_be_able_to_hold_the_action():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3) @ pm.Data("action", np.zeros(3, int)))
    with pytest.raises(ppb.ModelError, match="holds whole numbers"):
        ppb.Problem(model, "y", ppb.Ball(1), score="mu")


@pytest.mark.parametrize("name", ["twice", "renamed", "alias"])
def test_a_truth_acts_through_aliases_and_initial_values(name):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2, initval=[0, 1])
        renamed = pm.Deterministic("renamed", pm.Deterministic("twice", 2 * mu))
        pm.Normal(
            "y", pm.Deterministic("alias", mu) if name == "alias" else renamed, pm.HalfNormal("sd")
        )
    environment = ppb.Environment(ppb.Problem(model, "y"), {name: [7, 0]}, rng=0)
    assert environment.regret(1) == 7
    assert environment.truth[name].tolist() == [7, 0]


def test_aliases_keep_their_names():
    with pm.Model() as model:
        x = pm.Deterministic("input", pm.Data("x", 0.0))
        twice = pm.Deterministic("twice", 2 * pm.Normal("mu", shape=2))
        pm.Normal("y", pm.Deterministic("renamed", twice) * x)
    agent = ppb.Agent(ppb.Problem(model, "y", context="x"), rng=0)
    agent.observe(0, 1.0, {"x": 2})
    posterior = agent.posterior(context={"x": 3}).posterior
    assert (posterior["input"] == 3).all()
    assert (posterior["renamed"].values == posterior["twice"].values).all()


@pytest.mark.slow
def test_a_newsvendors_mean_and_a_switch_on_a_threshold():
    with pm.Model() as model:
        mu = pm.Normal("mu", [80, 100], 5)
        demand = pm.TruncatedNormal("demand", mu, 10, lower=0)
        pm.Deterministic("sold", pm.math.minimum(demand, 90))
        pm.Deterministic("rush", pm.math.switch(pm.Normal("load", mu, 10) > 130, 5, 1))
    theta, law = np.array([[80.0, 100.0]]), stats.norm([80, 100], 10)
    sold, rush = (
        (problem := ppb.Problem(model, ["demand", "load"], score=name)).objective.scores(
            theta, problem.inputs.blank
        )[0]
        for name in ("sold", "rush")
    )
    assert sold == pytest.approx(90 - (90 - theta[0]) * law.cdf(90) - 100 * law.pdf(90), abs=2e-3)
    assert rush == pytest.approx(1 + 4 * law.sf(130), rel=1e-9)


def test_a_spatial_prior_has_its_covariance():
    ring = np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.CAR("f", np.zeros(4), ring, 0.8, 1.0))
    values = draws(ppb.Agent(ppb.Problem(model, "y"), rng=0), "f")
    products = (values[:, :1] * values).reshape(40, -1, 4).mean(axis=1)
    assert errors_away(products, np.linalg.inv(2 * np.eye(4) - 0.8 * ring)[0]) < 4


@pytest.mark.parametrize("options", [{}, {"feedback": "sum"}, {"per_round": "shock"}])
def test_every_copy_of_a_model_keeps_the_order_of_its_variables(options):
    with pm.Model() as model:
        level, own = pm.Normal("level", 100, 1e-4), pm.Normal("own", [1, 2, 3], 1e-4)
        pm.Normal("y", level + own + pm.Normal("shock", 0, 1e-4))
    problem = ppb.Problem(model, "y", ppb.TopM(2), **options)
    agent = ppb.Agent(problem, rng=0)
    assert agent.choose().scores == pytest.approx([101, 102, 103], abs=0.01)
    assert pickle.loads(pickle.dumps(problem)).spec.theta.names == problem.spec.theta.names
    assert {v.name for v in agent.to_pymc().free_RVs} == set(problem.spec.theta.names)


def test_a_named_model_gets_its_action():
    with pm.Model("shop") as model:
        quality = pm.Normal("quality", shape=3)
        pm.Normal("y", quality + pm.Data("action", np.zeros(3)) @ quality)
    agent = ppb.Agent(ppb.Problem(model, "shop::y", ppb.TopM(2), score="shop::quality"))
    agent.observe((0, 1), [3.0, 3.0])
    assert agent._learner.engine.mean() == pytest.approx([0.9, 0.9, 0])


def test_a_minor_mode_of_a_positive_variable_is_never_lost(monkeypatch):
    with pm.Model() as model:
        pm.Normal("y", -((np.array([2.0, 5, 8]) - pm.Gamma("best", 6, 2)) ** 2), 0.3)
    problem = ppb.Problem(model, "y")

    def plays(seed):
        """The mode at 7 has 2.25% of the mass, so arm 2 is due about 90 times."""
        agent = ppb.Agent(problem, rng=seed)
        for value in -4, -4.2, -3.9, -4:
            agent.observe(1, value)
        return sum(decision.action == 2 for decision in agent.choose_many(4000))

    assert min(map(plays, range(12))) > 0
    monkeypatch.setattr(archive, "with_landmarks", lambda _, t: t.archive)
    assert min(map(plays, range(12))) == 0


@pytest.mark.slow
def test_a_mean_by_grid_follows_the_distribution_away_from_zero():
    with pm.Model() as model:
        y = pm.SkewNormal("y", mu=pm.Normal("mu", 500, 50, shape=1), sigma=2, alpha=2)
        pm.Deterministic("miss", (y - 502) ** 2)
    problem, law = ppb.Problem(model, "y", score="miss"), stats.skewnorm(2, 500, 2)
    score = problem.objective.scores(np.array([[500.0]]), problem.inputs.blank)
    assert score.item() == pytest.approx(law.var() + (law.mean() - 502) ** 2, rel=1e-3)


def test_an_einsum_of_counts_has_a_mean():
    with pm.Model() as model:
        counts = pm.Poisson("counts", pm.Gamma("rate", 1, 1, shape=(2, 2)))
        pm.Deterministic("pays", pt.einsum("ak,k->a", counts, pt.as_tensor([1.0, 10.0])))
    problem = ppb.Problem(model, "counts", score="pays")
    scores = problem.objective.scores(np.array([[0.5, 1.5, 2.5, 3.5]]), problem.inputs.blank)
    assert scores.tolist() == [[15.5, 37.5]]
