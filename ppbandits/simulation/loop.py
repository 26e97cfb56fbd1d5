"""The compiled loop. Numba specialises it for each family, policy and oracle that meet in it."""

from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Stream, Struct, VectorFunction, kernel, struct
from ppbandits.jit.variates import sample_outcome
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.problem.feedback import cascade_length, first_invalid
from ppbandits.problem.objective import ActionValue, first_not_finite
from ppbandits.simulation.numeric_environment import instant_regret


@struct
class Knowledge(Struct):
    """What a policy's rule may read. `theta` is room for a draw, and `inputs` is empty."""

    family: Any
    score: VectorFunction
    theta: Floats
    inputs: Floats
    sample_means: SampleMeans


@struct
class Loop(Struct):
    """`totals` holds the run's regret, its reward, and how many rounds have been recorded."""

    knowledge: Knowledge
    rule: Any
    oracle: Any
    stream: Stream
    discount: float
    sees_all: bool
    cascade: bool
    limits: Floats
    world_stream: Stream
    kind: int
    parameters: Floats
    true_scores: Floats
    action_value: ActionValue
    realised: bool
    recorded: Ints
    record: Floats
    totals: Floats

    @kernel
    def play(self, first: int, stop: int, best: float) -> bool:
        knowledge, rule, oracle, action_value = (
            self.knowledge,
            self.rule,
            self.oracle,
            self.action_value,
        )
        family, sample_means = knowledge.family, knowledge.sample_means
        stream, world_stream, totals = self.stream, self.world_stream, self.totals
        size = len(self.true_scores)
        scores, outcomes, values = np.full(size, np.nan), np.empty(size), np.empty(size)
        chosen, everything = np.empty(size, np.int64), np.arange(size)
        for round_ in range(first, stop):
            rule.fill(knowledge, round_, stream, scores)
            count = -1 if first_not_finite(scores) >= 0 else oracle.solve(scores, stream, chosen)
            if count < 0:
                return False
            if self.discount != 1:
                family.forget(self.discount)
                sample_means.forget(self.discount)
            choice = chosen[:count]
            indices = everything if self.sees_all else choice
            sample_outcome(self.kind, self.parameters, indices, world_stream, outcomes)
            for place, index in enumerate(indices):
                values[place] = outcomes[index]
            seen = cascade_length(values[: len(indices)]) if self.cascade else len(indices)
            if first_invalid(self.limits, indices[:seen], values) >= 0:
                return False
            family.update(indices[:seen], values[:seen], knowledge.inputs, 1.0, seen * 0)
            if sample_means.cap:
                sample_means.add(indices[:seen], values, 1.0)
            regret = instant_regret(best, action_value.of(self.true_scores, choice))
            if not regret >= 0:
                return False
            totals[0] += regret
            totals[1] += action_value.of(outcomes, choice) if self.realised else np.nan
            kept = int(totals[2])
            if round_ + 1 == self.recorded[kept]:
                self.record[0, kept], self.record[1, kept] = totals[0], totals[1]
                self.record[2, kept] = regret <= 0
                totals[2] += 1
        return True
