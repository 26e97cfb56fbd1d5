"""Models and programs that are unusual, but valid."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.optimize import LinearConstraint

import ppbandits as ppb
from ppbandits.actions.protocol import Constraints
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream
from tests.helpers import draws, errors_away


def best(actions, scores, available=None):
    """Return the best action, after the set has accepted it back."""
    solver = actions.bind(Labels(range(len(scores))), False)
    constraints = Constraints({}, None if available is None else np.array(available))
    action = solver.name(solver.solve(np.array(scores, float), Stream.seeded(0), constraints))
    solver.parse(action, constraints)
    return action


@pytest.mark.parametrize("coefficient", [1e-12, 1e-5, 1, 1e6, 1e13])
@pytest.mark.parametrize("size", [1e-11, 1, 1e7])
def test_a_program_is_solved_and_guarded_at_any_scale(coefficient, size):
    rows = coefficient * np.array([[3, 7], [11, 2]])
    program = ppb.Program(LinearConstraint(rows, ub=coefficient * size))
    optimum = size * np.array([5, 8]) / 71
    np.testing.assert_allclose(best(program, [1, 1]), optimum, rtol=1e-6)
    with pytest.raises(ppb.ActionError, match="violates"):
        program.bind(Labels(range(2)), False).parse(1.01 * optimum)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_an_integer_program_at_any_scale(scale):
    limit = LinearConstraint(scale * np.array([2, 3, 4]), ub=scale * 6.5)
    for bounds in (0, 1), (0, np.inf):
        assert best(ppb.Program(limit, bounds, 1), [2, 1, 5]) == (1, 0, 1)


@pytest.mark.parametrize("radius", [1e-150, 1e150])
def test_a_ball_accepts_its_own_optimum(radius):
    assert best(ppb.Ball(radius), [3e-200, 4e-200]) == pytest.approx([0.6 * radius, 0.8 * radius])


@pytest.mark.parametrize(
    ("low", "high", "up", "down"),
    [
        (2, np.inf, 1e7, 0),
        (2e5, 3e5, 3e5, 0),
        (-3, -1, 0, -3),
        (-3, 4, 4, -3),
        (-np.inf, -2, 0, -1e7),
    ],
)
def test_semi_continuous_bounds(low, high, up, down):
    program = ppb.Program(LinearConstraint([1, 0], -1e7, 1e7), ([low, 0], [high, 1]), [2, 0])
    assert best(program, [1, 1]) == pytest.approx((up, 1))
    assert best(program, [-1, 1]) == pytest.approx((down, 1))
    assert best(program, [1, 1], [False, True]) == (0, 1)


def test_an_endless_semi_continuous_variable_asks_for_bounds():
    with pytest.raises(ppb.ActionError, match="finite bounds"):
        best(ppb.Program(bounds=(2, np.inf), integrality=2), [1, 1])


def test_a_nested_model_is_pointed_to_its_root():
    with pm.Model(), pm.Model("shop") as inner:
        pm.Normal("y", pm.Normal("mu", shape=2))
    with pytest.raises(ppb.ModelError, match=r"model\.root"):
        ppb.Problem(inner, "shop::y")
    assert ppb.Problem(inner.root, "shop::y").components == (0, 1)


def test_dims_with_slashes_or_without_coords_reach_the_posterior():
    with pm.Model(coords={"km/h": [30, 50]}) as model:
        model.add_coord("lag", length=2)
        x = pm.Data("x", np.ones(3), dims="on/off")
        lags = pm.Normal("lags", dims="lag")
        pm.Normal("y", pm.Normal("w", dims=("km/h", "on/off")) @ x + lags.sum(), dims="km/h")
    agent, context = ppb.Agent(ppb.Problem(model, "y", context="x"), rng=0), {"x": [1, 0, 2]}
    agent.observe(30, 1.0, context)
    tree = agent.posterior(8, context=context, posterior_predictive=True)
    assert dict(tree.posterior["w"][0, 0].sizes) == {"km_h": 2, "on_off": 3}
    assert tree.constant_data["y_x"].values.tolist() == [[1, 0, 2]]


def test_initial_values_of_every_kind():
    with pm.Model() as model:
        centre = pm.Normal("centre", initval=0.5)
        shift = pm.Normal("shift", initval="prior")
        pm.Normal("y", pm.Normal("mu", centre + shift, shape=2, initval=pt.ones(2) * centre))
    before = dict(model.rvs_to_initial_values)
    assert ppb.Agent(ppb.Problem(model, "y")).to_pymc().initial_point()["centre"] == 0.5
    assert model.rvs_to_initial_values == before


EYE = np.eye(2)
JOINT = {
    "Kronecker": lambda mu: pm.KroneckerNormal("y", mu, covs=[EYE, EYE]),
    "matrix": lambda mu: pm.MatrixNormal("y", mu.reshape((2, 2)), rowcov=EYE, colcov=EYE).ravel(),
    "mixture": lambda mu: pm.Mixture(
        "y", [0.5, 0.5], [pm.MvNormal.dist(mu + shift, np.eye(4)) for shift in (-1, 1)]
    ),
    "Student": lambda mu: pm.MvStudentT("y", 3, mu=mu, scale=np.eye(4)),
    "random walk": lambda mu: (
        mu + pm.GaussianRandomWalk("y", 0, 1 + mu[0] ** 2, init_dist=pm.Normal.dist(), steps=3)
    ),
    "zero sum": lambda mu: mu + pm.ZeroSumNormal("y", 1 + mu[0] ** 2, shape=4),
}


@pytest.mark.parametrize("name", JOINT)
def test_the_mean_of_a_joint_outcome(name):
    with pm.Model() as model:
        pm.Deterministic("score", JOINT[name](pm.Normal("mu", shape=4)))
    score = ppb.Problem(model, "y", score="score", feedback="full").objective.score
    mu = np.array([[1.0, 4, 2, 3]])
    np.testing.assert_allclose(score.try_mean(mu, np.empty(0)), mu)


def test_an_agent_learns_from_a_matrix_outcome():
    with pm.Model() as model:
        pm.Deterministic("score", JOINT["matrix"](pm.Normal("mu", shape=4)))
    agent = ppb.Agent(ppb.Problem(model, "y", score="score", feedback="full"), rng=0)
    agent.observe(0, [[2.0, 0], [-4, 1]])
    batch_means = draws(agent, "mu")[:4000].reshape(40, -1, 4).mean(axis=1)
    assert errors_away(batch_means, [1, 0, -2, 0.5]) < 4
