"""Choose an engine for each independent block of a world."""

import functools

import numpy as np

from ppbandits.compiled import Stream
from ppbandits.engines import sampled
from ppbandits.engines.blocks import Block, Blocks
from ppbandits.engines.conjugate.engine import Conjugate
from ppbandits.engines.conjugate.hypotheses import Hypotheses
from ppbandits.engines.protocol import Engine, Plan
from ppbandits.errors import ModelError
from ppbandits.graph.conjugacy import NotConjugate, recognise
from ppbandits.graph.conjugacy.hypotheses import enumerate_prior
from ppbandits.graph.likelihood import RowLikelihood
from ppbandits.graph.world import World

ENGINES = ("auto", "conjugate", "smc", "mcmc")


def choose_plan(world: World, engine: str) -> Plan:
    blocks = world.split()
    plans = [_plan_block(block, engine) for block in blocks]
    if len(blocks) == 1 and blocks[0].outcomes.size == world.outcomes.size:
        return plans[0]
    places = []
    for block in blocks:
        slot_map = np.full(world.outcomes.size, -1)
        slot_map[world.outcomes.positions(block.outcomes.names)] = np.arange(block.outcomes.size)
        places.append((world.theta.positions(block.theta.names), slot_map))

    def start(stream: Stream) -> Engine:
        parts = [Block(p.start(stream), *place) for p, place in zip(plans, places, strict=True)]
        return Blocks(parts, world.theta.size)

    name = next((plan.name for plan in plans if plan.name != "conjugate"), "conjugate")
    reasons = [
        f"{', '.join(block.theta.names)} ({plan.name}): {plan.reason}"
        for block, plan in zip(blocks, plans, strict=True)
    ]
    return Plan(name, "\n  ".join([f"There are {len(plans)} independent blocks.", *reasons]), start)


def _plan_block(block: World, engine: str) -> Plan:
    if engine in ("smc", "mcmc"):
        return sampled.plan(block, engine)
    try:
        return _exact_plan(block)
    except NotConjugate as refusal:
        reason = f"The model is not conjugate, because {refusal}."
    if engine == "conjugate":
        raise ModelError(f'{reason} Use engine="auto".')
    plan = sampled.plan(block, engine)
    return Plan(plan.name, f"{reason} {plan.reason}", plan.start)


def _exact_plan(block: World) -> Plan:
    if block.prior_is_forward and (listed := enumerate_prior(block)):
        likelihood = RowLikelihood(block).matrix
        start = functools.partial(Hypotheses, *listed, likelihood)
        return Plan("conjugate", f"The posterior is exact: {len(listed[0]):,} hypotheses.", start)
    match = recognise(block)
    prior = functools.cache(match.build)
    return Plan(
        "conjugate",
        f"The posterior is exact: {match.description}.",
        lambda stream: Conjugate(prior(), block.theta.size, stream),
    )
