"""What each line of a log says: its component, count, outcomes and round."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import ActionError, DataError
from ppbandits.io.logs.cells import Cells
from ppbandits.io.logs.times import read_times
from ppbandits.io.logs.writing import axes_of, indices_by_outcome, own_columns
from ppbandits.problem.problem import Problem

_TIME_COLUMNS = "round", "date", "day", "datetime", "timestamp"


class Entries(NamedTuple):
    """One item for each number that was seen, in the table's order."""

    line: Ints
    outcome_index: Ints
    value: Floats
    column: Any

    def where(self, kept: Any) -> Entries:
        return Entries(*(array[kept] for array in self))


class Lines:
    """A log, line by line. A blank line, or one with a count of 0, is as if it were not there.

    Attributes
    ----------
    component, round, count
        Their columns, or None.
    components
        Each line's place in a list, or -1, and that list. It holds single components, or whole
        actions where the outcome is seen whole.
    rounds
        Each line's round, counted from 0, or -1.
    dated
        Whether the rounds are dates.
    seen
        Which lines hold an outcome.
    """

    def __init__(
        self,
        problem: Problem,
        cells: Cells,
        outcomes: Mapping[str, Any],
        component: Any,
        round_: Any,
        count: Any,
        is_history: bool,
        timed: bool,
    ) -> None:
        self._problem, self.cells, self.is_history, self._timed = problem, cells, is_history, timed
        self._holds_actions = self.dated = False
        self._read_components(component)
        self.count = None if count is None else cells.require(count)
        self.counts = np.ones(len(cells.frame)) if count is None else cells.numbers(self.count)
        entries = self._read_entries(outcomes)
        self._check_counts(entries)
        self.entries = entries.where(self.counts[entries.line] > 0)
        self.seen = np.zeros(len(cells.frame), dtype=bool)
        self.seen[self.entries.line] = True
        self.components[0][self.counts == 0] = -1
        self.round = cells.require(round_) if round_ is not None else self._default_round()
        present = self._present()
        self.rounds = np.full(len(present), -1)
        self.rounds[present] = (
            self._row_by_row(present) if self.round is None else self._read_rounds(present)
        )

    @property
    def lists_actions(self) -> bool:
        """Whether the lines that share a round name the components of one action."""
        return self.round is not None and not (
            self._problem.solver.structure.single or self._holds_actions
        )

    def are_periods(self, listed: bool) -> bool:
        """Whether a round is a stretch of time with any number of actions, such as a day.

        It cannot be if its lines are `listed` as one action, or are coupled.
        """
        return not (listed or self._problem.marginalised.coupled) and self._seem_periods

    @cached_property
    def _seem_periods(self) -> bool:
        problem, entries = self._problem, self.entries
        kind = problem.feedback.kind
        if (self.counts[self.seen] != 1).any() or (
            problem.solver.structure.single and kind == "semi"
        ):
            return True
        if kind != "cascade" and self.count is not None:
            return True
        own = problem.feedback.component_of[entries.outcome_index] >= 0
        table = pd.DataFrame(
            {"round": self.rounds[entries.line], "outcome_index": entries.outcome_index}
        )[own]
        repeats = table.duplicated()
        crowded = (
            table.groupby("round")["outcome_index"].transform("size") > problem.feedback.most_shown
        )
        if kind == "cascade":  # a history splits a total into its successes and its failures
            return self.count is not None and bool((repeats | (crowded & self.is_history)).any())
        return bool((repeats & crowded).any())

    def _read_components(self, component: Any) -> None:
        problem, cells = self._problem, self.cells
        by_component = problem.feedback.shows_components
        defaults = own_columns(problem)[1], problem.dim
        found = [cells.find(name) for name in defaults if name is not None]
        self.component = next((column for column in found if column is not None), None)
        if component is not None or (by_component and self.component is None):
            self.component = cells.require(component or defaults[0], "; name it with component=")
        self.components: tuple[Ints, list[Any]] = (np.full(len(cells.frame), -1), [])
        if self.component is not None:
            self.components = cells.convert(
                self.component, self._find if by_component else self._parse
            )

    def _find(self, cell: Any) -> Ints:
        return np.array([self._problem.labels.find(cell)])

    def _parse(self, cell: Any) -> Any:
        solver = self._problem.solver
        if not solver.structure.points:
            try:
                return self._find(cell)
            except ActionError:
                if not isinstance(cell, tuple):
                    raise
        self._holds_actions = True
        if solver.structure.context_names:  # checked later, in its line's context
            return np.array([solver.labels.find(label) for label in cell], dtype=np.int64)
        return solver.parse(cell)

    def _read_entries(self, columns: Mapping[str, Any]) -> Entries:
        parts = []
        for name, column in columns.items():
            indices, shared = indices_by_outcome(self._problem, name)
            values, sources = self.cells.array(column, axes_of(self._problem, name))
            line, entry = np.nonzero(~np.isnan(values))
            owner = np.zeros_like(line)
            if not shared:
                places, found = self.components
                unnamed = (places < 0) & ~np.isnan(values).all(axis=1) & (self.counts != 0)
                hint = "(to read a label such as NA, pass keep_default_na=False to read_csv)"
                self.cells.refuse_any(unnamed, self.component, f"it needs a component {hint}")
                owner = np.concatenate([*found, [0]])[places[line]]
            index = indices.reshape(len(indices), -1)[owner, entry]
            parts.append((line, index, values[line, entry], np.array(sources, dtype=object)[entry]))
        joined = Entries(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.where(np.argsort(joined.line, kind="stable"))

    def _check_counts(self, entries: Entries) -> None:
        counts = self.counts
        needed = ~np.isnan(counts)
        needed[entries.line] = True
        wrong = ~((counts >= 0) & (counts == np.floor(counts)) & (counts < 2**53))
        self.cells.refuse_any(wrong & needed, self.count, "a count is a whole number from 0 up")
        for at in np.flatnonzero((counts[entries.line] == 0) & (entries.value != 0))[:1]:
            reason = "the count is 0, so the total must be 0"
            self.cells.refuse(entries.line[at], entries.column[at], reason)

    def _present(self) -> Bools:
        present = self.seen | (self.components[0] >= 0)
        if self.component is None:
            present |= self.cells.filled()
        return present & (self.counts != 0)

    def _default_round(self) -> Any:
        column = self.cells.find(own_columns(self._problem)[0])
        return None if column in (*self.cells.used, *self._problem.inputs.names) else column

    def _row_by_row(self, present: Bools) -> Ints:
        problem = self._problem
        one_line = (
            problem.solver.structure.single and problem.feedback.kind == "semi"
        ) or not problem.feedback.shows_components
        if problem.marginalised.coupled and not one_line:
            raise DataError(
                "a round's outcomes are coupled in this model, so say which rows were seen "
                "together with round="
            )
        # Totals have no order in time, so they all count as the latest round.
        return np.arange(present.sum()) * bool(np.all(self.counts[self.seen] == 1))

    def _read_rounds(self, present: Bools) -> Ints:
        cells = self.cells
        places, values = cells.convert(self.round, lambda c: c.strip() if isinstance(c, str) else c)
        cells.refuse_any(self.seen & (places < 0), self.round, "it needs a round")
        used = np.unique(places[present & (places >= 0)])
        values = [values[place] for place in used.tolist()]
        times = read_times(values, self.is_history and self.round == own_columns(self._problem)[0])
        dtype = cells.frame[self.round].dtype
        if times.doubt and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            order = pd.Series(cells.frame[self.round].cat.codes.to_numpy()[present])
            return order.where(order >= 0).rank(method="dense").fillna(0).to_numpy(np.int64) - 1
        if times.doubt and self._timed:
            cells.refuse_any(places == used[times.culprit], self.round, times.doubt)
        self.dated = times.dated
        rounds = np.full(places.max(initial=0) + 2, -1)
        rounds[used] = times.rounds
        return rounds[places[present]]

    def require_known_ages(self, inputs: Floats) -> None:
        """With no round column, refuse a table that shows its rows to be in another order."""
        if self.round is not None or not self._timed:
            return
        cells, counts = self.cells, self.counts[self.entries.line]
        if (counts > 1).any():
            singles = self.entries.where(counts == 1)
            again = pd.DataFrame(np.c_[singles.outcome_index, inputs[singles.line]]).duplicated()
            for line in singles.line[again][:1]:
                reason = "the log mixes totals with a run of single rounds; say when with round="
                cells.refuse(line, self.count, reason)
        named = {*map(cells.find, _TIME_COLUMNS)}
        for column, dtype in cells.frame.dtypes.items():
            if column not in cells.used and (column in named or dtype.kind == "M"):
                self._require_same_order(cells.frame[column], f"pass round={column!r}, or drop it")
        if isinstance(index := cells.frame.index, pd.DatetimeIndex | pd.PeriodIndex):
            self._require_same_order(index.to_series(name="index"), "make it the round= column")

    def _require_same_order(self, column: pd.Series, remedy: str) -> None:
        lines = np.flatnonzero(self.seen & column.notna().to_numpy())
        places, values = pd.factorize(column.iloc[lines])
        times = read_times(values.tolist())
        if times.doubt and not times.dated:
            return
        steps = np.diff(times.rounds[places])
        lost = (steps < 0) | ((steps > 0) & (np.diff(self.rounds[lines]) == 0))
        for at in np.flatnonzero(lost)[:1]:
            reason = f"without round=, the rows' ages would disagree with this column; {remedy}"
            self.cells.refuse(lines[at + 1], column.name, reason)
