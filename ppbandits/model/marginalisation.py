"""Rewrite a model as an engine meets it: shocks integrated out, and a sum as one outcome."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV, NormalRV, PoissonRV

from ppbandits.core.arrays import Bools
from ppbandits.core.errors import ModelError
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import (
    NORMAL_OPS,
    Standardised,
    is_lognormal,
    linear_part,
    moments,
    unit_vectors,
)
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.compat import distribution_name
from ppbandits.model.functions import Variable, double_precision, flatten, parameters
from ppbandits.model.roles import assign_roles
from ppbandits.model.spec import ModelSpec

MAX_CORRELATED = 5_000


@double_precision()
def with_action_data(spec: ModelSpec, size: int) -> ModelSpec:
    if "action" in spec.inputs.names:
        return spec
    if "action" in spec.model:
        raise ModelError('feedback="sum" needs the name "action"; rename that variable')
    pm.Data("action", np.ones(size), model=spec.model)
    inputs = sorted([*spec.inputs.names, "action"], key=lambda name: name == "position")
    return assign_roles(
        spec.model, spec.theta.names, inputs, spec.outcomes.names, spec.shocks.names
    )


def on_log_scale(spec: ModelSpec) -> Bools:
    """Mark the outcome entries that `without_shocks` puts on the log scale."""
    flags = np.zeros(spec.outcomes.size, dtype=bool)
    for outcome in spec.outcomes.variables:
        flags[spec.outcomes.slices[outcome.name]] = is_lognormal(outcome) and bool(spec.shocks.size)
    return flags


@double_precision()
def without_shocks(spec: ModelSpec) -> ModelSpec:
    """Return the same outcome entries, with a noise that takes in the `per_round` variables."""
    if not spec.shocks.size:
        return spec
    standard = _standardise_shocks(spec)
    noises, outcomes = standard.noises, spec.outcomes.variables
    means = [pt.broadcast_to(standard(parameters(v)[0]), spec.shapes[v.name]) for v in outcomes]
    joint = any(type(outcome.owner.op) is MvNormalRV for outcome in outcomes)
    with spec.model:
        if joint or not _are_private(spec, flatten(means), noises):
            replacements = [_joint_normal(spec, flatten(means), noises)]
        else:
            replacements = []
            for outcome, shocked in zip(outcomes, means, strict=True):
                mean, variance = moments(shocked, noises)
                sigma = pt.sqrt(variance + parameters(outcome)[1] ** 2)
                shape = spec.shapes[outcome.name]
                replacements.append(pm.Normal(_marginal_name(outcome), mean, sigma, shape=shape))
    return _with_outcomes(spec, replacements)


@double_precision()
def summed(spec: ModelSpec, original: Variable, binary: bool) -> ModelSpec:
    """Return a model whose one outcome is the total. `binary` actions hold only 0 and 1."""
    (outcome,) = spec.outcomes.variables
    op, weights, name = type(original.owner.op), spec.model["action"], f"{original.name}_total"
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
    with spec.model:
        total = (weights * mean).sum()
        if op is PoissonRV:
            return _with_outcomes(spec, [pm.Poisson(name, total)])
        joint = type(outcome.owner.op) is MvNormalRV
        variance = weights @ spread[0] @ weights if joint else ((weights * spread[0]) ** 2).sum()
        return _with_outcomes(spec, [pm.Normal(name, total, pt.sqrt(variance))])


def _with_outcomes(spec: ModelSpec, outcomes: Sequence[Variable]) -> ModelSpec:
    names = [outcome.name for outcome in outcomes]
    return assign_roles(spec.model, spec.theta.names, spec.inputs.names, names)


def _marginal_name(outcome: Variable) -> str:
    return f"log_{outcome.name}" if is_lognormal(outcome) else f"{outcome.name}_marginal"


def _standardise_shocks(spec: ModelSpec) -> Standardised:
    shocks, outcomes = spec.shocks.variables, spec.outcomes.variables
    lognormals = [shock for shock in shocks if is_lognormal(shock)]
    forms = Forms(shocks, spec.model.free_RVs, exponentiated=lognormals)
    for variable in (*shocks, *outcomes):
        if type(variable.owner.op) not in NORMAL_OPS:
            reason = f"{variable.name} is {distribution_name(variable)}"
        elif not forms.constant(parameters(variable)[1]):
            reason = f"it sets the scale of {variable.name}"
        elif not (form := forms(parameters(variable)[0])).within(Reach.AFFINE):
            reason = f"{variable.name} depends on it through {form.cause}"
        elif set(spec.parents(parameters(variable))) & set(outcomes):
            reason = f"{variable.name} depends on another outcome"
        else:
            continue
        raise ModelError(
            f"per_round={', '.join(spec.shocks.names)} can be integrated out only in a "
            f"linear-Gaussian model, but {reason}. Fold it into the outcome's own distribution"
        )
    return Standardised(spec, shocks)


def _are_private(spec: ModelSpec, means: Variable, noises: list[Variable]) -> bool:
    """Whether no entry of a shock reaches two outcome entries, so that those stay independent."""
    for noise in noises:
        if not Forms([noise])(means).within(Reach.SHIFTED):
            return False
        size = int(np.prod(noise.type.shape))
        probes = np.stack([np.ones(size), np.arange(size)]).reshape(2, *noise.type.shape)
        changes = linear_part(means, noises, noise)(probes)
        if not is_fixed(spec, changes):
            return spec.outcomes.size == 1
        slope, marked = np.broadcast_to(evaluate(spec, changes), (2, spec.outcomes.size))
        entries = np.round(marked[slope != 0] / slope[slope != 0])
        if len(np.unique(entries)) < len(entries):
            return False
    return True


def _joint_normal(spec: ModelSpec, means: Variable, noises: list[Variable]) -> Variable:
    size = spec.outcomes.size
    if size > MAX_CORRELATED:
        raise ModelError(f"per_round couples {size:,} outcomes; the limit is {MAX_CORRELATED:,}")
    blocks = []
    for outcome in spec.outcomes.variables:
        shape, spread = spec.shapes[outcome.name], parameters(outcome)[1]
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
    if is_fixed(spec, covariance):
        covariance = evaluate(spec, covariance)
    name = "_and_".join(map(_marginal_name, spec.outcomes.variables))
    return pm.MvNormal(name, moments(means, noises)[0], covariance, shape=size)
