"""Warm up in windows, as Stan does: move, fit a tuning to the trace, and move again.

It ends when a window passes the diagnostics with a tuning that was fitted before it. That tuning
is then frozen.
"""

import math

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling import archive, metric
from ppbandits.inference.sampling.centring import recentre
from ppbandits.inference.sampling.diagnostics import (
    Mixing,
    failure,
    is_stationary,
    measure,
    score_function,
)
from ppbandits.inference.sampling.hmc import MAX_STEPS, QUARTER_PERIOD, TARGET_ACCEPTANCE
from ppbandits.inference.sampling.sampler import Sampler, interleaved
from ppbandits.inference.sampling.search import keep_only, outweighed, replace_implausible
from ppbandits.inference.sampling.settings import PARTICLE_COUNT
from ppbandits.inference.sampling.state import Metric, Trace, Tuning

WINDOW = 64  # moves: enough to know a standard deviation within a tenth
_MOVES_PER_DIRECTION = 4  # a window grows with the metric's rank, so that the rank can double
_MAX_WINDOWS = 30
_GAIN = 0.2  # see `adapt_step_sizes`
_LEAST_STEP_SIZE = 0.05  # one that collapsed under an old metric would take long to grow back
# Particles that are not yet a sample count as one after this many windows of this many sweeps
# without a discovery, if their spread has stopped growing by this factor.
_CALM_WINDOWS, _LONG_SWEEPS, _SPREADING = 3, 4, 1.5
# The standard error of the log ratio of two robust spreads, times the root of the number of moves.
_SPREAD_NOISE = 1.5
_TRIES = 3  # windows that must fail before more transitions count as useless
_GROWTH = 3  # the largest factor by which one window may raise the transitions
# The most transitions in a move. A Metropolis step achieves less than a trajectory.
_MAX_HAMILTONIAN, _MAX_METROPOLIS = 16, 64
_CHEAP_STEPS = 32  # in a move; if θ needs more, the scores are tried
_LONGEST_FLIGHT = 2.5  # a duration may carry particles this much farther than the last one did
_NUDGE = 1e-4  # in whitened units, for a finite difference
# After draws, one update of the step sizes stands for this many of `adapt_step_sizes`.
_REVIEW_UPDATES = 10
_OUTGROWN = 0.8  # a width that has shrunk to this share has half as much precision again
_FOLLOWED_RANK = 32  # a review's draws can fit no more directions


def warm_up(sampler: Sampler, *, refit: bool = False, converged: bool = True) -> bool:
    """Tune and move equally weighted particles. Return whether they reached a stationary state.

    `refit` says that the old tuning is of no use, and `converged` that the particles are near the
    posterior already. Afterwards, `tuning.mixed` tells whether moves forget their start.
    """
    converged = not replace_implausible(sampler) and converged
    # A metric from gradients alone would take the pull on lagging chains for curvature.
    if refit or not (converged or sampler.tuning.on_scores):
        positions = sampler.particles.positions
        if len(positions) < WINDOW:
            # The chains alone would lose most of the directions that were learned.
            positions = np.concatenate([positions, sampler.tuning.archive])
        _fit(sampler, positions, sampler.evaluate(positions).gradients)
    fitted = refit and sampler.count >= WINDOW
    failures: list[float] = []
    calm = 0
    for _ in range(_MAX_WINDOWS):
        before, spreads = sampler.evaluate().logdensities, sampler.tuning.spreads
        trace, _, discovered = sampler.sweep(_sweeps(sampler, converged), gain=_GAIN)
        mixing = measure(sampler, trace)
        after = trace.logdensities[-sampler.count :]
        level = is_stationary(before[interleaved(sampler.count)], after)
        stationary = mixing.accepts and level
        discovered = discovered and sampler.settings.multimodal
        converged, calm = converged and not discovered, 0 if discovered else calm + 1
        if not converged:
            settled = sampler.tuning.on_scores or not _is_spreading(trace.positions, spreads)
            stationary &= calm >= _CALM_WINDOWS and settled
        if fitted and _should_try_scores(sampler, mixing, failures):
            sampler.tuning, failures = sampler.tuning._replace(on_scores=True, transitions=1), []
        elif stationary and mixing.shows_slow_modes and (lost := outweighed(sampler)).any():
            keep_only(sampler, ~lost)
        elif fitted and stationary:
            if mixing.passes or _is_hopeless(sampler, mixing, failures):
                _freeze(sampler, mixing)
                return True
            failures.append(mixing.worst)
            most = min(_GROWTH * sampler.tuning.transitions, _max_transitions(sampler.tuning))
            sampler.tuning = sampler.tuning._replace(transitions=min(mixing.needed + 1, most))
        if sampler.work.is_over_budget(sampler.table):
            raise failure(sampler, "the sampler used up its budget of work")
        flights = trace.flights if mixing.accepts and sampler.tuning.metropolis else None
        _fit(sampler, trace.positions, trace.gradients, flights)
        if discovered:
            replace_implausible(sampler, lagging=True)
        fitted = level  # the way down to a posterior says nothing of its shape
    sampler.tuning = sampler.tuning._replace(mixed=False)
    return False


