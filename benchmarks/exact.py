"""Time the exact engines beside their peers, taking turns so that noise meets all sides alike."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import ppbandits as ppb
from benchmarks import peers
from models import bernoulli, bridge, linear, streets

PIEDMONT = Path(__file__).parents[2] / "shared/data/streets/piedmont.graphml"
TURNS = 5
ENTROPY_DRAWS = 1000


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def race(work, ours, theirs):
    """Each side is a name, a call and how many rounds it plays. The first turn compiles."""
    sides = [*ours, *theirs]
    turns = [[1e6 * seconds(call) / rounds for _, call, rounds in sides] for _ in range(TURNS + 1)]
    times = dict(zip((name for name, *_ in sides), np.median(turns[1:], axis=0), strict=True))
    return [
        {
            "work": work,
            "through": through,
            "ours_us": times[through],
            "peer": peer,
            "peer_us": times[peer],
        }
        for through, *_ in ours
        for peer, *_ in theirs
    ]


def simulated(problem, horizon, runs):
    call = partial(
        ppb.simulate, problem, horizon=horizon, runs=runs, measures=(), progress=False, rng=0
    )
    return "simulate", call, horizon * runs


def by_agent(problem, table, pick=lambda row, action: row[action]):
    def play():
        agent = ppb.Agent(problem, rng=0)
        for row in table:
            decision = agent.choose()
            agent.observe(decision, pick(row, decision.action))

    return "Agent", play, len(table)


def bernoulli_arms(rng):
    problem, work = bernoulli.problem(), "10 Bernoulli arms"
    table = (rng.random((2000, 10)) < rng.random(10)).astype(int).tolist()
    libraries = [
        ("MABWiser", partial(peers.mabwiser_bernoulli, table), len(table)),
        ("bayesianbandits", partial(peers.bayesianbandits_bernoulli, table[:300]), 300),
    ]
    loop = "Numba loop", partial(peers.numba_bernoulli, rng, 10, 1000, 500), 500_000
    return [
        *race(work, [simulated(problem, 1000, 500)], [loop]),
        *race(work, [by_agent(problem, table)], libraries),
    ]


def bridge_routes(rng):
    loop = "Numba loop", partial(peers.numba_bridge, rng, 11, 500, 100), 50_000
    return race("Bridge", [simulated(bridge.problem(), 500, 100)], [loop])


def linear_arms(rng):
    problem = linear.problem(arms=100, features=20)
    features = linear.draw_features(np.random.default_rng(0), 100, 20)
    table = (features @ rng.normal(0, 3, 20) + rng.normal(size=(1000, 100))).tolist()
    peer = "bayesianbandits", partial(peers.bayesianbandits_linear, features, table), len(table)
    return race(
        "Linear, 100 arms, d = 20", [by_agent(problem, table), simulated(problem, 1000, 50)], [peer]
    )


def street_network(rng):
    if not PIEDMONT.exists():
        return []
    problem = streets.problem(PIEDMONT, "53040794", "10232094660")
    routes, peer = problem.actions, peers.NetworkxStreets(problem.actions)
    times = routes.attribute("length") * rng.lognormal(0, 0.5, len(routes.edges))
    table = times * rng.lognormal(0, 0.3, (500, len(times)))
    index = {edge: at for at, edge in enumerate(routes.edges)}
    agent = by_agent(problem, table, lambda row, route: row[[index[edge] for edge in route]])
    entropy = (
        "Agent.entropy",
        partial(ppb.Agent(problem, rng=0).entropy, draws=ENTROPY_DRAWS),
        ENTROPY_DRAWS,
    )
    return [
        *race(
            "Street network",
            [agent],
            [("NumPy and networkx", partial(peer.play, table[:200]), 200)],
        ),
        *race(
            "Entropy on the streets, per draw",
            [entropy],
            [("networkx", partial(peer.count_routes, 200), 200)],
        ),
    ]


def measure():
    rng = np.random.default_rng(0)
    return [
        row
        for part in (bernoulli_arms, bridge_routes, linear_arms, street_network)
        for row in part(rng)
    ]
