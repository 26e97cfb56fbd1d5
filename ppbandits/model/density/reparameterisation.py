"""The unconstrained coordinates in which each variable of θ is sampled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import Interval, Ordered
from pymc.logprob.transforms import ChainedTransform, CircularTransform
from pytensor.gradient import disconnected_grad

from ppbandits.model.analysis.scales import scale_factors
from ppbandits.model.compat import default_transform
from ppbandits.model.density.logp import given, log_density
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec, static_shape, substitute

# The standard member of each family whose last two parameters are a location and a scale.
_STANDARD: dict[str, Callable[..., Variable]] = {
    "normal": lambda: pm.Normal.dist(0, 1),
    "lognormal": lambda: pm.Normal.dist(0, 1),
    "multivariate_normal": lambda: pm.Normal.dist(0, 1),
    "laplace": lambda: pm.Laplace.dist(0, 1),
    "logistic": lambda: pm.Logistic.dist(0, 1),
    "cauchy": lambda: pm.Cauchy.dist(0, 1),
    "t": lambda nu: pm.StudentT.dist(nu, mu=0, sigma=1),
}


@dataclass(frozen=True)
class Reparameterisation:
    """One variable, as a function of the symbol `point` and of the variables before it."""

    point: Variable
    value: Variable
    logps: list[Variable]  # their sum is the prior's log density at `point`
    drawn: Variable  # `point` for a forward draw of the model, with no centring
    discrete: bool = False
    # Where the centring is free: two symbols shaped like `point`, and what they act on.
    centring: Variable = None
    log_unit: Variable = None
    location: Variable = None
    log_scale: Variable = None


def reparams(spec: ModelSpec) -> dict[Variable, Reparameterisation]:
    found: dict[Variable, Reparameterisation] = {}
    multipliers = scale_factors(spec)

    def add(variable: Variable) -> None:
        factor = multipliers.get(variable)
        for parent in spec.parents([*variable.owner.inputs, *([] if factor is None else [factor])]):
            if parent not in found:
                add(parent)
        distribution = given(variable, values_of(found))
        if not variable.dtype.startswith("float"):
            found[variable] = _discrete(spec, variable, distribution)
        elif _is_funnel(spec, variable):
            found[variable] = _partly_centred(spec, variable, distribution)
        elif _has_scaled_steps(spec, variable):
            found[variable] = _partly_centred_steps(spec, variable, distribution)
        elif factor is not None:
            (factor,) = substitute([factor], values_of(found))
            found[variable] = _partly_scaled(spec, variable, distribution, factor)
        else:
            found[variable] = _transformed(spec, variable, distribution)

    for variable in spec.theta.variables:
        if variable not in found:
            add(variable)
    return {variable: found[variable] for variable in spec.theta.variables}


def values_of(found: Mapping[Variable, Reparameterisation]) -> dict[Variable, Variable]:
    return {variable: reparam.value for variable, reparam in found.items()}


def _symbol(variable: Variable, shape: tuple[int, ...]) -> Variable:
    return pt.tensor(variable.name, shape=shape, dtype="float64")


def _discrete(spec: ModelSpec, variable: Variable, distribution: Variable) -> Reparameterisation:
    point = _symbol(variable, spec.shapes[variable.name])
    whole = disconnected_grad(point).astype(variable.dtype)
    logp = log_density(distribution, whole)
    # A proposal outside the support is refused, but must not be used as an index meanwhile.
    possible = pt.shape_padright(logp > -np.inf, whole.ndim - logp.ndim)
    value = pt.switch(possible, whole, support_point(distribution).astype(variable.dtype))
    return Reparameterisation(
        point, pt.specify_shape(value, point.type.shape), [logp], variable, discrete=True
    )


def _transformed(spec: ModelSpec, variable: Variable, distribution: Variable) -> Reparameterisation:
    # A simplex has no density off its surface, so switching its transform off cannot be honoured.
    transform = spec.model.rvs_to_transforms[variable] or default_transform(variable)
    shape = spec.shapes[variable.name]
    if transform is None:
        point = _symbol(variable, shape)
        return Reparameterisation(
            point, point.astype(variable.dtype), [log_density(distribution, point)], variable
        )
    if isinstance(transform, CircularTransform):
        # PyMC unrolls the circle, on which a chain would wander for ever.
        transform = Interval(-np.pi, np.pi)
    drawn = transform.forward(_arranged(variable, transform), *variable.owner.inputs)
    point = _symbol(variable, static_shape(spec.model, drawn))
    value = pt.specify_shape(transform.backward(point, *distribution.owner.inputs), shape)
    jacobian = transform.log_jac_det(point, *distribution.owner.inputs)
    logps = [log_density(distribution, value), jacobian]
    return Reparameterisation(point, value.astype(variable.dtype), logps, drawn)


def _arranged(variable: Variable, transform: Any) -> Variable:
    """Sort a draw that must be ordered, so that it can serve as a starting point."""
    for part in (
        transform.transform_list if isinstance(transform, ChainedTransform) else [transform]
    ):
        if isinstance(part, Ordered):
            return pt.sort(variable)[..., :: 1 if part.ascending else -1]
    return variable


def _is_funnel(spec: ModelSpec, variable: Variable) -> bool:
    return (
        variable.owner.op.name in _STANDARD
        and type(variable.owner.op).__module__.startswith(("pytensor.", "pymc.distributions.cont"))
        and not spec.is_constrained(variable)
        and bool(spec.parents(parameters(variable)[-1:]))
    )


def _partly_centred(
    spec: ModelSpec, variable: Variable, distribution: Variable
) -> Reparameterisation:
    """Let the sampler choose, entry by entry, between the centred form (1) and the other (0).

    With z the standardised value and c the centring, the coordinate is
    c location + unit scale^c z.
    """
    family, shape = variable.owner.op.name, spec.shapes[variable.name]
    point, centring, log_unit = (_symbol(variable, shape) for _ in range(3))
    *others, location, scale = parameters(distribution)
    *_, drawn_location, drawn_scale = parameters(variable)
    residual = (pt.log(variable) if family == "lognormal" else variable) - drawn_location
    if family == "multivariate_normal":
        root = pt.linalg.cholesky(scale)
        scale = pt.diagonal(root, axis1=-2, axis2=-1)
        drawn_root = pt.linalg.cholesky(drawn_scale)
        drawn = pt.linalg.solve_triangular(drawn_root, residual, lower=True, b_ndim=1)
    else:
        drawn = residual / drawn_scale
    log_scale = pt.log(scale)
    standard = (point - centring * location) * pt.exp(-centring * log_scale - log_unit)
    spread = pt.matvec(root, standard) if family == "multivariate_normal" else scale * standard
    value = pt.exp(location + spread) if family == "lognormal" else location + spread
    logp = log_density(_STANDARD[family](*others), standard) - centring * log_scale
    return Reparameterisation(
        point,
        pt.specify_shape(value, shape).astype(variable.dtype),
        [logp],
        drawn,
        centring=centring,
        log_unit=log_unit,
        location=location,
        log_scale=log_scale,
    )


def _partly_scaled(
    spec: ModelSpec, variable: Variable, distribution: Variable, scale: Variable
) -> Reparameterisation:
    """The same choice, for a model that is written as `scale * z`."""
    shape = spec.shapes[variable.name]
    point, centring, log_unit = (_symbol(variable, shape) for _ in range(3))
    log_scale = pt.log(pt.maximum(scale, 1e-30))  # a spectral density, say, can underflow to 0
    value = point * pt.exp(-centring * log_scale - log_unit)
    return Reparameterisation(
        point,
        pt.specify_shape(value, shape).astype(variable.dtype),
        [log_density(distribution, value) - centring * log_scale],
        variable,
        centring=centring,
        log_unit=log_unit,
        location=pt.zeros(()),
        log_scale=log_scale,
    )


def _step_scale(distribution: Variable) -> Variable | None:
    """Return the scale of a zero-sum vector's free entries, or of a random walk's steps."""
    op = distribution.owner.op
    if isinstance(op, ZeroSumNormalRV):
        return parameters(distribution)[0]
    if isinstance(op, RandomWalkRV) and op.ndim_supp == 1:
        step = distribution.owner.inputs[1]
        if step.owner.op.name in ("normal", "t", "laplace"):
            # The steps are drawn with time as their first axis.
            return pt.moveaxis(pt.atleast_Nd(parameters(step)[-1], n=distribution.ndim), 0, -1)
    return None


def _has_scaled_steps(spec: ModelSpec, variable: Variable) -> bool:
    scale = None if spec.is_constrained(variable) else _step_scale(variable)
    return scale is not None and scale.broadcastable[-1:] == (True,) and bool(spec.parents([scale]))


def _partly_centred_steps(
    spec: ModelSpec, variable: Variable, distribution: Variable
) -> Reparameterisation:
    """The same choice, for vectors that are linear maps of independent steps."""
    transform, inputs = spec.model.rvs_to_transforms[variable], distribution.owner.inputs
    if transform is None:
        steps = pt.concatenate([variable[..., :1], pt.diff(variable)], axis=-1)
    else:
        steps = transform.forward(variable, *variable.owner.inputs)
    shape = static_shape(spec.model, steps)
    point, centring, log_unit = (_symbol(variable, shape) for _ in range(3))
    scaled = np.ones(shape[-1])
    scaled[0] = transform is not None  # a walk's first entry is no step
    log_scale = scaled * pt.log(_step_scale(distribution))
    own = point * pt.exp((1 - centring) * log_scale - log_unit)
    value = own.cumsum(axis=-1) if transform is None else transform.backward(own, *inputs)
    value = pt.specify_shape(value, spec.shapes[variable.name])
    return Reparameterisation(
        point,
        value.astype(variable.dtype),
        [log_density(distribution, value), (1 - centring) * log_scale],
        steps / pt.pow(_step_scale(variable), scaled),
        centring=centring,
        log_unit=log_unit,
        location=pt.zeros(()),
        log_scale=log_scale,
    )