def review(sampler: Sampler, trace: Trace) -> bool:
    """Adjust the tuning to the trace of some draws. Return false if that takes a warm-up."""
    tuning, mixing = sampler.tuning, measure(sampler, trace)
    if not (mixing.accepts and tuning.mixed):
        return mixing.accepts
    if mixing.shows_slow_modes and outweighed(sampler).any():
        return False
    # A miss that one more transition would mend is left to the next review.
    if mixing.needed > min(math.ceil(mixing.transitions) + 1, _max_transitions(tuning)):
        return False
    changes = np.exp(_REVIEW_UPDATES * _GAIN * (mixing.acceptance_rates - TARGET_ACCEPTANCE))
    longest = np.maximum(tuning.step_sizes, tuning.durations)
    tuning.step_sizes[:] = np.minimum(tuning.step_sizes * changes, longest)
    sampler.tuning = tuning._replace(transitions=mixing.needed)
    return True


def is_outgrown(sampler: Sampler) -> bool:
    """Whether the data have changed enough since the metric was fitted for `follow` to pay."""
    rank, rescaling = len(sampler.tuning.metric.directions), sampler.rescaling
    changed = rescaling.min() < _OUTGROWN or rescaling.max() > 1 / _OUTGROWN
    return bool(changed and rank <= _FOLLOWED_RANK)


def follow(sampler: Sampler, trace: Trace, rescaling: Floats) -> None:
    """Fit the tuning to the trace of some draws, which spares a warm-up its moves.

    `rescaling` is what the posterior has narrowed by since the middle of that trace.
    """
    _fit(sampler, trace.positions, trace.gradients)
    sampler.rescaling[:] = rescaling
    sampler.refresh()


def durations(sampler: Sampler, fitted: Metric, widths: Floats) -> Floats:
    """Return the time that each block's slowest coordinate takes to cross its width."""
    density = sampler.settings.density
    times = np.where(density.discrete, 0, widths / metric.speeds(fitted, density.starts))
    times = np.maximum.reduceat(times, density.starts[:-1])
    return QUARTER_PERIOD * np.where(times > 0, times, 1.0)


def _sweeps(sampler: Sampler, converged: bool) -> int:
    moves = max(WINDOW, _MOVES_PER_DIRECTION * len(sampler.tuning.metric.directions))
    least = 1 if converged or sampler.count > PARTICLE_COUNT else _LONG_SWEEPS
    return max(least, math.ceil(moves / sampler.count))


def _is_spreading(positions: Floats, spreads: Floats) -> bool:
    count, size = positions.shape
    by_chance = np.exp(_SPREAD_NOISE * np.sqrt(2 * np.log(2 * size) / count))
    return bool((metric.robust_spreads(positions) > max(_SPREADING, by_chance) * spreads).any())


def _max_transitions(tuning: Tuning) -> int:
    return _MAX_METROPOLIS if tuning.metropolis else _MAX_HAMILTONIAN


