"""Many draws at once, laid out in chains for ArviZ."""

import math

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.inference.protocol import CHAINS, Draws
from ppbandits.inference.sampling import adaptation, metric, smc, weights
from ppbandits.inference.sampling.diagnostics import failure, measure
from ppbandits.inference.sampling.sampler import Sampler, interleaved
from ppbandits.inference.sampling.settings import CHAIN_COUNT

_TRIES = 8
# Rows are compressed where these draws lie. With half as many, chance now and then made them look
# so narrow that folding moved a mean by 0.12 sd.
_REFERENCE_DRAWS = 64
_PART = 1024  # moves whose trace is held at once
_STEPS_FOR_THETA = 32  # the longest trajectory, where only the scores are known to mix


def look(sampler: Sampler, count: int) -> Draws:
    """Draw until the moves pass the diagnostics. This changes `sampler`."""
    count = CHAIN_COUNT * math.ceil(max(count, 1) / CHAIN_COUNT)
    for _ in range(_TRIES):
        if sampler.tuning.on_scores:
            _lengthen_for_theta(sampler)
        thetas, divergent, sound = _draw_from_all(sampler, count)
        if sound:
            shape = CHAINS, count // CHAINS
            return Draws(thetas.reshape(*shape, -1), divergent.reshape(shape), independent=False)
        smc.rejuvenate(sampler)
    raise failure(sampler, "its draws fail the test of mixing again and again")


def reference_draws(sampler: Sampler) -> Floats:
    """Return the few draws of θ at which the rows are compressed."""
    log_weights, rng = sampler.particles.log_weights, sampler.stream.generator
    rows = weights.resample(log_weights, _REFERENCE_DRAWS, rng)
    return sampler.run(rows[interleaved(len(rows))], sampler.tuning.transitions, thetas=True).thetas


def _draw_from_all(sampler: Sampler, count: int) -> tuple[Floats, Bools, bool]:
    """Return θ, where moves diverged, and whether they passed the diagnostics.

    Draws from one ancestor end up side by side, where R-hat can see their dependence.
    """
    tuning, order = sampler.tuning, interleaved(count)
    rows = weights.resample(sampler.particles.log_weights, count, sampler.stream.generator)
    thetas = np.empty((count, sampler.settings.density.spec.theta.size))
    divergent = np.empty(count, dtype=bool)
    for first in range(0, count, _PART):
        places = order[first : first + _PART]
        run = sampler.run(rows[places], tuning.transitions + 1, thetas=True)
        thetas[places], divergent[places] = run.thetas, run.trace.is_divergent
        if not first:
            mixing = measure(sampler, run.trace)
            sound = mixing.passes if tuning.mixed else mixing.accepts
        sound = sound and not run.implausible
    return thetas, divergent, sound


def _lengthen_for_theta(sampler: Sampler) -> None:
    tuning = sampler.tuning
    widths = metric.clipped(tuning.archive).std(axis=0)
    needed = adaptation.durations(sampler, tuning.metric, widths)
    affordable = np.minimum(needed, _STEPS_FOR_THETA * tuning.step_sizes)
    sampler.retune(tuning._replace(durations=np.maximum(tuning.durations, affordable)))
