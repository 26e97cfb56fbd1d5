"""Compare the binary bridge's regret at the default effort with that at ten times the effort.

OMP_NUM_THREADS=1 python -m benchmarks.sampled_bridge [runs [horizon]]
"""

import sys
import time

import numpy as np
from scipy import stats

import ppbandits as ppb
from models import binary_bridge
from ppbandits.inference import sampling


def main(runs="10", horizon="200"):
    runs, horizon, totals = int(runs), int(horizon), []
    for effort in 1, 10:
        problem = binary_bridge.problem()
        problem.compiled.plans["mcmc"] = sampling.plan(problem.marginalised, "mcmc", effort=effort)
        options = {"engine": "mcmc", "measures": (), "progress": False, "rng": 0}
        ppb.simulate(problem, horizon=3, **options)
        start = time.process_time()
        regret = ppb.simulate(problem, horizon=horizon, runs=runs, **options).regret[0]
        milliseconds = 1e3 * (time.process_time() - start) / runs / horizon
        totals.append(regret.values[:, -1])
        late = regret.sel(round=slice(0.9 * horizon, None))
        rate = (late[:, -1] - late[:, 0]).mean() / np.ptp(late["round"].values)
        print(
            f"effort {effort:2}: regret {totals[-1].mean():.1f} ± {stats.sem(totals[-1]):.1f}, "
            f"{rate:.3f} a round in the last tenth, {milliseconds:.2f} ms a round",
            flush=True,
        )
    gaps = totals[0] - totals[1]
    print(f"difference on the same truths: {gaps.mean():+.1f} ± {stats.sem(gaps):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
