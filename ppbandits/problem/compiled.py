"""What is compiled or planned for a problem on first use, and then shared by all its agents."""

from functools import cached_property

import numpy as np

from ppbandits.actions.protocol import USUAL
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.inference.choice import ENGINES, choose_plan
from ppbandits.inference.protocol import Engine, Plan
from ppbandits.jit import Stream
from ppbandits.model.density.likelihood import RowLikelihood
from ppbandits.model.forward import Sampler, prior_sampler
from ppbandits.model.outcomes import OutcomeSource
from ppbandits.model.spec import ModelSpec
from ppbandits.model.support import bounds
from ppbandits.problem.inputs import Context
from ppbandits.problem.objective import Objective


class Compiled:
    def __init__(self, spec: ModelSpec, marginalised: ModelSpec, objective: Objective) -> None:
        self._spec, self._marginalised, self._objective = spec, marginalised, objective
        self.plans: dict[str, Plan] = {}

    def plan(self, engine: str = "auto") -> Plan:
        if engine not in ENGINES:
            raise ModelError(f"engine={engine!r} is unknown; choose from {', '.join(ENGINES)}")
        if engine not in self.plans:
            scores = None if self._objective.score is None else self._scores
            self.plans[engine] = choose_plan(self._marginalised, engine, scores)
        return self.plans[engine]

    def _scores(self, thetas: Floats, inputs: Floats) -> Floats:
        return self._objective.scores(thetas, Context(inputs, USUAL))

    def draw_prior(self, count: int, stream: Stream) -> Floats:
        """Return `count` rows of θ from the prior."""
        if self.plan().name == "conjugate":
            return self._exact_prior.look(count, stream).flat[:count]
        if self._spec.prior_is_forward:
            return self._forward_prior(stream.generator, np.empty((count, 0)))
        return self.plan().start(stream).draw_many(count)

    @cached_property
    def discrete_bounds(self) -> dict[str, tuple[Floats, ...]]:
        """The flat bounds of each whole-number variable of θ, which a model may use as an index."""
        theta = self._spec.theta
        return {
            variable.name: tuple(
                np.broadcast_to(end, theta.shapes[variable.name]).ravel()
                for end in bounds(self._spec, variable)
            )
            for variable in theta.variables
            if not variable.dtype.startswith("float")
        }

    @cached_property
    def likelihood(self) -> RowLikelihood:
        return RowLikelihood(self._marginalised)

    @cached_property
    def outcome_source(self) -> OutcomeSource:
        return OutcomeSource(self._spec)

    @cached_property
    def _exact_prior(self) -> Engine:
        return self.plan().start(Stream.seeded(0))

    @cached_property
    def _forward_prior(self) -> Sampler:
        return prior_sampler(self._spec)
