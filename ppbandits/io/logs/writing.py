"""An agent's history as a table, which `reading` takes with no further arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Ints
from ppbandits.core.rows import Rows
from ppbandits.io.logs.cells import entry_names
from ppbandits.model.roles import ACTION_DATA
from ppbandits.problem.problem import Problem

ROUND, COMPONENT, OUTCOME, COUNT = "round", "component", "outcome", "count"


def own_columns(problem: Problem) -> tuple[str, str, str, dict[str, str]]:
    """Return the columns for the round, the component, the count and each outcome."""
    names = problem.spec.outcomes.names
    taken = {*problem.spec.inputs.names, *names} - ({OUTCOME} if names == (OUTCOME,) else set())
    round_, component, outcome, count = (
        f"{name}_" if name in taken else name for name in (ROUND, COMPONENT, OUTCOME, COUNT)
    )
    return round_, component, count, {name: name if len(names) > 1 else outcome for name in names}


def indices_by_outcome(problem: Problem, name: str) -> tuple[Ints, bool]:
    """Return an outcome's entries as `(component, ...)`, and whether the components share them."""
    feedback = problem.feedback
    if feedback.kind == "sum":
        return np.zeros(1, dtype=np.int64), True
    if (indices := feedback.by_component[name]) is not None:
        return indices, False
    return feedback.outcomes.positions([name]).reshape(1, *feedback.outcomes.shapes[name]), True


def axes_of(problem: Problem, name: str) -> list[Sequence[Any]]:
    """Return the coords of what one line holds of an input or an outcome."""
    if name in ACTION_DATA:
        return [problem.labels.values]
    is_outcome = name in problem.spec.outcomes.names
    if is_outcome and problem.feedback.kind == "sum":
        return []
    axes = problem.outcome_axes(name) if is_outcome else problem.axes(name)
    return [own.values if own else range(n) for own, n in zip(axes.labels, axes.shape, strict=True)]


def to_frame(problem: Problem, rounds: Ints, rows: Rows) -> pd.DataFrame:
    """Return a line for each component of each row, and one for what was seen whole."""
    round_column, component_column, count_column, outcome_columns = own_columns(problem)
    owners = problem.feedback.component_of[rows.indices]
    row_of_entry = np.repeat(np.arange(len(rounds)), np.diff(rows.starts))
    line_of_entry, keys = pd.factorize(row_of_entry * (len(problem.labels) + 1) + owners + 1)
    row, component = np.divmod(keys, len(problem.labels) + 1)
    labels = np.fromiter([None, *problem.labels], dtype=object)
    columns = {round_column: rounds[row], component_column: labels[component]}
    totals = rows.values * rows.weights[row_of_entry]
    for name, column in outcome_columns.items():
        indices, _ = indices_by_outcome(problem, name)
        entry_of_index = np.full(len(problem.feedback.component_of), -1)
        entry_of_index[indices] = np.arange(indices[0].size).reshape(indices.shape[1:])
        mine = entry_of_index[rows.indices] >= 0
        table = np.full((len(keys), indices[0].size), np.nan)
        table[line_of_entry[mine], entry_of_index[rows.indices[mine]]] = totals[mine]
        columns |= zip(entry_names(column, axes_of(problem, name)), table.T, strict=True)
    columns[count_column] = rows.weights[row].astype(np.int64)
    for name, place in problem.spec.inputs.slices.items():
        names = entry_names(name, axes_of(problem, name))
        columns |= zip(names, rows.inputs[row, place].T, strict=True)
    frame = pd.DataFrame(columns).infer_objects()
    if problem.feedback.kind == "cascade":
        # Reading drops whatever follows a success, which a late part of its round must not.
        frame = frame.sort_values([round_column, *outcome_columns.values()], ignore_index=True)
    return frame
