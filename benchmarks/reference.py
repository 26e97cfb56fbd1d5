"""Regenerate docs/reference.md: our figures beside independent ones, and the theory as measured.

    OMP_NUM_THREADS=1 python -m benchmarks.reference [--cache FOLDER]

With a cache, each finished study is kept, and runs again only if its own function has changed.
"""

import inspect
import json
import platform
import sys
import time
from pathlib import Path

import click
import joblib
import numpy as np
import pymc as pm

import ppbandits as ppb
from benchmarks import theory
from benchmarks.theory import beta_arms, mean_and_error, play, show, table
from models import (
    bernoulli,
    binary_bridge,
    bridge,
    cascade,
    correlated_bridge,
    gaussian,
    grid,
    linear,
)

ROOT = Path(__file__).parent.parent
SCHOOLS = ROOT.parent / "shared" / "data" / "posteriordb" / "eight_schools" / "data.json"


def top_items(items, m):
    return beta_arms(np.ones(items), np.ones(items), ppb.TopM(m))


def binary_bridge_in_chances():
    plain = binary_bridge.problem()
    return ppb.Problem(plain.spec.model, "quick", plain.actions, score="time", reward="quick")


PROBLEMS = {
    "10 Bernoulli arms": bernoulli.problem,
    "10 Gaussian arms": gaussian.problem,
    "30 arms, 5 features": lambda: linear.problem(contextual=True),
    "Bridge": bridge.problem,
    "31×31 grid, 200 features": grid.problem,
    "Top 20 of 200": lambda: top_items(200, 20),
    "Cascade, 2 of 16": cascade.problem,
    "Correlated bridge": correlated_bridge.problem,
    "Correlated bridge, taken as independent": bridge.problem,
    "Binary bridge, in chances": binary_bridge_in_chances,
}
# Problem, policy, rounds, runs, and the reference with its standard error.
TOTALS = [
    ("10 Bernoulli arms", ppb.Thompson(), 1000, 4000, 28.08, 0.16),
    ("10 Bernoulli arms", ppb.BayesUCB(), 1000, 200, 22.8, 0.4),
    ("10 Bernoulli arms", ppb.InformationDirected(), 1000, 100, 17.7, 0.4),
    ("10 Bernoulli arms", ppb.UCB(2), 1000, 2000, 130.3, 0.5),
    ("10 Bernoulli arms", ppb.UCB(8), 1000, 2000, 230.1, 1.2),
    ("10 Gaussian arms", ppb.Thompson(), 1000, 4000, 69.5, 0.4),
    ("30 arms, 5 features", ppb.Thompson(), 250, 600, 38.0, 0.2),
    ("Bridge", ppb.Thompson(), 500, 2000, 390.5, 1.7),
    ("Bridge", ppb.Greedy(), 500, 300, 1288, 11),
    ("31×31 grid, 200 features", ppb.Thompson(), 150, 100, 15190, 210),
    # The reference is "about 450", with an sd of 40 between runs and no standard error.
    ("Top 20 of 200", ppb.Thompson(), 300, 300, 450, 0),
    ("Cascade, 2 of 16", ppb.UCB(1.5), 100_000, 40, 1290, 11),
    ("Cascade, 2 of 16", ppb.KLUCB(), 100_000, 40, 358, 6),
]
# The same, with a reference for the last round's regret.
LAST_ROUNDS = [
    ("Bridge", ppb.Thompson(), 500, 2000, "0.17; about 0.16 in a plot"),
    ("Correlated bridge", ppb.Thompson(), 500, 100, "about 0.1 in a plot"),
    ("Correlated bridge, taken as independent", ppb.Thompson(), 500, 200, "about 0.23 in a plot"),
    ("Binary bridge, in chances", ppb.Thompson(), 1000, 10, "about 0.01 in a plot"),
    ("Binary bridge, in chances", ppb.Greedy(draws=20), 1000, 3, "about 0.055 in a plot"),
]
# Beta parameters, and the references for H, Δ, g and Γ.
POSTERIORS = [
    ("2 uniform arms", [1] * 2, [1] * 2, (0.69315, 0.16667, 0.05663, 0.4905)),
    ("10 uniform arms", [1] * 10, [1] * 10, (2.30259, 0.40909, 0.04258, 3.9308)),
    (
        "Beta(601,401), Beta(401,601), Beta(2,3)",
        [601, 401, 2],
        [401, 601, 3],
        (0.47122, 0.05557, 0.00768, 0.4021),
    ),
]


def regret(name, policy, horizon, runs):
    """Return each run's total regret, and its regret per round over the last 50 that are kept."""
    problem, truth = PROBLEMS[name](), None
    if name.startswith("Cascade"):
        truth = {"attraction": [0.2] * 2 + [0.05] * 14}
    if name.endswith("independent"):
        truth = correlated_bridge.problem()
    if problem.inputs.names:
        curves = np.vstack([with_own_features(problem, horizon, run) for run in range(runs)])
    else:
        curves = play(problem, policy, horizon, runs, truth=truth)
    return curves[:, -1], (curves[:, -1] - curves[:, -51]) / 50


