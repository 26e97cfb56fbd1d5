"""What every engine must do, on models whose posterior is known.

Each check returns its discrepancies in standard errors.
"""

import functools

import numpy as np
import pymc as pm
from scipy import integrate, stats

import ppbandits as ppb
from ppbandits.inference.sampling.settings import CHAIN_COUNT

ARMS = 6
NOISE = 0.5
COVARIANCE = 0.2 * np.eye(ARMS) + 0.8 ** np.abs(np.subtract.outer(*[np.arange(ARMS)] * 2))
# Wins and losses, after which the last arm is best with a probability near 0.001.
RECORD = np.array([[30, 20], [27, 23], [3, 3], [12, 14], [20, 30], [15, 28]])


@functools.cache
def gaussian():
    with pm.Model() as model:
        pm.Normal("y", pm.MvNormal("mu", np.zeros(ARMS), COVARIANCE), NOISE)
    return ppb.Problem(model, "y")


@functools.cache
def bernoulli():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=ARMS))
    return ppb.Problem(model, "y")


def _scores(samples, wanted=0.0):
    """Compare the mean of independent rows with what it should be."""
    samples = np.asarray(samples)
    return (samples.mean(axis=0) - wanted) / stats.sem(samples, axis=0)


def calibration(engine, runs, rounds=24):
    """Simulation-based calibration: given the history, θ̂ is distributed like the true θ."""
    results = []
    for run in range(runs):
        rng = np.random.default_rng([1, run])
        truth = rng.multivariate_normal(np.zeros(ARMS), COVARIANCE)
        agent = ppb.Agent(gaussian(), engine=engine, rng=run)
        precision, shift, each = np.linalg.inv(COVARIANCE), np.zeros(ARMS), []
        for _ in range(rounds):
            decision = agent.choose()
            mean, root = np.linalg.solve(precision, shift), np.linalg.cholesky(precision)
            standard = (decision.scores - mean) @ root
            above = (decision.scores > truth).mean() - 0.5
            each.append(
                [above, standard.mean(), (standard**2).mean() - 1, standard @ (mean @ root)]
            )
            outcome = rng.normal(truth[decision.action], NOISE)
            agent.observe(decision, outcome)
            precision[decision.action, decision.action] += NOISE**-2
            shift[decision.action] += outcome * NOISE**-2
        results.append(np.mean(each, axis=0))
    return dict(zip(("rank", "mean", "variance", "lag"), _scores(results), strict=True))


def best_probabilities():
    posteriors, grid = stats.beta(*(1 + RECORD.T[:, :, None])), np.linspace(1e-6, 1 - 1e-6, 4001)
    below = posteriors.cdf(grid)
    return integrate.simpson(posteriors.pdf(grid) / below * below.prod(axis=0), x=grid)


def frequencies(engine, choices):
    """Without feedback, actions are independent and come at the rate P(A*), however small."""
    agent = ppb.Agent(bernoulli(), engine=engine, rng=0)
    for arm, counts in enumerate(RECORD):
        for outcome in np.repeat([1, 0], counts):
            agent.observe(arm, outcome)
    decisions = agent.choose_many(choices)
    played = np.eye(ARMS)[[decision.action for decision in decisions]]
    exact = best_probabilities()
    standard = (played - exact) / np.sqrt(exact * (1 - exact))
    found = {f"arm {arm}": z for arm, z in enumerate(standard.sum(axis=0) / np.sqrt(choices))}
    for lag in 1, 2, CHAIN_COUNT:
        found[f"lag {lag}"] = standard[lag:, 0] @ standard[:-lag, 0] / np.sqrt(choices)
    return found


def regret(engine, problem, runs, horizon):
    """Regret equals the exact engine's, on the same truths."""
    options = {"horizon": horizon, "runs": runs, "measures": (), "progress": False, "rng": 5}
    ours, exact = (
        ppb.simulate(problem, engine=name, **options).regret.values[0, :, -1]
        for name in (engine, "conjugate")
    )
    return {"regret": _scores(ours - exact)}
