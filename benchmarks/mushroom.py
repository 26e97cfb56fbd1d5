"""Thompson sampling beside a greedy agent on the real mushroom table.

uv run python -m benchmarks.mushroom path/to/agaricus-lepiota.data
"""

import sys

import ppbandits as ppb
from models import mushroom

if __name__ == "__main__":
    table, policies = sys.argv[1], {"Thompson": ppb.Thompson(), "greedy": ppb.Greedy(draws=100)}
    options = mushroom.simulation(table) | {"horizon": 500, "runs": 4, "measures": (), "rng": 0}
    result = ppb.simulate(mushroom.problem(table), policies, **options)
    print(ppb.summary(result)[["regret", "regret_se", "early_regret", "late_regret"]])