def with_own_features(problem, horizon, run):
    features = linear.draw_features(np.random.default_rng([1, run]), 30, 5)
    return play(problem, None, horizon, 1, contexts=lambda rng: {"x": features}, rng=run)


def regret_section(study):
    totals, lasts = [], []
    for name, policy, horizon, runs, expected, its_error in TOTALS:
        mean, error = mean_and_error(study(regret, name, policy, horizon, runs)[0])
        reference = show(expected, its_error) if its_error else f"about {expected}"
        distance = f"{(mean - expected) / np.hypot(error, its_error):+.1f}"
        setup = name, f"`{policy}`", f"{horizon:,}", f"{runs:,}"
        totals.append([*setup, show(mean, error), reference, distance])
    for name, policy, horizon, runs, reference in LAST_ROUNDS:
        ours = show(*mean_and_error(study(regret, name, policy, horizon, runs)[1]))
        lasts.append([name, f"`{policy}`", f"{horizon:,}", f"{runs:,}", ours, reference])
    head = ["Problem", "Policy", "Rounds", "Runs", "ppbandits", "Reference"]
    return f"""## Cumulative regret

θ is drawn from the prior in each run, and the 30 arms get new features in each. The references
come from separate programs, each written for its one model. The cascade is the exception: its
truth is fixed (two items attract with 0.2, the rest with 0.05), and its references are published
ones, by Kveton et al. (2015). The last column is the difference, in combined standard errors.

{table([*head, "Difference"], totals)}

## Regret in the last round

Ours is the mean over the last 50 rounds, in which regret is still falling. Figures read by eye
from the plots of Russo et al., "A Tutorial on Thompson Sampling", are only a guide. On the binary
bridge, regret is in the chance of a quick trip, not in travel time. It uses a sampled engine, so
its greedy policy takes the mean of 20 draws, which leaves it some exploration. That row is
therefore not the plot's policy, and does not reproduce its figure.

{table(head, lasts)}
"""


def information():
    """Return the rows of the table of entropies and ratios."""
    rows = []
    for name, alpha, beta, references in POSTERIORS:
        agent = ppb.Agent(beta_arms(alpha, beta), rng=0)
        ratio = agent.information_ratio()
        ours = agent.entropy(), ratio.regret, ratio.gain, ratio
        rows += zip([name, "", "", ""], "HΔgΓ", ours, references, strict=True)
    top = ppb.Agent(top_items(100, 10), rng=0)
    rows.append(("Bridge, prior", "H", ppb.Agent(bridge.problem(), rng=0).entropy(), 12.03))
    rows.append(("Top 10 of 100, prior", "H", top.entropy(), 30.482))
    rows.append(("", "Γ", top.information_ratio(), "about 37.7"))
    if SCHOOLS.exists():
        rows.append(("Eight schools", "H", eight_schools().entropy(), 2.027))
    return [
        [name, quantity, f"{ours.value:.5g}", f"{ours.low:.4g} to {ours.high:.4g}", reference]
        for name, quantity, ours, reference in rows
    ]


def eight_schools():
    data = json.loads(SCHOOLS.read_text())
    with pm.Model() as model:
        effect = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=data["J"])
        pm.Normal("y", effect, data["sigma"])
    agent = ppb.Agent(ppb.Problem(model, "y"), rng=0)
    for school, result in enumerate(data["y"]):
        agent.observe(school, result)
    return agent


def information_section(study):
    return f"""## Information

H is the entropy of A*, Δ the expected regret of the next round, g its information gain, and
Γ = Δ² / g. All are at default settings. The eight schools are Rubin's (1981), from posteriordb.

{table(["Posterior", "", "ppbandits", "Bracket", "Reference"], study(information))}
"""


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


@click.command()
@click.option("--cache", type=click.Path(file_okay=False), help="A folder for finished studies.")
def main(cache):
    keep = joblib.Memory(cache, verbose=0).cache(
        lambda function, source, arguments: timed(function, *arguments), ignore=["function"]
    )
    seconds = {}

    def study(function, *arguments):
        key = function.__name__, repr(arguments)
        result, seconds[key] = keep(function, inspect.getsource(function), arguments)
        print(*key, f"{seconds[key]:.0f} s", file=sys.stderr)
        return result

    sections = [regret_section(study), information_section(study), *theory.sections(study)]
    page = f"""# Agreement with reference values

`OMP_NUM_THREADS=1 python -m benchmarks.reference` writes this page. It took
{sum(seconds.values()) / 60:.0f} minutes of CPU time on {processor()}. ± is one standard error.
"""
    (ROOT / "docs" / "reference.md").write_text("\n".join([page, *sections]), encoding="utf-8")


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"one core ({names[0] if names else platform.machine()})"


if __name__ == "__main__":
    main()
