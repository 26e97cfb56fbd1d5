"""Rewrite a world as an engine meets it: shocks integrated out, and a sum as one outcome."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV, NormalRV, PoissonRV

from ppbandits.arrays import Bools
from ppbandits.errors import ModelError
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import (
    Variable,
    distribution_name,
    double_precision,
    flatten,
    parameters,
)
from ppbandits.graph.gaussians import (
    NORMAL_OPS,
    Standardised,
    is_lognormal,
    linear_part,
    moments,
    unit_vectors,
)
from ppbandits.graph.roles import assign_roles
from ppbandits.graph.tables import evaluate, is_fixed
from ppbandits.graph.world import World

MAX_CORRELATED = 5_000


@double_precision()
def with_action_data(world: World, size: int) -> World:
    if "action" in world.inputs.names:
        return world
    if "action" in world.model:
        raise ModelError('feedback="sum" needs the name "action"; rename that variable')
    pm.Data("action", np.ones(size), model=world.model)
    inputs = sorted([*world.inputs.names, "action"], key=lambda name: name == "position")
    return assign_roles(
        world.model, world.theta.names, inputs, world.outcomes.names, world.shocks.names
    )


def logged_slots(world: World) -> Bools:
    """Mark the slots that `without_shocks` puts on the log scale."""
    flags = np.zeros(world.outcomes.size, dtype=bool)
    for outcome in world.outcomes.variables:
        flags[world.outcomes.slices[outcome.name]] = is_lognormal(outcome) and bool(
            world.shocks.size
        )
    return flags


@double_precision()
def without_shocks(world: World) -> World:
    """Return a world with the same slots, whose noise takes in the `per_round` variables."""
    if not world.shocks.size:
        return world
    standard = _standardise_shocks(world)
    noises, outcomes = standard.noises, world.outcomes.variables
    means = [pt.broadcast_to(standard(parameters(v)[0]), world.shapes[v.name]) for v in outcomes]
    joint = any(type(outcome.owner.op) is MvNormalRV for outcome in outcomes)
    with world.model:
        if joint or not _are_private(world, flatten(means), noises):
            replacements = [_joint_normal(world, flatten(means), noises)]
        else:
            replacements = []
            for outcome, shocked in zip(outcomes, means, strict=True):
                mean, variance = moments(shocked, noises)
                sigma = pt.sqrt(variance + parameters(outcome)[1] ** 2)
                shape = world.shapes[outcome.name]
                replacements.append(pm.Normal(_marginal_name(outcome), mean, sigma, shape=shape))
    return _with_outcomes(world, replacements)


@double_precision()
def summed(world: World, original: Variable, binary: bool) -> World:
    """Return a world whose one outcome is the total. `binary` actions hold only 0 and 1."""
    (outcome,) = world.outcomes.variables
    op, weights, name = type(original.owner.op), world.model["action"], f"{original.name}_total"
    if op not in (NormalRV, MvNormalRV) and not (op is PoissonRV and binary):
        raise ModelError(
            f'feedback="sum" needs a closed form, and a {"weighted " * (not binary)}sum of '
            f"{distribution_name(original)} outcomes has none. Give the total a likelihood of its "
            "own, for example:\n"
            '    action = pm.Data("action", np.zeros(d))\n'
            '    pm.Normal("total", action @ means, sigma)\n'
            '    ppb.Problem(model, "total", actions, score="means")'
        )
    mean, *spread = parameters(outcome)
    with world.model:
        total = (weights * mean).sum()
        if op is PoissonRV:
            return _with_outcomes(world, [pm.Poisson(name, total)])
        joint = type(outcome.owner.op) is MvNormalRV
        variance = weights @ spread[0] @ weights if joint else ((weights * spread[0]) ** 2).sum()
        return _with_outcomes(world, [pm.Normal(name, total, pt.sqrt(variance))])


def _with_outcomes(world: World, outcomes: Sequence[Variable]) -> World:
    names = [outcome.name for outcome in outcomes]
    return assign_roles(world.model, world.theta.names, world.inputs.names, names)


def _marginal_name(outcome: Variable) -> str:
    return f"log_{outcome.name}" if is_lognormal(outcome) else f"{outcome.name}_marginal"


def _standardise_shocks(world: World) -> Standardised:
    shocks, outcomes = world.shocks.variables, world.outcomes.variables
    lognormals = [shock for shock in shocks if is_lognormal(shock)]
    forms = Forms(shocks, world.model.free_RVs, exponentiated=lognormals)
    for variable in (*shocks, *outcomes):
        if type(variable.owner.op) not in NORMAL_OPS:
            reason = f"{variable.name} is {distribution_name(variable)}"
        elif not forms.constant(parameters(variable)[1]):
            reason = f"it sets the scale of {variable.name}"
        elif not (form := forms(parameters(variable)[0])).within(Reach.AFFINE):
            reason = f"{variable.name} depends on it through {form.cause}"
        elif set(world.parents(parameters(variable))) & set(outcomes):
            reason = f"{variable.name} depends on another outcome"
        else:
            continue
        raise ModelError(
            f"per_round={', '.join(world.shocks.names)} can be integrated out only in a "
            f"linear-Gaussian model, but {reason}. Fold it into the outcome's own distribution"
        )
    return Standardised(world, shocks)


def _are_private(world: World, means: Variable, noises: list[Variable]) -> bool:
    """Whether no entry of a shock reaches two slots, so that the slots stay independent."""
    for noise in noises:
        if not Forms([noise])(means).within(Reach.SHIFTED):
            return False
        size = int(np.prod(noise.type.shape))
        probes = np.stack([np.ones(size), np.arange(size)]).reshape(2, *noise.type.shape)
        changes = linear_part(means, noises, noise)(probes)
        if not is_fixed(world, changes):
            return world.outcomes.size == 1
        slope, marked = np.broadcast_to(evaluate(world, changes), (2, world.outcomes.size))
        entries = np.round(marked[slope != 0] / slope[slope != 0])
        if len(np.unique(entries)) < len(entries):
            return False
    return True


def _joint_normal(world: World, means: Variable, noises: list[Variable]) -> Variable:
    size = world.outcomes.size
    if size > MAX_CORRELATED:
        raise ModelError(f"per_round couples {size:,} outcomes; the limit is {MAX_CORRELATED:,}")
    blocks = []
    for outcome in world.outcomes.variables:
        shape, spread = world.shapes[outcome.name], parameters(outcome)[1]
        if type(outcome.owner.op) is MvNormalRV:
            stacked = pt.broadcast_to(spread, (*shape, shape[-1])).reshape(
                (-1, shape[-1], shape[-1])
            )
            blocks += [stacked[index] for index in range(int(np.prod(shape[:-1])))]
        else:
            blocks.append(pt.diag(pt.broadcast_to(spread**2, shape).ravel()))
    covariance = pt.linalg.block_diag(*blocks) if len(blocks) > 1 else blocks[0]
    for noise in noises:
        loadings = pt.atleast_2d(linear_part(means, noises, noise)(unit_vectors(noise)))
        covariance = covariance + loadings.T @ loadings
    if is_fixed(world, covariance):
        covariance = evaluate(world, covariance)
    name = "_and_".join(map(_marginal_name, world.outcomes.variables))
    return pm.MvNormal(name, moments(means, noises)[0], covariance, shape=size)
