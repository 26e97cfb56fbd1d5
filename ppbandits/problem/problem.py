"""A bandit problem: a model of one round, what an action is, and what is seen."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from ppbandits.actions import Arms
from ppbandits.actions.gate import guarded
from ppbandits.actions.protocol import ActionSet
from ppbandits.core.arrays import Floats
from ppbandits.core.axes import Axes
from ppbandits.core.errors import ModelError
from ppbandits.core.labels import Labels
from ppbandits.inference.choice import ENGINES, choose_plan
from ppbandits.inference.protocol import Engine, Plan
from ppbandits.jit import Stream
from ppbandits.model import marginalisation
from ppbandits.model.analysis.rewards import same_mean
from ppbandits.model.components import component_dim, component_indices, same_labels
from ppbandits.model.density.likelihood import RowLikelihood
from ppbandits.model.forward import Sampler, prior_sampler
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.outcomes import OutcomeSource
from ppbandits.model.roles import ACTION_DATA, read_model, require_names
from ppbandits.model.support import bounds, read_support
from ppbandits.model.whole_vectors import WholeVectors
from ppbandits.problem.cascade import PricedCascade
from ppbandits.problem.explanation import explain
from ppbandits.problem.feedback import KINDS, Feedback
from ppbandits.problem.inputs import Inputs
from ppbandits.problem.objective import Objective
from ppbandits.problem.reports import Reports
from ppbandits.problem.trial import try_on_prior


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
        self.actions = Arms() if actions is None else actions
        if not isinstance(self.actions, ActionSet):
            raise ModelError(f"actions must be an action set, such as TopM(3), not {actions!r}")
        if not callable(feedback) and feedback not in KINDS:
            raise ModelError(f"feedback={feedback!r} is unknown; use a function or one of {KINDS}")
        if minimize not in (None, True, False):
            raise ModelError(f"minimize must be True, False or None, not {minimize!r}")
        roles = _names(outcome), _names(context), _names(per_round)
        if not roles[0]:
            raise ModelError("outcome must name at least one variable")
        self.spec = read_model(model, *roles)
        self._options: dict[str, Any] = {
            "outcome": roles[0], "actions": self.actions, "feedback": feedback, "score": score,
            "reward": reward, "context": roles[1], "per_round": roles[2], "minimize": minimize,
        }  # fmt: skip
        score, reward = self._default_payoffs(score, reward)
        count, self.dim = self._find_components(score)
        if score is None and minimize is None and self.actions.minimizes:
            raise ModelError(
                f"{type(self.actions).__name__} minimises, but a reward is a gain. Pass "
                f"minimize=True if {reward!r} is a cost, or minimize=False to maximise it"
            )
        coords = self.spec.model.coords[self.dim] if self.dim else None
        labels = Labels(range(count) if coords is None else coords, named=coords is not None)
        minimize = self.actions.minimizes if minimize is None else bool(minimize)
        self.solver = guarded(self.actions.bind(labels, minimize))
        self.labels = self.solver.labels
        self._axes: dict[str, Axes] = {}
        self._set_up_feedback(feedback, roles)
        self.inputs = Inputs(self.spec, self.solver, self.axes)
        self.objective = self._objective(score, reward)
        self._plans: dict[str, Plan] = {}
        try_on_prior(self)

    def _objective(self, score: str | None, reward: str | None) -> Objective:
        spec, cascade = self.spec, self.feedback.kind == "cascade"
        if cascade and score and not reward and score not in spec.outcomes.names:
            is_chance = same_mean(spec, spec.model[score], spec.outcomes.variables[0])
            if not is_chance and self.solver.width > 1:
                return Objective(self.solver, self.inputs, None, PricedCascade(spec, score), True)
            cascade = is_chance
        payoffs = [Payoff(spec, name) if name else None for name in (score, reward)]
        return Objective(self.solver, self.inputs, payoffs[0], payoffs[1], cascade)

    @property
    def components(self) -> tuple[Any, ...]:
        """The components' labels, in the order of `Decision.scores`."""
        return self.labels.values

    def axes(self, name: str) -> Axes:
        if name not in self._axes:
            model = self.spec.model
            shape = self.spec.shape_of(model[name])
            dims = tuple(model.named_vars_to_dims.get(name) or [None] * len(shape))
            labels = tuple(map(self._labels_of, dims))
            self._axes[name] = Axes(name, shape, dims, labels, self.labels)
        return self._axes[name]

    def _labels_of(self, dim: str | None) -> Labels | None:
        if dim and dim == self.dim:
            return self.labels
        coords = self.spec.model.coords.get(dim) or ()
        return Labels(coords) if 0 < len(set(coords)) == len(coords) else None

    def explain(self) -> str:
        """Describe the problem as it was understood, and the engine that "auto" picks."""
        return explain(self)

    def __repr__(self) -> str:
        outcomes = ", ".join(self.spec.outcomes.names)
        return f"<Problem: {self.solver.describe()}; {self.feedback.kind} feedback on {outcomes}>"

    def plan(self, engine: str = "auto") -> Plan:
        if engine not in ENGINES:
            raise ModelError(f"engine={engine!r} is unknown; choose from {', '.join(ENGINES)}")
        if engine not in self._plans:
            scores = None if self.objective.score is None else self._scores
            self._plans[engine] = choose_plan(self.marginalised, engine, scores)
        return self._plans[engine]

    def _scores(self, thetas: Floats, inputs: Floats) -> Floats:
        return self.objective.scores(thetas, self.inputs.blank._replace(inputs=inputs))

    def draw_prior(self, count: int, stream: Stream) -> Floats:
        """Return `count` rows of θ from the prior."""
        if self.plan().name == "conjugate":
            return self._exact_prior.look(count, stream).flat[:count]
        if self.spec.prior_is_forward:
            return self._forward_prior(stream.generator, np.empty((count, 0)))
        return self.plan().start(stream).draw_many(count)

    def with_model(self, model: Any) -> Problem:
        """Return the same problem for another model with the same names."""
        return Problem(model, **self._options)

    def __deepcopy__(self, memo: Any) -> Problem:
        return self  # it never changes, and a copy would have to compile again

    def __reduce__(self) -> tuple[Any, ...]:
        # Machine code cannot travel, so the receiver builds the problem again.
        return _unpickle, (cloudpickle.dumps((self.spec.model, self._options)),)

    @cached_property
    def discrete_bounds(self) -> dict[str, tuple[Floats, ...]]:
        """The flat bounds of each whole-number variable of θ, which a model may use as an index."""
        theta = self.spec.theta
        return {
            variable.name: tuple(
                np.broadcast_to(end, theta.shapes[variable.name]).ravel()
                for end in bounds(self.spec, variable)
            )
            for variable in theta.variables
            if not variable.dtype.startswith("float")
        }

    @cached_property
    def likelihood(self) -> RowLikelihood:
        return RowLikelihood(self.marginalised)

    @cached_property
    def outcome_source(self) -> OutcomeSource:
        return OutcomeSource(self.spec)

    @cached_property
    def _exact_prior(self) -> Engine:
        return self.plan().start(Stream.seeded(0))

    @cached_property
    def _forward_prior(self) -> Sampler:
        return prior_sampler(self.spec)

    def _default_payoffs(
        self, score: str | None, reward: str | None
    ) -> tuple[str | None, str | None]:
        spec = self.spec
        for role, name in ("score", score), ("reward", reward):
            require_names(role, [] if name is None else [name], spec.model.named_vars, "a variable")
        if reward is not None and (shape := spec.shape_of(spec.model[reward])) not in ((), (1,)):
            raise ModelError(f"reward={reward!r} must be a scalar, but it has the shape {shape}")
        if score is not None or reward is not None:
            return score, reward
        if len(spec.outcomes.names) > 1:
            raise ModelError("with several outcomes, say what to optimise with score= or reward=")
        (name,) = spec.outcomes.names
        if spec.shapes[name] == () and set(ACTION_DATA) & set(spec.inputs.names):
            return None, name
        return name, None

    def _find_components(self, score: str | None) -> tuple[int, str | None]:
        spec = self.spec
        names = [*([score] if score else []), *(n for n in ACTION_DATA if n in spec.inputs.names)]
        if not names:
            raise ModelError(
                'the reward cannot depend on the action: add pm.Data("action") to the model, '
                "or pass score="
            )
        shapes = {name: spec.shape_of(spec.model[name]) for name in names}
        for name, shape in shapes.items():
            if len(shape) != 1 or not shape[0]:
                raise ModelError(
                    f"{name!r} has the shape {shape}, but a score, like the action data, must be "
                    "a vector with one entry for each component. Name such a vector with score="
                )
            if shape != shapes[names[0]]:
                raise ModelError(
                    f"{names[0]!r} has the length {shapes[names[0]][0]}, but {name!r} has "
                    f"{shape[0]}; both need one entry for each component"
                )
        (count,) = shapes[names[0]]
        named = [*(spec.model[name] for name in names), *spec.outcomes.variables]
        dim = component_dim(spec, named, count)
        for name in names if dim else ():
            # Written down, it outlives a truth that cuts the path along which it was inherited.
            (own,) = spec.model.named_vars_to_dims.setdefault(name, (dim,))
            same_labels(spec, dim, own)
        return count, dim

    def _set_up_feedback(self, kind: Any, roles: tuple[tuple[str, ...], ...]) -> None:
        count, outcomes = len(self.labels), self.spec.outcomes
        indices = {
            name: component_indices(self.spec, name, self.dim, count) for name in outcomes.names
        }
        whole = all(own is None for own in indices.values())
        if whole and not set(ACTION_DATA) & set(self.spec.inputs.names):
            for name, shape in outcomes.shapes.items():
                if shape and kind != "full":
                    raise ModelError(
                        f"the score has the length {count}, but the outcome {name!r} has the shape "
                        f"{shape}. Give both one entry for each component, or, if the outcome is "
                        'seen whole whatever the action, pass feedback="full"'
                    )
        if kind == "sum" and (whole or self.solver.structure.single):
            kind = "semi"  # the outcome is already the total
        if kind == "sum":
            if len(indices) > 1 or outcomes.size != count:
                raise ModelError('feedback="sum" needs one outcome, with one entry per component')
            binary = self.solver.structure.span == (0, 1) and not self.solver.structure.fractional
            self.spec = marginalisation.with_action_data(self.spec, count)
        self.marginalised = self.spec
        if kind == "sum" or self.spec.shocks.size:
            self.marginalised = marginalisation.without_shocks(read_model(self.spec.model, *roles))
        if kind == "sum":
            self.marginalised = marginalisation.summed(
                self.marginalised, outcomes.variables[0], binary
            )
        assert all(
            getattr(self.marginalised, role).names == getattr(self.spec, role).names
            for role in ("theta", "inputs")
        )
        self.vectors = WholeVectors(self.marginalised)
        logged = marginalisation.logged_indices(self.spec)
        self.logged = logged if logged.any() else None
        support = read_support(self.marginalised if kind == "sum" else self.spec)
        self.feedback = Feedback(kind, self.solver, outcomes, indices, support)
        self.reports = Reports(self.feedback, self.solver, self.outcome_axes)
        if kind in ("semi", "cascade") and self.vectors.exist and self.solver.width < count:
            self.vectors.require(self.feedback.indices_of(np.arange(1)), error=ModelError)

    def outcome_axes(self, name: str) -> Axes:
        """Return the axes of what one component shows of an outcome, or of one seen whole."""
        axes = self.axes(name)
        if self.feedback.by_component[name] is None:
            return axes
        return axes.without(axes.dims.index(self.dim) if self.dim and self.dim in axes.dims else 0)

    def to_marginalised(self, indices: Any, values: Floats) -> Floats:
        """Put seen values on the scale of the engine's world."""
        if self.logged is None:
            return values
        return np.log(values, out=values.copy(), where=self.logged[indices])


def require_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise ModelError(f"expected a ppbandits.Problem, not {type(problem).__name__}")


def _names(names: Any) -> tuple[str, ...]:
    return tuple(names) if isinstance(names, list | tuple | set) else (names,)


def _unpickle(payload: bytes) -> Problem:
    model, options = cloudpickle.loads(payload)
    return Problem(model, **options)
