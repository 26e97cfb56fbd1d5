"""Labels decide, whatever order a model, a truth or a table has them in."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import ppbandits as ppb

WORTH, SCALE = {"a": 1.0, "b": 2.0, "c": 3.0}, {"low": 1.0, "high": 100.0}


def market(arms="abc", kinds=("low", "high")):
    with pm.Model(coords={"arm": list(arms), "kind": list(kinds)}) as model:
        worth = pm.Normal("worth", [WORTH[arm] for arm in arms], 1e-9, dims="arm")
        scale = pm.Normal("scale", [SCALE[kind] for kind in kinds], 1e-9, dims="kind")
        pays = pm.Deterministic(
            "pays", worth * pm.Data("price", np.ones(3), dims="arm"), dims="arm"
        )
        pm.Normal("y", scale[:, None] * pays, 1e-9, dims=("kind", "arm"))
    return ppb.Problem(model, "y", score="pays", context="price")


@pytest.fixture(scope="module")
def problem():
    return market()


@pytest.mark.parametrize(
    "price",
    [
        [10, 1, 1],
        {"c": 1, "a": 10, "b": 1},
        pd.Series([1, 1, 10], list("cba")),
        xr.DataArray([1, 10, 1], {"arm": list("bac")}),
    ],
    ids=["list", "mapping", "series", "data array"],
)
def test_a_real_world_in_another_order(problem, price):
    environment = ppb.Environment(problem, market("cab", ("high", "low")), rng=0)
    assert environment.step("a", {"price": price}) == pytest.approx([10, 1000])
    assert environment.regret("c", {"price": price}) == pytest.approx(7)


def test_a_truth_goes_by_its_own_dims(problem):
    truth = {"scale": {"high": 5, "low": 2}, "worth": pd.Series([9, 8, 7], list("cba"))}
    assert ppb.Environment(problem, truth).step("b", {"price": [1, 1, 1]}) == pytest.approx(
        [16, 40]
    )
    with pytest.raises(ppb.DataError, match="'scale' is labelled"):
        ppb.Environment(problem, {"scale": {"high": 5}})


@pytest.mark.parametrize(
    "outcome",
    [
        pd.Series({"high": 7, "low": 3}),
        {"b": {"high": 7, "low": 3}},
        pd.DataFrame({"high": [7], "low": [3]}, ["b"]),
        pd.DataFrame({"high": [7], "low": [3]}),
        xr.DataArray([[7], [3]], {"kind": ["high", "low"], "arm": ["b"]}),
    ],
    ids=["series", "mappings", "frame", "frame without index", "data array"],
)
def test_an_outcomes_other_axes_go_by_label(problem, outcome):
    indices, values = problem.reports.read(np.array([1]), outcome)
    assert dict(zip(indices, values, strict=True)) == {1: 3, 4: 7}


def test_a_truth_keeps_the_labels_that_the_score_inherited():
    with pm.Model(coords={"arm": [2, 0, 1]}) as model:
        pm.Normal("y", pm.Deterministic("mean", 10 + pm.Normal("z", dims="arm")))
    environment = ppb.Environment(ppb.Problem(model, "y"), {"mean": {0: 10, 1: 20, 2: 30}})
    assert environment.regret(1, available=[0, 1]) == 0


def test_a_sum_with_positions():
    with pm.Model() as model:
        notice = pt.as_tensor([1, 0.5, 0])[pm.Data("position", np.full(3, -1))]
        pm.Normal("y", pm.Normal("mu", 0, 100, shape=3) * notice, 0.01)
    agent = ppb.Agent(ppb.Problem(model, "y", ppb.Ranking(2), score="mu", feedback="sum"), rng=0)
    for action, total in ((0, 1), 20), ((1, 2), 35), ((2, 0), 35):
        agent.observe(action, total)
    assert agent.choose().scores == pytest.approx([10, 20, 30], abs=0.1)


def test_history_is_read_by_its_exact_columns():
    with pm.Model() as model:
        pm.Binomial("n", pm.Data("N", np.array(10)), pm.Beta("p", 1, 1, shape=2))
    first, second = (ppb.Agent(ppb.Problem(model, "n", context="N")) for _ in range(2))
    first.observe(0, 3, {"N": 100})
    second.observe_log(first.history)
    pd.testing.assert_frame_equal(second.history, first.history)


def test_history_never_shifts_to_other_numbers():
    def agent(arms):
        with pm.Model(coords={"arm": arms}) as model:
            pm.Normal("y", pm.Normal("mu", dims="arm"))
        return ppb.Agent(ppb.Problem(model, "y", ppb.TopM(2), feedback="sum"))

    old = agent([0, 1, 2])
    old.observe((0, 1), 1.0)
    with pytest.raises(ppb.DataError, match="names no component"):
        agent([1, 2, 3]).observe_log(old.history)


def test_what_cannot_be_matched_is_refused():
    with pm.Model(coords={"arm": ["a", "b"], "item": ["b", "a"], "kind": ["x", "z"]}) as model:
        mu = pm.Normal("mu", dims="arm")
        pm.Normal("total", pm.Data("action", np.zeros(2), dims="item") @ mu)
    with pytest.raises(ppb.ModelError, match="order the same labels differently"):
        ppb.Problem(model, "total", score="mu")
    with pm.Model(coords=model.coords) as square:
        y = pm.Normal("y", pm.Normal("mu"), dims=("kind", "arm"))
        pm.Deterministic("gain", y[0] - y[1])
    with pytest.raises(ppb.ModelError, match="Give the score its dims"):
        ppb.Problem(square, "y", score="gain")
    with pm.Model() as counts:
        pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=2))
    with pytest.raises(ppb.ModelError, match="weighted sum of Poisson"):
        ppb.Problem(counts, "y", ppb.Program([], (0, 10), 1), feedback="sum")


@pytest.fixture(scope="module")
def loose():
    """Only the score has coords, and one dim repeats a label."""
    with pm.Model(coords={"arm": list("abc"), "twice": ["u", "u"]}) as model:
        weights = pm.Deterministic("same", pm.Normal("w", dims=("arm", "twice")))
        pm.Normal("y", weights[:, 0] * pm.Data("x", np.ones(3)), 1e-9, dims="arm")
    return ppb.Problem(model, "y", feedback="full", context="x")


def test_keys_are_never_ignored(loose):
    environment = ppb.Environment(loose, {"w": {"c": [3, 0], "a": [1, 0], "b": [2, 0]}})
    for x in (
        {"c": 100, "a": 1, "b": 10},
        pd.Series([100, 1, 10], list("cab")),
        {2: 100, 0: 1, 1: 10},
    ):
        assert environment.step("a", {"x": x}) == pytest.approx([1, 20, 300])
    for x in {"p": 1, "q": 2, "r": 3}, {0: 1}:
        with pytest.raises(ppb.DataError, match="'x' is labelled"):
            environment.step("a", {"x": x})


def test_a_tables_row_goes_by_its_columns(loose):
    table = pd.DataFrame([[3, 2, 1]], [7], list("cba"))
    indices, values = loose.reports.read(np.array([0]), table)
    assert dict(zip(indices, values, strict=True)) == {0: 1, 1: 2, 2: 3}


def test_an_environments_truth_can_be_passed_back(loose):
    truth = ppb.Environment(loose, rng=0).truth
    assert np.array_equal(ppb.Environment(loose, truth).truth["w"], truth["w"])
    with pytest.raises(ppb.ModelError, match="two values"):
        ppb.Environment(loose, truth | {"same": truth["w"] + 1})


@pytest.mark.parametrize(
    "sets",
    [
        (ppb.TopM(2), ppb.TopM(2, at_most=True)),
        (ppb.Subsets([("a",), ("b",)]), ppb.Subsets([("b",), ("c",)])),
    ],
)
def test_a_context_does_not_hide_another_action_set(loose, sets):
    with pytest.raises(ppb.ModelError, match="same action set"):
        ppb.Environment(
            *(ppb.Problem(loose.spec.model, "y", each, context="x") for each in sets), rng=0
        )
