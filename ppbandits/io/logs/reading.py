"""Turn a user's table of earlier rounds into rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.io.logs.cells import Cells
from ppbandits.io.logs.inputs import read_inputs
from ppbandits.io.logs.lines import Entries, Lines
from ppbandits.io.logs.rounds import check_actions, within_rounds
from ppbandits.io.logs.writing import own_columns
from ppbandits.problem.problem import Problem

MAX_CELLS = 500_000_000


def from_frame(
    problem: Problem, frame: Any, component: Any, outcome: Any, round_: Any, count: Any, timed: bool
) -> tuple[Ints, Rows]:
    """Return each row's round, counted from 0, and the rows. If `timed`, their order matters."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"the log must be a pandas DataFrame, not {type(frame).__name__}")
    if len(frame) * (problem.spec.inputs.size + 4) > MAX_CELLS:
        raise DataError(
            f"the log's {len(frame):,} rows pass the limit of {MAX_CELLS:,} numbers in one call. "
            "Pass it in parts, or aggregate it and use count="
        )
    own_round, own_component, own_count, own_outcomes = own_columns(problem)
    for name in frame.index.names:
        if name is not None and name in (own_round, round_) and name not in frame:
            frame = frame.assign(**{name: frame.index.get_level_values(name)})
    cells = Cells(frame)
    own = {own_round, own_component, own_count}
    is_history = (
        component in (None, own_component) and own <= set(frame) and outcome not in list(own)
    )
    if is_history:
        round_, count = round_ or own_round, count or own_count
    columns = _outcome_columns(problem, cells, outcome, own_outcomes)
    log = Lines(problem, cells, columns, component, round_, count, is_history, timed)
    inputs, listed = read_inputs(problem, log)
    if count is None and (stray := cells.find(own_count)) not in (None, *cells.used):
        reason = (
            f"no count= was given. If each outcome is a total, pass count={stray!r}; "
            "if the column means something else, drop it"
        )
        counts = cells.numbers(stray)
        cells.refuse_any((counts != 1) & ~np.isnan(counts), stray, reason)
    log.require_known_ages(inputs)
    check_actions(problem, log, inputs, listed)
    entries, weights, starts = _weigh(problem, log, within_rounds(problem, log, inputs, listed))
    if (wrong := problem.feedback.first_invalid(entries.outcome_index, entries.value)) >= 0:
        complaint = problem.feedback.complaint(entries.outcome_index[wrong], entries.value[wrong])
        each = "" if log.counts[entries.line[wrong]] == 1 else "as a share of its count, "
        cells.refuse(entries.line[wrong], entries.column[wrong], each + complaint)
    lines = entries.line[starts]
    starts = np.append(starts, len(entries.line))
    return log.rounds[lines], Rows(
        starts, entries.outcome_index, entries.value, inputs[lines], weights
    )


def _outcome_columns(
    problem: Problem, cells: Cells, given: Any, own: dict[str, str]
) -> dict[str, Any]:
    names = problem.spec.outcomes.names
    if isinstance(given, list | tuple) and len(given) == len(names):
        given = dict(zip(names, given, strict=True))
    if isinstance(given, Mapping) and set(given) <= set(names):
        return dict(given)
    if given is None:
        # An exact name goes first, since a context "N" would fit the outcome "n" loosely.
        exact = {name: [c for c in (name, own[name]) if c in cells.frame] for name in names}
        loose = {
            name: name if cells.find(name) not in (None, *problem.inputs.names) else own[name]
            for name in names
        }
        return {name: exact[name][0] if exact[name] else loose[name] for name in names}
    if len(names) > 1 or isinstance(given, Mapping | list | tuple):
        raise DataError(f"outcome= must map each of {list(names)} to its column")
    return {names[0]: given}


def _weigh(problem: Problem, log: Lines, entries: Entries) -> tuple[Entries, Floats, Ints]:
    """Turn totals into weighted values. Return them, with each row's weight and start."""
    support, counts = problem.feedback.support, log.counts[entries.line]
    for at in np.flatnonzero((counts > 1) & ~support.total_suffices[entries.outcome_index])[:1]:
        reason = "a total loses information about this outcome; give one row for each observation"
        log.cells.refuse(entries.line[at], log.count, reason)
    # The log likelihood is affine in the value, so any values with the same total will do.
    # Whole numbers become the two that lie either side of the mean.
    splits = (
        (counts > 1)
        & support.whole[entries.outcome_index]
        & (entries.value == np.floor(entries.value))
    )
    for at in np.flatnonzero((counts > 1) & support.whole[entries.outcome_index] & ~splits)[:1]:
        log.cells.refuse(entries.line[at], entries.column[at], "the total must be a whole number")
    with np.errstate(invalid="ignore"):
        lower, above = np.divmod(entries.value, counts)
    values = np.column_stack([np.where(splits, lower, entries.value / counts), lower + 1])
    above = np.where(splits, above, 0)
    weights = np.column_stack([counts - above, above])
    source, side = np.nonzero(weights)
    entries = entries.where(source)._replace(value=values[source, side])
    weights = weights[source, side]
    begins = np.diff(entries.line, prepend=-1) != 0
    starts = np.flatnonzero(begins | (counts[source] > 1))
    return entries, weights[starts], starts
