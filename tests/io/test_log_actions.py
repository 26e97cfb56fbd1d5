"""A logged round is an action of the set, or what was seen of one."""

import functools
import io

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import LinearConstraint

import ppbandits as ppb

# A square s-u-t-v with the diagonal u-v.
EDGES = {"a": "su", "b": "ut", "c": "sv", "d": "vt", "e": "uv"}
ROADS = list(map(tuple, EDGES.values()))
SETS = {
    "arms": ppb.Arms,
    "pair": lambda: ppb.TopM(2),
    "few": lambda: ppb.TopM(3, at_most=True),
    "ranking": lambda: ppb.Ranking(2),
    "listed": lambda: ppb.Subsets([tuple("abc"), tuple("de")]),
    "route": lambda: ppb.ShortestPath(nx.DiGraph(ROADS), "s", "t"),
    "walk": lambda: ppb.ShortestPath(nx.Graph(ROADS), "s", "t"),
    "trip": lambda: ppb.ShortestPath(nx.DiGraph(ROADS)),
    "tree": lambda: ppb.SpanningTree(nx.Graph(ROADS)),
    "matching": lambda: ppb.Matching(nx.Graph(ROADS)),
    "knapsack": lambda: ppb.Program(LinearConstraint([1, 2, 3, 4, 5], ub=6), (0, 1), 1),
}


@functools.cache
def problem(actions, feedback="semi", extra=None):
    actions = SETS[actions]()
    labels = [tuple(ends) for ends in EDGES.values()] if hasattr(actions, "graph") else list(EDGES)
    with pm.Model(coords={"part": labels}) as model:
        if feedback == "cascade":
            pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="part"), dims="part")
            return ppb.Problem(model, "y", actions, feedback=feedback)
        mean = mu = pm.Normal("mu", 9, 1, dims="part")
        if extra == "shock":
            mean = mu + pm.Normal("shock")
        if extra == "position":
            mean = mu - pm.Data("position", np.full(5, -1), dims="part")
        pm.Normal("y", mean, 1, dims="part")
        if extra == "whole":
            pm.Normal("z", pm.Normal("nu"), 1)
    outcomes = ["y", "z"] if extra == "whole" else "y"
    shocks = ["shock"] * (extra == "shock")
    return ppb.Problem(model, outcomes, actions, feedback=feedback, score="mu", per_round=shocks)


def history(problem, parts, count=None, **columns):
    """Log one round with a row for each letter, and return what the agent keeps of it."""
    labels = [problem.components["abcde".index(part)] for part in parts]
    agent = ppb.Agent(problem)
    agent.observe_log(pd.DataFrame({"round": 1, "part": labels, "y": 1.0} | columns), count=count)
    return agent.history


def reread(problem, table):
    agent = ppb.Agent(problem)
    agent.observe_log(pd.read_csv(io.StringIO(table.to_csv())))
    return agent.history


@pytest.mark.parametrize(
    ("actions", "good", "bad"),
    [
        ("pair", ["ca"], ["a", "abc", "aab"]),
        ("listed", ["cab"], ["ab", "ade"]),
        ("route", ["ab", "dae"], ["a", "ad", "abcd"]),
        ("walk", ["bce"], ["ce", "abe"]),
        ("trip", ["de", "b"], ["ad", "be"]),
        ("tree", ["abc"], ["ab", "ace"]),
    ],
)
def test_a_total_needs_its_whole_action(actions, good, bad):
    summed = problem(actions, "sum")
    for parts in good:
        kept = history(summed, parts)
        played = kept.filter(like="action[").iloc[0].tolist()
        assert played == [part in parts for part in "abcde"]
        pd.testing.assert_frame_equal(reread(summed, kept), kept)
    for parts in bad:
        with pytest.raises(ppb.DataError, match=r"row \d.*its round"):
            history(summed, parts)


@pytest.mark.parametrize(
    ("actions", "good", "bad"),
    [
        ("pair", ["a", "eb"], ["abc", "aa"]),
        ("listed", ["ac", "e"], ["ad"]),
        ("route", ["ad", "e"], ["ac", "bd", "bc"]),
        ("walk", ["bc"], ["ace"]),
        ("tree", ["ad"], ["bde"]),
        ("matching", ["e", "ad"], ["ab"]),
        ("knapsack", ["ae", "bc"], ["cd"]),
    ],
)
def test_what_was_seen_must_fit_in_one_action(actions, good, bad):
    for parts in good:
        assert len(history(problem(actions), parts)) == len(parts)
    for parts in bad:
        with pytest.raises(ppb.DataError, match="no action of this problem"):
            history(problem(actions), parts)


