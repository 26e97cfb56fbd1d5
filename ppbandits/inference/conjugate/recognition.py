"""Recognise a block whose posterior has a closed form, or say why it has none."""

from ppbandits.inference.conjugate.common import Match, NotConjugate, describe
from ppbandits.inference.conjugate.dirichlet import recognition as dirichlet
from ppbandits.inference.conjugate.gaussian import recognition as gaussian
from ppbandits.inference.conjugate.scalar import recognition as scalar
from ppbandits.model.spec import ModelSpec

__all__ = ["Match", "NotConjugate", "recognise"]

# Each returns None if the priors are not its own, and raises NotConjugate for a near miss.
RECOGNISERS = (scalar.recognise, gaussian.recognise, dirichlet.recognise)


def recognise(spec: ModelSpec) -> Match:
    for extra in spec.prior_terms:
        kind = "observed variable" if extra in spec.model.observed_RVs else "Potential"
        raise NotConjugate(f"the {kind} {extra.name} is part of the prior")
    for variable in spec.theta.variables:
        if spec.is_constrained(variable):
            raise NotConjugate(f"a transform constrains {variable.name}")
    for recogniser in RECOGNISERS:
        if match := recogniser(spec):
            return match
    raise NotConjugate(f"no closed form fits the prior {describe(spec.theta.variables)}")
