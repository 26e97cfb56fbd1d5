"""Time a round on both hierarchies, beside a hand-written BlackJAX chain and nutpie refits.

    OMP_NUM_THREADS=1 python -m benchmarks.hierarchies

Each figure is CPU time, averaged over whole runs that meet the same truths. Compiling is left out.
"""

import os
import time

import numpy as np
import pymc as pm
from scipy.special import expit

import ppbandits as ppb
from models import hierarchical

HORIZON = 1000
RUNS = 8
# Name, arms, arms played in a round, and the BlackJAX chain's step.
WORKS = [("Hierarchy, 20 arms", 20, 1, 0.12), ("Hierarchy, top 20 of 200", 200, 20, 0.05)]


def truth(arms, run):
    rng = np.random.default_rng(run)
    return {"mu": rng.normal(-1), "tau": abs(rng.normal()), "z": rng.normal(size=arms)}


def outcomes(arms, run):
    mu, tau, z = truth(arms, run).values()
    return 1.0 * (np.random.default_rng(1000 + run).random((HORIZON, arms)) < expit(mu + tau * z))


def play_agent(problem, arms, run):
    """Return the seconds that one run spends in `choose` and `observe`."""
    agent, clicks = ppb.Agent(problem, rng=run), outcomes(arms, run)
    start = time.process_time()
    for row in clicks:
        decision = agent.choose()
        agent.observe(decision, row.take(decision.action))
    return time.process_time() - start


def play_simulate(problem, arms, run):
    start = time.process_time()
    options = {"truth": truth(arms, run), "measures": (), "progress": False}
    ppb.simulate(problem, horizon=HORIZON, rng=run, **options)
    return time.process_time() - start


def blackjax_player(arms, played, step):
    """What an expert would write: three NUTS transitions a round, in one jitted call."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    import blackjax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # keeps it on one thread

    @jax.jit
    def advance(key, position, wins, pulls):
        def log_density(x):
            tau = jnp.exp(x[1])
            logits = x[0] + tau * x[2:]
            prior = x[1] - ((x[0] + 1) ** 2 + tau**2 + x[2:] @ x[2:]) / 2
            return prior + wins @ logits - pulls @ jax.nn.softplus(logits)

        nuts = blackjax.nuts(log_density, step, jnp.ones(arms + 2))
        keys = jax.random.split(key, 4)
        state, _ = jax.lax.scan(
            lambda s, k: (nuts.step(k, s)[0], None), nuts.init(position), keys[1:]
        )
        return keys[0], state.position

    def play(run):
        key, position, clicks = jax.random.key(run), jnp.zeros(arms + 2), outcomes(arms, run)
        wins, pulls = np.zeros(arms), np.zeros(arms)
        start = time.process_time()
        for row in clicks:
            key, position = advance(key, position, wins, pulls)
            chosen = np.argpartition(np.asarray(position)[2:], -played)[-played:]
            wins[chosen] += row[chosen]
            pulls[chosen] += 1
        return time.process_time() - start

    return play


def nutpie_microseconds(arms, refits=10):
    """Time a refit by one short chain of a model that is compiled once, at 500 observations."""
    import nutpie

    pulls = np.full(arms, 500 // arms)
    with pm.Model() as model:
        wins = pm.Data("wins", np.zeros(arms, dtype=int))
        logits = pm.Normal("mu", -1) + pm.HalfNormal("tau") * pm.Normal("z", shape=arms)
        pm.Binomial("y", pulls, logit_p=logits, observed=wins)
    compiled, seconds = nutpie.compile_pymc_model(model), []
    for run in range(refits + 1):
        data = outcomes(arms, run)[: pulls[0]].sum(axis=0).astype(wins.dtype)
        start = time.process_time()
        options = {"chains": 1, "cores": 1, "progress_bar": False}
        nutpie.sample(compiled.with_data(wins=data), draws=1, tune=200, seed=run + 1, **options)
        seconds.append(time.process_time() - start)
    return 1e6 * np.mean(seconds[1:])


def measure():
    results = []
    for work, arms, played, step in WORKS:
        problem, peer = hierarchical.problem(arms, played), blackjax_player(arms, played, step)
        players = {
            "Agent": lambda run, p=problem, a=arms: play_agent(p, a, run),
            "simulate": lambda run, p=problem, a=arms: play_simulate(p, a, run),
            "BlackJAX": peer,
        }
        # The first run of each compiles. The others take turns, so that noise meets all alike.
        seconds = np.array([[play(run) for play in players.values()] for run in range(RUNS + 1)])
        times = dict(zip(players, 1e6 * seconds[1:].mean(axis=0) / HORIZON, strict=True))
        peers = {"BlackJAX": times.pop("BlackJAX")}
        if played == 1:
            peers["nutpie refits"] = nutpie_microseconds(arms)
        results += [
            {"work": work, "through": through, "ours_us": ours, "peer": name, "peer_us": theirs}
            for through, ours in times.items()
            for name, theirs in peers.items()
        ]
    return results


if __name__ == "__main__":
    for result in measure():
        line = "{work:26} {through:9} {ours_us:6.0f} µs   {peer:14} {peer_us:7.0f} µs"
        print(line.format(**result), f"{result['peer_us'] / result['ours_us']:6.1f}x")
