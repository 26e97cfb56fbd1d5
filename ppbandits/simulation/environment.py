"""A simulated world to try an agent in."""

from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.errors import DataError
from ppbandits.jit import Stream
from ppbandits.problem.decision import Decision
from ppbandits.problem.inputs import Context, context_dict
from ppbandits.problem.problem import Problem, require_problem
from ppbandits.simulation.numeric_environment import make_environment, read_contexts
from ppbandits.simulation.truth import read_truth


class Environment:
    """Plays a problem's rounds, under one truth.

    Parameters
    ----------
    truth
        None draws θ from the prior. A mapping fixes variables, as `pm.do` would. Another `Problem`
        is the real world behind a wrong model. A table of outcomes is played row by row.
    rng
        Whatever `numpy.random.default_rng` takes.
    """

    def __init__(self, problem: Problem, truth: Any = None, rng: Any = None) -> None:
        require_problem(problem)
        self.problem = problem
        self._environment = make_environment(problem, read_truth(problem, truth))
        # An agent with the same seed takes the first two streams, and must not draw the truth.
        self._environment.begin(Stream.spawn(rng, 3)[2].generator)
        self._steps = 0
        self._regret_comes_first = False

    @cached_property
    def truth(self) -> Any:
        """The true value of each variable that is fixed over rounds, or the table."""
        return self._environment.describe()

    def step(self, action: Any, context: Any = None) -> Any:
        """Play a round, and return what is seen of it, ready for `Agent.observe`.

        A `Decision` is played in the context that it was made in.
        """
        choice, real = self._read(action, context, None)
        outcomes, _ = self._environment.play(choice, real)
        self._steps += 1
        return self.problem.reports.present(choice, *self.problem.feedback.see(choice, outcomes))

    def regret(self, action: Any, context: Any = None, available: Any = None) -> float:
        """Return how much less `action` is expected to pay than the best one that is open.

        With a table, this is for the current row. Ask before each step or after each, not both.
        """
        choice, real = self._read(action, context, available)
        self._regret_comes_first |= self._steps == 0
        return self._environment.regret(choice, real, self._steps - (not self._regret_comes_first))

    def _read(self, action: Any, context: Any, available: Any) -> tuple[Choice, Context]:
        """Return the choice, and the round as the real world meets it."""
        inputs = self.problem.inputs
        own = action.context if isinstance(action, Decision) else None
        ours, real = read_contexts(
            self._environment, {**own, **context_dict(context)} if own else context, available
        )
        if own and context is not None:
            same = np.array_equal(inputs.read(own).inputs, ours.inputs)
            if not (same and inputs.same_extras(own, ours.constraints.context)):
                raise DataError(f"decision {action.id} was made in another context; pass none")
        if isinstance(action, Decision):
            return inputs.decided(action.action, ours.constraints), real
        return inputs.choice(getattr(action, "action", action), ours.constraints), real

    def __repr__(self) -> str:
        return f"<Environment: {self.problem.solver.describe()}; {self._steps:,} rounds played>"
