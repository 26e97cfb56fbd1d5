"""Hold a log's rounds to the action set, whole or as far as they were seen."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.actions.protocol import USUAL, Constraints, Solver
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError, BanditError
from ppbandits.io.logs.cells import Cells
from ppbandits.jit import Stream
from ppbandits.model.functions import depends_on
from ppbandits.model.roles import ACTION_DATA
from ppbandits.problem.problem import Problem


def outcomes_read(problem: Problem, *names: str) -> bool:
    """Whether the likelihood depends on these inputs. A reward alone may read the action."""
    spec = problem.marginalised
    return depends_on(
        spec.outcomes.variables, [data for data in spec.inputs.variables if data.name in names]
    )


def needs_whole_action(problem: Problem) -> bool:
    """Whether what a round did not show of its action could change the meaning of the rest."""
    return outcomes_read(problem, "action") or (
        outcomes_read(problem, "position") and not problem.feedback.shows_components
    )


class Gate:
    """Checks each distinct action once, and names the row of one that fails."""

    def __init__(self, problem: Problem, cells: Cells) -> None:
        self._problem, self._solver, self._cells = problem, problem.solver, cells
        # The context that the set itself reads: a route's ends, if the log gives them.
        self._context: dict[str, tuple[Ints, list[Any]]] = {}
        for name in self._solver.structure.context_names:
            if (column := cells.find(name)) is not None:
                self._context[name] = cells.convert(column, lambda cell: cell)

    def check_inputs(self, inputs: Floats, lines: Ints, whole: bool) -> None:
        """Check the actions that these lines of `inputs` hold for the model."""
        slices = self._problem.spec.inputs.slices
        data = {name: inputs[lines, slices[name]] for name in ACTION_DATA if name in slices}
        ends = [places[lines] for places, _ in self._context.values()]
        keys = np.column_stack([*data.values(), *ends])
        rows = np.ascontiguousarray(keys).view(f"V{keys.itemsize * keys.shape[1]}").ravel()
        for at in np.sort(np.unique(rows, return_index=True)[1]).tolist():
            try:
                self._check_data({name: data[name][at] for name in data}, lines[at], whole)
            except BanditError as error:
                self._refuse(lines[at], error)

    def check_parts(self, lines: Ints, groups: Ints, components: Ints, remedy: str) -> None:
        """Check that the components in each group could have been played together."""
        passed = set()
        for line, part in _parts(lines, groups, components):
            key = frozenset(part), len(part), *(at[line] for at, _ in self._context.values())
            if key not in passed:
                try:
                    self._check_part(part, line)
                except BanditError as error:
                    self._refuse(line, f"{error}. {remedy}")
                passed.add(key)

    def _refuse(self, line: int, reason: Any) -> None:
        self._cells.refuse(line, None, f"its round is no action of this problem: {reason}")

    def _check_data(self, data: dict[str, Floats], line: int, whole: bool) -> None:
        if self._solver.structure.points:
            self._solver.parse(data["action"], self._constraints(line))
            return
        action, position = data.get("action"), data.get("position")
        if action is not None and ((action != 0) & (action != 1)).any():
            raise ActionError("its 'action' entries must be 0 or 1")
        choice = np.flatnonzero(action if position is None else position >= 0)  # type: ignore[arg-type]
        if position is not None:
            if action is not None and (action != (position >= 0)).any():
                raise ActionError("its 'action' and 'position' entries name other components")
            choice = choice[np.argsort(position[choice])]
            places, end = position[choice], len(choice) if whole else self._solver.width
            if position.min() < -1 or (places >= end).any() or (np.diff(places) == 0).any():
                raise ActionError(
                    "its positions must differ, and run from 0 with no gap (-1 if not played)"
                )
        if whole:
            self._check_whole(choice.tolist(), line, in_order=position is not None)
        else:
            self._check_part(choice.tolist(), line)

    def _check_whole(self, choice: list[int], line: int, in_order: bool = False) -> None:
        solver, constraints = self._solver, self._constraints(line)
        if solver.structure.single and len(choice) != 1:
            raise ActionError(f"an action is one component, not {len(choice)}")
        choice, constraints = solver.arrange(choice, constraints, in_order)
        if solver.structure.context_names and not constraints.context:
            return  # a set of the user's own, whose context a history does not keep
        # A log does not say what was closed, and a matching need only be the largest that is open.
        played = np.zeros(len(solver.labels), dtype=bool)
        played[choice] = True
        constraints = Constraints(constraints.context, played)
        try:
            solver.parse(solver.name(np.array(choice, dtype=np.int64)), constraints)
        except ActionError:
            if in_order or not _is_action_in_some_order(solver, constraints):
                raise

    def _check_part(self, part: list[int], line: int) -> None:
        solver, constraints = self._solver, self._constraints(line)
        structure = solver.structure
        if len(set(part)) < len(part):
            twice = next(index for index in part if part.count(index) > 1)
            raise ActionError(f"it lists {solver.labels[twice]!r} twice")
        if len(part) > solver.width:
            raise ActionError(f"it lists {len(part)} components, and the most is {solver.width}")
        if structure.kind is Kind.BLACK_BOX or structure.fractional or structure.span != (0, 1):
            return  # no scores single out the actions that hold the most of a part
        if not solver.structure.points:
            with suppress(ActionError):
                self._check_whole(part, line)
                return
        solver.check_part(part)
        if solver.structure.context_names and not constraints.context:
            return
        # If any action holds all of the part, so does the best one when only the part pays.
        scores = np.zeros(len(solver.labels))
        scores[part] = -1.0 if solver.minimize else 1.0
        try:
            best = solver.solve(scores, Stream.seeded(0), constraints)
        except ActionError:
            return  # a cycle pays, and the question is as hard as a longest path
        if not set(part) <= set(self._problem.feedback.chosen(best).tolist()):
            raise ActionError(f"no action holds all of {[solver.labels[at] for at in part]}")

    def _constraints(self, line: int) -> Constraints:
        given = {
            name: cells[places[line]]
            for name, (places, cells) in self._context.items()
            if places[line] >= 0
        }
        return (
            Constraints(given)
            if given and len(given) == len(self._solver.structure.context_names)
            else USUAL
        )


def _parts(lines: Ints, groups: Ints, components: Ints) -> Iterator[tuple[int, list[int]]]:
    """Yield each group's first line and its components."""
    order = np.argsort(pd.factorize(groups)[0], kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1)).tolist()
    listed = components[order].tolist()
    for start, stop in pairwise([*starts, len(listed)]):
        yield lines[order[start]], listed[start:stop]


def _is_action_in_some_order(solver: Solver, constraints: Constraints) -> bool:
    """Whether the open components make an action. A set of the user's own may need its order."""
    with suppress(ActionError):
        if solver.structure.ordered and constraints.available is not None:
            best = solver.solve(np.zeros(len(solver.labels)), Stream.seeded(0), constraints)
            return np.array_equal(np.sort(best), np.flatnonzero(constraints.available))
    return False
