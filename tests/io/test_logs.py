import io

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppbandits as ppb
from tests.helpers import draws, errors_away, model_file, seeded, shared_file, zoo
from tests.inference.conjugate.closed_forms import gaussian_moments


def clicks(labels, alpha=1, beta=1, **options):
    with pm.Model(coords={"arm": labels}) as model:
        pm.Bernoulli("click", pm.Beta("p", alpha, beta, dims="arm"), dims="arm")
    return ppb.Problem(model, "click", **options)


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


def test_history_names_actions_and_contexts_by_their_labels():
    def problem(arms, features):
        with pm.Model(coords={"arm": list(arms), "feature": features}) as model:
            shift = pm.Data("x", np.zeros(2), dims="feature") @ pm.Normal("w", dims="feature")
            pm.Normal("y", pm.Normal("mu", dims="arm") + shift, dims="arm")
        return ppb.Problem(model, "y", ppb.TopM(2), feedback="sum", context="x")

    old, new = ppb.Agent(problem("abc", ["p", "q"])), ppb.Agent(problem("dcba", ["q", "p"]))
    old.observe(("a", "b"), 6.0, {"x": [1, 0]})
    new.observe_log(pd.read_csv(io.StringIO(old.history.to_csv())))
    assert new._learner.history.read()[1].inputs.tolist() == [[0, 1, 0, 0, 1, 1]]
    with pytest.raises(ppb.DataError, match=r"'action\[d\]' names no component"):
        old.observe_log(new.history)


@pytest.mark.parametrize("shown", [2, 8])
def test_a_cascades_totals_survive_the_round_trip(shown):
    problem = clicks(list("abc"), actions=ppb.Ranking(2), feedback="cascade")
    first = logged(problem, f"arm,click,n\na,1,{shown}\nb,1,{shown}\nc,1,1\n", count="n")
    second = logged(problem, first.history.to_csv())
    assert counts(second).tolist() == [[1, shown - 1], [1, shown - 1], [1, 0]]
    with pytest.raises(ppb.DataError, match="each action a round of its own"):
        logged(problem, "day,arm,click\n1,a,1\n1,b,0\n1,a,1\n", round="day")


def test_a_column_of_counts_is_never_ignored(pages):
    with pytest.raises(ppb.DataError, match="pass count='Count'"):
        logged(pages, "arm,click,Count\nshop,1,50\n")


@pytest.mark.parametrize(
    "labels", [np.linspace(0.1, 2, 20), pd.date_range("2024-01-01", periods=3), ["5e1234567", "x"]]
)
def test_labels_survive_a_csv_file(labels):
    agent = ppb.Agent(clicks(labels))
    for label in agent.problem.components:
        agent.observe(label, 1)
    text = agent.history.to_csv(float_format="%.10g")
    assert counts(logged(agent.problem, text)).tolist() == [[1, 0]] * len(labels)


def test_an_underscore_is_no_part_of_a_number():
    with pytest.raises(ppb.DataError, match="unknown component '1_12'"):
        logged(clicks(["11_2", "3_4"]), "arm,click\n1_12,1\n")


@pytest.mark.parametrize("policy", [ppb.ExploreThenCommit(10), ppb.UCB()], ids=repr)
def test_sample_means_follow_from_totals(policy):
    agent, pulls = ppb.Agent(clicks(list("abc")), policy), np.array([100, 200, 100])
    agent.observe_log(
        pd.DataFrame({"arm": list("abc"), "click": [80, 5, 10], "n": pulls}), count="n"
    )
    bonus = np.sqrt(getattr(policy, "c", 0) * np.log(401) / pulls)
    assert agent.choose().scores == pytest.approx(np.add([0.8, 0.025, 0.1], bonus))


def test_sample_means_join_a_rounds_late_parts():
    with pm.Model() as model:
        click = pm.Bernoulli("click", pm.Beta("p", 1, 1, shape=2))
        pm.Deterministic("gain", click * pm.LogNormal("spend", pm.Normal("mu", shape=2)))
    problem = ppb.Problem(model, ["click", "spend"], score="gain")
    first, second = (ppb.Agent(problem, ppb.UCB(c=0), rng=0) for _ in range(2))
    for _ in range(2):
        decision = first.choose()
        first.observe(decision, {"click": 1})
        first.observe(decision, {"spend": 3.0})
    second.observe_log(first.history)
    assert second.choose().scores.tolist() == [3, 3]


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
    dated = ppb.Agent(problem)
    dated.observe_log(
        pd.DataFrame({"project": [(1, 4, 2), (0, 1, 2)], "profit": [3, -1], "day": [1, 2]}),
        round="day",
    )
    pd.testing.assert_frame_equal(dated.history, called.history)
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
    design = problem.spec.model["x"].data[frame["arm"]]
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


def test_totals_are_refused_where_they_hide_a_policys_sample_means():
    with pm.Model() as model:
        calls = pm.Poisson("calls", pm.Gamma("rate", 1, 1, shape=2))
        pm.Deterministic("any", calls > 0)
        pm.Deterministic("cost", 3 * calls)
    log = pd.DataFrame({"component": [0, 1], "calls": [100, 500], "n": 100})
    linear, bent = (
        ppb.Agent(ppb.Problem(model, "calls", score=s), ppb.UCB(0)) for s in ("cost", "any")
    )
    linear.observe_log(log, count="n")
    assert linear.choose().scores.tolist() == [3, 15]
    with pytest.raises(ppb.DataError, match="do not give the sample means"):
        bent.observe_log(log, count="n")
    assert bent.history.empty and not counts(bent).any()


def test_only_a_history_may_lack_an_actions_column():
    log = pd.DataFrame({"profit": [1.0], "action[0]": 1, "action[1]": 1, "action[2]": 1})
    with pytest.raises(ppb.DataError, match=r"no column 'action\[3\]'"):
        ppb.Agent(zoo("projects", feedback="sum")).observe_log(log)
