"""The rules that hold among the lines of one round."""

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.io.logs.actions import Gate, needs_whole_action, outcomes_read
from ppbandits.io.logs.lines import Entries, Lines
from ppbandits.model.roles import ACTION_DATA
from ppbandits.problem.problem import Problem

_OWN_ROUNDS = (
    "Give each action a round of its own; if histories were joined, shift their rounds apart"
)
_OR_PERIODS = "If a round is a period with several actions, add a column of ones and pass count="


def check_actions(problem: Problem, log: Lines, inputs: Floats, listed: bool) -> None:
    """Refuse a round that `observe` would refuse. `listed`: its lines spell out its action."""
    feedback, gate = problem.feedback, Gate(problem, log.cells)
    shows_chosen = feedback.kind in ("semi", "cascade") and feedback.shows_components
    if problem.inputs.reads_action:
        if needs_whole_action(problem) or _gives_whole_actions(problem, log, listed):
            gate.check_inputs(inputs, np.flatnonzero(log.seen), whole=True)
        elif outcomes_read(problem, "position"):
            gate.check_inputs(inputs, np.flatnonzero(log.seen), whole=False)
        if shows_chosen:
            _require_played(problem, log, inputs)
    strict = listed or problem.marginalised.coupled or feedback.kind == "cascade"
    may_hold_several = log.are_periods(listed) or (log.dated and not strict)
    if log.round is None or not shows_chosen or may_hold_several:
        return
    places, found = log.components
    lines = np.flatnonzero((places >= 0) & (listed | log.seen))
    components = np.concatenate([lines[:0], *found])[places[lines]]
    if not feedback.is_plain:  # a component's outcomes may stand on several lines
        first = ~pd.DataFrame({"round": log.rounds[lines], "at": components}).duplicated()
        lines, components = lines[first], components[first]
    gate.check_parts(lines, log.rounds[lines], components, _OWN_ROUNDS if strict else _OR_PERIODS)


def _gives_whole_actions(problem: Problem, log: Lines, listed: bool) -> bool:
    """Whether the log claims to. A history may hold the parts that an earlier log gave."""
    if listed:  # a missing row would shift the positions of those after it
        by_order = outcomes_read(problem, "position") and log.cells.find("position") is None
        return by_order and problem.feedback.kind != "cascade"
    return not log.is_history and any(map(log.cells.entries_of, ACTION_DATA))


def _require_played(problem: Problem, log: Lines, inputs: Floats) -> None:
    slices, entries = problem.spec.inputs.slices, log.entries
    name, unplayed = ("action", 0) if "action" in slices else ("position", -1)
    owners = problem.feedback.component_of[entries.outcome_index]
    wrong = (owners >= 0) & (inputs[entries.line, slices[name].start + owners] == unplayed)
    for at in np.flatnonzero(wrong)[:1]:
        reason = f"{problem.labels[owners[at]]!r} is not part of the action, so it has no outcome"
        log.cells.refuse(entries.line[at], entries.column[at], reason)


def within_rounds(problem: Problem, log: Lines, inputs: Floats, listed: bool) -> Entries:
    """Return the entries that the rounds show, each once."""
    feedback, entries, coupled = problem.feedback, log.entries, problem.marginalised.coupled
    if log.round is None:
        return entries
    rounds = log.rounds[entries.line]
    whole = feedback.component_of[entries.outcome_index] < 0
    # What was seen whole may stand on each of the lines that list one action.
    once = whole & (listed or (feedback.shows_components and not log.are_periods(listed)))
    for at in np.flatnonzero(_in_another_context(entries, rounds, inputs, once | coupled))[:1]:
        log.cells.refuse(entries.line[at], log.round, "this round has two contexts")
    table = pd.DataFrame({"round": rounds, "outcome_index": entries.outcome_index})
    kept = np.ones(len(table), dtype=bool)
    if once.any():
        kept &= ~(once & table.assign(y=entries.value, n=log.counts[entries.line]).duplicated())
    if feedback.kind == "cascade" and not log.are_periods(listed):
        kept &= _down_to_first_success(log, rounds)
    entries, single = entries.where(kept), (once | coupled | listed)[kept]
    if single.any():
        for at in np.flatnonzero(table[kept].duplicated() & single)[:1]:
            reason = f"{feedback.describe(entries.outcome_index[at])} appears twice in this round"
            log.cells.refuse(entries.line[at], log.round, f"{reason}. {_OWN_ROUNDS}")
    return entries


def _in_another_context(entries: Entries, rounds: Ints, inputs: Floats, among: Bools) -> Bools:
    lines, differs = entries.line[among], np.zeros(len(among), dtype=bool)
    first = pd.Series(lines).groupby(rounds[among]).transform("first").to_numpy(dtype=np.int64)
    differs[among] = (inputs[lines] != inputs[first]).any(axis=1)
    return differs


def _down_to_first_success(log: Lines, rounds: Ints) -> Bools:
    cells, entries = log.cells, log.entries
    place = entries.line.astype(float)
    if (column := cells.find("position")) is not None:
        positions = cells.numbers(column)
        taken = pd.DataFrame({"round": log.rounds, "position": positions}).duplicated().to_numpy()
        reason = "each row of a ranking needs a position of its own"
        cells.refuse_any(log.seen & (np.isnan(positions) | taken), column, reason)
        place = positions[entries.line]
    order = np.argsort(place, kind="stable")
    so_far = pd.Series(entries.value).iloc[order].groupby(rounds[order]).cumsum().sort_index()
    kept = so_far.to_numpy() == entries.value
    for at in np.flatnonzero(~kept & log.is_history)[:1]:
        reason = f"it follows its round's success, so it is no part of that ranking. {_OWN_ROUNDS}"
        cells.refuse(entries.line[at], log.round, reason)
    return kept
