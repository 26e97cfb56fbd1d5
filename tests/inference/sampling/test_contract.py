"""One contract for all engines, and a lazy sampler that shows that it can be failed."""

import numpy as np
import pytest

from ppbandits.inference.protocol import Plan
from ppbandits.inference.sampling import engine as sampled_engine
from ppbandits.inference.sampling.visits import FITS, visit
from tests.inference.sampling import contract

CHECKS = {
    "calibration": (lambda engine: contract.calibration(engine, runs=100), 3.5),
    "frequencies": (lambda engine: contract.frequencies(engine, choices=40_000), 3.5),
    "gaussian regret": (lambda engine: contract.regret(engine, contract.gaussian(), 60, 100), 3),
    "bernoulli regret": (lambda engine: contract.regret(engine, contract.bernoulli(), 250, 150), 3),
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
def test_engine_keeps_the_contract(engine, check):
    run, limit = CHECKS[check]
    assert {name: z for name, z in run(engine).items() if not abs(z) < limit} == {}


def test_the_rare_action_is_rare():
    assert 0.0005 < contract.best_probabilities()[-1] < 0.002


class Lazy(sampled_engine.SampledEngine):
    """One short step of one chain each round, and no diagnostics. Its moves are still valid."""

    def draw_many(self, count):
        population = self._population
        swarm, table = population.swarm, population.table
        rows = np.zeros((count, len(swarm.steps)), dtype=np.int64)
        thetas, trace = np.empty((count, self._size)), np.empty((0, 0))
        population.repeats, swarm.steps[:] = 1, 0.1
        population.refresh()
        visit(swarm, table.floats, table.ints, population.stream, rows, 0, 0.0, thetas, trace)
        return thetas


@pytest.mark.parametrize("check", CHECKS)
def test_a_lazy_sampler_breaks_it(check, monkeypatch):
    def lazy_plan(honest):
        def start(stream):
            population = honest.start(stream)._population
            short = np.full_like(population.swarm.durations, 0.05)
            population.rebuild(population.tuning._replace(durations=short))
            return Lazy(population)

        return Plan(honest.name, honest.reason, start)

    monkeypatch.setattr(sampled_engine, "follow", lambda *_: FITS)
    for problem in contract.gaussian(), contract.bernoulli():
        monkeypatch.setitem(problem._plans, "mcmc", lazy_plan(problem.plan("mcmc")))
    run, limit = CHECKS[check]
    assert max(map(abs, run("mcmc").values())) > limit
