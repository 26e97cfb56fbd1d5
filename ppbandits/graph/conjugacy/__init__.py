"""Recognise a block whose posterior has a closed form, or say why it has none."""

from ppbandits.graph.conjugacy import dirichlet, gaussian, scalar
from ppbandits.graph.conjugacy.common import Match, NotConjugate, describe
from ppbandits.graph.world import World

__all__ = ["Match", "NotConjugate", "recognise"]

# Each returns None if the priors are not its own, and raises NotConjugate for a near miss.
RECOGNISERS = (scalar.recognise, gaussian.recognise, dirichlet.recognise)


def recognise(world: World) -> Match:
    for extra in world.knowledge:
        kind = "observed variable" if extra in world.model.observed_RVs else "Potential"
        raise NotConjugate(f"the {kind} {extra.name} is part of the prior")
    for variable in world.theta.variables:
        if world.is_constrained(variable):
            raise NotConjugate(f"a transform constrains {variable.name}")
    for recogniser in RECOGNISERS:
        if match := recogniser(world):
            return match
    raise NotConjugate(f"no closed form fits the prior {describe(world.theta.variables)}")
