"""An agent's history as a table, which `reading` takes with no further arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.arrays import Ints
from ppbandits.engines.protocol import Rows
from ppbandits.graph.roles import ACTION_DATA
from ppbandits.logs.cells import entry_names
from ppbandits.problem import Problem

ROUND, COMPONENT, OUTCOME, COUNT = "round", "component", "outcome", "count"


def own_columns(problem: Problem) -> tuple[str, str, str, dict[str, str]]:
    """Return the columns for the round, the component, the count and each outcome."""
    names = problem.world.outcomes.names
    taken = {*problem.world.inputs.names, *names} - ({OUTCOME} if names == (OUTCOME,) else set())
    round_, component, outcome, count = (
        f"{name}_" if name in taken else name for name in (ROUND, COMPONENT, OUTCOME, COUNT)
    )
    return round_, component, count, {name: name if len(names) > 1 else outcome for name in names}


def outcome_slots(problem: Problem, name: str) -> tuple[Ints, bool]:
    """Return an outcome's slots as `(component, ...)`, and whether the components share them."""
    feedback = problem.feedback
    if feedback.kind == "sum":
        return np.zeros(1, dtype=np.int64), True
    if (slots := feedback.by_component[name]) is not None:
        return slots, False
    return feedback.outcomes.positions([name]).reshape(1, *feedback.outcomes.shapes[name]), True


def axes_of(problem: Problem, name: str) -> list[Sequence[Any]]:
    """Return the coords of what one line holds of an input or an outcome."""
    if name in ACTION_DATA:
        return [problem.labels.values]
    is_outcome = name in problem.world.outcomes.names
    if is_outcome and problem.feedback.kind == "sum":
        return []
    axes = problem.outcome_axes(name) if is_outcome else problem.axes(name)
    return [own.values if own else range(n) for own, n in zip(axes.labels, axes.shape, strict=True)]


def to_frame(problem: Problem, rounds: Ints, rows: Rows) -> pd.DataFrame:
    """Return a line for each component of each row, and one for what was seen whole."""
    round_column, component_column, count_column, outcome_columns = own_columns(problem)
    owners = problem.feedback.component_of[rows.slots]
    row_of_entry = np.repeat(np.arange(len(rounds)), np.diff(rows.starts))
    line_of_entry, keys = pd.factorize(row_of_entry * (len(problem.labels) + 1) + owners + 1)
    row, component = np.divmod(keys, len(problem.labels) + 1)
    labels = np.fromiter([None, *problem.labels], dtype=object)
    columns = {round_column: rounds[row], component_column: labels[component]}
    totals = rows.values * rows.weights[row_of_entry]
    for name, column in outcome_columns.items():
        slots, _ = outcome_slots(problem, name)
        entry_of_slot = np.full(len(problem.feedback.component_of), -1)
        entry_of_slot[slots] = np.arange(slots[0].size).reshape(slots.shape[1:])
        mine = entry_of_slot[rows.slots] >= 0
        table = np.full((len(keys), slots[0].size), np.nan)
        table[line_of_entry[mine], entry_of_slot[rows.slots[mine]]] = totals[mine]
        columns |= zip(entry_names(column, axes_of(problem, name)), table.T, strict=True)
    columns[count_column] = rows.weights[row].astype(np.int64)
    for name, place in problem.world.inputs.slices.items():
        names = entry_names(name, axes_of(problem, name))
        columns |= zip(names, rows.inputs[row, place].T, strict=True)
    frame = pd.DataFrame(columns).infer_objects()
    if problem.feedback.kind == "cascade":
        # Reading drops whatever follows a success, which a late part of its round must not.
        frame = frame.sort_values([round_column, *outcome_columns.values()], ignore_index=True)
    return frame
