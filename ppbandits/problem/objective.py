"""From θ to the best action, and to the value of any action. A value is always maximised."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ppbandits.actions.components import KernelSolver
from ppbandits.actions.protocol import USUAL, Choice, Solver
from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.core.errors import ModelError
from ppbandits.jit import Stream, Struct, VectorFunction, kernel, pinned, struct
from ppbandits.model.mean.payoff import Payoff
from ppbandits.problem.cascade import PricedCascade, best_rankings, cascade_totals
from ppbandits.problem.inputs import ActionData, Context, Inputs

MAX_SEARCHED = 100_000
_NO_SCORES = "a cascade with prices has none that an oracle can use, so compare whole actions"


@struct
class ActionValue(Struct):
    """An action set's value of the scores, negated where they are costs."""

    sign: float
    points: bool
    cascade: bool

    @kernel
    def of(self, scores: Floats, choice: Any) -> float:
        """`choice` may be padded with -1."""
        total = 0.0
        for place in range(len(choice)):
            if self.points:
                total += choice[place] * scores[place] if choice[place] else 0.0
            elif choice[place] >= 0:
                score = scores[int(choice[place])]
                total += score * (1 - total) if self.cascade else score
        return self.sign * total

    @kernel
    def table(self, scores: Floats, choices: Any) -> Floats:
        values = np.empty((len(scores), len(choices)))
        for row in range(len(scores)):
            for column in range(len(choices)):
                values[row, column] = self.of(scores[row], choices[column])
        return values


