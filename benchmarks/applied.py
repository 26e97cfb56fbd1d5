"""Time a round of each applied model, beside bayesianbandits and Vowpal Wabbit.

uv run --group benchmarks python -m benchmarks.speed applied histories
"""

import time

import numpy as np
import pymc as pm

import ppbandits as ppb
from benchmarks import peers
from benchmarks.applied_models import REGRESSIONS, TARGETS, logistic, pooled_streets, uniform_log

ROUNDS, SEEDS = 1000, 3


def round_times(case, agent, world, rng, rounds=ROUNDS):
    """Return the CPU seconds of each round, without the time that the world takes."""
    spent = np.empty(rounds)
    for round_ in range(rounds):
        context = case.visitor(rng)
        began = time.process_time()
        decision = agent.choose(context)
        chosen = time.process_time()
        outcome = world.step(decision.action, context)
        shown = time.process_time()
        agent.observe(decision, outcome)
        spent[round_] = time.process_time() - shown + chosen - began
    return spent


def begin(case, rows, seed):
    """Return an agent that has read `rows` rows, its world, a generator, and the reading time."""
    rng = np.random.default_rng(seed)
    world, agent = ppb.Environment(case.problem, rng=rng), ppb.Agent(case.problem, rng=rng)
    log = uniform_log(case, world, rows, rng) if rows else None
    began = time.process_time()
    if rows:
        agent.observe_log(log)
        agent.choose(case.visitor(rng))
    return agent, world, rng, time.process_time() - began


def through_agent(case, rows):
    return np.array([round_times(case, *begin(case, rows, seed)[:3]) for seed in range(SEEDS)])


def through_simulate(case, horizon, runs):
    rng = np.random.default_rng(0)
    visitors = [case.visitor(rng) for _ in range(horizon)]
    contexts = visitors[0] and {name: np.array([v[name] for v in visitors]) for name in visitors[0]}
    began = time.process_time()
    options = {"contexts": contexts, "measures": (), "progress": False, "rng": 0}
    ppb.simulate(case.problem, horizon=horizon, runs=runs, **options)
    return (time.process_time() - began) / horizon / runs


def peer_round(play):
    rng, visitor = np.random.default_rng(0), logistic().visitor
    traits = np.array([visitor(rng)["traits"] for _ in range(ROUNDS)])
    clicks = rng.logistic(traits @ rng.standard_normal((traits.shape[1], 10))) > 0
    play(traits[:3], clicks)
    return np.median([play(traits, clicks) for _ in range(SEEDS)]) / ROUNDS


def compiled(make):
    case = make()
    round_times(case, *begin(case, 0, seed=0)[:3], rounds=3)
    through_simulate(case, 3, 1)
    return case


def rounds_table(models=TARGETS):
    yield "Model", "Target", "From empty", "After 10,000 rows", "`simulate`", "Slowest round"
    unit, vowpal = peer_round(peers.bayesianbandits_logistic), peer_round(peers.vowpal_wabbit)
    yield "bayesianbandits (P)", "", unit * 1e6, "", "", ""
    yield "Vowpal Wabbit", "", vowpal * 1e6, "", "", ""
    for make in models:
        case = compiled(make)
        target = min(TARGETS[make] * unit, vowpal / 2 if make is logistic else np.inf)
        empty = through_agent(case, 0)
        later = None if make is pooled_streets else through_agent(case, 10_000)
        slowest = max(times.max() for times in (empty, later) if times is not None)
        means = ["" if times is None else times.mean() * 1e6 for times in (empty, later)]
        simulated = through_simulate(case, ROUNDS, SEEDS)
        yield make.__name__, target * 1e6, *means, simulated * 1e6, slowest * 1e6


def histories_table(models=REGRESSIONS):
    """Each history grows by half again, so that its mean includes the refits that it causes."""
    header = "Round after 2,000 rows", "After 100,000", "Slowest", "Reading 100,000", "`pm.sample`"
    yield "Model", *header
    for make in models:
        case = compiled(make)
        short = round_times(case, *begin(case, 2000, seed=0)[:3], rounds=1000)
        *start, reading = begin(case, 100_000, seed=0)
        began = time.process_time()
        pm.sample(model=start[0].to_pymc(), chains=1, random_seed=0, quiet=True)
        sampling = time.process_time() - began
        long = round_times(case, *start, rounds=50_000)
        yield (
            make.__name__,
            *1e6 * np.array([short.mean(), long.mean(), long.max(), reading, sampling]),
        )
