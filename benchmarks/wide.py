"""Time every part at a usual size and at ten times it, on models that nothing was tuned for."""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
from scipy.optimize import Bounds, LinearConstraint

import ppbandits as ppb

SIZE = 30


def microseconds(call, units=1):
    """The first call compiles. The median of the others leaves out a pause to collect garbage."""
    seconds = timeit.repeat(call, "gc.enable()", time.process_time, repeat=4, number=1)
    return 1e6 * np.median(seconds[1:]) / units


def counts(size, actions=None, **options):
    with pm.Model() as model:
        pm.Binomial("y", 5, pm.Beta("p", 2, 3, shape=size))
    return ppb.Problem(model, "y", actions, **options)


def reals(size, actions, **options):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", pm.Normal("level"), 1, shape=size), 2)
    return ppb.Problem(model, "y", actions, **options)


def clicks(size, actions, **options):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 5, shape=size))
    return ppb.Problem(model, "y", actions, **options)


def contextual(size):
    with pm.Model() as model:
        weight = pm.Normal("weight", shape=5)
        pm.Normal(
            "y", pm.Normal("base", shape=size) + pm.Data("x", np.zeros((size, 5))) @ weight, 1
        )
    return ppb.Problem(model, "y", context="x")


def graph(edges):
    return nx.random_regular_graph(3, 2 * edges // 3, seed=0)


def action_sets(size):
    rng, side = np.random.default_rng(0), round(size**0.5)
    knapsack = LinearConstraint(rng.uniform(1, 3, size), ub=10)
    return {
        "TopM(5)": ppb.TopM(5),
        "Ranking(5)": ppb.Ranking(5),
        "ShortestPath": ppb.ShortestPath(graph(size), 0, 7),
        "SpanningTree": ppb.SpanningTree(graph(size)),
        "Matching, bipartite": ppb.Matching(nx.complete_bipartite_graph(side, side)),
        "Matching, general": ppb.Matching(graph(size)),
        "Subsets": ppb.Subsets([tuple(rng.choice(size, 4, replace=False)) for _ in range(size)]),
        "Program, knapsack": ppb.Program(knapsack, Bounds(0, 1), 1),
        "Ball": ppb.Ball(1),
        "Oracle": ppb.Oracle(lambda scores: scores.argsort()[-2:]),
    }


def simulated(problem, policy=None, **options):
    """Time a round, over a horizon that takes a noticeable time."""

    def play(horizon):
        return lambda: ppb.simulate(
            problem, policy, horizon=horizon, measures=(), progress=False, rng=0, **options
        )

    horizon = int(np.clip(3e5 / microseconds(play(20), 20), 20, 20_000))
    return microseconds(play(horizon), horizon)


def command(size, folder):
    words = ["run", "models/gaussian.py", "--set", f"arms={size}", "--out", f"{folder}/{size}"]
    start = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("ppbandits"), *words], check=True, capture_output=True
    )
    return 1e6 * (time.perf_counter() - start)


def at_size(size, folder):
    arms, rng, times = counts(size), np.random.default_rng(0), {}
    policies = [ppb.Thompson(), ppb.Greedy(), ppb.ExploreThenCommit(3), ppb.UCB(), ppb.KLUCB()]
    for policy in [*policies, ppb.BayesUCB(), ppb.InformationDirected(), ppb.TopTwo()]:
        times[f"A round of {type(policy).__name__}"] = simulated(arms, policy)
    for name, actions in action_sets(size).items():
        components = len(getattr(actions, "labels", range(size)))
        times[f"A round on {name}"] = simulated(counts(components, actions))
    for name, problem in {
        "full": counts(size, feedback="full"),
        "cascade": clicks(size, ppb.Ranking(5), feedback="cascade"),
        "sum": reals(size, ppb.TopM(5), feedback="sum"),
        "function": counts(size, feedback=lambda chosen, outcomes: [*chosen, 0]),
    }.items():
        times[f"A round of {name} feedback"] = simulated(problem)
    contexts = {"contexts": lambda rng: {"x": rng.normal(size=(size, 5))}}
    times["A round with a context"] = simulated(contextual(size), **contexts)
    rows = 3000 * size
    log = pd.DataFrame(
        {"component": rng.integers(size, size=rows), "y": rng.integers(6, size=rows)}
    )
    agent, path = ppb.Agent(arms, rng=0), Path(folder, "agent.nc")
    times["`observe_log`, 3,000 rows an arm"] = microseconds(
        lambda: ppb.Agent(arms).observe_log(log)
    )
    agent.observe_log(log[: 10 * size])
    for name in "entropy", "optimal_actions", "information_ratio", "posterior":
        times[f"`{name}`"] = microseconds(getattr(agent, name))
    times["`save`"] = microseconds(lambda: agent.save(path))
    times["`load`"] = microseconds(lambda: ppb.Agent.load(path, arms))
    times["`choose_many(1000)`"] = microseconds(lambda: agent.choose_many(1000))
    times["`ppbandits run`, with its defaults"] = command(size, folder)
    return times


def measure():
    with tempfile.TemporaryDirectory() as folder:
        usual, large = at_size(SIZE, folder), at_size(10 * SIZE, folder)
    return [{"work": work, "usual_us": usual[work], "large_us": large[work]} for work in usual]
