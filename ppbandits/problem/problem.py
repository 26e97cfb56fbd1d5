"""A bandit problem: a model of one round, what an action is, and what is seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import cloudpickle
import numpy as np

from ppbandits.actions import Arms
from ppbandits.actions.gate import guarded
from ppbandits.actions.protocol import ActionSet, Solver
from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.axes import Axes
from ppbandits.core.errors import ModelError
from ppbandits.core.labels import Labels
from ppbandits.inference.protocol import Plan
from ppbandits.model.marginalisation import on_log_scale
from ppbandits.model.roles import read_model
from ppbandits.model.spec import ModelSpec
from ppbandits.model.whole_vectors import WholeVectors
from ppbandits.problem import reading
from ppbandits.problem.compiled import Compiled
from ppbandits.problem.explanation import explain
from ppbandits.problem.feedback import KINDS, Feedback
from ppbandits.problem.inputs import Inputs
from ppbandits.problem.objective import Objective
from ppbandits.problem.reports import Reports
from ppbandits.problem.trial import try_on_prior


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """A bandit problem, written as one round of the world in PyMC.

    Parameters
    ----------
    model
        A `pymc.Model`. It is copied, so later changes to it have no effect.
    outcome
        The name of the unobserved variable that is drawn anew each round, or a list of names.
        Every other free variable is θ: drawn once, and fixed over rounds.
    actions
        An action set, such as `TopM(3)`. The default is `Arms()`.
    feedback
        What is seen: "semi", "full", "sum", "cascade", or a function
        `(chosen indices, outcomes) -> indices seen`.
    score
        The name of a variable with one entry for each component. The oracle gets its mean given
        θ. The default is the outcome.
    reward
        The name of a scalar variable: what the whole action pays. Beside a score it is maximised.
    context
        The names of the `pm.Data` that change each round.
    per_round
        The names of Gaussian variables that are new each round and never seen.
    minimize
        Whether the score, or a reward that has no score beside it, is a cost. By default a score
        is for `ShortestPath` and `SpanningTree`, and for such a reward they need to be told.
    """

    spec: ModelSpec
    marginalised: ModelSpec  # the model that an engine conditions
    actions: ActionSet
    solver: Solver
    labels: Labels
    dim: str | None
    axes: Callable[[str], Axes]
    inputs: Inputs
    feedback: Feedback
    vectors: WholeVectors
    logged: Bools | None  # the outcome entries whose logs an engine takes
    reports: Reports
    objective: Objective
    compiled: Compiled
    _options: dict[str, Any]

    def __init__(
        self,
        model: Any,
        outcome: str | Sequence[str],
        actions: ActionSet | None = None,
        *,
        feedback: str | Callable[..., Any] = "semi",
        score: str | None = None,
        reward: str | None = None,
        context: str | Sequence[str] = (),
        per_round: str | Sequence[str] = (),
        minimize: bool | None = None,
    ) -> None:
        actions = Arms() if actions is None else actions
        roles = _names(outcome), _names(context), _names(per_round)
        _check_arguments(roles[0], actions, feedback, minimize)
        options = {
            "outcome": roles[0], "actions": actions, "feedback": feedback, "score": score,
            "reward": reward, "context": roles[1], "per_round": roles[2], "minimize": minimize,
        }  # fmt: skip
        spec = read_model(model, *roles)
        score, reward = reading.default_payoffs(spec, score, reward)
        count, dim = reading.find_components(spec, score)
        if score is None and minimize is None and actions.minimizes:
            raise ModelError(
                f"{type(actions).__name__} minimises, but a reward is a gain. Pass "
                f"minimize=True if {reward!r} is a cost, or minimize=False to maximise it"
            )
        coords = spec.model.coords[dim] if dim else None
        labels = Labels(range(count) if coords is None else coords, named=coords is not None)
        minimize = actions.minimizes if minimize is None else bool(minimize)
        solver = guarded(actions.bind(labels, minimize))
        seen = reading.read_feedback(spec, feedback, solver, dim, roles)
        vectors, logged = WholeVectors(seen.marginalised), on_log_scale(seen.spec)
        if seen.feedback.kind in ("semi", "cascade") and vectors.exist and solver.width < count:
            vectors.require(seen.feedback.indices_of(np.arange(1)), error=ModelError)
        axes = cache(partial(reading.read_axes, seen.spec, solver.labels, dim))
        inputs = Inputs(seen.spec, solver, axes)
        objective = reading.read_objective(seen, solver, inputs, score, reward)
        vars(self).update(
            seen._asdict(),
            actions=actions,
            solver=solver,
            labels=solver.labels,
            dim=dim,
            axes=axes,
            inputs=inputs,
            vectors=vectors,
            logged=logged if logged.any() else None,
            reports=Reports(seen.feedback, solver, self.outcome_axes),
            objective=objective,
            compiled=Compiled(seen.spec, seen.marginalised, objective),
            _options=options,
        )
        try_on_prior(self)

    @property
    def components(self) -> tuple[Any, ...]:
        """The components' labels, in the order of `Decision.scores`."""
        return self.labels.values

    def explain(self) -> str:
        """Describe the problem as it was understood, and the engine that "auto" picks."""
        return explain(self)

    def __repr__(self) -> str:
        outcomes = ", ".join(self.spec.outcomes.names)
        return f"<Problem: {self.solver.describe()}; {self.feedback.kind} feedback on {outcomes}>"

    def plan(self, engine: str = "auto") -> Plan:
        """Return how `engine` would keep the posterior."""
        return self.compiled.plan(engine)

    def with_model(self, model: Any) -> Problem:
        """Return the same problem for another model with the same names."""
        return Problem(model, **self._options)

    def __deepcopy__(self, memo: Any) -> Problem:
        return self  # it never changes, and a copy would have to compile again

    def __reduce__(self) -> tuple[Any, ...]:
        # Machine code cannot travel, so the receiver builds the problem again.
        return _unpickle, (cloudpickle.dumps((self.spec.model, self._options)),)

    def outcome_axes(self, name: str) -> Axes:
        """Return the axes of what one component shows of an outcome, or of one seen whole."""
        axes = self.axes(name)
        if self.feedback.by_component[name] is None:
            return axes
        return axes.without(axes.dims.index(self.dim) if self.dim and self.dim in axes.dims else 0)

    def to_marginalised(self, indices: Any, values: Floats) -> Floats:
        """Put seen values on the scale of the marginalised model."""
        if self.logged is None:
            return values
        return np.log(values, out=values.copy(), where=self.logged[indices])


def require_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise ModelError(f"expected a ppbandits.Problem, not {type(problem).__name__}")


def _check_arguments(outcomes: tuple[str, ...], actions: Any, feedback: Any, minimize: Any) -> None:
    if not isinstance(actions, ActionSet):
        raise ModelError(f"actions must be an action set, such as TopM(3), not {actions!r}")
    if not callable(feedback) and feedback not in KINDS:
        raise ModelError(f"feedback={feedback!r} is unknown; use a function or one of {KINDS}")
    if minimize not in (None, True, False):
        raise ModelError(f"minimize must be True, False or None, not {minimize!r}")
    if not outcomes:
        raise ModelError("outcome must name at least one variable")


def _names(names: Any) -> tuple[str, ...]:
    return tuple(names) if isinstance(names, list | tuple | set) else (names,)


def _unpickle(payload: bytes) -> Problem:
    model, options = cloudpickle.loads(payload)
    return Problem(model, **options)
