"""The share of successive draws that a minor mode gets, over 100 seeds.

OMP_NUM_THREADS=1 python -m benchmarks.sampled_modes
"""

import numpy as np
import pymc as pm
from scipy import stats

import ppbandits as ppb

DOSES, SEEN = np.array([2.0, 5.0, 8.0]), np.array([-4, -4.2, -3.9, -4])


def shares(problem, seed):
    agent = ppb.Agent(problem, rng=seed)
    for value in SEEN:
        agent.observe(1, value)
    return [np.mean([d.action == 2 for d in agent.choose_many(2000)]) for _ in range(5)]


if __name__ == "__main__":
    with pm.Model() as model:
        pm.Normal("y", -((DOSES - pm.Gamma("best", 6, 2)) ** 2), 0.3)
    problem, grid = ppb.Problem(model, "y"), np.linspace(0.01, 12, 50_001)
    likelihood = stats.norm(-((5 - grid) ** 2), 0.3).pdf(SEEN[:, None]).prod(axis=0)
    density = stats.gamma.pdf(2 * grid, 6) * likelihood
    found = [shares(problem, seed) for seed in range(100)]
    print(f"Exact: {density[grid > 6.5].sum() / density.sum():.4f}")
    print("Drawn:", np.mean(found, axis=0).round(4), "±", stats.sem(found).round(4))
