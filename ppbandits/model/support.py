"""Which values each entry can take, and whether a total of several says all that they do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.distributions import continuous
from pymc.distributions.censored import CensoredRV
from pymc.distributions.discrete import DiscreteUniformRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.random import basic as rv

from ppbandits.core.arrays import Bools, Floats
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.functions import Variable, default_transform
from ppbandits.model.spec import ModelSpec

_LARGEST = np.finfo(float).max
_ABOVE_ZERO = np.finfo(float).tiny
_COUNTS = rv.PoissonRV | rv.NegBinomialRV | rv.HyperGeometricRV
_TRIALS = rv.BinomialRV | rv.BetaBinomialRV | rv.MultinomialRV
_ZERO_ALLOWED = rv.ExponentialRV | rv.HalfNormalRV | continuous.HalfStudentTRV

# The log density is affine in the value, provided that these parameters are known.
_TOTAL_SUFFICES = {
    rv.BernoulliRV: (),
    rv.BinomialRV: (0,),
    rv.PoissonRV: (),
    rv.GeometricRV: (),
    rv.NegBinomialRV: (0,),
    rv.ExponentialRV: (),
    rv.GammaRV: (0,),
    rv.NormalRV: (1,),
}


@dataclass(frozen=True)
class Support:
    """For each outcome entry: closed, finite bounds that hold whatever θ and the round."""

    low: Floats
    high: Floats
    whole: Bools
    total_suffices: Bools

    def bounds(self, index: int) -> tuple[float, float]:
        """Return one entry's bounds as a mathematician would: infinite where there is none."""
        low, high = float(self.low[index]), float(self.high[index])
        low = 0.0 if low == _ABOVE_ZERO else low
        return -np.inf if low == -_LARGEST else low, np.inf if high == _LARGEST else high

    def describe(self, index: int) -> str:
        low, high = self.bounds(index)
        kind = "a whole number" if self.whole[index] else "a finite number"
        if self.low[index] == _ABOVE_ZERO:
            return f"{kind} above 0" + (f", up to {high:g}" if high < np.inf else "")
        if low > -np.inf:
            return f"{kind} from {low:g} " + (f"to {high:g}" if high < np.inf else "up")
        return f"{kind} up to {high:g}" if high < np.inf else kind


def read_support(spec: ModelSpec) -> Support:
    size = spec.outcomes.size
    support = Support(np.empty(size), np.empty(size), np.empty(size, bool), np.empty(size, bool))
    unknowns = Forms(spec.model.free_RVs)
    for outcome in spec.outcomes.variables:
        place, shape = spec.outcomes.slices[outcome.name], spec.shapes[outcome.name]
        for column, bound in zip((support.low, support.high), bounds(spec, outcome), strict=True):
            column[place] = np.broadcast_to(bound, shape).ravel().clip(-_LARGEST, _LARGEST)
        support.whole[place] = not outcome.dtype.startswith("float")
        known = _TOTAL_SUFFICES.get(type(outcome.owner.op))
        support.total_suffices[place] = (
            known is not None
            and not spec.coupled
            and all(unknowns.constant(outcome.owner.inputs[2 + at]) for at in known)
        )
    return support


def bounds(spec: ModelSpec, draw: Variable) -> tuple[Any, Any]:
    op, inputs = draw.owner.op, draw.owner.inputs

    def fixed(bound: Variable, otherwise: Any) -> Any:
        return evaluate(spec, bound).astype(float) if is_fixed(spec, bound) else otherwise

    if isinstance(op, rv.BernoulliRV | rv.BetaRV):
        return (0.0, 1.0) if isinstance(op, rv.BernoulliRV) else (_ABOVE_ZERO, 1.0)
    if isinstance(op, _TRIALS):
        trials = fixed(inputs[2], np.inf)
        return 0.0, np.expand_dims(trials, -1) if op.ndim_supp else trials
    if isinstance(op, rv.CategoricalRV):
        return 0.0, spec.shape_of(inputs[2])[-1] - 1.0
    if isinstance(op, _COUNTS | _ZERO_ALLOWED | rv.GeometricRV):
        return float(isinstance(op, rv.GeometricRV)), np.inf
    if isinstance(op, DiracDeltaRV):
        return fixed(inputs[-1], -np.inf), fixed(inputs[-1], np.inf)
    if isinstance(op, rv.UniformRV | DiscreteUniformRV | continuous.TruncatedNormalRV):
        return fixed(inputs[-2], -np.inf), fixed(inputs[-1], np.inf)
    if isinstance(op, CensoredRV | TruncatedRV):
        censored = isinstance(op, CensoredRV)
        base = inputs[0] if censored else op.base_rv_op.make_node(*inputs[:-2]).default_output()
        low, high = bounds(spec, base)
        lower, upper = fixed(inputs[-2], -np.inf), fixed(inputs[-1], np.inf)
        return np.maximum(low, lower), np.minimum(high, upper)
    if isinstance(op, _BaseMixtureRV):
        parts = [bounds(spec, part) for part in inputs[2:]]
        return min(np.min(low) for low, _ in parts), max(np.max(high) for _, high in parts)
    positive = getattr(default_transform(draw), "name", None) == "log"
    return _ABOVE_ZERO if positive else -np.inf, np.inf
