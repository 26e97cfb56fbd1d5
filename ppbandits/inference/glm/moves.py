"""Draw from a regression's posterior: propose from its Gaussian, and correct by the live rows.

A block without live rows is that Gaussian. Otherwise it gets independence proposals (Tierney
1994) while most are accepted, and Hamiltonian transitions with the Gaussian as metric if not.
"""

from typing import Any

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.errors import InferenceError
from ppbandits.inference.glm.state import Posterior
from ppbandits.inference.reductions.linear_rows import constants_of, predict, pull_back
from ppbandits.inference.sampling.hmc import (
    QUARTER_PERIOD,
    HMCInfo,
    HMCState,
    adapt_step_sizes,
    hmc_step,
)
from ppbandits.jit import Stream, Struct, VectorFunction, call_address, kernel, struct
from ppbandits.jit.vectors import copy, dot

_CORRELATION = 0.01  # what a draw may keep of the one before it
# Beyond this rate of rejection for each root of the weights that a row reads, the posterior is so
# skewed in some direction that a chain would stick in its tail. Beyond the cap, trajectories cost
# less in any case.
_MAX_REJECTION, _REJECTION_CAP = 0.055, 0.3
_REVIEW = 64  # draws after which a block's moves are chosen anew, even if it had no new data
_MEMORY = 1 / 32  # the weight of one transition in a running mean
_MIN_TRAJECTORIES, _MAX_TRAJECTORIES = 2, 16
_WARM_UP, _MAX_WARM_UP = 3, 300  # Hamiltonian transitions after new data, at least and at most
_GAIN = 0.5
_MIN_ACCEPTANCE = 0.6  # a warm-up ends when that many of its latest transitions reach this


@struct
class Target(Struct):
    """A posterior's `active` blocks in whitened coordinates, and room to move them in."""

    function: int
    to_theta: VectorFunction
    ranks: Any
    active: Bools
    durations: Floats
    point: Floats  # the standard normals at the position that was last evaluated
    state: HMCState
    info: HMCInfo

    @kernel
    def weigh(self, posterior: Posterior, state: HMCState, differentiate: bool) -> None:
        """Fill in the log of the posterior over its Gaussian: what the live rows' sites miss."""
        data, gaussian, point, active = (
            posterior.observations,
            posterior.gaussian,
            self.point,
            self.active,
        )
        for block in range(len(active)):
            state.logdensity[block] = 0
            start, stop = gaussian.starts[block], gaussian.starts[block + 1]
            if active[block]:
                for at in range(start, stop):
                    point[at] = state.position[at]
                gaussian.colour(block, point)
                for at in range(start, stop):
                    point[at] += gaussian.mean[at]
        rows, count = np.empty(data.live_count[0], np.int64), 0
        for row in data.live[: len(rows)]:
            rows[count] = row
            count += active[np.uint64(data.blocks[np.uint64(row)])]
        if differentiate:
            state.gradient[:] = 0
        if not count:
            return
        rows, numbers, sites = rows[:count], data.numbers, data.sites
        predictors = predict(data.ends, numbers, data.places, rows, point)
        found = call_address(self.function, (predictors, constants_of(data.ends, numbers, rows)))
        offset, weight, scale = (
            np.uint64(data.ends[1]),
            np.uint64(numbers.shape[1] - 1),
            data.scale[0],
        )
        for at in range(np.uint64(count)):
            row = np.uint64(rows[at])
            linear = predictors[at] - numbers[row, offset]
            miss = found[at] - linear * (sites[row, 0] - sites[row, 1] * linear / 2)
            state.logdensity[np.uint64(data.blocks[row])] += scale * numbers[row, weight] * miss
            predictors[at] = scale * (
                found[np.uint64(count) + at] - sites[row, 0] + sites[row, 1] * linear
            )
        if differentiate:
            pull_back(data.ends, numbers, data.places, rows, predictors, state.gradient)
        for block in range(len(active)):
            if not state.logdensity[block] < np.inf:
                state.logdensity[block] = -np.inf

    @kernel
    def evaluate(self, posterior: Posterior, state: HMCState) -> None:
        self.weigh(posterior, state, len(self.active) > 0)
        starts = posterior.gaussian.starts
        for block in range(len(self.active)):
            if self.active[block]:
                posterior.gaussian.whiten(starts[block], starts[block + 1], state.gradient)
                for at in range(starts[block], starts[block + 1]):
                    slope = state.gradient[at] - state.position[at]
                    state.gradient[at] = slope if abs(slope) < np.inf else 0.0
                    state.logdensity[block] -= state.position[at] ** 2 / 2


