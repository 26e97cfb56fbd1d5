"""Read each line's context, and the action that the model's data must hold for it."""

from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import DataError
from ppbandits.io.logs.actions import outcomes_read
from ppbandits.io.logs.cells import Cells, entry_names
from ppbandits.io.logs.lines import Lines
from ppbandits.io.logs.writing import axes_of
from ppbandits.model.roles import ACTION_DATA
from ppbandits.problem.problem import Problem


def read_inputs(problem: Problem, log: Lines) -> tuple[Floats, bool]:
    """Return each line's flat inputs, and whether the lines of a round list its action."""
    layout, cells, seen = problem.spec.inputs, log.cells, log.seen
    inputs = np.empty((len(cells.frame), layout.size))
    missing = []
    for name, place in layout.slices.items():
        axes = axes_of(problem, name)
        if name not in ACTION_DATA:
            inputs[:, place], columns = cells.array(name, axes)
        elif cells.entries_of(name):
            if not log.is_history:
                cells.array_columns(name, axes)  # refuses a missing one
            inputs[:, place], columns = _action_columns(cells, name, axes)
        else:
            missing.append(name)
            continue
        whole = not layout.dtypes[name].startswith("float")
        for values, column in zip(inputs[:, place].T, columns, strict=True):
            cells.refuse_any(seen & ~np.isfinite(values), column, "a context is a finite number")
            if whole:
                cells.refuse_any(
                    seen & (values != np.floor(values)), column, f"{name!r} takes whole numbers"
                )
    if missing:
        actions = _listed_actions(problem, log)
        for name in missing:
            inputs[:, layout.slices[name]] = actions[name]
    check = problem.inputs.indices
    if check.names:
        distinct = pd.DataFrame(inputs[seen][:, check.places]).drop_duplicates().index
        for line in np.flatnonzero(seen)[distinct]:
            if reason := check.problem_with(inputs[line]):
                cells.refuse(line, check.names[0], reason)
    return inputs, bool(missing) and log.lists_actions and _matters(problem)


def _matters(problem: Problem) -> bool:
    """Whether the action says what the outcomes are of."""
    return outcomes_read(problem, *ACTION_DATA) or not problem.feedback.shows_components


def _action_columns(cells: Cells, name: str, axes: Any) -> tuple[Floats, list[Any]]:
    """In a history, a component without a column was added later, and so was never played."""
    columns, given = (
        [cells.find(entry) for entry in entry_names(name, axes)],
        cells.entries_of(name),
    )
    if not set(given) <= set(columns):
        numbered = [cells.find(entry) for entry in entry_names(name, [range(len(columns))])]
        if set(given) != set(numbered) or any(columns):
            unknown = next(column for column in given if column not in columns)
            raise DataError(f"the column {unknown!r} names no component of this problem")
        columns = numbered
    unused = np.full(len(cells.frame), 0.0 if name == "action" else -1.0)
    return np.column_stack([unused if c is None else cells.numbers(c) for c in columns]), columns


def _listed_actions(problem: Problem, log: Lines) -> dict[str, Floats]:
    solver, feedback, (places, found) = problem.solver, problem.feedback, log.components
    cells, component, seen = log.cells, log.component, log.seen
    groups = log.rounds if log.lists_actions else None
    shares_rounds = log.round is not None and pd.Series(log.rounds[seen]).duplicated().any()
    shows_others = (
        solver.structure.single and feedback.kind in ("full", "function") and shares_rounds
    )
    if feedback.shows_components and (
        solver.structure.points or (shows_others and _matters(problem))
    ):
        raise DataError(
            "the model reads the action, and the components that were seen do not tell it. "
            "Give it in a column 'action[label]' or 'position[label]' for each component"
        )
    if component is None:
        raise DataError(
            "the model reads the action, so the log must give it: in a column 'action[label]' "
            "for each component, or in the column that component= names"
        )
    if groups is None:
        cells.refuse_any(seen & (places < 0), component, "it needs the action")
    elif _matters(problem):
        cells.refuse_any((places >= 0) & (groups < 0), log.round, "it needs a round")
    if solver.structure.points:
        return {"action": np.array([*found, np.zeros(len(solver.labels))])[places]}
    column = cells.find("position") if "position" in problem.spec.inputs.names else None
    alone = groups is None and problem.feedback.shows_components and not solver.structure.single
    if alone and (column is None or "action" in problem.spec.inputs.names):
        raise DataError("the model reads the whole action, so say which rows made one with round=")
    if groups is None and not solver.structure.single and not alone:
        labelled = cells.frame[component].map(
            lambda cell: isinstance(cell, list | tuple | np.ndarray)
        )
        reason = "it needs the whole action: a tuple of labels, or one row each and round="
        cells.refuse_any(seen & ~labelled.to_numpy(dtype=bool), component, reason)
    group = np.arange(len(places)) if groups is None else pd.factorize(groups)[0]
    lines = np.flatnonzero(places >= 0)
    members = [found[place] for place in places[lines]]
    lines = np.repeat(lines, [len(member) for member in members])
    listed = np.concatenate([lines[:0], *members])
    again = pd.DataFrame({"round": group[lines], "component": listed}).duplicated().to_numpy()
    if not feedback.shows_components:  # otherwise its outcomes may stand on several lines
        for at in np.flatnonzero(again)[:1]:
            cells.refuse(
                lines[at], component, f"its round lists {solver.labels[listed[at]]!r} twice"
            )
    lines, listed = lines[~again], listed[~again]
    order = pd.Series(lines).groupby(group[lines]).cumcount().to_numpy()
    if column is not None:
        given = cells.numbers(column)
        wrong = (places >= 0) & ~np.isin(given, np.arange(solver.width))
        cells.refuse_any(wrong, column, f"a position runs from 0 to {solver.width - 1}")
        order = given[lines]
    position = np.full((group.max(initial=-1) + 1, len(solver.labels)), -1.0)
    position[group[lines], listed] = order
    return {"action": (position[group] >= 0).astype(float), "position": position[group]}
