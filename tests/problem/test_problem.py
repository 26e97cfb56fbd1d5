import cloudpickle
import networkx as nx
import numpy as np
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import zoo


def clicks(**extra):
    with pm.Model(coords={"arm": ["a", "b", "c"]}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Bernoulli("y", p)
        for name, write in extra.items():
            write(name, model)
    return model


def with_prior(write):
    with pm.Model() as model:
        pm.Normal("y", write(), 1, shape=3)
    return model


def shorter(name, model):
    pm.Deterministic(name, model["p"][:2])


def action_data(name, model):
    pm.Data("action", np.zeros(3))
    pm.Deterministic(name, -(model["action"] * model["y"]).sum())


def downstream(name, model):
    pm.Normal(name, model["y"], 1)


def edge_model(routes, positive=False):
    with pm.Model(coords={"edge": routes.labels}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 1, dims="edge"), 1, dims="edge")
    return model


def negative_cycle():
    routes = ppb.ShortestPath(nx.grid_2d_graph(3, 3).to_directed(), (0, 0), (2, 2))
    return ppb.Problem(edge_model(routes), "y", routes)


def logistic_shock():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("mu", shape=3) + pm.Normal("day"))
    return ppb.Problem(model, "y", per_round="day")


MISTAKES = {
    "unknown outcome": (lambda: ppb.Problem(clicks(), "clicks"), "'clicks'.*choices are: p, y"),
    "unknown score": (lambda: ppb.Problem(clicks(), "y", score="q"), "score='q'"),
    "unknown context": (lambda: ppb.Problem(clicks(), "y", context=["p"]), "pm.Data"),
    "unknown feedback": (lambda: ppb.Problem(clicks(), "y", feedback="bandit"), "'bandit'"),
    "unknown engine": (lambda: ppb.Agent(zoo("bernoulli"), engine="nuts"), "'nuts'"),
    "a class for a set": (lambda: ppb.Problem(clicks(), "y", ppb.TopM), "action set"),
    "short score": (lambda: ppb.Problem(clicks(s=shorter), "y", score="s"), "length 2"),
    "vector reward": (lambda: ppb.Problem(clicks(), "y", reward="p"), "scalar"),
    "two outcomes": (lambda: ppb.Problem(clicks(z=downstream), ["y", "z"]), "score= or reward="),
    "θ after the outcome": (lambda: ppb.Problem(clicks(z=downstream), "y"), "'z' is fixed"),
    "flat": (lambda: ppb.Problem(with_prior(lambda: pm.Flat("mu")), "y"), "'mu'.*improper"),
    "infinite sd": (
        lambda: ppb.Problem(with_prior(lambda: pm.Normal("mu", 0, np.inf)), "y"),
        "improper",
    ),
    "Beta(0, 0)": (lambda: ppb.Problem(with_prior(lambda: pm.Beta("mu", 0, 0)), "y"), "improper"),
    "unnamed draw": (lambda: ppb.Problem(with_prior(pm.Normal.dist), "y"), "no name"),
    "unreachable": (lambda: ppb.ShortestPath(nx.DiGraph([(0, 1), (2, 1)]), 0, 2), "2"),
    "negative cycle": (negative_cycle, "negative cycle.*positive prior"),
    "sum of Bernoullis": (
        lambda: ppb.Problem(clicks(), "y", ppb.TopM(2), feedback="sum"),
        r'pm.Data\("action"',
    ),
    "cascade of reals": (
        lambda: ppb.Problem(with_prior(lambda: pm.Normal("mu")), "y", feedback="cascade"),
        "0/1",
    ),
    "shock outside a Gaussian model": (logistic_shock, "linear-Gaussian.*Bernoulli"),
    "score against the reward": (
        lambda: ppb.Problem(clicks(r=action_data), "y", score="p", reward="r"),
        "does not maximise",
    ),
    "discount of 0": (lambda: ppb.Agent(zoo("bernoulli"), discount=0), "discount"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_is_named(name):
    make, message = MISTAKES[name]
    with pytest.raises(ppb.BanditError, match=message):
        make()


def test_labels_are_inherited_and_explained():
    problem = ppb.Problem(clicks(), "y", ppb.TopM(2))
    assert problem.components == ("a", "b", "c")
    text = problem.explain()
    for part in "'a', 'b', 'c'", "Fixed over rounds: p[3] ~ Beta", "New each round: y", "conjugate":
        assert part in text
    assert cloudpickle.loads(cloudpickle.dumps(problem)).explain() == text


def test_problem_and_model_are_independent():
    means = np.array([0.0, 0, 50])
    with pm.Model() as model:
        mu = pm.Normal("mu", means, pm.Data("sd", 1.0))
        pm.Normal("y", mu + pm.Normal("day"), 1)
    names = set(model.named_vars)
    problem = ppb.Problem(model, "y", ppb.TopM(2), feedback="sum", per_round="day")
    assert set(model.named_vars) == names
    means[0] = 1000
    model.set_data("sd", 1000.0)
    scores = ppb.Agent(cloudpickle.loads(cloudpickle.dumps(problem)), rng=0).choose().scores
    np.testing.assert_allclose(scores, [0, 0, 50], atol=5)