@kernel
def _adopt(target: Target, posterior: Posterior, block: int) -> None:
    """Move a block's chain to where `weigh` was last asked."""
    chain, starts = posterior.chain, posterior.gaussian.starts
    chain.log_weight[block] = target.state.logdensity[block]
    for at in range(starts[block], starts[block + 1]):
        chain.position[at], chain.point[at] = target.state.position[at], target.point[at]


@kernel
def _reweigh(target: Target, posterior: Posterior) -> None:
    """Move the active chains to `target.state.position`, and find their points and weights."""
    target.weigh(posterior, target.state, len(target.active) < 0)
    for block in range(len(target.active)):
        if target.active[block]:
            _adopt(target, posterior, block)


@kernel
def _propose(target: Target, posterior: Posterior, stream: Stream) -> None:
    starts, state, rejection = (
        posterior.gaussian.starts,
        target.state,
        posterior.diagnostics.rejection,
    )
    for block in range(len(target.active)):
        if target.active[block]:
            for at in range(starts[block], starts[block + 1]):
                state.position[at] = stream.generator.standard_normal()
    target.weigh(posterior, state, len(target.active) < 0)
    for block in range(len(target.active)):
        if target.active[block]:
            rise = state.logdensity[block] - posterior.chain.log_weight[block]
            chance = 1.0 if rise >= 0 else np.exp(rise) if rise > -np.inf else 0.0
            rejection[block] += _MEMORY * (1 - chance - rejection[block])
            if chance == 1 or stream.generator.random() < chance:
                _adopt(target, posterior, block)


@kernel
def _integrate(target: Target, posterior: Posterior, stream: Stream) -> None:
    """Make a Hamiltonian transition in the active blocks, and measure how far it got."""
    chain, state, diagnostics = posterior.chain, target.state, posterior.diagnostics
    starts, before = posterior.gaussian.starts, np.empty(len(target.active))
    for block in range(len(target.active)):
        target.durations[block], before[block] = (
            QUARTER_PERIOD * target.active[block],
            _radius(posterior, block),
        )
    copy(chain.position, state.position)
    target.evaluate(posterior, state)
    hmc_step(
        target,
        posterior,
        state,
        posterior.settings.step_sizes,
        target.durations,
        stream,
        target.info,
    )
    _reweigh(target, posterior)
    for block in range(len(starts) - 1):
        if target.active[block]:
            radius = _radius(posterior, block)
            gap = radius - (diagnostics.radius[block] or before[block])
            diagnostics.radius[block] = radius - (1 - _MEMORY) * gap
            diagnostics.spread[block] += _MEMORY * (gap**2 - diagnostics.spread[block])
            diagnostics.jump[block] += _MEMORY * (
                (radius - before[block]) ** 2 - diagnostics.jump[block]
            )


@kernel
def _radius(posterior: Posterior, block: int) -> float:
    starts = posterior.gaussian.starts
    point = posterior.chain.point[starts[block] : starts[block + 1]]
    return dot(point, point)


@kernel
def _transitions(correlation: float) -> float:
    return np.ceil(np.log(_CORRELATION) / np.log(min(max(correlation, 1e-9), 0.99)))


