"""Tune the moves under a fixed posterior, and make them until the points have mixed."""

import math
from enum import Enum, auto

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import InferenceError
from ppbandits.inference.sampling import metric
from ppbandits.inference.sampling.centring import recentre
from ppbandits.inference.sampling.mixing import Mixing, is_steady, measure, mixed_blocks
from ppbandits.inference.sampling.outposts import with_outposts
from ppbandits.inference.sampling.population import PARTICLES, Population
from ppbandits.inference.sampling.search import revive
from ppbandits.inference.sampling.swarm import EVALUATIONS, TRANSITIONS, UPDATES

_GAIN = 0.12
_MAX_PASSES = 30
_SAMPLES = 64
# The work that one call may take, in evaluations of a small model's density.
_BUDGET = 4e7


class Cause(Enum):
    """Why the points must settle."""

    WORN = auto()  # the posterior has changed a little since the last tuning
    DOUBTED = auto()  # the draws failed a test
    SHAKEN = auto()  # the old tuning is of no use
    ASTRAY = auto()  # nor are the points a sample of the posterior


def failure(population: Population, cause: str) -> InferenceError:
    name = population.setup.density.names[measure(population).renewals.argmin()]
    return InferenceError(
        f"the sampled posterior cannot be trusted: {cause}. {str(name)!r} mixes worst. Give it a "
        "tighter prior, break any symmetry in it (with an ordered transform, say), or sum out "
        "discrete variables (with pm.Mixture, say). agent.to_pymc() shows the same posterior to "
        "pm.sample"
    )


def settle(population: Population, cause: Cause) -> bool:
    """Tune and move equally weighted points. Return whether they reached a steady state.

    `population.mixed` tells afterwards whether the points forget where they were.
    """
    astray = revive(population) or cause is Cause.ASTRAY
    if astray or cause is Cause.SHAKEN:
        points = population.swarm.points
        if len(points) < _SAMPLES and not astray:
            # The chains alone would lose most of the directions that were learned.
            points = np.concatenate([points, population.swarm.archive])
        _refit(population, points, population.evaluate(points).gradients)
    # Chains are too few to tune on without a trace.
    tuned = cause is Cause.SHAKEN and population.swarm.weighted
    last_worst, tries, calm = 0.0, 0, 0
    for _ in range(_MAX_PASSES):
        before, spreads = population.refresh().logps, population.swarm.spreads
        points, gradients, logps = _trace(population, astray)
        mixing = measure(population)
        _note_reaches(population, mixing)
        astray, calm = astray or mixing.discovered, 0 if mixing.discovered else calm + 1
        steady = is_steady(before, logps) and mixing.stepping
        if astray:
            steady = steady and calm > 2 and all(metric.spreads(points) < 1.5 * spreads)
        if steady and cause is Cause.WORN and not astray and mixing.worst > mixing.wanted / 2:
            # The next review of the draws will check the new tuning.
            _refit(population, points, gradients)
            _record(
                population, mixing._replace(renewals=np.ones_like(mixing.renewals)), mixing.needed
            )
            return True
        if steady and tuned:
            tries += 1
            if mixing.passes or _is_hopeless(population, mixing, last_worst, tries):
                _record(population, mixing, mixing.needed if mixing.passes else population.repeats)
                return True
            most = min(3 * population.repeats, max_repeats(population))
            population.repeats, last_worst = min(mixing.needed + 1, most), mixing.worst
        _check_budget(population)
        _refit(population, points, gradients)
        if mixing.discovered:
            revive(population)
        tuned = True
    population.mixed = False
    return False


def _trace(population: Population, long: bool) -> tuple[Floats, Floats, Floats]:
    """Return the points and gradients of a few sweeps, and the log densities of the last."""
    samples = max(_SAMPLES, 4 * len(population.swarm.directions))
    least = 1 if population.count > PARTICLES else 4 if long else 2
    trace = population.sweep(max(least, math.ceil(samples / population.count)), _GAIN)
    size = population.swarm.points.shape[1]
    flat = trace.reshape(-1, trace.shape[2])
    return flat[:, :size], flat[:, size : 2 * size], trace[-1, :, 2 * size :]


def max_repeats(population: Population) -> int:
    return 64 if population.swarm.jumps else 16


def _is_hopeless(population: Population, mixing: Mixing, last_worst: float, tries: int) -> bool:
    """Whether more transitions would not help, as between separate modes."""
    room = max_repeats(population) / population.repeats
    if population.count > PARTICLES:
        return population.repeats > 1 and (mixing.worst < 0.3 or tries > 1)
    stalled = mixing.worst < min(1.2 * last_worst, 0.5 * mixing.wanted) and room < 8
    return tries > 2 and (room <= 1 or mixing.worst * room < 0.5 * mixing.wanted or stalled)


def _record(population: Population, mixing: Mixing, repeats: int) -> None:
    swarm = population.swarm
    population.mixed, population.repeats = mixing.passes, repeats
    swarm.families[:, mixed_blocks(population, mixing)] = np.arange(population.count)[:, None]
    population.faded, population.tuned_at = 1.0, swarm.counters[UPDATES]
    if mixing.passes:
        population.clear_sums()


def _note_reaches(population: Population, mixing: Mixing) -> None:
    swarm = population.swarm
    known = mixing.stepping and swarm.smooth and swarm.jumps
    swarm.reaches[:] = (
        np.sqrt(swarm.travelled / swarm.counters[TRANSITIONS] / 2) if known else np.inf
    )


def _refit(population: Population, points: Floats, gradients: Floats) -> None:
    moved = recentre(population, points, gradients)
    if moved is not None:
        points, gradients = moved, population.evaluate(moved).gradients
    density, reaches = population.setup.density, population.swarm.reaches
    tuning = metric.fit(density, points, gradients, population.tuning, reaches)
    # A few chains also tune their metric on the archive, so theirs must stay a fair sample.
    if population.setup.rough and population.count >= _SAMPLES:
        tuning = with_outposts(population, tuning)
    population.rebuild(tuning)
    # A step that collapsed under the old tuning would take long to grow back.
    population.swarm.steps[:] = np.maximum(population.swarm.steps, 0.02)


def _check_budget(population: Population) -> None:
    cost = 1 + len(population.swarm.here) / 50 + min(population.table.size, 20_000) / 200
    if population.swarm.counters[EVALUATIONS] * cost > _BUDGET:
        raise failure(population, "the sampler used up its budget of work")
