"""A posterior as a policy or a measure meets it: in one round, through the problem's oracle."""

from typing import Any

import numpy as np

from ppbandits.actions import gate
from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import FLOAT, Floats
from ppbandits.core.checks import require_count, require_room
from ppbandits.core.errors import ModelError
from ppbandits.inference.protocol import Draws, Engine
from ppbandits.jit import Stream
from ppbandits.problem.inputs import Context
from ppbandits.problem.problem import Problem


class Belief:
    """All that a policy may know. The interface is provisional.

    Attributes
    ----------
    rounds
        How many rounds came before this one, with those that a log's totals stand for.
    stream
        The only source of randomness; `stream.generator` is a NumPy generator.
    sample_means
        Pulls and total scores, if the policy sets `sample_means_cap`.
    looking
        Whether this is a look, which must leave later choices as they would have been.
    """

    __slots__ = (
        "_engine",
        "context",
        "looking",
        "problem",
        "rounds",
        "sample_means",
        "stream",
    )

    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        context: Context,
        stream: Stream,
        rounds: int = 0,
        sample_means: Any = None,
        looking: bool = True,
    ) -> None:
        self.problem, self._engine, self.context = problem, engine, context
        self.stream = stream
        self.rounds, self.sample_means, self.looking = rounds, sample_means, looking

    def __deepcopy__(self, memo: Any) -> Belief:
        return self  # a policy may keep one, but the engine is not the policy's state

    @property
    def exact(self) -> bool:
        """Whether draws come from a closed form, and so are cheap."""
        return self._engine.exact

    def draw(self) -> Floats:
        """Return one θ from the posterior."""
        return self.draws(1)[0] if self.looking else self._engine.draw()

    def draws(self, count: int) -> Floats:
        """Return `count` rows of θ, as good as independent if this is not a look."""
        return self.look(count).flat[:count] if self.looking else self._engine.draw_many(count)

    def look(self, count: int) -> Draws:
        """Return at least `count` draws, in chains. Cheaper than `draws` on a sampled engine."""
        return self._engine.look(count, self.stream)

    def quantiles(self, levels: Floats) -> Floats | None:
        """Return θ's quantiles as `(level, entry)`, or None unless its entries are independent."""
        return self._engine.quantiles(levels)

    def marginals(self, levels: Floats) -> Floats | None:
        """Return the same as `quantiles`, but also where the entries depend on each other."""
        return self._engine.marginals(levels)

    def mean(self) -> Floats | None:
        """Return θ's mean, if the engine has it in closed form."""
        return self._engine.mean()

    def scores(self, thetas: Floats) -> Floats:
        """Return each component's mean score under each row of θ."""
        return self.problem.objective.scores(thetas, self.context)

    def solve(self, scores: Floats) -> Choice:
        """Return the oracle's answer for one vector of scores."""
        return self.problem.objective.solve(scores, self.stream, self.context)

    def best(self, theta: Floats) -> tuple[Floats | None, Choice]:
        """Return the scores under `theta`, if the problem has any, and the best action."""
        return self.problem.objective.best(theta, self.stream, self.context)

    def best_many(self, thetas: Floats) -> Any:
        """Return the best action under each row of θ, as `Solver.solve_many` does."""
        return self.problem.objective.best_many(thetas, self.stream, self.context)

    def values(self, thetas: Floats, choices: Any) -> Floats:
        """Return each action's mean reward, or negated cost, as `(theta, choice)`."""
        return self.problem.objective.values(thetas, choices, self.context)

    def admit(self, pick: Any, source: str) -> tuple[Floats | None, Choice]:
        """Return a private copy of a policy's pick, if it can be played in this round."""
        if not isinstance(pick, tuple | list) or len(pick) != 2:
            raise ModelError(f"{source} must return a pair (scores or None, choice), not {pick!r}")
        scores, choice = pick
        if scores is not None:
            scores = self._one_each(scores, f"the scores that {source} returns")
        return scores, gate.admit(self.problem.solver, choice, self.context.constraints, source)

    def _one_each(self, scores: Any, what: str) -> Floats:
        scores, size = _floats(scores, what), len(self.problem.labels)
        if scores.shape != (size,):
            raise ModelError(
                f"{what} have the shape {scores.shape}; give one for each of the {size} components"
            )
        return scores


class CheckedBelief(Belief):
    """What a user's policy gets. Compiled code trusts its arguments, so they are checked here."""

    __slots__ = ()

    def draws(self, count: int) -> Floats:
        return super().draws(self._count(count))

    def look(self, count: int) -> Draws:
        return super().look(self._count(count))

    def quantiles(self, levels: Floats) -> Floats | None:
        return super().quantiles(_levels(levels))

    def marginals(self, levels: Floats) -> Floats | None:
        return super().marginals(_levels(levels))

    def scores(self, thetas: Floats) -> Floats:
        return super().scores(self._thetas(thetas, 2))

    def solve(self, scores: Floats) -> Choice:
        scores, solver = self._one_each(scores, "the scores for solve"), self.problem.solver
        usable = np.isfinite(scores)
        if solver.structure.compiled:  # a kernel takes the worst score to mean closed
            usable |= scores == (np.inf if solver.minimize else -np.inf)
        for index in np.flatnonzero(~usable)[:1]:
            raise ModelError(
                f"solve got the score {scores[index]} for {solver.labels[index]!r}; "
                "give a finite number"
            )
        return super().solve(scores)

    def best(self, theta: Floats) -> tuple[Floats | None, Choice]:
        return super().best(self._thetas(theta, 1))

    def best_many(self, thetas: Floats) -> Any:
        return super().best_many(self._thetas(thetas, 2))

    def values(self, thetas: Floats, choices: Any) -> Floats:
        thetas, rows = self._thetas(thetas, 2), gate.as_rows(self.problem.solver, choices)
        for row in rows if self.problem.inputs.action_is_index else ():
            self.problem.inputs.with_action(self.context.inputs, row)
        return super().values(thetas, rows)

    def _count(self, count: Any) -> int:
        require_count("the number of draws", count, ModelError)
        require_room(int(count) * self.problem.spec.theta.size, "the draws")
        return int(count)

    def _thetas(self, given: Any, rank: int) -> Floats:
        theta, layout = _floats(given, "θ"), self.problem.spec.theta
        if theta.ndim != rank or theta.shape[-1] != layout.size or (rank == 2 and not len(theta)):
            wanted = "one θ, as draw()" if rank == 1 else "rows of θ, as draws(count)"
            raise ModelError(f"expected {wanted} returns, not an array of the shape {theta.shape}")
        for name, (low, high) in self.problem.compiled.discrete_bounds.items():
            entries = theta[..., layout.slices[name]]
            if not ((entries >= low) & (entries <= high) & np.isfinite(entries)).all():
                raise ModelError(f"θ gives {name!r} a value that its prior rules out")
        return theta


def _floats(given: Any, what: str) -> Floats:
    try:
        return np.array(given, dtype=FLOAT, order="C")
    except TypeError, ValueError:
        raise ModelError(f"{what} must be an array of numbers, not {given!r}") from None


def _levels(given: Any) -> Floats:
    levels = _floats(given, "the levels")
    if levels.ndim != 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise ModelError(f"the levels must be a vector of numbers from 0 to 1, not {given!r}")
    return levels
