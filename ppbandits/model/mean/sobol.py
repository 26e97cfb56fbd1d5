"""The mean of a function whose entries interact, over fixed quasi-random points."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.moments.means import mean as closed_mean
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.random import basic as rv
from scipy import special

from ppbandits.core.arrays import Floats
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import Standardised
from ppbandits.model.distributions import record_of
from ppbandits.model.distributions.continuous import density_at
from ppbandits.model.forward import prior_values
from ppbandits.model.functions import Variable, depends_on, parameters, untruncated
from ppbandits.model.mean.quadrature import unworkable
from ppbandits.model.spec import ModelSpec, substitute

POINTS = 4096, 32_768
TOLERANCE = 0.01  # for the standard error, as a share of how much the function varies
_SCRAMBLES = 8
_PRIOR_DRAWS = 6
_TAIL = 1e-12
_MOST_COUNTS = 1e6  # bounds the memory
_USUAL_COUNTS = np.arange(-64, 4096)  # a guess, which `_values` checks by its mass


def sobol_mean(spec: ModelSpec, draw: Variable, function: Variable) -> Variable:
    """Use the fewest points whose error, judged on draws from the prior, is within tolerance."""
    from scipy.stats import qmc  # slow to import, and seldom needed

    size = math.prod(spec.shape_of(draw))
    # Each entry in turn goes far into either tail, where a function with a mean adds nothing.
    tails = 0.5 + (0.5 - _TAIL) * np.vstack([np.eye(size), -np.eye(size)])
    for count in POINTS:
        sets = [qmc.Sobol(size, rng=seed).random(count // _SCRAMBLES) for seed in range(_SCRAMBLES)]
        tried = _values(spec, draw, function, np.vstack([*sets, tails]))
        acting = {v: pt.ones_like(v) for v in spec.inputs.variables if v.name == "action"}
        rows = prior_values(spec, substitute([tried], acting)[0], _PRIOR_DRAWS)
        # A function that is 0 at every point has all of its worth between them.
        unseen = draw.dtype.startswith("float") and not rows.any()
        unseen = unseen and not depends_on([function], spec.inputs.variables)
        if not unseen and _is_accurate(rows.reshape(_PRIOR_DRAWS, count + len(tails), -1), count):
            return _values(spec, draw, function, np.vstack(sets)).mean(0)
    raise unworkable(draw, f"does not exist, or is not settled by {POINTS[-1]:,} points")


@np.errstate(all="ignore")
def _is_accurate(rows: Floats, count: int) -> bool:
    """`rows` is `(prior draw, point, entry)`, and the points after `count` lie in the tails."""
    values, tails = rows[:, :count], np.nan_to_num(rows[:, count:], posinf=np.inf, neginf=np.inf)
    means = values.reshape(len(rows), _SCRAMBLES, -1, rows.shape[-1]).mean(axis=2)
    error = means.std(axis=1, ddof=1) / math.sqrt(_SCRAMBLES) + _TAIL * np.abs(tails).sum(axis=1)
    spread = np.abs(values - values.mean(axis=(0, 1))).mean()
    return bool(error.mean() <= TOLERANCE * spread + 1e-9 * np.abs(values).mean() < np.inf)


def _values(spec: ModelSpec, draw: Variable, function: Variable, levels: Floats) -> Variable:
    levels, mass = levels.reshape(-1, *spec.shape_of(draw)), pt.ones(())
    try:
        if type(draw.owner.op) is rv.MvNormalRV:
            standard = Standardised(spec, [draw])
            scores = pt.as_tensor(special.ndtri(levels))
            values = vectorize_graph(standard.values[draw], {standard.noises[0]: scores})
        elif not draw.dtype.startswith("float") and draw.owner.op.ndim_supp == 0:
            values, mass = _count_quantile(spec, draw, pt.as_tensor(levels))
        else:
            values = _quantile(draw, pt.as_tensor(levels))
    except NotImplementedError:
        raise unworkable(draw) from None
    # A list of counts that missed part of the mass must not pass for an answer.
    complete = (abs(mass - 1) < 1e-4).all()
    return pt.switch(complete, vectorize_graph(function, {draw: values}).astype("float64"), np.nan)


def _quantile(draw: Variable, levels: Variable) -> Variable:
    if isinstance(draw.owner.op, TruncatedRV):
        base, (lower, upper) = untruncated(draw), draw.owner.inputs[-2:]
        below, within = (pt.exp(pm.logcdf(base, bound)) for bound in (lower, upper))
        inner = pt.clip(below + levels * (within - below), 1e-300, 1 - 1e-15)
        # So far out that the levels round to 1, the tail is as good as exponential.
        tail = lower - pt.log1p(-levels) / density_at(draw, lower)
        return pt.clip(pt.switch(below > 1 - 1e-9, tail, _quantile(base, inner)), lower, upper)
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


def _count_quantile(spec: ModelSpec, draw: Variable, levels: Variable) -> tuple[Variable, Variable]:
    """Return the quantiles, and the mass of the counts that were considered."""
    values = pt.as_tensor(_whole_numbers(spec, draw)).dimshuffle(0, *"x" * draw.ndim)
    # A Categorical's log density does not broadcast its value.
    tried = pt.broadcast_to(values, (values.shape[0], *spec.shape_of(draw)))
    below = pt.exp(pm.logp(draw, tried, warn_rvs=False)).cumsum(0)
    found = values[0] + (below[:-1] / below[-1] < levels[:, None]).sum(1)
    return found.astype(draw.dtype), below[-1]


def _whole_numbers(spec: ModelSpec, draw: Variable) -> Variable:
    """Return values that hold nearly all of a count's mass."""
    if isinstance(draw.owner.op, TruncatedRV):
        return _whole_numbers(spec, untruncated(draw))
    record = record_of(draw)
    if record.dispersion:
        mean, spread = closed_mean(draw), record.dispersion(*parameters(draw))
        reach = (mean + 10 * pt.sqrt(mean * spread) + 25 * spread).max()
        return pt.arange(pt.minimum(reach, _MOST_COUNTS).astype("int64"))
    low, high = record.bounds(*parameters(draw)) if record.bounds else (0, math.inf)
    if isinstance(high, int | float):
        return _USUAL_COUNTS if high == math.inf else np.arange(low, high + 1)
    if record.has_trials:
        trials = next((v for v in spec.parents([high]) if v in spec.outcomes.variables), None)
        if trials is not None and Forms([trials])(high).within(Reach.SELECTED):
            return _whole_numbers(spec, trials)
    return pt.arange(pt.min(low), high.max() + 1)
