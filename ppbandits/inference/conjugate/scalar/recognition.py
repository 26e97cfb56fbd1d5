"""Recognise Beta, Gamma and inverse-gamma priors whose outcomes each read one entry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random import basic as rv

from ppbandits.core.arrays import Floats
from ppbandits.inference.conjugate.common import (
    Match,
    NotConjugate,
    describe,
    monomial,
    per_entry,
    positive_prior,
    require_known,
    unpaired,
)
from ppbandits.inference.conjugate.scalar.posterior import BETA, GAMMA, INVERSE_GAMMA, Scalars
from ppbandits.model.analysis.forms import Reach
from ppbandits.model.analysis.tables import evaluate, tabulate
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec

PRIORS: dict[type, tuple[int, Callable[..., tuple[Any, Any]]]] = {
    rv.BetaRV: (BETA, lambda alpha, beta: (alpha, beta)),
    rv.UniformRV: (BETA, lambda lower, upper: (1.0, 1.0)),
    rv.GammaRV: (GAMMA, lambda shape, scale: (shape, 1 / scale)),
    rv.ExponentialRV: (GAMMA, lambda scale: (1.0, 1 / scale)),
    rv.InvGammaRV: (INVERSE_GAMMA, lambda shape, scale: (shape, scale)),
}


@dataclass(frozen=True)
class Pairing:
    """How an outcome's last parameter, `c * x ** power`, pairs with a prior on x.

    x is a probability if `beta`, and otherwise a rate or precision. `terms` takes the other
    parameters and c, and returns the table's columns from A_FIXED on; the rest are 0.
    """

    beta: bool
    power: float
    terms: Callable[..., tuple[Any, ...]]


LIKELIHOODS = {
    rv.BernoulliRV: Pairing(True, 1, lambda c: (0, 1, 1, -1)),
    rv.BinomialRV: Pairing(True, 1, lambda n, c: (0, 1, n, -1)),
    rv.GeometricRV: Pairing(True, 1, lambda c: (1, 0, -1, 1)),
    rv.NegBinomialRV: Pairing(True, 1, lambda n, c: (n, 0, 0, 1)),
    rv.PoissonRV: Pairing(False, 1, lambda c: (0, pt.switch(c > 0, 1, -1), c)),
    rv.ExponentialRV: Pairing(False, -1, lambda c: (1, 0, 0, 1 / c)),
    rv.GammaRV: Pairing(False, -1, lambda shape, c: (shape, 0, 0, 1 / c)),
    rv.NormalRV: Pairing(False, -0.5, lambda mu, c: (0.5, 0, 0, 0, 0.5 / c**2, mu)),
    rv.LogNormalRV: Pairing(False, -0.5, lambda mu, c: (0.5, 0, 0, 0, 0.5 / c**2, mu, 1)),
}


def read_prior(spec: ModelSpec, variable: Variable) -> tuple[int, Floats]:
    kind, convert = PRIORS[type(variable.owner.op)]
    if type(variable.owner.op) is rv.UniformRV:
        require_known(spec, variable, parameters(variable), "prior")
        lower, upper = (evaluate(spec, bound) for bound in parameters(variable))
        if np.any(lower != 0) or np.any(upper != 1):
            raise NotConjugate(f"{variable.name} is uniform on another interval than (0, 1)")
    return kind, positive_prior(spec, variable, convert(*parameters(variable)))


def recognise(spec: ModelSpec) -> Match | None:
    if not all(type(variable.owner.op) in PRIORS for variable in spec.theta.variables):
        return None
    kinds, priors = zip(*(read_prior(spec, v) for v in spec.theta.variables), strict=True)
    if len(set(kinds)) > 1:
        raise NotConjugate(f"one outcome mixes the priors {describe(spec.theta.variables)}")
    rows = [pairing_rows(spec, outcome, kinds[0]) for outcome in spec.outcomes.variables]
    prior = np.concatenate(priors)

    def build() -> Scalars:
        table = tabulate(spec, pt.concatenate([pt.zeros((0, 8)), *rows]))
        return Scalars(np.full(len(prior), kinds[0]), prior, np.zeros_like(prior), table)

    return Match(("Beta", "Gamma", "inverse-gamma")[kinds[0]], build)


def pairing_rows(spec: ModelSpec, outcome: Variable, kind: int) -> Variable:
    pairing = LIKELIHOODS.get(type(outcome.owner.op))
    if pairing is None or pairing.beta != (kind == BETA):
        raise unpaired(outcome, spec)
    *known, unknown = parameters(outcome)
    require_known(spec, outcome, known, "mean" if pairing.power == -0.5 else "shape or count")
    power = -pairing.power if kind == INVERSE_GAMMA else pairing.power
    reach = Reach.SELECTED if pairing.beta else Reach.SCALED
    index, factor = monomial(spec, spec.theta, outcome, unknown, power, reach)
    columns = [index, *pairing.terms(*known, factor)]
    columns += [0] * (8 - len(columns))
    return pt.stack([per_entry(spec, outcome, column) for column in columns], axis=1)
