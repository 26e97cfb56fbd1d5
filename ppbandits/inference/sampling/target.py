"""The compiled density, at many points or as the whitened target of a Hamiltonian transition."""

from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.hmc import HMCState
from ppbandits.inference.sampling.table import Table
from ppbandits.jit import Struct, call_address, check_signals, kernel, struct
from ppbandits.jit.vectors import copy, dot


class Evaluation(NamedTuple):
    gradients: Floats  # (point, coordinate)
    logdensities: Floats  # (point, block)
    log_likelihoods: Floats  # (point, block)
    thetas: Floats  # (point, entry)
    tails: Floats  # (point, entry): see `Density`


def evaluate(table: Table, centring: Floats, positions: Floats) -> Evaluation:
    density, count = table.density, len(positions)
    size = density.spec.theta.size
    gradients, extras = np.empty(positions.shape), np.empty((count, size + density.tail))
    logdensities, log_likelihoods = np.empty((2, count, len(density.starts) - 1))
    _evaluate_each(
        density.address, centring, table.arrays, np.ascontiguousarray(positions),
        gradients, logdensities, log_likelihoods, extras,
    )  # fmt: skip
    return Evaluation(gradients, logdensities, log_likelihoods, extras[:, :size], extras[:, size:])


@kernel
def _evaluate_each(
    address: int, centring: Floats, data: Any, positions: Floats,
    gradients: Floats, logdensities: Floats, log_likelihoods: Floats, extras: Floats,
) -> None:  # fmt: skip
    for row in range(len(positions)):
        _evaluate(
            address, centring, data, positions[row],
            gradients[row], logdensities[row], log_likelihoods[row], extras[row],
        )  # fmt: skip


@kernel
def _evaluate(
    address: int, centring: Floats, data: Any, position: Floats,
    gradient: Floats, logdensity: Floats, log_likelihood: Floats, extras: Floats,
) -> None:  # fmt: skip
    """Unpack the density's output. `extras` takes as much of θ and the tail as it has room for."""
    check_signals()
    output = call_address(address, (position, centring, *data))
    blocks = len(logdensity)
    for block in range(blocks):
        possible = np.isfinite(output[block])
        logdensity[block] = output[block] if possible else -np.inf
        log_likelihood[block] = output[blocks + block] if possible else -np.inf
    rest = output[2 * blocks :]
    for index in range(len(gradient)):
        # Any force that depends on the position alone leaves the posterior invariant.
        gradient[index] = rest[index] if abs(rest[index]) < np.inf else 0.0
    for index in range(len(extras)):
        extras[index] = rest[len(gradient) + index]


@struct
class Target(Struct):
    """The posterior, in whitened coordinates whose origin is `current`.

    `current` and `proposal` are in the density's own coordinates.
    """

    address: int
    starts: Ints
    centring: Floats
    scales: Floats
    directions: Floats
    stretches: Floats
    rescaling: Floats  # (coordinate,): how far new rows have narrowed each whitened coordinate
    current: HMCState
    proposal: HMCState
    current_log_likelihood: Floats
    proposal_log_likelihood: Floats

    @kernel
    def evaluate(self, data: Any, whitened: HMCState) -> None:
        position, origin = self.proposal.position, self.current.position
        for index in range(len(position)):
            position[index] = whitened.position[index] * self.rescaling[index]
        _stretch(self, position)
        for index in range(len(position)):
            position[index] = origin[index] + position[index] * self.scales[index]
        evaluate_proposal(self, data, position[:0])
        copy(self.proposal.logdensity, whitened.logdensity)
        whiten(self, self.proposal.gradient, whitened.gradient)


@kernel
def evaluate_proposal(target: Target, data: Any, theta: Floats) -> None:
    """Complete `target.proposal` from its position. `theta` may be empty."""
    proposal = target.proposal
    _evaluate(
        target.address, target.centring, data, proposal.position,
        proposal.gradient, proposal.logdensity, target.proposal_log_likelihood, theta,
    )  # fmt: skip


@kernel
def accept(target: Target, block: int) -> None:
    current, proposal = target.current, target.proposal
    for index in range(target.starts[block], target.starts[block + 1]):
        current.position[index] = proposal.position[index]
        current.gradient[index] = proposal.gradient[index]
    current.logdensity[block] = proposal.logdensity[block]
    target.current_log_likelihood[block] = target.proposal_log_likelihood[block]


@kernel
def whiten(target: Target, gradient: Floats, result: Floats) -> None:
    scales, rescaling = target.scales, target.rescaling
    for index in range(len(result)):
        result[index] = gradient[index] * scales[index]
    _stretch(target, result)
    for index in range(len(result)):
        result[index] *= rescaling[index]


@kernel
def _stretch(target: Target, vector: Floats) -> None:
    if not len(target.directions):
        return
    for block in range(len(target.stretches)):
        start, stop = target.starts[block], target.starts[block + 1]
        for rank in range(len(target.directions)):
            if target.stretches[block, rank] == 1:
                break
            part, direction = vector[start:stop], target.directions[rank][start:stop]
            amount = (target.stretches[block, rank] - 1) * dot(part, direction)
            for index in range(len(part)):
                part[index] += amount * direction[index]
