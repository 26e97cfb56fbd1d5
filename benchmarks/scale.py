"""Long jobs: two processes against one, and how time and memory grow.

python -m benchmarks.scale flatness    # a round's time, up to round 100,000
python -m benchmarks.scale HORIZON     # the peak memory of 10,000 runs
"""

import resource
import sys
import time

import numpy as np

import ppbandits as ppb
from models import bernoulli, bridge, hierarchical


def wall_seconds(problem, runs, n_jobs):
    start = time.perf_counter()
    ppb.simulate(
        problem, horizon=5000, runs=runs, measures=(), n_jobs=n_jobs, progress=False, rng=0
    )
    return time.perf_counter() - start


def measure():
    problem = bridge.problem()
    wall_seconds(problem, 1, 1)
    runs = int(60 * 20 / wall_seconds(problem, 20, 1))
    one, first, again = (1e6 * wall_seconds(problem, runs, n_jobs) for n_jobs in (1, 2, 2))
    return [
        {
            "work": "A job of a minute",
            "through": through,
            "ours_us": two,
            "peer": "n_jobs=1",
            "peer_us": one,
        }
        for through, two in (
            ("n_jobs=2, starting the workers", first),
            ("n_jobs=2, workers up", again),
        )
    ]


def memory(horizon):
    ppb.simulate(bernoulli.problem(), horizon=horizon, runs=10_000, measures=(), rng=0)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def flatness():
    """Print a sampled agent's time per round, early and late in one long run."""
    problem = hierarchical.problem()
    agent, rng = ppb.Agent(problem, rng=0), np.random.default_rng(0)
    rates, times = rng.beta(2, 5, 20), []
    for _ in range(100):
        start = time.process_time()
        for luck in rng.random(1000):
            decision = agent.choose()
            agent.observe(decision, luck < rates[decision.action])
        times.append(1000 * (time.process_time() - start))
    for first in 1, 10, 95:
        print(f"From round {1000 * first:,}: {np.mean(times[first : first + 5]):.0f} µs")


if __name__ == "__main__":
    flatness() if sys.argv[1] == "flatness" else memory(int(sys.argv[1]))
