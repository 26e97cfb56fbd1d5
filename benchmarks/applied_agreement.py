"""Compare each applied model's scores with a long `pm.sample` of `agent.to_pymc()`.

uv run --group benchmarks python -m benchmarks.applied_agreement [NAME ...]

A cell is the worst error of a mean, in sds, and of an sd, over up to 100 scores.
"""

import sys

import numpy as np
import pymc as pm

import ppbandits as ppb
from benchmarks import applied_models
from benchmarks.applied import begin, round_times

DRAWS, ROUNDS, SCORES = 8000, 300, 100
# Skewed scores need more draws for a steady sd, a centred hierarchy shorter steps, and raw features
# a fuller mass matrix.
SPECIAL = {
    "beta_hierarchy": {"draws": 80_000},
    "pooled_streets": {"draws": 40_000},
    "pooled_logistic": {"accept": 0.99},
    "raw_regression": {"nuts": {"adaptation": "low_rank"}},
}


def after_rounds(make, rows):
    case = make()
    agent, world, rng, _ = begin(case, rows, seed=0)
    round_times(case, agent, world, rng, ROUNDS)
    return agent, [case.visitor(rng) for _ in range(5)]


def hard_regression(kind):
    """Feed a logistic regression, row by row, a history that an approximation could get wrong."""
    case, rng, count = applied_models.logistic(3, 6), np.random.default_rng(0), 9000
    traits, played = rng.standard_normal((count, 6)), rng.integers(3, size=count)
    traits[:, 0] = 1
    if kind == "rare_feature":
        traits[:, -1], played[1500::3000] = np.arange(count) % 3000 == 1500, 0
    logits = np.sum(rng.standard_normal((3, 6))[played] * traits, axis=1)
    if kind in ("sudden_change", "discount"):
        logits[-500:] *= -1
    clicks = logits > (0 if kind == "separable" else rng.logistic(size=count))
    agent = ppb.Agent(case.problem, discount=0.999 if kind == "discount" else 1, rng=0)
    for arm, click, context in zip(played, clicks, traits, strict=True):
        agent.choose({"traits": context})
        agent.observe(arm, click, {"traits": context})
    # Scaled down, so that a score is not a probability too close to 0 or 1 to have a steady sd.
    return agent, [{"traits": row / 8} for row in (*np.eye(6), *traits[:10])]


def thetas_of(problem, tree):
    posterior = tree.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)
    count, names = posterior.sizes["sample"], problem.spec.theta.names
    return np.hstack([posterior[name].to_numpy().reshape(count, -1) for name in names])


def compare(agent, contexts, draws=DRAWS, accept=0.9, nuts=None):
    problem = agent.problem
    options = {"chains": 4, "cores": 1, "target_accept": accept, "random_seed": 0, "quiet": True}
    sampled = pm.sample(draws // 4, model=agent.to_pymc(), nuts=nuts or {}, **options)
    reference = thetas_of(problem, sampled)

    def scores(thetas):
        each = [problem.inputs.read(context) for context in contexts]
        found = np.hstack([problem.objective.scores(thetas, context) for context in each])
        return found[:, np.random.default_rng(0).permutation(found.shape[1])[:SCORES]]

    def errors(ours, theirs):
        sds = theirs.std(axis=0)
        ours, theirs, sds = ours[:, sds > 0], theirs[:, sds > 0], sds[sds > 0]
        shifts, ratios = (ours.mean(axis=0) - theirs.mean(axis=0)) / sds, ours.std(axis=0) / sds
        return f"{np.abs(shifts).max():.3f}, {np.abs(ratios - 1).max():.1%}"

    exact, looked = scores(reference), scores(thetas_of(problem, agent.posterior(draws)))
    decided = scores(agent._learner.engine.draw_many(draws))
    return errors(decided, exact), errors(looked, exact), errors(*np.split(exact, 2))


def studies():
    for make in applied_models.TARGETS:
        yield make.__name__, f"{ROUNDS} rounds", after_rounds, (make, 0)
        if make is not applied_models.pooled_streets:
            yield make.__name__, f"10,000 rows, {ROUNDS} rounds", after_rounds, (make, 10_000)
    for kind in "rare_feature", "separable", "sudden_change", "discount":
        yield kind, "9,000 rows", hard_regression, (kind,)


if __name__ == "__main__":
    print("| Model | History | Decisions | `posterior()` | Two halves of `pm.sample` |")
    print("| --- " * 5 + "|")
    for name, history, prepare, arguments in studies():
        if name in (sys.argv[1:] or [name]):
            cells = compare(*prepare(*arguments), **SPECIAL.get(name, {}))
            print(f"| {' | '.join([name, history, *cells])} |", flush=True)
