"""Measure how well moves mix, by their jump distance (Pasarica and Gelman 2010)."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import InferenceError, ModelError
from ppbandits.inference.sampling.metric import robust_spreads
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.state import Trace

# One minus the largest correlation that a move may leave. Successive draws come from different
# particles, so this is the correlation between draws that lie several rounds apart.
_WANTED_JUMP = 0.55
# The relative standard error of a measured jump, times the root of the number of moves.
_JUMP_NOISE = 1.8
# Distances count up to this many robust standard deviations. Otherwise one particle in a heavy
# tail would outweigh all the others.
_FARTHEST = 6.0
# A rare discrete value changes too seldom to be judged, so both sums start from this.
_PSEUDO_CHANGES = 8.0
# Below this rate the steps are too long, and more transitions would be the wrong remedy.
LEAST_ACCEPTANCE = 0.5
# A jump is too noisy outside these limits to say how many transitions are needed.
_LEAST_JUMP, _LARGEST_JUMP = 0.01, 0.9
# Sparse data leave a factorisation with modes that no move crosses, and θ is too large for weights.
# Chains that lie in several of them are then the best sample to be had. So beyond this many
# transitions the scores' mean jump is judged, which lets such modes hold under 30% of the variance.
_TRANSITIONS_FOR_WORST, _WANTED_MEAN_JUMP = 4, 0.7
# A trend in the log density counts beyond this many standard errors, and this size.
_TREND_ERRORS, _LEAST_TREND = 4.5, 0.1


class Mixing(NamedTuple):
    """A jump is a mean squared distance, as a share of that between unrelated particles."""

    jumps: Floats  # for each coordinate or score: one minus the correlation over a move
    wanted: float  # the least jump that passes, with allowance for noise
    acceptance_rates: Floats  # (block,)
    transitions: float  # in a move
    allows_slow_modes: bool

    @property
    def worst(self) -> float:
        return float(self.jumps.min())

    @property
    def accepts(self) -> bool:
        return bool(self.acceptance_rates.min() >= LEAST_ACCEPTANCE)

    @property
    def passes(self) -> bool:
        by_mean = self.allows_slow_modes and self.needed <= self.transitions
        return (self.worst >= self.wanted or by_mean) and self.accepts

    @property
    def shows_slow_modes(self) -> bool:
        return self.allows_slow_modes and self.worst < self.wanted

    @property
    def needed(self) -> int:
        """The transitions that a move needs."""
        for_worst = self._transitions_to(self.worst, self.wanted)
        if not self.allows_slow_modes:
            return for_worst
        for_mean = self._transitions_to(float(self.jumps.mean()), _WANTED_MEAN_JUMP)
        return min(for_worst, max(for_mean, _TRANSITIONS_FOR_WORST))

    def _transitions_to(self, jump: float, wanted: float) -> int:
        """Suppose that each transition removes the same share of the correlation."""
        jump = min(max(jump, _LEAST_JUMP), _LARGEST_JUMP)
        return math.ceil(self.transitions * math.log1p(-wanted) / math.log1p(-jump))

    @property
    def autocorrelation(self) -> float:
        """That of a typical coordinate over one transition, as far as it stands out from noise."""
        typical = min(max(float(self.jumps.mean()), _LEAST_JUMP), 1.0)
        return (1 - typical) ** (1 / self.transitions) if typical < _LARGEST_JUMP else 0.0


def measure(sampler: Sampler, trace: Trace) -> Mixing:
    before, after, spreads = trace.origins, trace.positions, sampler.tuning.spreads
    start = np.where(sampler.settings.density.discrete, _PSEUDO_CHANGES, 0.0)
    if sampler.tuning.on_scores:
        before, after = map(score_function(sampler), (before, after))
        spreads, start = robust_spreads(after), np.zeros(1)
    limits = np.where(spreads > 0, _FARTHEST * spreads, np.inf) ** 2
    moved, apart = (
        start + np.minimum((after - other) ** 2, limits).sum(axis=0)
        for other in (before, np.roll(after, 1, axis=0))
    )
    jumps = np.where(apart > 0, moved / apart, 1.0 if sampler.tuning.on_scores else 0.0)
    # The least of many noisy ratios is low even when the moves are independent.
    noise = np.sqrt(2 * np.log(2 * len(jumps)) / len(after)) * _JUMP_NOISE
    wanted = min(_WANTED_JUMP, _LARGEST_JUMP * np.exp(-noise))
    rates = trace.acceptance_rates.mean(axis=0)
    slow_modes = sampler.tuning.on_scores and sampler.settings.is_beyond_weights
    return Mixing(np.nan_to_num(jumps), wanted, rates, float(trace.transitions.mean()), slow_modes)


def score_function(sampler: Sampler) -> Callable[[Floats], Floats]:
    """Return a map from positions to the scores under inputs like the recent ones.

    Inputs that were seen can hide the directions that their rows leave open. So there are as many
    others, in which each entry comes from any of them.
    """
    scores, seen = sampler.settings.scores, np.array(sampler.recent_inputs)
    assert scores is not None
    inputs = [*seen, *sampler.stream.generator.permuted(seen, axis=0)] if seen.size else seen[:1]

    def scores_at(positions: Floats) -> Floats:
        thetas = sampler.thetas(positions)
        parts = [scores(thetas, inputs[0])]
        for others in inputs[1:]:
            parts.append(np.zeros_like(parts[0]))
            with contextlib.suppress(ModelError):  # made-up inputs need not have finite scores
                parts[-1] = scores(thetas, others)
        return np.hstack(parts)

    return scores_at


def is_stationary(before: Floats, after: Floats) -> bool:
    """Whether the particles' log densities, as `(particle, block)`, have stopped changing."""
    trend, error = (after - before).mean(axis=0), np.sqrt(2 * after.var(axis=0) / len(after))
    return bool((np.abs(trend) <= _LEAST_TREND + _TREND_ERRORS * error).all())


def failure(sampler: Sampler, cause: str) -> InferenceError:
    probe = sampler.clone(sampler.stream)
    probe.tuning = probe.tuning._replace(on_scores=False)
    jumps = measure(probe, probe.sweep(1, transitions=1).trace).jumps
    name = sampler.settings.density.names[jumps.argmin()]
    return InferenceError(
        f"the sampled posterior cannot be trusted: {cause}. {str(name)!r} mixes worst. Give it a "
        "tighter prior, break any symmetry in it (with an ordered transform, say), or sum out "
        "discrete variables (with pm.Mixture, say). agent.to_pymc() shows the same posterior to "
        "pm.sample"
    )
