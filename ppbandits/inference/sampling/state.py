"""The values that a sampler carries: its particles, its tuning, and the trace of its moves."""

from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints


class Particles(NamedTuple):
    """Points in the unconstrained coordinates. Each block of one has a weight of its own.

    Chains are particles whose weights stay equal. A move writes the first three arrays in place.
    """

    positions: Floats  # (particle, coordinate)
    gradients: Floats  # (particle, coordinate): as last evaluated
    log_likelihoods: Floats  # (particle, block): as last evaluated
    log_weights: Floats  # (particle, block): each block's largest is 0
    ancestors: Ints  # (particle, block): the particle from which it has not yet mixed away

    @classmethod
    def at(cls, positions: Floats, blocks: int) -> Particles:
        count = len(positions)
        return cls(
            np.array(positions, order="C"),
            np.zeros(positions.shape),
            np.zeros((count, blocks)),
            np.zeros((count, blocks)),
            np.repeat(np.arange(count)[:, None], blocks, axis=1),
        )


class Metric(NamedTuple):
    """A root of the inverse mass matrix: stretch along `directions`, then multiply by `scales`."""

    scales: Floats  # (coordinate,): 0 for a discrete one
    directions: Floats  # (direction, coordinate): orthonormal within each block
    stretches: Floats  # (block, direction): 1 after the block's last direction

    @classmethod
    def diagonal(cls, scales: Floats, blocks: int) -> Metric:
        return cls(scales, np.empty((0, len(scales))), np.empty((blocks, 0)))


class Tuning(NamedTuple):
    """What adaptation has learned. Draws read it, and never write it."""

    centring: Floats
    metric: Metric
    step_sizes: Floats  # (block,)
    durations: Floats  # (block,): a trajectory's mean length in time
    spreads: Floats  # (coordinate,): a robust standard deviation
    archive: Floats  # (point, coordinate): Metropolis proposals are differences between these
    transitions: int = 1  # in one move
    autocorrelation: float = 0.0  # of a typical coordinate, over one transition
    metropolis: bool = True  # whether a transition includes Metropolis steps
    on_scores: bool = False  # whether mixing is judged on the scores, since θ's costs too much
    mixed: bool = True  # whether a move forgets its start. If not, only the weights are right


class Trace(NamedTuple):
    """What happened in each of some moves, a row for each."""

    origins: Floats  # (move, coordinate)
    positions: Floats  # (move, coordinate)
    gradients: Floats  # (move, coordinate)
    flights: Floats  # (move, coordinate): the displacement by the last Hamiltonian transition
    logdensities: Floats  # (move, block)
    acceptance_rates: Floats  # (move, block)
    transitions: Ints
    is_divergent: Bools

    @classmethod
    def empty(cls, length: int, starts: Ints) -> Trace:
        by_coordinate = np.empty((4, length, starts[-1]))
        by_block = np.empty((2, length, len(starts) - 1))
        by_move = np.empty(length, dtype=np.int64), np.empty(length, dtype=bool)
        return cls._make([*by_coordinate, *by_block, *by_move])

    def head(self, length: int) -> Trace:
        return Trace._make(column[:length] for column in self)
