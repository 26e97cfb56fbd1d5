import io

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppbandits as ppb
from tests.conjugate.closed_forms import gaussian_moments
from tests.helpers import draws, errors_away, model_file, seeded, shared_file, zoo


def clicks(labels, alpha=1, beta=1):
    with pm.Model(coords={"arm": labels}) as model:
        pm.Bernoulli("click", pm.Beta("p", alpha, beta, dims="arm"), dims="arm")
    return ppb.Problem(model, "click")


@pytest.fixture(scope="module")
def pages():
    return clicks(["Home page", "shop", "SHOP", 7])


def counts(agent):
    return agent._learner.engine.state()["seen"]


def logged(problem, text, **columns):
    agent = ppb.Agent(problem)
    agent.observe_log(pd.read_csv(io.StringIO(text)), **columns)
    return agent


@pytest.mark.parametrize(
    "text",
    [
        "arm,click\nHome page,1\n7,0\nshop,1\n",
        " Arm , CLICK\n home  PAGE ,1.0\n7.0, 0\n shop,1\n,\nSHOP,\n7, \n",
        "note,arm,click\nx,Home page,TRUE\n,07,false\n,shop,1\n",
    ],
)
def test_a_typed_table_reads_as_a_clean_one(pages, text):
    assert counts(logged(pages, text)).tolist() == [[1, 0], [1, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Shop,1,1", "row 1, column 'arm': 'Shop' fits several"),
        ("cart,1,1", "row 1, column 'arm': unknown component 'cart'"),
        (",1,1", "row 1, column 'arm': the cell is empty"),
        ("7,yes,1", "row 1, column 'click': 'yes' is not a number"),
        ('7,"1,000",2000', "row 1, column 'click'.*thousands"),
        ("7,2,1", "row 1, column 'click'.*cannot be 2"),
        ("7,5,4", "row 1, column 'click'.*share of its count"),
        ("7,0.3,40", "row 1, column 'click': the total must be a whole number"),
        ("7,1,0", "row 1, column 'click': the count is 0"),
        ("7,1,-1", "row 1, column 'n'"),
        ("7,1,", "row 1, column 'n': the cell is empty"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(pages, line, message):
    with pytest.raises(ppb.DataError, match=message):
        logged(pages, f"arm,click,n\nshop,1,1\n{line}\n", count="n")


def test_a_missing_column_is_named(pages):
    with pytest.raises(ppb.DataError, match=r"no column 'page'.*\['arm;click'\]"):
        logged(pages, "arm;click\nshop;1\n", component="page")


@seeded(20)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1)), max_size=30))
def test_rows_totals_and_calls_agree(pairs):
    frame = pd.DataFrame(pairs, columns=["arm", "success"], dtype=int)
    called, rowed, totalled = (ppb.Agent(zoo("bernoulli")) for _ in range(3))
    for arm, success in pairs:
        called.observe(arm, success)
    rowed.observe_log(frame)
    totals = frame.groupby("arm")["success"].agg(["sum", "size"]).reset_index()
    totalled.observe_log(totals, component="arm", outcome="sum", count="size")
    assert counts(called).tolist() == counts(rowed).tolist() == counts(totalled).tolist()


def test_totals_are_refused_where_they_lose_information():
    problem = zoo("bridge")
    frame = pd.DataFrame({"edge": problem.components[:1], "time": [9.0], "n": [3]})
    with pytest.raises(ppb.DataError, match="one row for each observation"):
        ppb.Agent(problem).observe_log(frame, count="n")
    with pytest.raises(ppb.DataError, match="round="):
        ppb.Agent(zoo("correlated_bridge")).observe_log(frame)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bernoulli", {}),
        ("cascade", {}),
        ("correlated_bridge", {}),
        ("linear", {"contextual": True}),
        ("linear_ball", {}),
        ("projects", {"feedback": "sum"}),
        ("lower_bounds", {}),
    ],
)
def test_history_round_trips_through_csv(name, settings):
    problem, options = model_file(name, **settings)
    options = {"contexts": options.get("contexts")}
    result = ppb.simulate(problem, horizon=12, discount=0.9, batch=5, measures=(), rng=0, **options)
    first, second = ppb.replay(problem, result, **options), ppb.Agent(problem, discount=0.9)
    second.observe_log(pd.read_csv(io.StringIO(first.history.to_csv())))
    for name, array in first._learner.engine.state().items():
        np.testing.assert_allclose(second._learner.engine.state()[name], array, atol=1e-9)
    pd.testing.assert_frame_equal(second.history, first.history)


