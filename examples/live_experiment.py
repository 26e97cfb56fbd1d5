"""How does an experiment survive outcomes that come late, or never, and a restart?"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import ppbandits as ppb


def headlines():
    with pm.Model(coords={"headline": ["plain", "question", "list"]}) as model:
        pm.Bernoulli("click", pm.Beta("rate", 1, 9, dims="headline"), dims="headline")
    return ppb.Problem(model, "click")


true_rates, rng = {"plain": 0.05, "question": 0.15, "list": 0.08}, np.random.default_rng(0)
last_month = pd.DataFrame({"headline": ["Plain", "list "], "clicks": [9, 4], "views": [200, 40]})

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "agent.nc")
    agent = ppb.Agent(headlines(), rng=0)
    agent.observe_log(last_month, component="headline", outcome="clicks", count="views")
    agent.save(path)

    for day in range(6):
        agent = ppb.Agent.load(path, headlines())  # each day is a new process
        for decision in agent.pending:  # yesterday's views are reported today
            if rng.random() < 0.05:
                agent.drop(decision)  # this report was lost
            else:
                agent.observe(decision, rng.random() < true_rates[decision.action])
        agent.choose_many(300)
        agent.save(path)
        print(f"Day {day}: {agent.recommend()}")
