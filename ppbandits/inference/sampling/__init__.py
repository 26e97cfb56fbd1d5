"""Engines that follow the posterior of any model by Markov chains or by weighted particles."""

from ppbandits.inference.protocol import Plan
from ppbandits.inference.sampling.population import PARTICLES, UNWEIGHTED
from ppbandits.inference.sampling.start import Starter
from ppbandits.model.analysis.modes import roughness
from ppbandits.model.spec import ModelSpec

# Beyond this many entries of θ, reweighting every particle each round costs too much.
_MAX_WEIGHTED_SIZE = 100


def plan(spec: ModelSpec, name: str = "auto", *, effort: int = 1) -> Plan:
    """Choose between "smc" and "mcmc". Nothing is compiled until the first engine starts.

    `effort` multiplies the work of each draw. It serves to check that the default is enough.
    """
    cause, small = roughness(spec), spec.theta.size <= _MAX_WEIGHTED_SIZE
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
            f"θ has {spec.theta.size:,} entries, so Markov chains are used for as long as they "
            f"agree, although {cause} may create several modes."
        )
    # Where chains are asked for in spite of possible modes, more of them keep a minor one alive.
    count = PARTICLES if name == "smc" else 4 * UNWEIGHTED if cause and small else UNWEIGHTED
    return Plan(
        name,
        reason,
        Starter(spec, rough=cause is not None, count=count, weighted=name == "smc", effort=effort),
    )