class Objective:
    """`choices` are rows as `Solver.solve_many` returns them, and `thetas` are rows of θ."""

    def __init__(
        self,
        solver: Solver,
        inputs: Inputs,
        score: Payoff | None,
        reward: Payoff | None,
        cascade: bool,
    ) -> None:
        self.solver, self.score, self.reward, self._inputs = solver, score, reward, inputs
        payoff = reward or score
        assert payoff is not None
        self.payoff = payoff
        self.action_value = ActionValue(
            -1.0 if solver.minimize else 1.0, solver.structure.points, cascade
        )
        # Beside a score, `minimize` speaks of the score, and the reward is maximised.
        self.reward_sign = self.action_value.sign if score is None else 1.0
        self.priced = reward if isinstance(reward, PricedCascade) else None
        self.searches_all = score is None and not (self.priced and solver.structure.is_ranking)
        # What must hold in a context before an action is called its best, if anything.
        self.require: Callable[[Context], None] | None = None
        self.choice_type = FLOAT if solver.structure.points else INT
        # A cascade's value is a sum after a change of scale, which a ranking does not notice.
        self.rescales = cascade and reward is None and not solver.structure.ranks

    @property
    def given(self) -> tuple[Payoff | None, Payoff | None]:
        """The score and the reward as the user named them, which is what identifies a problem."""
        return (self.priced, None) if self.priced else (self.score, self.reward)

    @cached_property
    def _value_kernel(self) -> Callable[..., float]:
        examples = np.empty(0), np.empty(0, self.choice_type)
        return partial(pinned(ActionValue.of, self.action_value, *examples), self.action_value)

    def value_of(self, scores: Floats, choice: Choice) -> float:
        contiguous = np.ascontiguousarray
        return self._value_kernel(contiguous(scores, FLOAT), contiguous(choice, self.choice_type))

    def scores(self, thetas: Floats, context: Context) -> Floats:
        if self.score is None:
            remedy = _NO_SCORES if self.priced else "pass score= to Problem"
            raise ModelError(f"this needs a score for each component; {remedy}")
        scores = np.empty((len(thetas), self.score.size))
        self._fill(thetas.reshape(-1), context.inputs, scores.reshape(-1))
        return scores

    @cached_property
    def _score_kernel(self) -> Callable[..., int]:
        assert self.score is not None
        return partial(pinned(_fill_scores, self.score.mean, *[np.empty(0)] * 3), self.score.mean)

    def _fill(self, thetas: Floats, inputs: Floats, scores: Floats) -> None:
        invalid = self._score_kernel(np.ascontiguousarray(thetas, FLOAT), inputs, scores)
        if invalid >= 0:
            assert self.score is not None
            raise ModelError(
                f"the score {self.score.name!r} of {self.solver.labels[invalid]!r} is NaN or "
                "infinite under a draw of θ. Narrow the prior, or keep the score finite"
            )

    def solve(self, scores: Floats, stream: Stream, context: Context) -> Choice:
        if self.require is not None:
            self.require(context)
        if self.priced:
            raise ModelError(f"solve needs a score for each component; {_NO_SCORES}")
        return self.solver.solve(
            _additive(scores) if self.rescales else scores, stream, context.constraints
        )

    def best(self, theta: Floats, stream: Stream, context: Context) -> tuple[Floats | None, Choice]:
        if self.score is None:
            return None, self.unpadded(self.best_many(theta[None], stream, context)[0])
        scores = np.empty(self.score.size)
        if context.constraints.available is None and (at_once := self._at_once) is not None:
            choice = np.empty(self.solver.width, INT)
            count = at_once(
                np.ascontiguousarray(theta, FLOAT), context.inputs, stream, scores, choice
            )
            if count >= 0:  # otherwise the steps below name the fault
                return scores, choice if count == len(choice) else choice[:count]
        self._fill(theta, context.inputs, scores)
        return scores, self.solve(scores, stream, context)

    @cached_property
    def _at_once(self) -> Callable[..., int] | None:
        """`score_and_solve`, where nothing has to happen between its two steps."""
        if self.score is None or self.reward or self.rescales or self.solver.kernel is None:
            return None
        parts, numbers = (self.score.mean, self.solver.kernel), np.empty(0)
        examples = numbers, numbers, Stream.seeded(0), numbers, np.empty(0, INT)
        return partial(pinned(score_and_solve, *parts, *examples), *parts)

    def solve_many(self, scores: Floats, stream: Stream, context: Context) -> Any:
        if self.require is not None:
            self.require(context)
        scores = _additive(scores) if self.rescales else scores
        return self.solver.solve_many(scores, stream, context.constraints)

    def best_many(self, thetas: Floats, stream: Stream, context: Context) -> Any:
        if self.score is not None:
            return self.solve_many(self.scores(thetas, context), stream, context)
        if self.priced and (solver := self.solver).structure.is_ranking:
            scores, chances = self._cascade_parts(thetas, context)
            cast(KernelSolver, solver).kernel_for(context.constraints)  # refuses too few open items
            items = solver.open_components(context.constraints)
            return best_rankings(self.reward_sign * scores, chances, items, solver.width, stream)
        choices = self.candidates(context)
        step = max(1, CELLS_AT_ONCE // len(choices))
        winners = [
            random_argmax(self.values(thetas[at : at + step], choices, context), stream)
            for at in range(0, len(thetas), step)
        ]
        return choices[np.concatenate(winners)]

    def values(self, thetas: Floats, choices: Any, context: Context) -> Floats:
        """Return the mean value of each choice under each θ, as `(theta, choice)`."""
        if self.reward is None:
            return self.action_value.table(self.scores(thetas, context), choices)
        if self.priced:
            return self.reward_sign * cascade_totals(*self._cascade_parts(thetas, context), choices)
        values = self.rewards(thetas, choices, context)
        if not np.isfinite(values).all():
            raise ModelError(
                f"the reward {self.reward.name!r} is NaN or infinite under a draw of θ"
            )
        return values

    def rewards(self, thetas: Floats, choices: Any, context: Context) -> Floats:
        """Return `values` for a problem with a reward, finite or not."""
        assert self.reward is not None
        data = self._inputs.action_data
        values = _rewards(self.reward.mean, data, thetas, choices, context.inputs.copy())
        return values if self.reward_sign > 0 else -values

    def _cascade_parts(self, thetas: Floats, context: Context) -> tuple[Floats, Floats]:
        assert self.priced is not None
        if self.require is not None:
            self.require(context)
        return self.priced.parts(np.ascontiguousarray(thetas, FLOAT), context.inputs)

    def candidates(self, context: Context) -> Any:
        """Return every action that is open, for a problem with a reward but no score."""
        plain = context.constraints.available is None and not self.solver.structure.context_names
        return self._all_candidates if plain else self._list(context)

    @cached_property
    def _all_candidates(self) -> Any:
        return self._list(Context(np.empty(0), USUAL))

    def _list(self, context: Context) -> Any:
        choices = self.solver.enumerate(MAX_SEARCHED, context.constraints)
        if choices is None:
            remedy = "Use Thompson on a Ranking" if self.priced else "Pass score= too"
            raise ModelError(
                f"with no score for an oracle, every action must be tried, and "
                f"{self.solver.describe()} has "
                f"more than {MAX_SEARCHED:,} or cannot be listed. {remedy}"
            )
        return choices

    def unpadded(self, row: Any) -> Choice:
        return row.copy() if self.solver.structure.points else row[row >= 0]


def _additive(chances: Floats) -> Floats:
    # An index policy's scores pass 1, and must keep their order there.
    return -np.log1p(-np.minimum(chances, 1 - 1e-16)) + 40 * np.maximum(chances - 1, 0)


@kernel
def random_argmax(values: Floats, stream: Stream) -> Any:
    """Return each row's best column, sharing ties up to rounding evenly."""
    winners = np.empty(len(values), np.int64)
    for row in range(len(values)):
        best, ties = -np.inf, 0
        for value in values[row]:
            best = max(best, value)
        for column, value in enumerate(values[row]):
            if value >= best - 1e-12 * abs(best):
                ties += 1
                if ties == 1 or stream.generator.random() * ties < 1:
                    winners[row] = column
    return winners


@kernel
def first_not_finite(scores: Floats) -> int:
    for index in range(len(scores)):
        if not abs(scores[index]) < np.inf:
            return index
    return -1


@kernel
def solve_finite(oracle: Any, scores: Floats, stream: Stream, out: Ints) -> int:
    """Return the length of the choice written to `out`, or -1 if there is none."""
    return -1 if first_not_finite(scores) >= 0 else oracle.solve(scores, stream, out)


@kernel
def score_and_solve(
    function: VectorFunction,
    oracle: Any,
    theta: Floats,
    inputs: Floats,
    stream: Stream,
    scores: Floats,
    out: Ints,
) -> int:
    function.into(theta, inputs, scores)
    return solve_finite(oracle, scores, stream, out)


@kernel
def _fill_scores(function: VectorFunction, thetas: Floats, inputs: Floats, scores: Floats) -> int:
    """Fill one row or many, end to end. Return a component whose score is not finite, or -1."""
    rows = len(scores) // function.size
    size = len(thetas) // max(rows, 1)
    for row in range(rows):
        own = scores[row * function.size : (row + 1) * function.size]
        function.into(thetas[row * size : (row + 1) * size], inputs, own)
        invalid = first_not_finite(own)
        if invalid >= 0:
            return invalid
    return -1


@kernel
def _rewards(
    function: VectorFunction, data: ActionData, thetas: Floats, choices: Any, inputs: Floats
) -> Floats:
    values = np.empty((len(thetas), len(choices)))
    for column in range(len(choices)):
        data.write(choices[column], inputs)
        for row in range(len(thetas)):
            function.into(thetas[row], inputs, values[row, column:])
    return values
