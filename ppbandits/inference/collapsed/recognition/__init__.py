"""Split θ into a few hyperparameters ψ and a part u that is conjugate given them."""

from ppbandits.inference.collapsed.recognition import gaussian, scalar
from ppbandits.inference.collapsed.recognition.hyperparameters import Collapse
from ppbandits.inference.conjugate.common import NotConjugate, describe
from ppbandits.model.spec import ModelSpec

__all__ = ["Collapse", "recognise"]

# Each returns None if the model is not of its kind, and raises NotConjugate for a near miss.
RECOGNISERS = (scalar.recognise, gaussian.recognise)


def recognise(spec: ModelSpec) -> Collapse:
    if not spec.prior_is_forward:
        raise NotConjugate("the prior has observed variables, potentials or constraints")
    if spec.coupled:
        raise NotConjugate("a round's outcomes depend on each other")
    for recogniser in RECOGNISERS if spec.outcomes.size else ():
        if collapse := recogniser(spec):
            return collapse
    raise NotConjugate(f"no prior pairs with {describe(spec.outcomes.variables)}")
