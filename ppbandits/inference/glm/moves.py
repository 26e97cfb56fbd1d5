"""Draw from a regression's posterior: propose from its Gaussian, and correct by the live rows.

A block without live rows is that Gaussian. Otherwise it gets independence proposals (Tierney
1994) while most are accepted, and Hamiltonian transitions with the Gaussian as metric if not.
"""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import InferenceError
from ppbandits.inference.glm.live import LiveRows
from ppbandits.inference.glm.state import UNCHANGED, Posterior
from ppbandits.inference.sampling.hmc import (
    QUARTER_PERIOD,
    HMCInfo,
    HMCState,
    adapt_step_sizes,
    hmc_step,
)
from ppbandits.jit import Stream, Struct, VectorFunction, kernel, struct
from ppbandits.jit.signals import check_signals
from ppbandits.jit.vectors import dot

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
_MIN_ACCEPTANCE = 0.6  # a warm-up ends when its latest transitions reach this


@struct
class Target(Struct):
    """One block of a posterior at a time, in whitened coordinates, and room to move it in."""

    live: LiveRows
    to_theta: VectorFunction
    ranks: Ints
    block: Ints  # one number each
    duration: Floats
    point: Floats  # the standard normals at the position that was last weighed
    state: HMCState
    info: HMCInfo

    @classmethod
    def of(cls, live: LiveRows, to_theta: VectorFunction, ranks: Ints) -> Target:
        whole = np.array([0, len(ranks)])
        room = np.zeros(1, np.int64), np.full(1, QUARTER_PERIOD), np.zeros(len(ranks))
        return cls(live, to_theta, ranks, *room, HMCState.zeros(whole), HMCInfo.zeros(whole))

    @kernel
    def select(self, posterior: Posterior, block: int) -> None:
        starts = posterior.gaussian.starts
        self.block[0] = block
        self.info.starts[0], self.info.starts[1] = starts[block], starts[block + 1]

    @kernel
    def weigh(self, posterior: Posterior, position: Floats, gradient: Floats) -> float:
        """Return the log of the posterior over its Gaussian: what the live rows' sites miss."""
        gaussian, block, point = posterior.gaussian, self.block[0], self.point
        for at in range(self.info.starts[0], self.info.starts[1]):
            point[at] = position[at]
        gaussian.colour(block, point)
        for at in range(self.info.starts[0], self.info.starts[1]):
            point[at] += gaussian.mean[at]
        found = posterior.observations.scale[0] * self.live.miss(block, point, gradient)
        return found if found < np.inf else -np.inf

    @kernel
    def evaluate(self, posterior: Posterior, state: HMCState) -> None:
        start, stop, gradient = self.info.starts[0], self.info.starts[1], state.gradient
        for at in range(start, stop):
            gradient[at] = 0
        state.logdensity[0] = self.weigh(posterior, state.position, gradient)
        posterior.gaussian.whiten(start, stop, gradient)
        for at in range(start, stop):
            slope = posterior.observations.scale[0] * gradient[at] - state.position[at]
            gradient[at] = slope if abs(slope) < np.inf else 0.0
            state.logdensity[0] -= state.position[at] ** 2 / 2


@kernel
def _adopt(target: Target, posterior: Posterior, position: Floats, log_weight: float) -> None:
    """Move the block's chain to the position that was last weighed."""
    chain = posterior.chain
    chain.log_weight[target.block[0]] = log_weight
    for at in range(target.info.starts[0], target.info.starts[1]):
        chain.position[at], chain.point[at] = position[at], target.point[at]


@kernel
def _move_to(target: Target, posterior: Posterior, position: Floats) -> None:
    _adopt(target, posterior, position, target.weigh(posterior, position, position[:0]))


@kernel
def _propose(target: Target, posterior: Posterior, stream: Stream) -> None:
    block, position = target.block[0], target.state.position
    for at in range(target.info.starts[0], target.info.starts[1]):
        position[at] = stream.generator.standard_normal()
    log_weight = target.weigh(posterior, position, position[:0])
    rise, rejection = (
        log_weight - posterior.chain.log_weight[block],
        posterior.diagnostics.rejection,
    )
    chance = 1.0 if rise >= 0 else np.exp(rise) if rise > -np.inf else 0.0
    rejection[block] += _MEMORY * (1 - chance - rejection[block])
    if chance == 1 or stream.generator.random() < chance:
        _adopt(target, posterior, position, log_weight)


