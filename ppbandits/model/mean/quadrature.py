"""The mean of a distribution, or of an entry-by-entry function of it, as an expression."""

from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import multivariate
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import DiracDeltaRV, support_point
from pymc.distributions.moments.means import mean as closed_mean
from pymc.distributions.timeseries import RandomWalkRV
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.random import basic as rv

from ppbandits.core.errors import ModelError
from ppbandits.model.analysis.gaussians import forward_graph
from ppbandits.model.analysis.tables import is_fixed
from ppbandits.model.compat import AnyMixtureRV, distribution_name
from ppbandits.model.distributions import record_of
from ppbandits.model.distributions.record import weighted
from ppbandits.model.forward import prior_values
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.mean.integrand import Route, integral
from ppbandits.model.spec import ModelSpec, substitute

# The usual priors on a Student t's degrees of freedom put a few percent below 1.
_NEGLIGIBLE_SHARE = 0.05


def unworkable(draw: Variable, reason: str = "cannot be worked out") -> ModelError:
    return ModelError(
        f"the mean of this function of {draw.name or distribution_name(draw)!r} {reason}. Write "
        "it as a Deterministic of the parameters, and name that with score= or reward="
    )


def distribution_mean(spec: ModelSpec, draw: Variable) -> Variable:
    """Return the mean, which is NaN under parameters that leave the distribution without one."""
    op, inputs = draw.owner.op, draw.owner.inputs
    _require_mean(spec, draw)
    if own_formula := record_of(draw).mean:
        return own_formula(draw)
    if isinstance(op, CensoredRV) and type(inputs[0].owner.op) is rv.NormalRV:
        (mu, sigma), (lower, upper) = parameters(inputs[0]), inputs[1:]
        return mu + normal_excess(lower - mu, sigma) - normal_excess(mu - upper, sigma)
    if isinstance(op, AnyMixtureRV):
        means = [
            pt.broadcast_to(distribution_mean(spec, part), spec.shape_of(part))
            for part in inputs[2:]
        ]
        axis = -1 - op.ndim_supp
        stacked = pt.stack(pt.broadcast_arrays(*means), axis) if len(means) > 1 else means[0]
        return (inputs[1][(..., *[None] * op.ndim_supp)] * stacked).sum(axis)
    with suppress(NotImplementedError, UndefinedMomentException):
        return closed_mean(draw)
    if isinstance(op, RandomWalkRV | multivariate.ZeroSumNormalRV):
        return forward_graph(draw)  # the draws that it is built from are integrated out next
    shape = spec.shape_of(draw)
    value = pt.tensor(shape=shape, dtype="float64")
    return average(spec, draw, value, value, lambda part: pt.broadcast_to(part, shape))


def _require_mean(spec: ModelSpec, draw: Variable) -> None:
    """Refuse a tail that falls like 1/x² or slower, under more than a sliver of the prior."""
    if (tail_index := record_of(draw).tail_index) is None:
        return
    power = pt.as_tensor(tail_index(*parameters(draw)))
    shares = (prior_values(spec, power, 1 if is_fixed(spec, power) else 1000) <= 1).mean(axis=0)
    if shares.max() > _NEGLIGIBLE_SHARE:
        raise ModelError(
            f"a {distribution_name(draw)} outcome with these parameters has no mean. Keep its "
            "tail lighter, or name what to optimise, such as its location, with score="
        )


def normal_excess(mean: Variable, sd: Variable) -> Variable:
    """Return the mean of max(x, 0) for a Normal x."""
    z = mean / sd
    excess = mean * pt.erfc(-z / np.sqrt(2)) / 2 + sd * pt.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return pt.switch(pt.isinf(mean) | pt.eq(sd, 0), pt.maximum(mean, 0), excess)


def average(
    spec: ModelSpec, draw: Variable, function: Variable, value: Variable, route: Route
) -> Variable:
    """Return the mean of `function`, where each entry of the float `value` is one of `draw`."""
    op, inputs = draw.owner.op, draw.owner.inputs

    def at(point: Variable) -> Variable:
        full = pt.broadcast_to(pt.as_tensor(point).astype("float64"), value.type.shape)
        return substitute([function], {value: full})[0]

    if op.ndim_supp > 0:
        raise unworkable(draw)
    if isinstance(op, DiracDeltaRV):
        return at(route(inputs[-1]))
    if isinstance(op, CensoredRV):
        clipped = at(pt.clip(value, route(inputs[1]), route(inputs[2])))
        return average(spec, inputs[0], clipped, value, route)
    if isinstance(op, AnyMixtureRV):
        return sum(
            weighted(route(inputs[1][..., index]), average(spec, part, function, value, own))
            for index, (part, own) in enumerate(_components(spec, draw, route))
        )
    if isinstance(op, rv.BernoulliRV):
        chance = route(inputs[2])
        return weighted(chance, at(1)) + weighted(1 - chance, at(0))
    if isinstance(op, rv.CategoricalRV):
        count = spec.shape_of(inputs[2])[-1]
        shares = pt.stack([route(inputs[2][..., index]) for index in range(count)])
        points = np.multiply.outer(np.arange(count), np.ones(value.type.shape))
        shares = pt.expand_dims(shares, tuple(range(1, 1 + function.ndim - value.ndim)))
        return weighted(shares, vectorize_graph(function, {value: pt.as_tensor(points)})).sum(0)
    point = pt.tensor(shape=spec.shape_of(draw), dtype=draw.dtype)
    try:
        (logp,) = spec.rejoin([pm.logp(draw, point, warn_rvs=False)])
        return integral(spec, (function, value), (logp, point), support_point(draw), route)
    except NotImplementedError:
        raise unworkable(draw) from None


def _components(spec: ModelSpec, mixture: Variable, route: Route) -> list[tuple[Variable, Route]]:
    parts = mixture.owner.inputs[2:]
    if len(parts) > 1:
        return [(part, route) for part in parts]
    shape = spec.shape_of(parts[0])

    def picking(index: int) -> Route:
        return lambda given: route(pt.broadcast_to(given, shape)[..., index])

    return [(parts[0], picking(index)) for index in range(shape[-1])]
