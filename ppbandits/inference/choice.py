"""Choose an engine for each independent block of a model."""

import functools

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.inference import collapsed, glm, sampling
from ppbandits.inference.blocks import Block, Blocks
from ppbandits.inference.conjugate.engine import Conjugate
from ppbandits.inference.conjugate.hypotheses.posterior import Hypotheses
from ppbandits.inference.conjugate.hypotheses.recognition import enumerate_prior
from ppbandits.inference.conjugate.recognition import NotConjugate, recognise
from ppbandits.inference.protocol import Engine, Plan
from ppbandits.inference.sampling.settings import Scores
from ppbandits.jit import Stream
from ppbandits.model.density.likelihood import RowLikelihood
from ppbandits.model.spec import ModelSpec

ENGINES = ("auto", "conjugate", "smc", "mcmc")


def choose_plan(spec: ModelSpec, engine: str, scores: Scores | None = None) -> Plan:
    blocks = spec.split()

    @functools.cache
    def any_theta() -> Floats:
        return start(Stream.seeded(0)).draw()

    def scores_of(block: ModelSpec) -> Scores | None:
        """Hold the other blocks' entries still."""
        if scores is None or len(blocks) == 1:
            return scores

        def with_others(thetas: Floats, inputs: Floats) -> Floats:
            whole = np.tile(any_theta(), (len(thetas), 1))
            whole[:, spec.theta.positions(block.theta.names)] = thetas
            return scores(whole, inputs)

        return with_others

    plans = [_plan_block(block, engine, scores_of(block)) for block in blocks]
    if len(blocks) == 1 and blocks[0].outcomes.size == spec.outcomes.size:
        return plans[0]
    places = []
    for block in blocks:
        index_map = np.full(spec.outcomes.size, -1)
        index_map[spec.outcomes.positions(block.outcomes.names)] = np.arange(block.outcomes.size)
        places.append((spec.theta.positions(block.theta.names), index_map))

    def start(stream: Stream) -> Engine:
        parts = [Block(p.start(stream), *place) for p, place in zip(plans, places, strict=True)]
        return Blocks(parts, spec.theta.size)

    name = next((plan.name for plan in plans if plan.name != "conjugate"), "conjugate")
    reasons = [
        f"{', '.join(block.theta.names)} ({plan.name}): {plan.reason}"
        for block, plan in zip(blocks, plans, strict=True)
    ]
    return Plan(name, "\n  ".join([f"There are {len(plans)} independent blocks.", *reasons]), start)


def _plan_block(block: ModelSpec, engine: str, scores: Scores | None) -> Plan:
    if engine in ("smc", "mcmc"):
        return _sampled_plan(block, engine, scores)
    try:
        return _exact_plan(block)
    except NotConjugate as refusal:
        reason = f"The model is not conjugate, because {refusal}."
    if engine == "conjugate":
        raise ModelError(f'{reason} Use engine="auto".')
    plan = _sampled_plan(block, engine, scores)
    return Plan(plan.name, f"{reason} {plan.reason}", plan.start)


def _sampled_plan(block: ModelSpec, engine: str, scores: Scores | None) -> Plan:
    if engine == "smc":
        return sampling.plan(block, engine, scores=scores)
    try:
        return collapsed.plan(block)
    except NotConjugate as refusal:
        reason = f"No part can be integrated out, because {refusal}."
    plan = glm.plan(block) or sampling.plan(block, engine, scores=scores)
    return Plan(plan.name, f"{reason} {plan.reason}", plan.start)


def _exact_plan(block: ModelSpec) -> Plan:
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
