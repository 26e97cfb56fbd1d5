"""A distribution's mean, and weighted points that stand for it, as symbolic expressions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import HalfCauchyRV, TruncatedNormalRV
from pymc.distributions.discrete import DiscreteUniformRV
from pymc.distributions.distribution import DiracDeltaRV, support_point
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.moments.means import mean as closed_mean
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pytensor.tensor.random import basic as rv
from scipy import special

from ppbandits.errors import ModelError
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import Variable, distribution_name, parameters
from ppbandits.graph.tables import evaluate, is_fixed
from ppbandits.graph.world import World

# Evenly spaced normal scores: near exact for smooth functions, and within 1e-4 sd across a kink.
NORMAL_SCORES = np.linspace(-7, 7, 401)
NORMAL_WEIGHTS = np.exp(-(NORMAL_SCORES**2) / 2) / np.exp(-(NORMAL_SCORES**2) / 2).sum()
# Where a density has no quantiles, points lie 1% apart from ±0.01 to ±1,000,000.
_WIDE, _STEP = np.linspace(-19, 19, 4096, retstep=True)
_COUNTS = np.arange(-64, 4096)

Points = tuple[Variable, Variable]  # values and weights, each with a new first axis


def distribution_mean(world: World, draw: Variable) -> Variable:
    op, inputs = draw.owner.op, draw.owner.inputs
    if isinstance(op, rv.CauchyRV | HalfCauchyRV | rv.HalfCauchyRV) or (
        isinstance(op, rv.StudentTRV)
        and is_fixed(world, inputs[2])
        and np.any(evaluate(world, inputs[2]) <= 1)
    ):
        raise ModelError(
            f"a {distribution_name(draw)} outcome with these parameters has no mean. "
            "Name what to optimise, such as its location, with score="
        )
    if isinstance(op, TruncatedNormalRV):
        mu, sigma, lower, upper = parameters(draw)
        return mu + sigma**2 * (_density_at(draw, lower) - _density_at(draw, upper))
    if isinstance(op, _BaseMixtureRV) and op.ndim_supp == 0:
        means = [distribution_mean(world, part) for part in inputs[2:]]
        stacked = pt.stack(pt.broadcast_arrays(*means), axis=-1) if len(means) > 1 else means[0]
        return (inputs[1] * stacked).sum(-1)
    try:
        return closed_mean(draw)
    except NotImplementedError, UndefinedMomentException:
        values, weights = points(world, draw)
        return (values * weights).sum(0)


def points(world: World, draw: Variable) -> Points:
    """Return points that stand for each entry's own distribution. The weights sum to 1."""
    op, inputs = draw.owner.op, draw.owner.inputs
    if isinstance(op, DiracDeltaRV):
        return _stack(np.ones(1), draw) * inputs[-1], _stack(np.ones(1), draw)
    if isinstance(op, CensoredRV):
        values, weights = points(world, inputs[0])
        return pt.clip(values, inputs[1], inputs[2]), weights
    if isinstance(op, _BaseMixtureRV) and op.ndim_supp == 0:
        return _mixture_points(world, draw)
    if op.ndim_supp > 0:
        raise ModelError(
            f"the mean of this function of a {distribution_name(draw)} cannot be worked out. "
            "Write it as a Deterministic of the parameters, and name that with score= or reward="
        )
    if draw.dtype.startswith("float"):
        try:
            levels = _stack(special.ndtr(NORMAL_SCORES), draw)
            return quantile(draw, levels), _stack(NORMAL_WEIGHTS, draw)
        except NotImplementedError:
            return _weigh(draw, *_wide_grid(draw))
    values = _stack(_whole_numbers(world, draw), draw)
    if isinstance(op, rv.BernoulliRV | rv.BinomialRV):  # the whole support, so nothing is missed
        return values, pt.exp(pm.logp(draw, values, warn_rvs=False))
    return _weigh(draw, values, 1.0)


def _wide_grid(draw: Variable) -> Points:
    """Return points that crowd round 0, where a density may have a pole, and round its bulk."""
    centre = support_point(draw)
    near_zero = _stack(0.01 * np.sinh(_WIDE + _STEP / 2), draw) + pt.zeros_like(centre)
    values = pt.concatenate([near_zero, centre + _stack(0.01 * np.sinh(_WIDE), draw)])
    # Each half counts where its own points lie closer together.
    closeness = [1 / (0.01**2 + (values - place) ** 2) for place in (0, centre)]
    own = pt.switch(_stack(np.repeat([True, False], len(_WIDE)), draw), *closeness)
    return values, _STEP * pt.sqrt(own) / sum(closeness)