def _is_hopeless(sampler: Sampler, mixing: Mixing, failures: list[float]) -> bool:
    """Whether more transitions would not help, as between separate modes."""
    if sampler.count > PARTICLE_COUNT:
        return bool(failures)  # so many are there because fewer did not mix
    room = _max_transitions(sampler.tuning) / sampler.tuning.transitions
    return len(failures) >= _TRIES - 1 and (room <= 1 or mixing.worst * room < mixing.wanted / 2)


def _should_try_scores(sampler: Sampler, mixing: Mixing, failures: list[float]) -> bool:
    """Symmetries, as in a factorisation, keep θ from mixing but cannot be seen in the scores."""
    tuning = sampler.tuning
    if tuning.on_scores or not sampler.recent_inputs or not mixing.accepts:
        return False
    steps = min((tuning.durations / tuning.step_sizes).max(), MAX_STEPS) * mixing.needed
    costly = sampler.settings.multimodal and steps > _CHEAP_STEPS
    return costly or (not mixing.passes and _is_hopeless(sampler, mixing, failures))


def _freeze(sampler: Sampler, mixing: Mixing) -> None:
    tuning, particles = sampler.tuning, sampler.particles
    sampler.tuning = tuning._replace(
        mixed=mixing.passes,
        transitions=mixing.needed if mixing.passes else tuning.transitions,
        autocorrelation=mixing.autocorrelation,
    )
    mixed = np.array(mixing.passes)
    if not tuning.on_scores:
        starts = sampler.settings.density.starts
        mixed = np.minimum.reduceat(mixing.jumps, starts[:-1]) >= mixing.wanted
    ancestors = np.where(mixed, np.arange(sampler.count)[:, None], particles.ancestors)
    sampler.particles = particles._replace(ancestors=ancestors)


def _fit(
    sampler: Sampler, positions: Floats, gradients: Floats, flights: Floats | None = None
) -> None:
    if (moved := recentre(sampler, positions, gradients)) is not None:
        positions, gradients, flights = moved, sampler.evaluate(moved).gradients, None
    density, old = sampler.settings.density, sampler.tuning
    if old.on_scores:
        fitted = metric.fit_local_metric(density, positions, gradients, old.metric)
        times = np.full_like(old.durations, _duration_for_scores(sampler, fitted, positions))
    else:
        fitted = metric.fit_metric(density, positions, gradients, old.metric)
        widths = metric.clipped(positions).std(axis=0)
        if flights is not None and density.smooth:
            # Separate modes make the posterior look wide, but no trajectory gets across.
            widths = np.minimum(widths, _LONGEST_FLIGHT * np.sqrt((flights**2).mean(axis=0) / 2))
        times = durations(sampler, fitted, widths)
    least_spreads = np.where(density.discrete, 1, fitted.scales)
    tuning = old._replace(
        metric=fitted,
        step_sizes=np.maximum(old.step_sizes, _LEAST_STEP_SIZE),
        durations=times,
        spreads=np.maximum(metric.robust_spreads(positions), least_spreads),
        archive=archive.thinned(positions),
    )
    # A few chains also fit their metric to the archive, so theirs must stay a fair sample.
    if sampler.settings.multimodal and sampler.count >= WINDOW and not old.on_scores:
        tuning = tuning._replace(archive=archive.with_landmarks(sampler, tuning))
    sampler.retune(tuning, rescaling=np.ones(len(fitted.scales)))


def _duration_for_scores(sampler: Sampler, diagonal: Metric, positions: Floats) -> float:
    """Return the time that the slowest score takes to cross its width."""
    scores_at, positions = score_function(sampler), positions[-WINDOW:]
    velocities = diagonal.scales * sampler.stream.generator.standard_normal(positions.shape)
    scores = scores_at(positions)
    speeds = (scores_at(positions + _NUDGE * velocities) - scores).std(axis=0) / _NUDGE
    times = scores.std(axis=0)[speeds > 0] / speeds[speeds > 0]
    return QUARTER_PERIOD * float(times.max(initial=1.0))
