"""A Hamiltonian transition leaves its target invariant, block by block."""

import numpy as np
import pytest
from scipy import stats

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.hmc import (
    QUARTER_PERIOD,
    TARGET_ACCEPTANCE,
    HMCInfo,
    HMCState,
    adapt_step_sizes,
    hmc_step,
)
from ppbandits.jit import Stream, Struct, kernel, struct

STARTS = np.array([0, 2, 3, 4])
DURATIONS = np.full(3, QUARTER_PERIOD)
LAWS = [stats.norm(), stats.norm(), stats.loggamma(2), stats.halfnorm()]


@struct
class Target(Struct):
    """Three blocks: a banana, the log of a Gamma, and a half-Normal with its hard edge."""

    bend: float

    @kernel
    def evaluate(self, data: Floats, state: HMCState) -> None:
        x, y, log, half = state.position
        residual = y - self.bend * x**2
        state.logdensity[0] = -(x**2 + residual**2) / 2
        state.logdensity[1] = 2 * log - np.exp(log)
        state.logdensity[2] = -(half**2) / 2 if half > 0 else -np.inf
        state.gradient[0], state.gradient[1] = 2 * self.bend * x * residual - x, -residual
        state.gradient[2], state.gradient[3] = 2 - np.exp(log), -half


TARGET = Target(0.5)


def moved(step_sizes, always_accept=False, count=10_000):
    """Move exact draws three times. Return them before and after, with the banana straightened."""
    stream, state, info = Stream.seeded(0), HMCState.zeros(STARTS), HMCInfo.zeros(STARTS)
    before = np.column_stack([law.rvs(count, random_state=stream.generator) for law in LAWS])
    after = before.copy()
    after[:, 1] += TARGET.bend * after[:, 0] ** 2
    for position in after:
        state.position[:] = position
        for _ in range(3):
            TARGET.evaluate((), state)
            hmc_step(TARGET, (), state, step_sizes, DURATIONS, stream, info)
            if always_accept:
                state.position[:3] = info.proposal.position[:3]
        position[:] = state.position
    after[:, 1] -= TARGET.bend * after[:, 0] ** 2
    return before, after


def least_p_value(draws):
    return min(stats.kstest(draws[:, i], law.cdf).pvalue for i, law in enumerate(LAWS))


@pytest.mark.parametrize("step_sizes", [[2.0, 2.0, 2.0], [0.4, 2.0, 0.7]])
def test_exact_draws_stay_exact(step_sizes):
    before, after = moved(np.array(step_sizes))
    assert least_p_value(after) > 0.001
    assert (before != after).mean(axis=0).min() > 0.5


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_they_do_not_without_the_accept_decision():
    assert not least_p_value(moved(np.full(3, 2.0), always_accept=True)[1]) > 1e-6


@pytest.mark.parametrize("first", [0.05, 2.0])
def test_step_sizes_find_the_target_acceptance(first):
    stream, state, info = Stream.seeded(0), HMCState.zeros(STARTS), HMCInfo.zeros(STARTS)
    state.position[3], step_sizes, rates = 1, np.full(3, first), []
    TARGET.evaluate((), state)
    for _ in range(3000):
        hmc_step(TARGET, (), state, step_sizes, DURATIONS, stream, info)
        adapt_step_sizes(step_sizes, DURATIONS, info, 0.25)
        rates.append(np.where(info.left_support, np.nan, info.acceptance_rate))
    # The block that needs most steps sets their number, and the others then do better.
    assert np.nanmean(rates[500:], axis=0).min() == pytest.approx(TARGET_ACCEPTANCE, abs=0.02)