def test_history_carries_over_to_more_arms_and_another_prior(pages):
    old = logged(pages, "arm,click,n\nshop,3,10\n7,1,1\n", count="n")
    new = ppb.Agent(clicks(["cart", 7, "shop"], alpha=2))
    new.observe_log(old.history)
    assert counts(new).tolist() == [[0, 0], [1, 0], [3, 7]]


def test_a_round_lists_the_action_behind_a_total():
    problem = zoo("projects", feedback="sum")
    called, cells = ppb.Agent(problem), ppb.Agent(problem)
    called.observe((1, 4, 2), 3.0)
    called.observe((0, 1, 2), -1.0)
    cells.observe_log(pd.DataFrame({"project": [(1, 4, 2), [0, 1, 2]], "profit": [3, -1]}))
    lines = logged(
        problem, "day,project,profit\nx,1,3\nx,4,3\nx,2,3\ny,0,\ny,1,-1\ny,2,\n", round="day"
    )
    pd.testing.assert_frame_equal(cells.history, called.history)
    pd.testing.assert_frame_equal(lines.history, called.history)


def test_an_outcome_may_be_called_count():
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 1, 1, shape=2))
    first = logged(ppb.Problem(model, "count"), "round,component,count\n0,1,7\n1,1,2\n")
    second = logged(first.problem, first.history.to_csv())
    assert counts(first).tolist() == counts(second).tolist() == [[0, 0], [9, 2]]


@pytest.mark.parametrize(
    ("days", "weight"),
    [
        (["2024-02-01", "2024-01-31"], 0.5),
        ([20240201, 20240131], 0.5),
        ([7, 5], 0.25),
        (["b", "a"], None),
    ],
)
def test_a_discount_ages_a_log_by_its_rounds(days, weight):
    agent, log = (
        ppb.Agent(zoo("bernoulli"), discount=0.5),
        pd.DataFrame({"arm": [0, 1], "success": 1, "day": days}),
    )
    if weight is None:
        with pytest.raises(ppb.DataError, match="numbers, or dates"):
            agent.observe_log(log, round="day")
    else:
        agent.observe_log(log, round="day")
        assert counts(agent)[:2, 0].tolist() == [1, weight]


def test_a_cascades_log_is_read_in_the_order_of_its_positions():
    text = "visit,item,position,click\n0,5,3,0\n0,6,2,1\n0,7,1,0\n"
    assert logged(zoo("cascade", shown=3), text, round="visit").history["component"].tolist() == [
        7,
        6,
    ]


def test_a_million_rows_give_the_exact_posterior():
    rng, problem = np.random.default_rng(0), zoo("linear")
    frame = pd.DataFrame({"arm": rng.integers(30, size=10**6), "payoff": rng.normal(size=10**6)})
    agent = ppb.Agent(problem)
    agent.observe_log(frame)
    design = problem.world.model["x"].data[frame["arm"]]
    expected = np.linalg.solve(design.T @ design + np.eye(5) / 10, design.T @ frame["payoff"])
    np.testing.assert_allclose(
        gaussian_moments(agent._learner.engine.family)[0], expected, atol=1e-9
    )


def test_open_bandit_log():
    frame = pd.read_csv(shared_file("open_bandit/men.csv"))
    agent = ppb.Agent(clicks(range(34)))
    agent.observe_log(frame, component="item_id", outcome="click")
    np.testing.assert_array_equal(
        counts(agent), pd.crosstab(frame["item_id"], frame["click"])[[1, 0]]
    )


@pytest.mark.parametrize("engine", ["conjugate", "mcmc"])
def test_batting_table(engine):
    frame = pd.read_csv(shared_file("binomial_tables/baseball-hits-2006.csv"), comment="#")
    frame = frame if engine == "conjugate" else frame[:10]
    agent = ppb.Agent(clicks(frame.index), engine=engine, rng=0)
    agent.observe_log(frame.reset_index(), component="index", outcome="y", count="K")
    batch_means = draws(agent, "p").reshape(40, -1, len(frame)).mean(axis=1)
    assert errors_away(batch_means, (frame["y"] + 1) / (frame["K"] + 2)) < 4.5


def test_upworthy_test():
    shown, clicked = (
        pd.read_csv(shared_file(f"upworthy/{name}.csv"), index_col=0).iloc[1]
        for name in ("impressions", "clicks")
    )
    frame = pd.DataFrame({"shown": shown, "clicked": clicked}).sample(frac=1, random_state=0)
    agent = ppb.Agent(clicks(range(14)))
    agent.observe_log(frame.reset_index(), component="index", outcome="clicked", count="shown")
    np.testing.assert_array_equal(counts(agent), np.column_stack([clicked, shown - clicked]))