@kernel
def _integrate(target: Target, posterior: Posterior, stream: Stream) -> None:
    """Make a Hamiltonian transition, and measure how far it got."""
    chain, state, diagnostics = posterior.chain, target.state, posterior.diagnostics
    block, start, stop = target.block[0], target.info.starts[0], target.info.starts[1]
    point, step_size = chain.point[start:stop], posterior.settings.step_sizes[block : block + 1]
    before = dot(point, point)
    for at in range(start, stop):
        state.position[at] = chain.position[at]
    target.evaluate(posterior, state)
    hmc_step(target, posterior, state, step_size, target.duration, stream, target.info)
    _move_to(target, posterior, state.position)
    radius = dot(point, point)
    gap = radius - (diagnostics.radius[block] or before)
    diagnostics.radius[block] = radius - (1 - _MEMORY) * gap
    diagnostics.spread[block] += _MEMORY * (gap**2 - diagnostics.spread[block])
    diagnostics.jump[block] += _MEMORY * ((radius - before) ** 2 - diagnostics.jump[block])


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
        needed = max(_transitions(correlation) // 2, _MIN_TRAJECTORIES)
        settings.trajectories[block] = min(needed, _MAX_TRAJECTORIES)
    elif diagnostics.live_rows[block]:
        settings.proposals[block] = _transitions(rejection)


@kernel
def _warm_up(target: Target, posterior: Posterior, stream: Stream) -> None:
    """Choose the moves of a block whose data have changed, and tune its step size.

    The chain keeps its whitened position, which carries it along with the Gaussian.
    """
    settings, chain, block = posterior.settings, posterior.chain, target.block[0]
    target.live.copy_sites(posterior.observations, block)
    _choose_moves(posterior, block)
    _move_to(target, posterior, chain.position)
    if chain.log_weight[block] == -np.inf:
        _move_to(target, posterior, np.zeros(len(chain.position)))
    owed = settings.warm_up[block] + _WARM_UP * (settings.trajectories[block] > 0)
    for _ in range(_MAX_WARM_UP):
        if owed <= 0:
            settings.warm_up[block] = UNCHANGED
            return
        _propose(target, posterior, stream)
        owed -= 1
        if settings.trajectories[block]:
            _integrate(target, posterior, stream)
            step_size = settings.step_sizes[block : block + 1]
            adapt_step_sizes(step_size, target.duration, target.info, _GAIN)
            if target.info.acceptance_rate[0] < _MIN_ACCEPTANCE:
                owed = max(owed, _WARM_UP - 1)
    raise InferenceError(
        "the sampled posterior cannot be trusted: no step size suits it. Give the weights a "
        "tighter prior, or scale the context. agent.to_pymc() shows the same posterior to pm.sample"
    )


@kernel
def draw(target: Target, posterior: Posterior, stream: Stream, thetas: Floats) -> bool:
    """Fill each row of `thetas` with the next draw, or return False if the live rows need room."""
    if not target.live.catch_up(posterior.observations):
        return False
    settings, chain, standard = posterior.settings, posterior.chain, np.empty(len(target.ranks))
    for theta in thetas:
        chain.draws[0] += 1
        is_reviewed = chain.draws[0] % _REVIEW == 0
        for block in range(len(settings.warm_up)):
            target.select(posterior, block)
            if settings.warm_up[block] != UNCHANGED:
                _warm_up(target, posterior, stream)
            elif is_reviewed:
                _choose_moves(posterior, block)
            for _ in range(int(settings.proposals[block])):
                _propose(target, posterior, stream)
            for _ in range(int(settings.trajectories[block])):
                _integrate(target, posterior, stream)
        for at in range(len(standard)):
            standard[at] = chain.point[target.ranks[at]]
        target.to_theta.into(standard, standard[:0], theta)
        if is_reviewed:
            check_signals()
    return True
