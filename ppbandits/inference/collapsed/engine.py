"""Chains over the hyperparameters, which take turns. Each draw moves one, then draws u exactly."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.collapsed import adaptation
from ppbandits.inference.collapsed.adaptation import SLICE_COST, Particles, Settings
from ppbandits.inference.collapsed.moves import Target, draw_in_turn
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.inference.collapsed.protocol import Marginal
from ppbandits.inference.collapsed.sentinels import Sentinels, pairs_round
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.jit import Stream

SEARCH_FACTOR = 4  # a search from the prior takes this many times the chains, to meet small modes
SUDDEN_FACTOR = 0.75  # forgetting more at once cannot wait for the sentinels' turns
FULL_CHECKS = 8  # after a fit, while it is not known that the posterior moves slowly
LONGEST_WINDOW = 1024  # checks, after which a change that the sentinels cannot see is fitted too


class Progress(NamedTuple):
    """What has happened since the proposal was fitted."""

    level: float  # the log density at its centre, at the last check
    checks: int = 0
    checked: bool = True  # whether the last check saw the present data
    turn: int = 0  # the chain that moves next
    staying: float = 0.0  # summed over the chains before it


class Collapsed(Engine):
    """Each chain has a point, and its height over `level` when it last moved."""

    _progress: Progress

    def __init__(self, marginal: Marginal, prior: Proposal, chains: int, stream: Stream) -> None:
        self._prior, self._stream, self._turns = prior, stream, np.arange(chains)
        self._aim_at(marginal)
        with np.errstate(all="ignore"):
            self._adopt(*adaptation.temper(self._target, prior, SEARCH_FACTOR * chains, stream))

    def draw(self) -> Floats:
        return self.draw_many(1)[0]

    def draw_many(self, count: int) -> Floats:
        if not self._progress.checked:
            self._check()
        thetas = rest = np.empty((count, self._target.marginal.place.size))
        while len(rest):
            level, checks, _, turn, staying = self._progress
            turns = self._turns[turn : turn + len(rest)]
            staying += self._draw(turns, rest)
            turn, rest = turn + len(turns), rest[len(turns) :]
            if turn == len(self._turns):
                self._retune(staying / turn)
                turn, staying = 0, 0.0
            self._progress = Progress(level, checks, True, turn, staying)
        return thetas

    def look(self, count: int, stream: Stream) -> Draws:
        twin, chains = self._twin(stream), len(self._turns)
        twin._check(everywhere=True)
        total = CHAINS * -(-max(count, 1) // CHAINS)
        first = int(chains * stream.generator.random())
        thetas = np.empty((total, self._target.marginal.place.size))
        # Each chain's draws lie side by side, and each quarter of the chains makes one long one.
        twin._draw((first + np.arange(total) * chains // total) % chains, thetas)
        return Draws(thetas.reshape(CHAINS, total // CHAINS, -1), independent=False)

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        starts = np.array([known, len(indices)])
        self._observe(Rows(starts, indices, values, inputs[None], np.array([weight])))
        self._check()

    def update_rows(self, rows: Rows) -> None:
        self._observe(rows)
        self._check(everywhere=True, search=True)

    def forget(self, factor: float) -> None:
        self._target.marginal.forget(factor)
        self._progress = self._progress._replace(checked=False)
        if factor < SUDDEN_FACTOR:
            self._check(everywhere=True, search=True)

    def checkpoint(self) -> Callable[[], None]:
        fields = vars(self).copy()
        arrays = self._points, self._heights, self._target.marginal.statistics
        copies = [array.copy() for array in arrays]

        def undo() -> None:
            vars(self).update(fields)
            for array, saved in zip(arrays, copies, strict=True):
                array[...] = saved

        return undo

    def state(self) -> dict[str, Any]:
        proposal, *effort = self._settings
        return self._target.marginal.state() | {
            "points": self._points.copy(),
            "heights": self._heights.copy(),
            "location": proposal.location.copy(),
            "root": proposal.root.copy(),
            "effort": np.array(effort),
            "sentinels": self._sentinels.heights.copy(),
            "progress": np.array(self._progress, dtype=float),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._aim_at(self._target.marginal.restored(state))
        self._points, self._heights = np.array(state["points"]), np.array(state["heights"])
        proposal = self._prior.moved(state["location"], state["root"])
        self._settings = Settings(proposal, *state["effort"].tolist())
        self._sentinels = Sentinels(pairs_round(proposal), np.array(state["sentinels"]))
        level, checks, checked, turn, staying = state["progress"].tolist()
        self._progress = Progress(level, int(checks), bool(checked), int(turn), staying)

    def spawn(self, stream: Stream) -> Collapsed:
        """Return an independent engine with the same rows and settings."""
        engine, marginal = self._twin(stream), self._target.marginal
        engine._aim_at(marginal.restored(marginal.state()))
        # Else all engines would start from the same few points, and share their error.
        with np.errstate(all="ignore"):
            base, count = self._settings.proposal, len(self._turns)
            engine._adopt(*adaptation.temper(engine._target, base, count, stream))
        return engine

    def _twin(self, stream: Stream) -> Collapsed:
        """Return an engine that moves its own chains, over the same statistics."""
        twin = copy.copy(self)
        twin._stream, twin._points, twin._heights = (
            stream,
            self._points.copy(),
            self._heights.copy(),
        )
        return twin

    def _aim_at(self, marginal: Marginal) -> None:
        conditionals = np.zeros((2, *marginal.conditional_shape()))
        self._target = Target(marginal, self._prior, 1.0, conditionals)

    def _draw(self, turns: Ints, thetas: Floats) -> float:
        chains = self._points, self._heights, self._progress.level
        return draw_in_turn(self._target, *self._settings, *chains, turns, self._stream, thetas)

    def _observe(self, rows: Rows) -> None:
        kinds = INT, INT, FLOAT, FLOAT, FLOAT
        arrays: Any = map(np.ascontiguousarray, rows, kinds, strict=True)
        marginal = self._target.marginal.observe(Rows(*arrays))
        if marginal is not self._target.marginal:
            self._aim_at(marginal)

    def _retune(self, staying: float) -> None:
        """Set the number of steps from the last turn of all the chains."""
        proposal, steps, sweeps = self._settings
        if not sweeps:
            most = min(2 * steps, 2 * SLICE_COST * len(proposal.location))
            steps = min(adaptation.steps_needed(steps, staying), most)
            self._settings = Settings(proposal, steps, sweeps)

    def _check(self, *, everywhere: bool = False, search: bool = False) -> None:
        """Fit again if the posterior has moved."""
        _, checks, _, turn, staying = self._progress
        if everywhere or checks < FULL_CHECKS:
            level, moved = self._sentinels.check_all(self._target)
        else:
            level, moved = self._sentinels.check_one(checks, self._target)
        self._progress = Progress(level, checks + 1, True, turn, staying)
        if moved or checks >= LONGEST_WINDOW:
            with np.errstate(all="ignore"):
                self._adopt(*self._follow(search), brisk=checks < len(self._turns))

    def _follow(self, search: bool) -> tuple[Particles, Settings]:
        target, proposal, stream = self._target, self._settings.proposal, self._stream
        if found := adaptation.resample_move(target, proposal, self._points, self._heights, stream):
            return found
        # A log or a wild outcome can raise a mode anywhere.
        if search or self._sentinels.are_far(target):
            return adaptation.temper(target, self._prior, SEARCH_FACTOR * len(self._turns), stream)
        return adaptation.temper(target, proposal, len(self._turns), stream)

    def _adopt(self, particles: Particles, settings: Settings, brisk: bool = True) -> None:
        """`brisk` says that the posterior moves faster than the chains take their turns."""
        if brisk:
            settings = settings._replace(steps=2 * settings.steps)
        self._points, logdensities = particles.take(self._turns)
        self._sentinels, level = Sentinels.round(settings.proposal, self._target)
        self._heights, self._settings = logdensities - level, settings
        self._progress = Progress(level)
