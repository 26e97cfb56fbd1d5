"""Recognise Beta, Gamma and inverse-gamma priors whose outcomes each read one entry."""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.conjugate.common import (
    Match,
    NotConjugate,
    describe,
    monomial,
    positive_prior,
    require_known,
    unpaired,
)
from ppbandits.inference.conjugate.scalar.posterior import COLUMNS, Scalars
from ppbandits.model.analysis.forms import Reach
from ppbandits.model.analysis.tables import entry_rows, evaluate, tabulate_rows
from ppbandits.model.distributions import RECORDS, follows, record_of
from ppbandits.model.distributions.record import BETA, INVERSE_GAMMA
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec

PRIORS = {op: record.prior for op, record in RECORDS.items() if record.prior}


def read_prior(spec: ModelSpec, variable: Variable) -> tuple[int, Floats]:
    kind, convert = PRIORS[type(variable.owner.op)]
    if follows(variable, "Uniform"):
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
        table = tabulate_rows(spec, rows, COLUMNS)
        return Scalars(np.full(len(prior), kinds[0]), prior, np.zeros_like(prior), table)

    return Match(("Beta", "Gamma", "inverse-gamma")[kinds[0]], build)


def pairing_rows(spec: ModelSpec, outcome: Variable, kind: int) -> Variable:
    """Return the outcome's rows of the table of `Scalars`, under a prior of this kind."""
    likelihood = record_of(outcome).likelihood
    if likelihood is None or (likelihood.prior == BETA) != (kind == BETA):
        raise unpaired(outcome, spec)
    *known, unknown = parameters(outcome)
    require_known(spec, outcome, known, "mean" if likelihood.power == -0.5 else "shape or count")
    power = -likelihood.power if kind == INVERSE_GAMMA else likelihood.power
    reach = Reach.SELECTED if kind == BETA else Reach.SCALED
    index, factor = monomial(spec, spec.theta, outcome, unknown, power, reach)
    return entry_rows(spec, outcome, [index, *likelihood.increments(*known, factor)])