@kernel
def _choose_moves(posterior: Posterior, block: int) -> None:
    settings, diagnostics = posterior.settings, posterior.diagnostics
    # Log weights with a small sd s are rejected at the rate s / sqrt(π).
    rejection = max(diagnostics.rejection[block], np.sqrt(diagnostics.risk[block] / np.pi))
    settings.proposals[block], settings.trajectories[block] = 1, 0
    limit = min(_MAX_REJECTION * np.sqrt(posterior.observations.ends[1]), _REJECTION_CAP)
    if rejection > limit and diagnostics.live_rows[block]:
        spread = diagnostics.spread[block]
        correlation = 1 - diagnostics.jump[block] / (2 * spread) if spread else 0.0
        settings.trajectories[block] = min(
            max(_transitions(correlation) // 2, _MIN_TRAJECTORIES), _MAX_TRAJECTORIES
        )
    elif diagnostics.live_rows[block]:
        settings.proposals[block] = _transitions(rejection)


@kernel
def _warm_up(target: Target, posterior: Posterior, stream: Stream) -> None:
    """Choose the moves of each block whose data have changed, and tune its step size.

    A chain keeps its whitened position, which carries it along with the Gaussian.
    """
    settings, active, blocks = posterior.settings, target.active, len(target.active)
    owed, starts = settings.warm_up, posterior.gaussian.starts
    for block in range(blocks):
        active[block] = owed[block] >= 0
        if active[block]:
            _choose_moves(posterior, block)
    copy(posterior.chain.position, target.state.position)
    _reweigh(target, posterior)
    for block in range(blocks):
        if active[block] and settings.trajectories[block]:
            owed[block] += _WARM_UP
        active[block] &= posterior.chain.log_weight[block] == -np.inf
        for at in range(starts[block], starts[block + 1] if active[block] else 0):
            target.state.position[at] = 0
    _reweigh(target, posterior)
    for _ in range(_MAX_WARM_UP):
        waiting = False
        for block in range(blocks):
            active[block] = owed[block] > 0
            waiting |= active[block]
        if not waiting:
            owed[:] = -1
            return
        _propose(target, posterior, stream)
        integrating = False
        for block in range(blocks):
            owed[block] -= active[block]
            active[block] &= settings.trajectories[block] > 0
            integrating |= active[block]
        if integrating:
            _integrate(target, posterior, stream)
            steps = settings.step_sizes.copy()
            adapt_step_sizes(steps, target.durations, target.info, _GAIN)
            for block in range(blocks):
                if active[block]:
                    settings.step_sizes[block] = steps[block]
                    if target.info.acceptance_rate[block] < _MIN_ACCEPTANCE:
                        owed[block] = max(owed[block], _WARM_UP - 1)
    raise InferenceError(
        "the sampled posterior cannot be trusted: no step size suits it. Give the weights a "
        "tighter prior, or scale the context. agent.to_pymc() shows the same posterior to pm.sample"
    )


@kernel
def draw(target: Target, posterior: Posterior, stream: Stream, thetas: Floats) -> None:
    """Fill each row of `thetas` with the next draw."""
    settings, active, changed = posterior.settings, target.active, False
    for owed in settings.warm_up:
        changed |= owed >= 0
    if changed:
        _warm_up(target, posterior, stream)
    standard = np.empty(len(target.ranks))
    for theta in thetas:
        posterior.chain.draws[0] += 1
        for block in range(0 if posterior.chain.draws[0] % _REVIEW else len(active)):
            _choose_moves(posterior, block)
        for step in range(int(largest(settings.proposals))):
            for block in range(len(active)):
                active[block] = step < settings.proposals[block]
            _propose(target, posterior, stream)
        for step in range(int(largest(settings.trajectories))):
            for block in range(len(active)):
                active[block] = step < settings.trajectories[block]
            _integrate(target, posterior, stream)
        for at in range(len(standard)):
            standard[at] = posterior.chain.point[target.ranks[at]]
        target.to_theta.into(standard, standard[:0], theta)


@kernel
def largest(values: Floats) -> float:
    most = 0.0
    for value in values:
        most = max(most, value)
    return most
