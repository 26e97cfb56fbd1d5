import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import ppbandits as ppb
from tests.helpers import errors_away, final_regret, zoo


def named_arms(labels, noise=1.0):
    with pm.Model(coords={"arm": labels}) as model:
        z = pm.Normal("z", [ord(label) - ord("a") for label in labels], 1e-6, dims="arm")
        pm.Normal("y", pm.Deterministic("mean", 2 * z, dims="arm"), noise, dims="arm")
    return ppb.Problem(model, "y")


@pytest.fixture(scope="module")
def problem():
    return named_arms(["a", "b", "c"])


def test_a_mapping_fixes_variables_and_deterministics(problem):
    by_theta = ppb.Environment(problem, {"z": {"c": 0, "a": 3, "b": 1}}, rng=0)
    assert by_theta.regret("b") == 4
    assert by_theta.truth["mean"].tolist() == [6, 2, 0]
    by_mean = ppb.Environment(problem, {"mean": [5, 0, 1]}, rng=0)
    assert [by_mean.regret(arm) for arm in "abc"] == [0, 5, 4]
    assert errors_away([by_mean.step("a") for _ in range(400)], 5) < 4


def test_another_problem_is_matched_by_label(problem):
    environment = ppb.Environment(problem, named_arms(["c", "a", "b"], noise=1e-6), rng=0)
    assert [environment.step(arm) for arm in "abc"] == pytest.approx([0, 2, 4], abs=1e-4)
    assert environment.regret("a") == pytest.approx(4, abs=1e-4)
    with pytest.raises(ppb.ModelError, match=r"lacks.*'c'"):
        ppb.Environment(problem, named_arms(["a", "b", "d"]))


def test_a_table_is_played_as_it_stands(problem):
    table = pd.DataFrame({"C": [0, 9, 0.0], "a": [3, 4, 3], "b ": [1, 1, 1]})
    after, before = ppb.Environment(problem, table), ppb.Environment(problem, table)
    assert [(after.step("c"), after.regret("c")) for _ in table] == [(0, 3), (9, -5), (0, 3)]
    assert [(before.regret("c"), before.step("c")) for _ in table] == [(3, 0), (-5, 9), (3, 0)]
    with pytest.raises(ppb.DataError, match="only 3 rows"):
        after.step("a")
    result = ppb.simulate(problem, horizon=2, truth=table, measures=(), rng=0)
    assert final_regret(result) == 0  # over two rounds "c" is best in hindsight
    assert result["reward"].to_numpy().ravel().tolist() == [0, 9]


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"q": 0.5}, "'q'"),
        ({"p": [0.1, 0.2]}, "shape"),
        ({"p": 1.5}, "invalid parameters"),
        (np.full((5, 10), 2), "row 0, column 0"),
        (np.ones((5, 3)), "3 columns for 10"),
        ([0.1] * 10, "mapping from variable"),
    ],
)
def test_a_bad_truth_is_named(truth, message):
    with pytest.raises(ppb.BanditError, match=message):
        ppb.Environment(zoo("bernoulli"), truth)


@pytest.mark.parametrize("name", ["bernoulli", "bridge", "spanning_tree", "budget", "projects"])
def test_outcomes_have_the_scores_as_their_means(name):
    problem = zoo(name)
    environment, action = ppb.Environment(problem, rng=0), ppb.Agent(problem, rng=0).choose().action
    theta = problem.spec.theta.pack(environment.truth)
    shown = problem.feedback.shown(problem.solver.parse(action))
    means = problem.objective.scores(theta[None], problem.inputs.blank)[0, shown]
    outcomes = np.array([environment.step(action) for _ in range(2000)]).reshape(2000, -1)
    assert errors_away(outcomes, means) < 4
    assert errors_away(outcomes, means + 0.3 * outcomes.std(axis=0)) > 4


def test_an_agent_with_the_same_seed_does_not_know_the_truth():
    problem = zoo("gaussian")
    best = [
        ppb.Environment(problem, rng=seed).regret(ppb.Agent(problem, rng=seed).choose()) == 0
        for seed in range(200)
    ]
    assert errors_away(best, 1 / 10) < 4


def test_a_data_array_is_matched_by_label(problem):
    truth = {"z": xr.DataArray([0.0, 3, 1], {"arm": ["c", "a", "b"]})}
    assert ppb.Environment(problem, truth).truth["z"].tolist() == [3, 1, 0]


def test_the_real_world_must_have_the_same_actions(problem):
    ours, same, other = (
        ppb.Problem(problem.spec.model, "y", ppb.Subsets(listed))
        for listed in ([("a",), ("c",)], [("c",), ("a",)], [("a",), ("b",)])
    )
    assert ppb.Environment(ours, same).regret(("c",)) == 0
    with pytest.raises(ppb.ModelError, match="same action set"):
        ppb.Environment(ours, other)


def test_an_empty_context_is_no_context(problem):
    assert ppb.Environment(problem, [[1, 0, 0], [0, 1, 0], [0, 1, 0]]).regret("b", {}) == 0


def test_with_a_table_optimal_means_the_best_fixed_action():
    problem, table = zoo("bernoulli", arms=2), np.zeros((20, 2))
    table[-1, 0] = 1
    result = ppb.simulate(
        problem, ppb.ExploreThenCommit(10), horizon=20, truth=table, measures=(), rng=0
    )
    assert result["optimal"].sum() == 10


def test_a_tie_in_a_table_is_settled_alike_whichever_run_comes_first(tmp_path):
    problem, table = zoo("bernoulli", arms=8), np.eye(8)
    options = {"horizon": 8, "truth": table, "measures": (), "rng": 0}
    for runs in range(1, 7):  # each call begins with another run, as each worker does
        resumed = ppb.simulate(problem, runs=runs, resume=tmp_path, **options)
    assert resumed["regret"].equals(ppb.simulate(problem, runs=6, **options)["regret"])
