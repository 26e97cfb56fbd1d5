"""Draw the README's picture: uv run python -m benchmarks.picture"""

from matplotlib.figure import Figure

import ppbandits as ppb
from models import bridge

if __name__ == "__main__":
    problem = bridge.problem()
    policies = {"Thompson": ppb.Thompson(), "Greedy": ppb.Greedy(), "UCB, c = 2": ppb.UCB(2)}
    result = ppb.simulate(problem, policies, horizon=500, runs=200, measures=(), rng=0)
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.15])
    ppb.plot_graph(ppb.replay(problem, result, round=30), left).set_title(
        "After 30 rounds", fontsize="medium"
    )
    ppb.plot_regret(result, right)
    figure.savefig("docs/routes.png", dpi=90)
