"""Engines that follow the posterior of any model by Markov chains or by weighted particles."""

from ppbandits.engines.protocol import Plan
from ppbandits.engines.sampled.population import PARTICLES, UNWEIGHTED
from ppbandits.engines.sampled.start import Starter
from ppbandits.graph.modes import roughness
from ppbandits.graph.world import World

# Beyond this many entries of θ, reweighting every particle each round costs too much.
_MAX_WEIGHTED_SIZE = 100


def plan(world: World, name: str = "auto", *, effort: int = 1) -> Plan:
    """Choose between "smc" and "mcmc". Nothing is compiled until the first engine starts.

    `effort` multiplies the work of each draw. It serves to check that the default is enough.
    """
    cause, small = roughness(world), world.theta.size <= _MAX_WEIGHTED_SIZE
    if name != "auto":
        reason = "It was asked for by name."
    elif cause is None:
        name = "mcmc"
        reason = "The posterior is smooth and should have one mode, so Markov chains can follow it."
    elif small:
        name = "smc"
        reason = f"Weighted particles can keep several modes, which {cause} may create."
    else:
        name = "mcmc"
        reason = (
            f"θ has {world.theta.size:,} entries, so Markov chains are used for as long as they "
            f"agree, although {cause} may create several modes."
        )
    # Where chains are asked for in spite of possible modes, more of them keep a minor one alive.
    count = PARTICLES if name == "smc" else 4 * UNWEIGHTED if cause and small else UNWEIGHTED
    return Plan(
        name,
        reason,
        Starter(world, rough=cause is not None, count=count, weighted=name == "smc", effort=effort),
    )
