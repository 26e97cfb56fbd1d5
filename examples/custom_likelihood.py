"""Which server answers fastest, if we give up after 2 seconds? And does the model fit the data?

A timeout censors the time, so no textbook update applies. The model is written all the same.
"""

import arviz as az
import pymc as pm

import ppbandits as ppb

with pm.Model(coords={"server": ["north", "east", "south", "west"]}) as model:
    typical = pm.Normal("typical", 0, 0.5, dims="server")
    pm.Censored("wait", pm.LogNormal.dist(typical, 0.6), upper=2.0, lower=None, dims="server")

problem = ppb.Problem(model, "wait", minimize=True)
print(problem.explain())

agent = ppb.Agent(problem, rng=0)
world = ppb.Environment(problem, truth={"typical": [0.4, -0.5, 0.6, 0.1]}, rng=1)
for _ in range(100):
    decision = agent.choose()
    agent.observe(decision, world.step(decision.action))

posterior = agent.posterior(log_likelihood=True)
print(az.summary(posterior, var_names="typical"))
print(az.loo(posterior))
print(agent.recommend())
