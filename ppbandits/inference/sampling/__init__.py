"""Engines that follow the posterior of any model by Markov chains or by weighted particles."""

from ppbandits.inference.protocol import Plan
from ppbandits.inference.sampling.initialise import Starter
from ppbandits.inference.sampling.settings import (
    CHAIN_COUNT,
    MAX_WEIGHTED_SIZE,
    PARTICLE_COUNT,
    Scores,
)
from ppbandits.model.analysis.modes import roughness, with_scaled_tails
from ppbandits.model.spec import ModelSpec


def plan(
    spec: ModelSpec, name: str = "auto", *, scores: Scores | None = None, effort: int = 1
) -> Plan:
    """Choose between "smc" and "mcmc". Nothing is compiled until the first engine starts.

    With `scores`, mixing is judged on them wherever θ itself mixes too slowly.
    `effort` multiplies the work of each draw. It serves to check that the default is enough.
    """
    cause, small = roughness(spec), spec.theta.size <= MAX_WEIGHTED_SIZE
    if name != "auto":
        reason = "It was asked for by name."
    elif cause is None:
        name = "mcmc"
        reason = "The posterior is smooth and should have one mode, so Markov chains can follow it."
    elif roughness(spec, trusted=with_scaled_tails(spec)) is None:
        name, small = "mcmc", False
        reason = (
            "Heavy tails with an unknown scale seldom create several modes, so Markov chains are "
            "used for as long as they agree."
        )
    elif small:
        name = "smc"
        reason = f"Weighted particles can keep several modes, which {cause} may create."
    else:
        name = "mcmc"
        reason = (
            f"θ has {spec.theta.size:,} entries, so Markov chains are used for as long as they "
            f"agree, although {cause} may create several modes."
        )
    # Where chains are used in spite of possible modes, more of them keep a minor one alive.
    count = CHAIN_COUNT if cause is None else PARTICLE_COUNT // 2 if small else 2 * CHAIN_COUNT
    weighted = name == "smc"
    start = Starter(
        spec,
        multimodal=cause is not None,
        count=PARTICLE_COUNT if weighted else count,
        weighted=weighted,
        effort=effort,
        scores=scores,
    )
    return Plan(name, reason, start)
