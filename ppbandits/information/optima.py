"""Draw the optimal action many times, in bounded memory, and group the equal ones."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ppbandits.actions.protocol import USUAL, Solver
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.core.errors import BanditError
from ppbandits.information.belief import Belief
from ppbandits.jit import kernel
from ppbandits.problem.objective import ActionValue

_MAX_CELLS = 100_000_000
_CELLS_BY_DEFAULT = 800_000
_FEWEST, _SAMPLED, _MOST = 1_000, 2_000, 50_000
_MOST_LISTED = 200  # components
_LOG_COUNTS: weakref.WeakKeyDictionary[Solver, float] = weakref.WeakKeyDictionary()


def require_draws(belief: Belief, draws: Any) -> None:
    most = max(_SAMPLED, _MAX_CELLS // max(belief.problem.solver.width, 10))
    if draws is not None and not (isinstance(draws, Integral) and 100 <= int(draws) <= most):
        raise BanditError(f"draws must be a whole number from 100 to {most:,}, not {draws!r}")


def cells_per_draw(belief: Belief) -> int:
    return max(len(belief.problem.labels), belief.problem.spec.theta.size)


def draws_are_quick(belief: Belief) -> bool:
    """Whether the oracle is compiled."""
    problem = belief.problem
    return problem.solver.structure.compiled and problem.objective.score is not None


def log_count(belief: Belief) -> float:
    """Return an upper bound on the log of the number of actions."""
    solver, constraints = belief.problem.solver, belief.context.constraints
    if constraints is not USUAL:
        # Counting a large graph's routes each round would take longer than drawing them.
        return np.inf if solver.structure.kind is Kind.ROUTE else solver.log_count(constraints)
    if solver not in _LOG_COUNTS:
        _LOG_COUNTS[solver] = solver.log_count()
    return _LOG_COUNTS[solver]


def has_one_action(belief: Belief) -> bool:
    """Whether A* is certain. Draws that all agree never show that."""
    return log_count(belief) <= 0 or (
        (rows := few_actions(belief, 1)) is not None and len(rows) == 1
    )


def few_actions(belief: Belief, limit: int) -> Any | None:
    """Return every open action, if there are at most `limit` and listing them is quick."""
    if len(belief.problem.labels) > _MOST_LISTED:
        return None
    return belief.problem.solver.enumerate(limit, belief.context.constraints)


def batches(belief: Belief, draws: int | None) -> Iterator[tuple[Floats, bool]]:
    """Yield rows of θ, and whether they are independent. By default, more where they are cheap."""
    require_draws(belief, draws)
    cells, quick = cells_per_draw(belief), draws_are_quick(belief)
    wanted, done = draws or _FEWEST, 0
    while done < wanted:
        look = belief.look(min(wanted - done, max(4, CELLS_AT_ONCE // cells)))
        yield look.flat, look.independent
        done += len(look.flat)
        if draws is None and quick:
            most = _MOST if look.independent else _SAMPLED
            wanted = min(max(_CELLS_BY_DEFAULT // cells, _FEWEST), most)


def rounded(belief: Belief, rows: Any) -> Any:
    """Round points to the set's grid, if it has one because its optima never repeat."""
    step = belief.problem.solver.structure.resolution
    return rows if step is None else np.round(rows / step) * step


def own_values(belief: Belief, thetas: Floats, rows: Any) -> Floats:
    """Return the value of each row's action under the same row of θ."""
    objective = belief.problem.objective
    if objective.reward is None:
        return _paired(objective.action_value, belief.scores(thetas), rows)
    optima, values = Optima.group(rows), np.empty(len(rows))
    groups = np.split(np.argsort(optima.which), optima.counts.cumsum()[:-1])
    for group in groups:
        values[group] = belief.values(thetas[group], rows[group[:1]])[:, 0]
    return values


@kernel
def _paired(action_value: ActionValue, scores: Floats, rows: Any) -> Floats:
    values = np.empty(len(rows))
    for row in range(len(rows)):
        values[row] = action_value.of(scores[row], rows[row])
    return values


@dataclass(frozen=True)
class Optima:
    """Draw `n` has the optimum `distinct[which[n]]`, which `counts[which[n]]` draws share."""

    distinct: Any
    which: Ints
    counts: Ints
    independent: bool

    @classmethod
    def draw(cls, belief: Belief, draws: int | None) -> Optima:
        parts, independent = [], True
        for thetas, fresh in batches(belief, draws):
            parts.append(rounded(belief, belief.best_many(thetas)))
            independent &= fresh
        return cls.group(np.concatenate(parts), independent)

    @classmethod
    def group(cls, rows: Any, independent: bool = True) -> Optima:
        if rows.dtype.kind == "i":  # a route's row is mostly padding
            rows = rows[:, : max(1, int((rows.max(axis=0) >= 0).sum()))]
        rows = np.ascontiguousarray(rows + 0)  # adding 0 turns -0.0 into 0.0
        keys = rows if rows.shape[1] == 1 else rows.view((np.void, rows[0].nbytes))
        _, first, which, counts = np.unique(keys.ravel(), True, True, True)
        return cls(rows[first], which, counts, independent)

    def __len__(self) -> int:
        return len(self.which)

    def thinned(self) -> Optima:
        """Skip draws until neighbours share an optimum no more often than distant draws do."""
        if self.independent:
            return self

        def matches(lag: int) -> int:
            return int((self.which == np.roll(self.which, lag)).sum())

        usual, lag = matches(len(self) // 3), 1
        noise = np.sqrt(2 * usual * (1 - usual / len(self)) + 1)
        while matches(lag) > usual + 3 * noise and len(self) // lag > 100:
            lag += 1 + lag // 2
        return self if lag == 1 else self.group(self.distinct[self.which[::lag]], False)
