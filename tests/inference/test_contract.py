"""One contract for all engines, and a lazy sampler that shows that it can be failed."""

import numpy as np
import pytest

from ppbandits.inference.protocol import Plan
from ppbandits.inference.sampling.engine import SampledEngine
from tests.inference import contract

pytestmark = pytest.mark.slow

CHECKS = {
    "calibration": (lambda engine: contract.calibration(engine, runs=100), 3.5),
    "frequencies": (lambda engine: contract.frequencies(engine, choices=40_000), 3.5),
    "gaussian regret": (lambda engine: contract.regret(engine, contract.gaussian(), 60, 100), 3),
    "bernoulli regret": (lambda engine: contract.regret(engine, contract.bernoulli(), 250, 150), 3),
}


@pytest.mark.parametrize(
    ("engine", "check"),
    [
        *((engine, check) for engine in ("smc", "mcmc") for check in CHECKS),
        ("conjugate", "calibration"),  # its regret is the others' reference
        ("conjugate", "frequencies"),
    ],
)
def test_engine_keeps_the_contract(engine, check):
    run, limit = CHECKS[check]
    assert {name: z for name, z in run(engine).items() if not abs(z) < limit} == {}


def test_the_rare_action_is_rare():
    assert 0.0005 < contract.best_probabilities()[-1] < 0.002


class Lazy(SampledEngine):
    """One short step of one chain each round, and no diagnostics. Its moves are still valid."""

    def _draw_into(self, theta):
        self.sampler.move(self._chosen, 1, 0.0, self.trace, 0, theta)

    def _follow(self, table):
        self.sampler.table = table
        return True


@pytest.mark.parametrize("check", CHECKS)
def test_a_lazy_sampler_breaks_it(check, monkeypatch):
    def lazy_plan(honest):
        def start(stream):
            sampler = honest.start(stream).sampler
            short = np.full_like(sampler.tuning.durations, 0.05)
            sampler.retune(sampler.tuning._replace(durations=short))
            return Lazy(sampler)

        return Plan(honest.name, honest.reason, start)

    for problem in contract.gaussian(), contract.bernoulli():
        monkeypatch.setitem(problem.compiled.plans, "mcmc", lazy_plan(problem.plan("mcmc")))
    run, limit = CHECKS[check]
    assert max(map(abs, run("mcmc").values())) > limit
