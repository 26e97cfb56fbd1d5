"""The check that an action passes unless it comes straight from one of our own oracles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppbandits.actions.components import require_distinct_and_open
from ppbandits.actions.protocol import USUAL, Choice, Constraints, Solver
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import FLOAT, INT, Floats
from ppbandits.core.errors import ActionError, BanditError
from ppbandits.core.frozen import frozen
from ppbandits.jit import Stream


def is_built_in(part: Any) -> bool:
    """A user's subclass of one of our classes is not."""
    return type(part).__module__.startswith("ppbandits.")


def admit(solver: Solver, choice: Any, constraints: Constraints, source: str) -> Choice:
    """Return a private copy of `choice`, if it is an action of the set that is open."""
    try:
        choice = as_choice(solver, choice, constraints)
        solver.check(choice, constraints)
    except ActionError as error:
        raise ActionError(f"{source} gave a bad action: {error}") from None
    return choice


def as_choice(solver: Solver, choice: Any, constraints: Constraints) -> Choice:
    """Check what holds for every set, and what compiled code relies on."""
    choice = _numbers(solver, choice, 1, lowest=0)
    chosen = np.flatnonzero(choice) if solver.structure.points else choice
    require_distinct_and_open(solver.labels, chosen, constraints)
    if len(choice) > solver.width:
        raise ActionError(f"an action has at most {solver.width} components, not {len(choice)}")
    return choice


def as_rows(solver: Solver, choices: Any) -> Any:
    """Return choices as `Solver.solve_many` would. They need not be actions of the set."""
    if isinstance(choices, list | tuple) and not solver.structure.points:
        listed = [_numbers(solver, choice, 1, lowest=-1) for choice in choices]
        choices = np.full((len(listed), max(map(len, listed), default=0)), -1)
        for row, choice in zip(choices, listed, strict=True):
            row[: len(choice)] = choice
    rows = _numbers(solver, choices, 2, lowest=-1)
    if not solver.structure.points:
        if (rows[:, solver.width :] >= 0).any():
            raise ActionError(f"an action has at most {solver.width} components")
        ordered = np.sort(rows, axis=1)
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
            raise ActionError("an action lists a component twice; list it once")
    return rows


def _numbers(solver: Solver, given: Any, rank: int, lowest: int) -> Any:
    size = len(solver.labels)
    try:
        array = np.array(given, ndmin=1, order="C")
    except TypeError, ValueError:
        array = np.array(None)
    fits = array.ndim == rank and array.dtype.kind in ("biuf" if solver.structure.points else "iuf")
    if solver.structure.points:
        if fits and array.shape[-1] == size and np.isfinite(array).all():
            return array.astype(FLOAT, copy=False)
        wanted = f"a point of {size} finite numbers"
    else:
        if fits and ((array >= lowest) & (array < size) & (array == np.floor(array))).all():
            return array.astype(INT, copy=False)
        wanted = f"an array of component indices from 0 to {size - 1}"
    raise ActionError(f"{'each row' if rank == 2 else 'a choice'} must be {wanted}; got {given!r}")


def guarded(solver: Any) -> Solver:
    if not isinstance(solver, Solver):
        raise ActionError(f"an action set's bind must return a Solver, not {solver!r}")
    return solver if is_built_in(solver) else GuardedSolver(solver)


class GuardedSolver(Solver):
    """A user's solver, whose every answer is checked. Compiled code cannot, so it has no kernel."""

    def __init__(self, own: Solver) -> None:
        self.own, self._source = own, type(own).__name__
        for name in "labels", "minimize", "width":
            if not hasattr(own, name):
                raise ActionError(f"{self._source} must set the attribute {name!r}")
            setattr(self, name, getattr(own, name))
        self.structure = replace(own.structure, kind=Kind.GENERAL, compiled=False, radius=None)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "own"), name)

    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        answer = self.own.solve(scores.copy(), stream, constraints)
        return admit(self, answer, constraints, self._source)

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        if type(self.own).solve_many is Solver.solve_many:
            answers = [self.own.solve(row, stream, constraints) for row in scores.copy()]
        else:
            answers = self.own.solve_many(scores.copy(), stream, constraints)
        rows = self._admit_rows(answers, constraints)
        if len(rows) != len(scores):
            raise ActionError(f"{self._source} gave {len(rows)} actions for {len(scores)} rows")
        return rows

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        rows = self.own.enumerate(limit, constraints)
        return None if rows is None else self._admit_rows(rows, constraints)

    def _admit_rows(self, answers: Any, constraints: Constraints) -> Any:
        rows = as_rows(self, answers)[:, : self.width]
        rows = np.pad(rows, ((0, 0), (0, self.width - rows.shape[1])), constant_values=-1)
        for row in np.unique(rows, axis=0):
            admit(self, row if self.structure.points else row[row >= 0], constraints, self._source)
        return rows

    def parse(self, action: Any, constraints: Constraints = USUAL) -> Choice:
        try:
            choice = self.own.parse(action, constraints)
        except BanditError:
            raise
        except (LookupError, ValueError) as error:
            raise ActionError(f"{self._source} refuses the action {action!r}: {error}") from error
        return as_choice(self, choice, constraints)

    def name(self, choice: Choice) -> Any:
        action = self.own.name(choice.copy())
        return frozen(dict(action) if isinstance(action, Mapping) else action)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        return self.own.log_count(constraints)

    def describe(self) -> str:
        return self.own.describe()

    def identity(self) -> str:
        return self.own.identity()
