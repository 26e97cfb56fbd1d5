"""Turn a user's table of earlier rounds into rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppbandits.arrays import Floats, Ints
from ppbandits.engines.protocol import Rows
from ppbandits.errors import ActionError, DataError
from ppbandits.logs.cells import Cells
from ppbandits.logs.inputs import read_inputs
from ppbandits.logs.writing import axes_of, outcome_slots, own_columns
from ppbandits.problem import Problem

MAX_CELLS = 500_000_000
_LEAST_TIME_STAMP = 10_000_000  # 20240131 is a date, not the twenty-millionth round


class Entries(NamedTuple):
    """One item for each number that was seen, in the table's order."""

    line: Ints
    slot: Ints
    value: Floats
    column: Any

    def where(self, kept: Any) -> Entries:
        return Entries(*(array[kept] for array in self))


def from_frame(
    problem: Problem, frame: Any, component: Any, outcome: Any, round_: Any, count: Any, timed: bool
) -> tuple[Ints, Rows]:
    """Return each row's round, counted from 0, and the rows. If `timed`, their order matters."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"the log must be a pandas DataFrame, not {type(frame).__name__}")
    if len(frame) * (problem.world.inputs.size + 4) > MAX_CELLS:
        raise DataError(
            f"the log's {len(frame):,} rows pass the limit of {MAX_CELLS:,} numbers in one call. "
            "Pass it in parts, or aggregate it and use count="
        )
    cells = Cells(frame)
    own_round, own_component, own_count, own_outcomes = own_columns(problem)
    own = {own_round, own_component, own_count}
    is_history = (
        component in (None, own_component) and own <= set(frame) and outcome not in list(own)
    )
    if is_history:
        round_, count = round_ or own_round, count or own_count
    columns = _outcome_columns(problem, cells, outcome, own_outcomes)
    log = _Log(problem, cells, component, round_, count)
    entries = log.entries(columns)
    rounds = log.rounds(np.isin(np.arange(len(frame)), entries.line), timed)
    groups = rounds if round_ is not None and log.lists_parts else None
    inputs, listed = read_inputs(
        problem, cells, log.component, log.components, groups, entries.line, is_history
    )
    if count is None and (stray := cells.find(own_count)) not in (None, *cells.used):
        reason = (
            f"no count= was given. If each outcome is a total, pass count={stray!r}; "
            "if the column means something else, drop it"
        )
        counts = cells.numbers(stray)
        cells.refuse_any((counts != 1) & ~np.isnan(counts), stray, reason)
    entries = log.within_rounds(entries, rounds, inputs, listed and groups is not None)
    entries, weights, starts = log.weigh(entries)
    if (wrong := problem.feedback.first_invalid(entries.slot, entries.value)) >= 0:
        complaint = problem.feedback.complaint(entries.slot[wrong], entries.value[wrong])
        each = "" if log.counts[entries.line[wrong]] == 1 else "as a share of its count, "
        cells.refuse(entries.line[wrong], entries.column[wrong], each + complaint)
    lines = entries.line[starts]
    starts = np.append(starts, len(entries.line))
    return rounds[lines], Rows(starts, entries.slot, entries.value, inputs[lines], weights)


def _outcome_columns(
    problem: Problem, cells: Cells, given: Any, own: dict[str, str]
) -> dict[str, Any]:
    names = problem.world.outcomes.names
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


def _in_time_order(rounds: pd.Series) -> Ints | None:
    """Count rounds from 0. Round numbers keep their gaps; dates and time stamps do not."""
    times = rounds if rounds.dtype.kind in "Mm" else pd.to_numeric(rounds, errors="coerce")
    if times.isna().any():
        times = pd.to_datetime(rounds, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():
        return None
    if times.dtype.kind in "iuf" and (times % 1 == 0).all() and times.min() < _LEAST_TIME_STAMP:
        return (times - times.min()).clip(upper=2**53).to_numpy(dtype=np.int64)
    return pd.factorize(times, sort=True)[0]


class _Log:
    def __init__(
        self, problem: Problem, cells: Cells, component: Any, round_: Any, count: Any
    ) -> None:
        self._problem, self._cells = problem, cells
        self._round, self._count = (
            None if name is None else cells.require(name) for name in (round_, count)
        )
        self.counts = np.ones(len(cells.frame)) if count is None else cells.numbers(self._count)
        by_component = problem.feedback.shows_components
        defaults = own_columns(problem)[1], problem.dim
        found = [cells.find(name) for name in defaults if name is not None]
        self.component = next((column for column in found if column is not None), None)
        if component is not None or (by_component and self.component is None):
            self.component = cells.require(component or defaults[0], "; name it with component=")
        self._holds_actions = False
        # Each line's components: one, or a whole action where the outcome is seen whole.
        self.components: tuple[Ints, list[Any]] = (np.full(len(cells.frame), -1), [])
        if self.component is not None:
            self.components = cells.convert(
                self.component, self._find if by_component else self._parse
            )
        self.lists_parts = not (problem.solver.single or self._holds_actions)

    def _find(self, cell: Any) -> Ints:
        return np.array([self._problem.labels.find(cell)])

    def _parse(self, cell: Any) -> Any:
        problem = self._problem
        if not problem.solver.points:
            try:
                return self._find(cell)
            except ActionError:
                if not isinstance(cell, tuple):
                    raise
        self._holds_actions = True
        return problem.solver.parse(cell)

    def entries(self, columns: Mapping[str, Any]) -> Entries:
        parts = []
        for name, column in columns.items():
            slots, shared = outcome_slots(self._problem, name)
            values, sources = self._cells.array(column, axes_of(self._problem, name))
            line, entry = np.nonzero(~np.isnan(values))
            owner = np.zeros_like(line)
            if not shared:
                places, found = self.components
                unnamed = (places < 0) & ~np.isnan(values).all(axis=1)
                hint = "(to read a label such as NA, pass keep_default_na=False to read_csv)"
                self._cells.refuse_any(unnamed, self.component, f"it needs a component {hint}")
                owner = np.concatenate([owner[:0], *found])[places[line]]
            slot = slots.reshape(len(slots), -1)[owner, entry]
            parts.append((line, slot, values[line, entry], np.array(sources, dtype=object)[entry]))
        joined = Entries(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.where(np.argsort(joined.line, kind="stable"))

    def rounds(self, seen: Any, timed: bool) -> Ints:
        problem, cells = self._problem, self._cells
        if self._round is None:
            one_line = (
                problem.solver.single and problem.feedback.kind == "semi"
            ) or not problem.feedback.shows_components
            if problem.evidence.coupled and not one_line:
                raise DataError(
                    "a round's outcomes are coupled in this model, so say which rows were seen "
                    "together with round="
                )
            # Totals have no order in time, so they all count as the latest round.
            return np.arange(len(seen)) * bool(np.all(self.counts[seen] == 1))
        places, values = cells.convert(
            self._round, lambda c: c.strip() if isinstance(c, str) else c
        )
        cells.refuse_any(seen & (places < 0), self._round, "it needs a round")
        ranks = _in_time_order(pd.Series(values))
        if ranks is None:
            reason = "a discount needs rounds that are numbers, or dates such as 2024-01-31"
            cells.refuse_any(seen & timed, self._round, reason)
            ranks = pd.factorize(pd.Series(values))[0]
        return np.append(ranks, -1)[places]

    def within_rounds(
        self, entries: Entries, rounds: Ints, inputs: Floats, listed: bool
    ) -> Entries:
        """Apply the rules that hold among the lines of one round."""
        problem, feedback = self._problem, self._problem.feedback
        if self._round is None:
            return entries
        table = pd.DataFrame(
            {"round": rounds[entries.line], "slot": entries.slot, "y": entries.value}
        )
        whole = feedback.component_of[entries.slot] < 0
        kept = np.ones(len(table), dtype=bool)
        if listed:  # a total may stand on each of the lines that list its action
            kept &= ~(whole & table.duplicated())
        if feedback.kind == "cascade":
            # A round that holds totals is no single ranking. History splits a total in two.
            repeats = table.duplicated(["round", "slot"])
            for at in np.flatnonzero(repeats & (self._count is None))[:1]:
                reason = "a component appears twice in it; give each ranking a round of its own"
                self._cells.refuse(entries.line[at], self._round, reason)
            totals = repeats | (self.counts[entries.line] != 1)
            single = ~totals.groupby(table["round"]).transform("any")
            column = self._cells.find("position")
            place = entries.line if column is None else self._cells.numbers(column)[entries.line]
            successes = (table["y"] * single).iloc[np.argsort(place, kind="stable")]
            so_far = successes.groupby(table["round"]).cumsum().sort_index()
            kept &= ~single | (so_far == table["y"])
        entries, table, whole = entries.where(kept), table[kept], whole[kept]
        repeated = table.duplicated(["round", "slot"]) & (
            problem.evidence.coupled | (listed & whole)
        )
        for at in np.flatnonzero(repeated)[:1]:
            reason = f"{feedback.describe(entries.slot[at])} appears twice in this round"
            self._cells.refuse(entries.line[at], self._round, reason)
        if problem.evidence.coupled:
            first = pd.Series(entries.line).groupby(table["round"].to_numpy()).transform("first")
            for at in np.flatnonzero((inputs[entries.line] != inputs[first]).any(axis=1))[:1]:
                self._cells.refuse(entries.line[at], self._round, "this round has two contexts")
        return entries

    def weigh(self, entries: Entries) -> tuple[Entries, Floats, Ints]:
        """Turn totals into weighted values. Return them, with each row's weight and start."""
        support, counts = self._problem.feedback.support, self.counts[entries.line]
        if self._count is not None:
            wrong = ~((self.counts >= 0) & (self.counts % 1 == 0) & (self.counts < 2**53))
            needed = ~np.isnan(self.counts)
            needed[entries.line] = True
            self._cells.refuse_any(
                wrong & needed, self._count, "a count is a whole number from 0 up"
            )
        for at in np.flatnonzero((counts == 0) & (entries.value != 0))[:1]:
            self._cells.refuse(
                entries.line[at], entries.column[at], "the count is 0, so the total must be 0"
            )
        for at in np.flatnonzero((counts > 1) & ~support.total_suffices[entries.slot])[:1]:
            reason = (
                "a total loses information about this outcome; give one row for each observation"
            )
            self._cells.refuse(entries.line[at], self._count, reason)
        entries, counts = entries.where(counts > 0), counts[counts > 0]
        # The log likelihood is affine in the value, so any values with the same total will do.
        # Whole numbers become the two that lie either side of the mean.
        splits = (counts > 1) & support.whole[entries.slot] & (entries.value % 1 == 0)
        for at in np.flatnonzero((counts > 1) & support.whole[entries.slot] & ~splits)[:1]:
            self._cells.refuse(
                entries.line[at], entries.column[at], "the total must be a whole number"
            )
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