def quantile(draw: Variable, levels: Variable) -> Variable:
    if isinstance(draw.owner.op, TruncatedRV):
        *base_inputs, lower, upper = draw.owner.inputs
        base = draw.owner.op.base_rv_op.make_node(*base_inputs).default_output()
        below, within = (pt.exp(pm.logcdf(base, bound)) for bound in (lower, upper))
        inner = pt.clip(below + levels * (within - below), 1e-300, 1 - 1e-15)
        # So far out that the levels round to 1, the tail is as good as exponential.
        tail = lower - pt.log1p(-levels) / _density_at(draw, lower)
        return pt.clip(pt.switch(below > 1 - 1e-9, tail, quantile(base, inner)), lower, upper)
    if isinstance(draw.owner.op, TruncatedNormalRV):
        # PyMC's quantiles can be NaN where a bound is infinite.
        mu, sigma, lower, upper = parameters(draw)
        far = 40 * sigma
        lower, upper = (
            pt.maximum(lower, pt.minimum(mu, upper) - far),
            pt.minimum(upper, pt.maximum(mu, lower) + far),
        )
        draw = pm.TruncatedNormal.dist(mu, sigma, lower=lower, upper=upper, size=draw.shape)
    return pm.icdf(draw, levels, warn_rvs=False)


def count_quantile(world: World, draw: Variable, levels: Variable) -> Variable:
    """Return a count's quantiles, for `levels` with a first axis of their own."""
    values = _stack(_whole_numbers(world, draw), draw)
    below = _weigh(draw, values, 1.0)[1].cumsum(0)
    return (values[0] + (below[:-1] < levels[:, None]).sum(1)).astype(draw.dtype)


def _stack(values: Variable, draw: Variable) -> Variable:
    return pt.shape_padright(pt.as_tensor(values), draw.ndim) if draw.ndim else pt.as_tensor(values)


def _density_at(draw: Variable, bound: Variable) -> Variable:
    finite = pt.switch(pt.isinf(bound), 0.0, bound)
    return pt.switch(pt.isinf(bound), 0.0, pt.exp(pm.logp(draw, finite, warn_rvs=False)))


def _weigh(draw: Variable, values: Variable, widths: Variable) -> Points:
    weights = pt.exp(pm.logp(draw, values, warn_rvs=False)) * widths
    weights = pt.switch(pt.isnan(weights), 0.0, weights)
    total = weights.sum(0, keepdims=True)
    # A grid that missed part of the mass must not pass for an answer.
    return values, weights / pt.switch(abs(total - 1) < 0.01, total, np.nan)


def _whole_numbers(world: World, draw: Variable) -> Variable:
    op, inputs = draw.owner.op, draw.owner.inputs
    if isinstance(op, TruncatedRV):
        return _whole_numbers(world, op.base_rv_op.make_node(*inputs[:-2]).default_output())
    if isinstance(op, rv.BernoulliRV):
        return np.arange(2)
    if isinstance(op, DiscreteUniformRV):
        return pt.arange(inputs[-2].min(), inputs[-1].max() + 1)
    if isinstance(op, rv.CategoricalRV):
        return np.arange(world.shape_of(inputs[2])[-1])
    if isinstance(op, rv.BinomialRV | rv.BetaBinomialRV):
        trials = next(
            (v for v in world.parents([inputs[2]]) if v in world.outcomes.variables), None
        )
        if trials is not None and Forms([trials])(inputs[2]).within(Reach.SELECTED):
            return _whole_numbers(world, trials)
        return pt.arange(inputs[2].max() + 1)
    if isinstance(op, rv.PoissonRV | rv.NegBinomialRV | rv.GeometricRV):
        mean = closed_mean(draw)
        spread = 1.0 if isinstance(op, rv.PoissonRV) else 1 / inputs[-1]  # variance over mean
        reach = (mean + 10 * pt.sqrt(mean * spread) + 25 * spread).max()
        return pt.arange(pt.minimum(reach, 1e6).astype("int64"))
    return _COUNTS


def _mixture_points(world: World, draw: Variable) -> Points:
    _, shares, *parts = draw.owner.inputs
    found = [pt.broadcast_arrays(*points(world, part)) for part in parts]
    if len(parts) == 1:
        count = world.shape_of(parts[0])[-1]
        found = [[array[..., index] for array in found[0]] for index in range(count)]
    shape = world.shape_of(draw)

    def full(array: Variable) -> Variable:
        padded = pt.expand_dims(array, tuple(range(1, 2 + len(shape) - array.ndim)))
        return pt.broadcast_to(padded.astype("float64"), (array.shape[0], *shape))

    values = [full(part[0]) for part in found]
    weights = [full(part[1]) * shares[..., index] for index, part in enumerate(found)]
    return pt.concatenate(values), pt.concatenate(weights)
