"""Give each variable of the user's model its role, refusing roles that make no sense."""

from collections.abc import Iterable, Sequence
from typing import Any

import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.multivariate import ICARRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type import TensorType

from ppbandits.core.errors import ModelError
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.analysis.gaussians import unnamed_draws
from ppbandits.model.compat import AnyMixtureRV
from ppbandits.model.copies import freeze, rename
from ppbandits.model.functions import Variable, depends_on
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec, static_shape

ACTION_DATA = ("action", "position")
MAX_ENTRIES = 10_000_000


def read_model(
    model: Any, outcomes: Sequence[str], context: Sequence[str] = (), per_round: Sequence[str] = ()
) -> ModelSpec:
    """Return a checked copy of `model`, with its roles. The model itself is left as it is."""
    if not isinstance(model, pm.Model):
        raise ModelError(f"model must be a pymc.Model, not {type(model).__name__}")
    if model.parent is not None:
        raise ModelError(
            "the model is nested in another. Pass the outermost one, model.root, and give each "
            f"variable its full name, such as {next(iter(model.named_vars), 'inner::y')!r}"
        )
    for variable in model.basic_RVs:
        if not isinstance(variable.type, TensorType):
            raise ModelError(
                f"{variable.name!r} comes from pymc.dims, which is not supported. "
                "Write it with pm's own distributions and dims="
            )
    for name, dims in model.named_vars_to_dims.items():
        if None in dims:
            raise ModelError(f"PyMC cannot copy {name!r}, since one of its dims is None; name it")
    data = [variable.name for variable in model.data_vars if isinstance(variable, SharedVariable)]
    # A named model puts its own name in front of each variable's.
    set_by_us = {name: own for own in ACTION_DATA for name in data if name.split("::")[-1] == own}
    if len(set(set_by_us.values())) < len(set_by_us):
        raise ModelError(f"the model has the action data {list(set_by_us)}; share one of each kind")
    free = [variable.name for variable in model.free_RVs]
    require_names("outcome", outcomes, free, "an unobserved random variable")
    require_names("per_round", per_round, set(free) - set(outcomes), "another unobserved variable")
    require_names("context", context, set(data) - set(set_by_us), "a pm.Data")
    inputs = [*context, *set_by_us]
    theta = [name for name in free if name not in outcomes and name not in per_round]
    frozen = freeze(model, [name for name in data if name not in inputs], outcomes)
    for name, own in set_by_us.items():
        rename(frozen, name, own)
    spec = assign_roles(frozen, theta, [*context, *set_by_us.values()], outcomes, per_round)
    _check_roles(spec)
    return spec


def assign_roles(
    model: Any,
    theta: Sequence[str],
    inputs: Sequence[str],
    outcomes: Sequence[str],
    shocks: Sequence[str] = (),
) -> ModelSpec:
    def layout(names: Sequence[str]) -> Layout:
        variables = [model[name] for name in names]
        return Layout(variables, {v.name: static_shape(model, v) for v in variables})

    prior_terms = (*model.observed_RVs, *model.potentials)
    return ModelSpec(
        model, layout(theta), layout(inputs), layout(outcomes), layout(shocks), prior_terms
    )


def require_names(role: str, names: Sequence[str], allowed: Iterable[str], kind: str) -> None:
    choices = sorted(allowed)
    for position, name in enumerate(names):
        if not isinstance(name, str) or name not in choices:
            raise ModelError(
                f"{role}={name!r} must be the name of {kind} of the model. "
                f"The choices are: {', '.join(choices) or 'none'}"
            )
        if name in names[:position]:
            raise ModelError(f"{role} lists {name!r} twice")


def _check_roles(spec: ModelSpec) -> None:
    for layout in spec.theta, spec.inputs, spec.outcomes:
        if layout.size > MAX_ENTRIES:
            raise ModelError(
                f"{', '.join(layout.names)} have {layout.size:,} entries; "
                f"the limit is {MAX_ENTRIES:,}"
            )
    for variable in spec.model.observed_RVs:
        if isinstance(variable.owner.op, MinibatchRandomVariable):
            raise ModelError(f"{variable.name!r} has a total_size; give it all its data instead")
    for variable in spec.model.free_RVs:
        if isinstance(variable.owner.op, FlatRV | HalfFlatRV):
            raise ModelError(
                f"{variable.name!r} has an improper prior, which cannot be drawn from. "
                "Give it a proper one, such as a wide Normal or HalfNormal"
            )
        if isinstance(variable.owner.op, ICARRV):
            raise ModelError(
                f"{variable.name!r} has an ICAR prior, which cannot be drawn from. Use pm.CAR "
                "with alpha near 1, or a ZeroSumNormal with a Potential on its neighbours"
            )
        parameters = variable.owner.inputs if isinstance(variable.owner.op, RandomVariable) else []
        unnamed = Forms(unnamed_draws(spec, parameters), spec.model.basic_RVs)
        if not all(map(unnamed.constant, parameters)):
            raise ModelError(
                f"a parameter of {variable.name!r} is drawn from a .dist() with no name. Make it a "
                "variable of the model, and list it in per_round if it is new each round"
            )
    for variable in spec.theta.variables:
        if variable.dtype.startswith("float") and _has_point_mass(variable):
            raise ModelError(
                f"the prior of {variable.name!r} has both a density and a point mass, which no "
                "sampler can follow. Write it as a Deterministic of a smooth variable, such as "
                "pm.math.maximum(x, 0), or as a Bernoulli times one"
            )
    changing = [*spec.outcomes.variables, *spec.shocks.variables, *spec.inputs.variables]
    for fixed in (*spec.theta.variables, *spec.prior_terms):
        _refuse_dependence(
            fixed,
            changing,
            "is fixed over rounds",
            "Make it an outcome or a Deterministic, or list it in per_round",
        )
    for shock in spec.shocks.variables:
        _refuse_dependence(shock, spec.outcomes.variables, "is never seen", "Make it an outcome")
    for variable in (*spec.outcomes.variables, *spec.shocks.variables):
        if spec.is_constrained(variable):
            raise ModelError(
                f"{variable.name!r} is drawn anew each round, where a transform has no effect. "
                "Put the constraint in its distribution, for example with pm.Truncated"
            )


def _has_point_mass(variable: Variable) -> bool:
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, AnyMixtureRV):
        return any(
            isinstance(part.owner.op, DiracDeltaRV) or _has_point_mass(part) for part in inputs[2:]
        )
    return isinstance(op, CensoredRV)


def _refuse_dependence(variable: Variable, others: Sequence[Variable], role: str, fix: str) -> None:
    for other in others:
        if depends_on([variable], [other]):
            raise ModelError(
                f"{variable.name!r} {role}, but it depends on {other.name!r}, "
                f"which is new each round. {fix}"
            )