@pytest.mark.parametrize(
    ("actions", "parts", "columns", "rows"),
    [
        ("arms", "abca", {}, 4),
        ("pair", "abac", {}, 4),
        ("pair", "abc", {"round": "2026-03-02"}, 3),
        ("pair", "abc", {"n": 1, "count": "n"}, 3),
        ("pair", "abcde", {"y": [1, None, None, 2, None]}, 2),
    ],
)
def test_periods_and_unplayed_rows_load(actions, parts, columns, rows):
    kept = history(problem(actions), parts, **columns)
    assert len(kept) == rows
    pd.testing.assert_frame_equal(reread(problem(actions), kept), kept)


def test_a_matching_may_have_been_the_largest_that_was_open():
    model = problem("matching").spec.model
    cheapest = ppb.Problem(model, "y", SETS["matching"](), feedback="sum", minimize=True)
    agent = ppb.Agent(cheapest, rng=0)
    agent.observe(agent.choose(available=[ROADS[4]]), 3.0)
    pd.testing.assert_frame_equal(reread(cheapest, agent.history), agent.history)


def test_a_users_own_set_gets_its_order_back():
    class Descending(ppb.ActionSet, ppb.Solver):
        ordered, width = True, 2

        def bind(self, labels, minimize):
            self.labels, self.minimize = labels, minimize
            return self

        def solve(self, scores, stream, constraints):
            closed = False if constraints.available is None else ~constraints.available
            return np.sort(np.where(closed, -np.inf, scores).argsort()[-2:])[::-1].copy()

        def parse(self, action, constraints):
            if len(action) != 2 or action[0] <= action[1]:
                raise ppb.ActionError("give two labels, the later first")
            return np.array([self.labels.find(label) for label in action])

        def describe(self):
            return "a pair"

    summed = ppb.Problem(problem("pair").spec.model, "y", Descending(), feedback="sum")
    assert len(reread(summed, history(summed, "ca"))) == 1
    with pytest.raises(ppb.DataError, match="give two labels"):
        history(summed, "cba")


def test_a_row_that_lists_a_part_needs_its_round():
    with pytest.raises(ppb.DataError, match=r"row 1.*needs a round"):
        history(problem("few", "sum"), "ab", round=[1, None], y=[3, None])


def test_a_route_is_held_to_the_ends_that_the_log_gives():
    assert len(history(problem("trip", "sum"), "ae", source="s", target="v")) == 1
    with pytest.raises(ppb.DataError, match="not at the target 't'"):
        history(problem("trip", "sum"), "ae", source="s", target="t")


@pytest.mark.parametrize(
    ("actions", "action"),
    [("pair", [1, 1, 1, 0, 0]), ("pair", [2, 1, 0, 0, 0]), ("knapsack", [0, 0, 1, 1, 0])],
)
def test_action_columns_are_checked(actions, action):
    log = pd.DataFrame([action], columns=[f"action[{part}]" for part in "abcde"]).assign(y=1.0)
    for table in log, log.assign(round=0, component=None, count=1):
        with pytest.raises(ppb.DataError, match="no action of this problem"):
            ppb.Agent(problem(actions, "sum")).observe_log(table)


def test_positions_are_never_guessed():
    placed = problem("ranking", extra="position")
    kept = history(placed, "c", position=1)
    assert reread(placed, kept)["position[c]"].tolist() == [1]
    for parts, columns in ("c", {}), ("ab", {"position": 0}):
        with pytest.raises(ppb.DataError, match="no action of this problem"):
            history(placed, parts, **columns)
    with pytest.raises(ppb.DataError, match="'a' is not part of the action"):
        reread(placed, kept.assign(component="a"))


@pytest.mark.parametrize("round_", [1, "2026-03-02"])
def test_what_is_seen_whole_counts_once_in_a_round(round_):
    kept = history(problem("pair", extra="whole"), "ab", z=4.0, round=round_)
    assert kept["z"].dropna().tolist() == [4]


def test_joined_histories_do_not_share_a_shock():
    shocked = problem("pair", extra="shock")
    with pytest.raises(ppb.DataError, match="shift their rounds apart"):
        reread(shocked, pd.concat([history(shocked, "ab"), history(shocked, "cd")]))


def test_joined_cascades_keep_every_row_or_are_refused():
    cascade = problem("ranking", "cascade")
    click, late_click = history(cascade, "a"), history(cascade, "bc", y=[0, 1])
    assert len(reread(cascade, pd.concat([click, late_click]))) == 3
    with pytest.raises(ppb.DataError, match="shift their rounds apart"):
        reread(cascade, pd.concat([click, history(cascade, "d")]))


def test_a_cascade_is_one_ranking_unless_the_log_holds_totals():
    cascade = problem("ranking", "cascade")
    assert len(history(cascade, "ab", y=[1, 0])) == 1
    assert len(history(cascade, "abc", "n", y=[1, 0, 0], round=[1, 1, 2], n=[1, 1, 9])) == 3
    with pytest.raises(ppb.DataError, match="the most is 2"):
        history(cascade, "abc", y=[0, 0, 1])
    with pytest.raises(ppb.DataError, match="position of its own"):
        history(cascade, "ab", y=[1, 0], position=[None, 1])
