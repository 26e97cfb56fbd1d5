"""Recognise a block whose posterior has a closed form, or say why it has none."""

import importlib

from ppbandits.inference.conjugate.common import Match, NotConjugate, describe
from ppbandits.model.spec import ModelSpec

__all__ = ["Match", "NotConjugate", "recognise"]

# Each module's `recognise(spec)` returns a Match, or None if the priors are not its own. It raises
# NotConjugate for a near miss.
FAMILIES = (
    "scalar.recognition",
    "gaussian.recognition",
    "dirichlet.recognition",
    "pareto",
)
_MODULES = [importlib.import_module(f".{name}", __package__) for name in FAMILIES]


def recognise(spec: ModelSpec) -> Match:
    for extra in spec.prior_terms:
        kind = "observed variable" if extra in spec.model.observed_RVs else "Potential"
        raise NotConjugate(f"the {kind} {extra.name} is part of the prior")
    for variable in spec.theta.variables:
        if spec.is_constrained(variable):
            raise NotConjugate(f"a transform constrains {variable.name}")
    for module in _MODULES:
        if match := module.recognise(spec):
            return match
    raise NotConjugate(f"no closed form fits the prior {describe(spec.theta.variables)}")
