"""Recognise Beta, Gamma and inverse-gamma entries whose priors have unknown parameters."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import UniformRV

from ppbandits.inference.collapsed.recognition.hyperparameters import (
    Collapse,
    Hyperparameters,
    placeholder,
)
from ppbandits.inference.collapsed.scalar import ScalarMarginal
from ppbandits.inference.conjugate.common import NotConjugate, describe
from ppbandits.inference.conjugate.scalar.posterior import Scalars
from ppbandits.inference.conjugate.scalar.recognition import PRIORS, pairing_rows, read_prior
from ppbandits.model.analysis.tables import per_entry, tabulate
from ppbandits.model.functions import parameters
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec


def recognise(spec: ModelSpec) -> Collapse | None:
    outcomes = spec.outcomes.variables
    read = spec.parents([part for outcome in outcomes for part in outcome.owner.inputs])
    if not read or not all(type(variable.owner.op) in PRIORS for variable in read):
        return None
    for variable in spec.theta.variables:
        for parent in spec.parents(variable.owner.inputs):
            if parent in read:
                raise NotConjugate(f"both an outcome and {variable.name} depend on {parent.name}")
    for variable in read:
        if type(variable.owner.op) is UniformRV:
            read_prior(spec, variable)  # it refuses bounds other than 0 and 1
    kind, *other_kinds = {PRIORS[type(variable.owner.op)][0] for variable in read}
    if other_kinds:
        raise NotConjugate(f"the outcomes mix the priors {describe(read)}")
    inner = replace(spec, theta=Layout(read, spec.shapes))
    rows, size = [pairing_rows(inner, outcome, kind) for outcome in outcomes], inner.theta.size
    hyperparameters = Hyperparameters(spec, read)

    def build() -> ScalarMarginal:
        pairs = {v: PRIORS[type(v.owner.op)][1](*parameters(v)) for v in read}
        priors = [per_entry(spec, v, pair[side]) for side in (0, 1) for v, pair in pairs.items()]
        symbols = {variable: placeholder(spec, variable) for variable in read}
        table = tabulate(spec, pt.concatenate(rows))
        return ScalarMarginal(
            hyperparameters.compile([hyperparameters.log_prior, *priors], 1 + 2 * size),
            hyperparameters.compile_theta(symbols, list(symbols.values())),
            Scalars(np.full(size, kind), np.zeros((size, 2)), np.zeros((size, 2)), table),
        )

    return Collapse(hyperparameters, build)
