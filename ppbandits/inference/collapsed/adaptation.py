"""Bring the chains to a changed posterior, and choose the settings that then stay frozen.

A small change is met by resample-move (Gilks and Berzuini 2001), and a large one by a tempered
SMC sampler (Del Moral, Doucet and Jasra 2006).
"""

import math
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import InferenceError
from ppbandits.inference.collapsed.moves import (
    Target,
    evaluate,
    move_all,
    proposal_logdensities,
    propose,
)
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.inference.sampling.weights import (
    effective_size,
    largest_power,
    normalised,
    resample,
)
from ppbandits.inference.sampling.work import Work
from ppbandits.jit import Stream

# The share of chains that a draw's transition may leave in place. Chains lag the posterior by
# under one sd, so this bounds the lag of a drawn ψ at about a tenth of an sd.
STAYING = 0.15
WARM_UP_STAYING = 0.35  # each chain moves again before it is drawn from
REWEIGHTING_ESS = 0.25  # below this share, too few chains are left to fit a proposal
SLICE_COST = 6  # evaluations for one axis
SLICE_CORRELATION = 0.3  # between a coordinate before and after the sweeps
SETTLED_GROWTH = 1.6  # of the fitted sd in any direction; chance alone seldom gives more
MAX_SWEEPS = 8
MAX_WINDOWS = 12
MAX_STAGES = 200  # each narrows ψ by about half, so a proper posterior is reached long before


class Settings(NamedTuple):
    proposal: Proposal
    steps: int  # independence proposals in a transition
    sweeps: int  # of slice sampling, where too few of those are accepted


class Particles(NamedTuple):
    points: Floats
    logdensities: Floats

    def take(self, indices: Ints) -> Particles:
        return Particles(self.points[indices], self.logdensities[indices])


def follow(
    target: Target, proposal: Proposal, points: Floats, heights: Floats, stream: Stream
) -> tuple[Particles, Settings]:
    """Reweight points whose log densities were `heights`, or temper if too few would be left."""
    with closing(Work()) as work, np.errstate(all="ignore"):
        particles = Particles(points, evaluate(target, points))
        log_weights = particles.logdensities - heights
        if effective_size(log_weights) >= REWEIGHTING_ESS * len(points):
            return _rejuvenate(target, proposal, particles, log_weights, stream, work)
    return temper(target, proposal, len(points), stream)


def temper(
    target: Target, base: Proposal, count: int, stream: Stream
) -> tuple[Particles, Settings]:
    """Carry `count` new points from `base` to the posterior."""
    points, proposal, power = propose(base, count, stream), base, 0.0
    with closing(Work()) as work, np.errstate(all="ignore"):
        particles = Particles(points, evaluate(target, points))
        if not np.isfinite(particles.logdensities).any():
            raise InferenceError(
                "no value of the hyperparameters makes the outcomes possible. "
                "Check the outcomes' units, and the priors' scales"
            )
        for _ in range(MAX_STAGES):
            ratios = particles.logdensities - proposal_logdensities(base, particles.points)
            rise = largest_power(np.zeros(count), ratios, 1 - power)
            power = 1.0 if rise == 1 - power else power + rise
            stage = replace(target, base=base, power=power)
            particles, settings = _rejuvenate(
                stage, proposal, particles, rise * ratios, stream, work
            )
            if power == 1:
                return particles, settings
            proposal = settings.proposal
    raise InferenceError(
        "the posterior of the hyperparameters never stops narrowing, and may be improper. "
        "Check for outcomes that have no noise, and keep the noise's prior away from 0"
    )


def steps_needed(steps: int, staying: float) -> int:
    """Return how many steps reach STAYING, if `steps` left the share `staying` in place."""
    staying = min(max(staying, 1e-9), 1 - 1e-9)
    return math.ceil(steps * math.log(STAYING) / math.log(staying))


def _rejuvenate(
    target: Target,
    proposal: Proposal,
    particles: Particles,
    log_weights: Floats,
    stream: Stream,
    work: Work,
) -> tuple[Particles, Settings]:
    """Resample, then fit and move in windows, for as long as the points keep spreading.

    Weights cannot show that a posterior has widened, since no point lies out there yet.
    """
    proposal = proposal.refitted(particles.points, normalised(log_weights))
    chosen = resample(log_weights[:, None], len(log_weights), stream.generator)[:, 0]
    # Shuffled, so that copies are not drawn from in a row.
    particles = particles.take(chosen[np.argsort(stream.generator.random(len(chosen)))])
    for _ in range(MAX_WINDOWS):
        settings = _window(target, proposal, particles, stream, work)
        growth = np.linalg.norm(np.linalg.solve(proposal.root, settings.proposal.root), 2)
        if growth < SETTLED_GROWTH:
            break
        proposal = settings.proposal
    return particles, settings


def _window(
    target: Target, proposal: Proposal, particles: Particles, stream: Stream, work: Work
) -> Settings:
    """Move the particles until copies have parted. Their path gives the next proposal."""
    path: list[Floats] = []
    count, size = particles.points.shape
    staying, sweeps = np.ones(count), 0
    while staying.mean() > WARM_UP_STAYING and len(path) < SLICE_COST * size / 2:
        move_all(target, proposal, 1, 0, *particles, staying, stream)
        work.add(count)
        path.append(particles.points.copy())
    steps = steps_needed(len(path), staying.mean())
    if steps > SLICE_COST * size:
        steps, path = size, path[-1:]  # the steps that remain can jump between modes
        while sweeps < MAX_SWEEPS and _correlation(path[0], path[-1]) > SLICE_CORRELATION:
            move_all(target, proposal, steps, 1, *particles, staying, stream)
            path.append(particles.points.copy())
            work.add(count * (steps + SLICE_COST * size))
            sweeps += 1
    visited = np.concatenate(path)
    proposal = proposal.refitted(visited, np.full(len(visited), 1 / len(visited)))
    return Settings(proposal, steps, sweeps)


def _correlation(before: Floats, after: Floats) -> float:
    """Return that of the slowest coordinate, from its mean squared jump."""
    spread = before.var(axis=0) + after.var(axis=0)
    return 1 - np.nan_to_num(((after - before) ** 2).mean(axis=0) / spread).min()
