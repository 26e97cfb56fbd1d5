"""Which values each outcome entry can take, and whether a total says all that its terms do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.truncated import TruncatedRV

from ppbandits.core.arrays import Bools, Floats
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.compat import AnyMixtureRV, default_transform
from ppbandits.model.distributions import record_of
from ppbandits.model.distributions.record import ABOVE_ZERO
from ppbandits.model.functions import Variable, parameters, untruncated
from ppbandits.model.spec import ModelSpec

_LARGEST = np.finfo(float).max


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
        low = 0.0 if low == ABOVE_ZERO else low
        return -np.inf if low == -_LARGEST else low, np.inf if high == _LARGEST else high

    def describe(self, index: int) -> str:
        low, high = self.bounds(index)
        kind = "a whole number" if self.whole[index] else "a finite number"
        if self.low[index] == ABOVE_ZERO:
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
        known = record_of(outcome).total_needs
        support.total_suffices[place] = (
            known is not None
            and not spec.coupled
            and all(unknowns.constant(parameters(outcome)[at]) for at in known)
        )
    return support


def bounds(spec: ModelSpec, draw: Variable) -> tuple[Any, Any]:
    op, inputs = draw.owner.op, draw.owner.inputs

    def fixed(bound: Any, otherwise: float) -> Any:
        if isinstance(bound, int | float):
            return float(bound)
        return evaluate(spec, bound).astype(float) if is_fixed(spec, bound) else otherwise

    if stated := record_of(draw).bounds:
        low, high = stated(*parameters(draw))
        return fixed(low, -np.inf), fixed(high, np.inf)
    if isinstance(op, CensoredRV | TruncatedRV):
        base = inputs[0] if isinstance(op, CensoredRV) else untruncated(draw)
        low, high = bounds(spec, base)
        lower, upper = fixed(inputs[-2], -np.inf), fixed(inputs[-1], np.inf)
        return np.maximum(low, lower), np.minimum(high, upper)
    if isinstance(op, AnyMixtureRV):
        parts = [bounds(spec, part) for part in inputs[2:]]
        return min(np.min(low) for low, _ in parts), max(np.max(high) for _, high in parts)
    positive = getattr(default_transform(draw), "name", None) == "log"
    return ABOVE_ZERO if positive else -np.inf, np.inf
