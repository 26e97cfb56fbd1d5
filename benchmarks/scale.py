"""Two processes against one on a job of about a minute, and the memory of a very long job."""

import resource
import sys
import time

import ppbandits as ppb
from models import bernoulli, bridge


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


if __name__ == "__main__":
    horizon = int(sys.argv[1]) if sys.argv[1:] else 100_000
    result = ppb.simulate(bernoulli.problem(), horizon=horizon, runs=10_000, measures=(), rng=0)
    print(ppb.summary(result))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
