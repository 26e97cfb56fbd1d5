"""Studies that set the theory beside measurements. `benchmarks.reference` runs them in full."""

import numpy as np
import pymc as pm

import ppbandits as ppb
from models import bernoulli, full_information, linear

STRUCTURES = {
    "10 Bernoulli arms": bernoulli.problem,
    "The same, all seen": full_information.problem,
    "30 Gaussian arms, 5 features": linear.problem,
    "Top 3 of 12 Bernoulli items": lambda: beta_arms(np.ones(12), np.ones(12), ppb.TopM(3)),
}
SHARPNESS = (1, 2, 4, 8, 16)
HORIZONS = (100, 1_000, 10_000, 100_000)
GAPS = tuple(np.geomspace(0.005, 0.9, 11).tolist())


def beta_arms(alpha, beta, actions=None):
    with pm.Model() as model:
        rate = pm.Beta("p", np.array(alpha, dtype=float), np.array(beta, dtype=float))
        pm.Bernoulli("success", rate)
    return ppb.Problem(model, "success", actions)


def play(problem, policy, horizon, runs, rng=0, **options):
    """Return cumulative regret as `(run, round)`."""
    result = ppb.simulate(
        problem, policy, horizon=horizon, runs=runs, measures=(), progress=False, rng=rng, **options
    )
    return result["regret"].to_numpy()[0]


def mean_and_error(values):
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def show(mean, error):
    if error <= 1e-9 * mean:
        return f"{mean:,.6g}"
    places = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{mean:,.{places}f} ± {error:,.{places}f}"


def table(head, rows):
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in [head, ["---"] * len(head), *rows]
    )


def ratios(problem, checkpoints, runs):
    """Return Γ_t as `(run, checkpoint)`."""
    result = ppb.simulate(
        problem, horizon=max(checkpoints), runs=runs, measures="information_ratio",
        checkpoints=checkpoints, progress=False, rng=0,
    )  # fmt: skip
    return result["information_ratio"].to_numpy()[0]


def under_its_bound(name):
    problem = STRUCTURES[name]()
    bound, measured = ppb.regret_bound(problem, 1000), ratios(problem, (0, 3, 10, 30, 100), 6)
    means = ", ".join(f"{value:.3g}" for value in measured.mean(axis=0))
    regret = show(*mean_and_error(play(problem, None, 1000, 500)[:, -1]))
    row = bound.label.removesuffix(" bound")
    return [
        name,
        row,
        means,
        f"{measured.max():.3g}",
        f"{bound.gamma:.3g}",
        regret,
        f"{bound.value:.0f}",
    ]


def gain_and_fall(problem, horizon, runs):
    """Return each run's summed information gain, and its fall in entropy."""
    result = ppb.simulate(
        problem, horizon=horizon, runs=runs, measures=("entropy", "information_ratio"),
        checkpoints=range(horizon + 1), progress=False, rng=0,
    ).isel(policy=0)  # fmt: skip
    entropy = result["entropy"].to_numpy()
    return result["information_gain"].to_numpy()[:, :-1].sum(axis=1), entropy[:, 0] - entropy[:, -1]


def gain_on_three_arms():
    return gain_and_fall(bernoulli.problem(3), 10, 300)


def sharpened(sharpness, horizon, runs):
    """One of 5 arms has the prior Beta(s, 1), and the others Beta(1, s)."""
    problem = beta_arms([sharpness, 1, 1, 1, 1], [1, *[sharpness] * 4])
    return ppb.regret_bound(problem, horizon), play(problem, None, horizon, runs)[:, -1]


def worst_regrets(horizons, gaps, runs):
    """Return each policy's greatest mean regret over the gaps, with its error, by horizon."""
    problem, found = bernoulli.problem(2), {}
    for gap in gaps:
        truth = {"p": [(1 + gap) / 2, (1 - gap) / 2]}
        for horizon in horizons:
            m = round((horizon / 2) ** (2 / 3) * np.log(horizon / 2) ** (1 / 3))
            for policy in ppb.ExploreThenCommit(m), ppb.UCB(2), ppb.Thompson():
                regret = mean_and_error(play(problem, policy, horizon, runs, truth=truth)[:, -1])
                by_horizon = found.setdefault(type(policy).__name__, {})
                by_horizon[horizon] = max(by_horizon.get(horizon, regret), regret)
    return {name: list(by_horizon.values()) for name, by_horizon in found.items()}


def exponent(horizons, regrets):
    return np.polyfit(np.log(horizons), np.log([mean for mean, _ in regrets]), 1)[0]


def sections(study):
    structures = table(
        ["Problem", "Row", "Mean Γ_t", "Largest Γ_t", "Γ", "Regret", "sqrt(Γ H₀ T)"],
        [study(under_its_bound, name) for name in STRUCTURES],
    )
    gains, falls = (show(*mean_and_error(values)) for values in study(gain_on_three_arms))
    yield f"""## The information ratio and regret under their bounds

Γ_t is measured in 6 runs of Thompson sampling, after 0, 3, 10, 30 and 100 rounds. Regret is that
of 500 runs of 1,000 rounds. The row, Γ and the bound are those that `regret_bound` finds.

{structures}

Over 10 rounds on 3 uniform Bernoulli arms (300 runs), the information gains sum to {gains}
nats, and the entropy falls by {falls}.
"""
    rows = []
    for sharpness in SHARPNESS:
        bound, regrets = study(sharpened, sharpness, 1000, 2000)
        rows.append(
            [
                sharpness,
                f"{bound.entropy:.3g}",
                show(*mean_and_error(regrets)),
                f"{bound.value:.3g}",
            ]
        )
    yield f"""## Regret falls as the prior on A* sharpens

One of 5 Bernoulli arms has the prior Beta(s, 1), and the others Beta(1, s). There are 2,000 runs
of 1,000 rounds. H₀ is the upper end of its bracket, which is at least 0.001.

{table(["s", "H₀", "Regret", "sqrt(Γ H₀ T)"], rows)}
"""
    rows = [
        [name, *(show(*regret) for regret in regrets), f"{exponent(HORIZONS, regrets):.2f}"]
        for name, regrets in study(worst_regrets, HORIZONS, GAPS, 50).items()
    ]
    yield f"""## Worst-case growth on two arms

The Bernoulli means are (1 ± gap)/2. Each figure is the greatest mean regret, in 50 runs, over 11
gaps from 0.005 to 0.9. Explore-then-commit has m = (T/2)^(2/3) log(T/2)^(1/3), and UCB has c = 2.
The exponent is the slope of log regret on log T. Theory gives 2/3 for explore-then-commit and 1/2
for the others, and factors of log T add a little. Explore-then-commit is worst at the largest gap,
where every run has the same regret.

{table(["Policy", *(f"T = {horizon:,}" for horizon in HORIZONS), "Exponent"], rows)}
"""
