"""Chains over the hyperparameters, which take turns. Each draw moves one, then draws u exactly."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.collapsed import adaptation, drift
from ppbandits.inference.collapsed.adaptation import SLICE_COST, Particles, Settings
from ppbandits.inference.collapsed.moves import Target, draw_in_turn
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.inference.collapsed.protocol import Marginal
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.jit import Stream, pinned

SEARCH_FACTOR = 4  # a search from the prior takes this many times the chains, to meet small modes
LEAST_KEPT = 0.9  # of the rows' weight; forgetting more cannot wait for the next outcome's check
FULL_CHECKS = 8  # after a fit, while it is not known that the posterior moves slowly
FULL_FAR_DRAWS = 2  # in each of those
MINOR_DEPTH = 4.0  # in log density; a mode that lies lower holds under 2% of the mass
LONGEST_WINDOW = 1024  # checks, after which a change that no check can see is fitted too


class Watch(NamedTuple):
    """What the checks have seen since the proposal was fitted."""

    peak: float  # the highest chain's height at the fit
    level: float  # the log density at the fit's centre, at the last check
    trend: float = 0.0  # its change from the check before
    kept: float = 1.0  # the share of the rows' weight that is not forgotten since
    checks: int = 0


class Collapsed(Engine):
    """Each chain has a point, and its height over the watch's level when it last moved.

    Attributes
    ----------
    _turn, _staying
        The chain that moves next, and the summed chances of staying put of those before it.
    """

    _watch: Watch
    _turn: int
    _staying: float

    def __init__(self, marginal: Marginal, prior: Proposal, chains: int, stream: Stream) -> None:
        self._prior, self._stream, self._chains = prior, stream, np.arange(chains)
        self._size = marginal.place.size
        self._aim_at(marginal)
        self._adopt(*adaptation.temper(self._target, prior, SEARCH_FACTOR * chains, stream))
        target, vector, matrix = self._target, np.empty(0), np.empty((0, 0))
        self._draw_in_turn = pinned(
            draw_in_turn, target, prior, 0, 0, matrix, vector, 0.0, self._chains, stream, matrix
        )
        self._read_watch = pinned(drift.watch, target, prior, vector, 0.0, 0.0, 0, 0, stream)

    def draw(self) -> Floats:
        return self.draw_many(1)[0]

    def draw_many(self, count: int) -> Floats:
        thetas = rest = np.empty((count, self._size))
        while len(rest):
            turns = self._chains[self._turn : self._turn + len(rest)]
            self._staying += self._draw(turns, rest)
            self._turn, rest = self._turn + len(turns), rest[len(turns) :]
            if self._turn == len(self._chains):
                self._retune()
        return thetas

    def look(self, count: int, stream: Stream) -> Draws:
        twin, chains = self._twin(stream), len(self._chains)
        twin._check_widely(count)
        total = CHAINS * -(-max(count, 1) // CHAINS)
        first = int(chains * stream.generator.random())
        thetas = np.empty((total, self._size))
        # Each chain's draws lie side by side, and each quarter of the chains makes one long one.
        twin._draw((first + np.arange(total) * chains // total) % chains, thetas)
        return Draws(thetas.reshape(CHAINS, total // CHAINS, -1), independent=False)

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        self._observe(np.array([known, len(indices)]), indices, values, inputs[None], [weight])
        self._check(FULL_FAR_DRAWS if self._watch.checks < FULL_CHECKS else 0)

    def update_rows(self, rows: Rows) -> None:
        self._observe(*rows)
        self._check_widely(int(rows.weights.sum()))

    def forget(self, factor: float) -> None:
        self._target.marginal.forget(factor)
        self._watch = self._watch._replace(kept=self._watch.kept * factor)
        if self._watch.kept < LEAST_KEPT:
            self._check(FULL_FAR_DRAWS)

    def checkpoint(self) -> Callable[[], None]:
        fields, statistics = vars(self).copy(), self._target.marginal.statistics
        points, heights, saved = self._points.copy(), self._heights.copy(), statistics.copy()

        def undo() -> None:
            vars(self).update(fields, _points=points.copy(), _heights=heights.copy())
            statistics[:] = saved

        return undo

    def state(self) -> dict[str, Any]:
        proposal, steps, sweeps = self._settings
        return self._target.marginal.state() | {
            "points": self._points.copy(),
            "heights": self._heights.copy(),
            "location": proposal.location.copy(),
            "root": proposal.root.copy(),
            "sigma_heights": self._sigma_heights.copy(),
            "counts": np.array([steps, sweeps, self._turn, self._watch.checks]),
            "figures": np.array([self._staying, *self._watch[:-1]]),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._aim_at(self._target.marginal.restored(state))
        self._points, self._heights, self._sigma_heights = (
            np.array(state[name], FLOAT, order="C")
            for name in ("points", "heights", "sigma_heights")
        )
        steps, sweeps, self._turn, checks = state["counts"].tolist()
        self._settings = Settings(
            self._prior.moved(state["location"], state["root"]), steps, sweeps
        )
        self._staying, *figures = state["figures"].tolist()
        self._watch = Watch._make([*figures, checks])

    def spawn(self, stream: Stream) -> Collapsed:
        """Return an independent engine with the same rows and settings."""
        engine, marginal = self._twin(stream), self._target.marginal
        engine._aim_at(marginal.restored(marginal.state()))
        # Else all engines would start from the same few points, and share their error.
        base, count = self._settings.proposal, len(self._chains)
        engine._adopt(*adaptation.temper(engine._target, base, count, stream))
        return engine

    def _twin(self, stream: Stream) -> Collapsed:
        """Return an engine that moves its own chains, over the same statistics."""
        twin = copy.copy(self)
        twin._points, twin._heights = self._points.copy(), self._heights.copy()
        twin._stream = stream
        return twin

    def _aim_at(self, marginal: Marginal) -> None:
        conditionals = np.zeros((2, *marginal.conditional_shape()))
        self._target = Target(marginal, self._prior, 1.0, conditionals)

    def _draw(self, turns: Ints, thetas: Floats) -> float:
        chains = self._points, self._heights, self._watch.level, turns
        return self._draw_in_turn(self._target, *self._settings, *chains, self._stream, thetas)

    def _observe(self, *arrays: Any) -> None:
        kinds = INT, INT, FLOAT, FLOAT, FLOAT
        rows = Rows._make(map(np.ascontiguousarray, arrays, kinds, strict=True))
        marginal = self._target.marginal.observe(rows)
        if marginal is not self._target.marginal:
            self._aim_at(marginal)

    def _retune(self) -> None:
        """Set the number of steps from the last turn of all the chains."""
        proposal, steps, sweeps = self._settings
        if not sweeps:
            most = min(2 * steps, 2 * SLICE_COST * len(proposal.location))
            steps = min(adaptation.steps_needed(steps, self._staying / self._turn), most)
            self._settings = Settings(proposal, steps, sweeps)
        self._turn, self._staying = 0, 0.0

    def _check_widely(self, far_draws: int) -> None:
        """Seek minor modes too. Many draws would show their absence, and many rows raise them."""
        most = SEARCH_FACTOR * len(self._chains)
        self._check(min(max(far_draws, FULL_FAR_DRAWS), most), MINOR_DEPTH)

    def _check(self, far_draws: int, depth: float = 0.0) -> None:
        """Fit again if the posterior has moved. With no `far_draws`, the check is a quick one."""
        peak, last, trend, _, checks = self._watch
        target, proposal, stream = self._target, self._settings.proposal, self._stream
        expected = self._sigma_heights, peak - depth, last + trend
        level, verdict = self._read_watch(target, proposal, *expected, checks, far_draws, stream)
        self._watch = Watch(peak, level, level - last, 1.0, checks + 1)
        if verdict == drift.STILL and checks < LONGEST_WINDOW:
            return
        count = len(self._chains)
        if verdict == drift.LOST:
            found = adaptation.temper(target, self._prior, SEARCH_FACTOR * count, stream)
        else:
            found = adaptation.follow(target, proposal, self._points, self._heights, stream)
        self._adopt(*found, is_quick=checks < count)

    def _adopt(self, particles: Particles, settings: Settings, is_quick: bool = True) -> None:
        """`is_quick` says that the posterior moves faster than the chains take their turns."""
        self._settings = settings._replace(steps=2 * settings.steps) if is_quick else settings
        self._sigma_heights = np.empty(2 * particles.points.shape[1])
        level = drift.survey(self._target, settings.proposal, self._sigma_heights)
        self._points, logdensities = particles.take(self._chains)
        self._heights = logdensities - level
        self._watch = Watch(float(particles.logdensities.max() - level), level)
        self._turn, self._staying = 0, 0.0
