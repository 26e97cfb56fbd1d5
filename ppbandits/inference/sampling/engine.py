"""The engine behind both "mcmc" and "smc". They differ in whether the particles carry weights."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import Draws, Engine
from ppbandits.inference.sampling import adaptation, chains, looks, smc, weights
from ppbandits.inference.sampling.chains import Lags
from ppbandits.inference.sampling.diagnostics import failure
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.search import search_modes
from ppbandits.inference.sampling.settings import MAX_WEIGHTED_SIZE
from ppbandits.inference.sampling.state import Trace
from ppbandits.inference.sampling.table import Table
from ppbandits.jit import Stream, pinned

_REVIEW_DRAWS = 128  # enough to know a jump distance within a sixth
# A running mean of the acceptance rate, with this weight on the latest draw, falls below the alarm
# after four useless moves, and almost never by chance.
_ACCEPTANCE_WEIGHT, _ACCEPTANCE_ALARM = 0.25, 0.3
_TRIES = 8  # warm-ups for one draw
# Chains are warmed up after a shift of this much plus the dimension: in one direction, that is a
# move of 6 standard deviations, or a width of 0.4. One that is so many times larger is a surprise.
_LARGE_SHIFT, _SURPRISE = 32.0, 16.0
# They are also warmed up once a width has shrunk to the first share, or the second where mixing is
# judged on the scores; and once the rows' weight has fallen to the third.
_NARROWED, _NARROWED_ON_SCORES, _OUTDATED = 0.15, 0.06, 0.25
_SEARCH_GROWTH = 1.25  # modes are sought whenever the rows have grown by this factor
_RECENT_INPUTS = 8
_SAVED = ("turn", "traced", "halfway", "acceptance", "verified", "faded", "rows", "next_search")


class SampledEngine(Engine):
    """Decides when to adapt. While the data stay the same, one review of the draws is the last."""

    lags: Lags
    trace: Trace  # of the draws since the last review
    traced: int
    halfway: Floats  # the sampler's rescaling in the middle of the trace
    verified: bool  # whether the tuning was checked on the present data
    acceptance: float  # a running mean
    faded: float  # the product of the discounts since the last warm-up

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.turn = 0  # the number of draws
        self.rows = self.next_search = 0.0  # in rows, as far as they are not forgotten
        self._size = sampler.settings.density.spec.theta.size
        self._chosen = np.zeros((1, len(sampler.tuning.step_sizes)), dtype=np.int64)
        density = sampler.settings.density
        self._weighs = self._chosen.size == 1 and sampler.table.can_weigh
        self._thetas: Floats | None = None  # of the particles, if known
        self._blind = bool(density.discrete.any() or not density.smooth)
        self._begin_stretch()
        target, particles, lags = sampler.transition.target, sampler.particles, self.lags
        self._probe = pinned(chains.probe, target, sampler.table.arrays, particles, lags, 0, True)
        self._take_shift = pinned(chains.take_shift, lags, 0)
        self._choose = pinned(weights.choose, particles.log_weights, sampler.stream, self._chosen)

    def draw(self) -> Floats:
        theta = np.empty((1, self._size))
        self._draw_into(theta)
        return theta[0]

    def draw_many(self, count: int) -> Floats:
        thetas = np.empty((count, 1, self._size))
        for theta in thetas:
            self._draw_into(theta)
        return thetas.reshape(count, self._size)

    def _draw_into(self, theta: Floats) -> None:
        sampler = self.sampler
        for _ in range(_TRIES):
            if self.traced == _REVIEW_DRAWS:
                self._review()
            if sampler.weighted:
                self._choose(sampler.particles.log_weights, sampler.stream, self._chosen)
                transitions = sampler.tuning.transitions
            else:
                chain = self.turn % len(self.lags.shifts)
                self._chosen.fill(chain)
                shift = self._take_shift(self.lags, chain)
                transitions = chains.transitions_for(shift, sampler.tuning)
            _, acceptance, implausible = sampler.move(
                self._chosen, transitions * sampler.settings.effort, 0.0, self.trace, self.traced,
                theta,
            )  # fmt: skip
            self.turn, self.traced = self.turn + 1, self.traced + 1
            if self._thetas is not None:
                self._thetas[self._chosen[0, 0]] = theta[0]
            if self.traced == _REVIEW_DRAWS // 2:
                self.halfway = sampler.rescaling.copy()
            self.acceptance += _ACCEPTANCE_WEIGHT * (acceptance - self.acceptance)
            if not implausible and self.acceptance > _ACCEPTANCE_ALARM:
                return
            with self._all_or_nothing():
                self._rejuvenate(converged=not (implausible and sampler.settings.multimodal))
        raise failure(sampler, "its tuning does not last for a single draw")

    def _review(self) -> None:
        sampler, refitted = self.sampler, False
        if not self.verified:
            with self._all_or_nothing():
                if not adaptation.review(sampler, self.trace):
                    self._rejuvenate()
                elif refitted := adaptation.is_outgrown(sampler):
                    adaptation.follow(sampler, self.trace, sampler.rescaling / self.halfway)
                    self.faded = 1.0
        self._begin_trace()
        self.verified = not refitted

    def look(self, count: int, stream: Stream) -> Draws:
        twin = self.sampler.clone(stream)
        with twin.working():
            self._catch_up(twin)
            return looks.look(twin, count)

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        sampler, row = self.sampler, (indices, values, inputs, weight, known)
        self._note(inputs[None], weight)
        if not (
            self._weigh(row) if sampler.weighted else self._follow(sampler.table.with_row(*row))
        ):
            self._reweight(sampler.settings.no_rows.with_row(*row))
        self._compress()
        self._search_if_due()

    def update_rows(self, rows: Rows) -> None:
        sampler = self.sampler
        new = Table.from_rows(sampler.settings.density, rows)
        with self._all_or_nothing():
            self._note(rows.inputs[-_RECENT_INPUTS:], rows.weights.sum())
            for piece in new.pieces(sampler.stream.generator):
                if sampler.weighted or not self._follow(sampler.table.joined(piece)):
                    self._reweight(piece)
                self._compress()
            self._search_if_due()

    def forget(self, factor: float) -> None:
        sampler = self.sampler
        sampler.table, self.verified = sampler.table.discounted(factor), False
        self.faded, self.rows = self.faded * factor, self.rows * factor
        self.next_search *= factor
        if sampler.weighted:
            even = smc.forget(sampler, factor)
        else:
            even = True
            chains.forget(sampler, self.lags, factor)
        # Forgetting widens the posterior, which neither weights nor gradients show reliably.
        if not even or self.faded < _OUTDATED:
            with self._all_or_nothing():
                self._rejuvenate(converged=factor >= _OUTDATED)
        self._compress()

    def _note(self, inputs: Floats, weight: float) -> None:
        sampler = self.sampler
        self.rows, self.verified = self.rows + weight, False
        if sampler.settings.scores is not None:
            sampler.recent_inputs = (*sampler.recent_inputs, *inputs.copy())[-_RECENT_INPUTS:]

    def _weigh(self, row: tuple[Any, ...]) -> bool:
        """Take in a row by its likelihood alone, unless that would leave too few particles."""
        sampler = self.sampler
        if not self._weighs:
            return False
        if self._thetas is None:
            self._thetas = sampler.thetas(sampler.particles.positions)
        table = sampler.table.with_row(*row)
        with np.errstate(all="ignore"):
            taken = smc.reweight(sampler, table.weigh(self._thetas, *row)[:, None])
        if taken:
            sampler.table = table
        return taken

    def _reweight(self, new: Table) -> None:
        sampler, tuning = self.sampler, self.sampler.tuning
        with self._all_or_nothing():
            self._catch_up(sampler)
            smc.condition(sampler, new)
            if sampler.tuning is not tuning:
                self._begin_stretch()

    def _follow(self, table: Table) -> bool:
        """Let the chains move on to the posterior of `table`, unless that needs tempering."""
        sampler, settings = self.sampler, self.sampler.settings
        on_scores = sampler.tuning.on_scores
        # Chains that descend from afar may all end in one mode, which weights would prevent.
        may_temper = settings.multimodal and not (on_scores or settings.is_beyond_weights)
        undo = self.checkpoint() if may_temper else None
        where = sampler.particles, self.lags, self.turn
        shift, narrowest = self._probe(sampler.transition.target, table.arrays, *where, self._blind)
        size = self._size / self._chosen.size
        large = _LARGE_SHIFT + size
        # Where θ is not identified, most early rows pin down some direction, whatever the metric.
        most, least = (_SURPRISE * large, _NARROWED_ON_SCORES) if on_scores else (large, _NARROWED)
        if shift < most and narrowest > least:
            sampler.table = table
            return True
        if undo and not shift < large * (1 if size <= MAX_WEIGHTED_SIZE else _SURPRISE):
            undo()
            return False
        with self._all_or_nothing():
            sampler.table, surprise = table, not shift < _SURPRISE * large
            afar = surprise and settings.multimodal and not on_scores
            self._rejuvenate(refit=surprise and not on_scores, converged=not afar)
        return True

    def _catch_up(self, sampler: Sampler) -> None:
        """Bring the chains of `sampler`, which may be a clone, to the current posterior."""
        if not sampler.weighted and self.lags.shifts.any():
            shift = max(self.lags.shifts.max(), (self.lags.drifts**2).sum(axis=1).max())
            sampler.sweep(1, chains.transitions_for(shift, sampler.tuning))

    def _search_if_due(self) -> None:
        if self.sampler.settings.multimodal and self.rows >= self.next_search:
            with self._all_or_nothing():
                self.next_search = _SEARCH_GROWTH * self.rows
                if search_modes(self.sampler, self.rows):
                    self._rejuvenate(converged=False)
                    self._compress()

    def _compress(self) -> None:
        sampler = self.sampler
        if not sampler.table.is_stale:
            return
        with self._all_or_nothing():
            while sampler.table.is_stale:
                if sampler.work.is_over_budget(sampler.table):
                    raise failure(sampler, "the sampler used up its budget of work")
                self._catch_up(sampler)
                thetas = looks.reference_draws(sampler)
                sampler.table, was_right = sampler.table.refitted(thetas)
                if not was_right:
                    self._rejuvenate(converged=False)
            sampler.refresh()

    def _rejuvenate(self, *, refit: bool = False, converged: bool = True) -> None:
        smc.rejuvenate(self.sampler, refit=refit, converged=converged)
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        """Forget what was noted under an earlier tuning."""
        sampler = self.sampler
        count = 0 if sampler.weighted else sampler.count
        self.lags = Lags.zeros(count, len(sampler.rescaling))
        self.acceptance = self.faded = 1.0
        self._begin_trace()

    def _begin_trace(self) -> None:
        # Draws only append to a trace, so a checkpoint need not copy it.
        self.trace = Trace.empty(_REVIEW_DRAWS, self.sampler.settings.density.starts)
        self.traced, self.verified, self.halfway = 0, True, self.sampler.rescaling.copy()

    def checkpoint(self) -> Callable[[], None]:
        sampler = self.sampler
        arrays = *sampler.changing_arrays, *self.lags
        own, samplers, copies = vars(self).copy(), vars(sampler).copy(), [a.copy() for a in arrays]

        def undo() -> None:
            vars(self).update(own, _thetas=None)
            vars(sampler).update(samplers)
            for array, saved in zip(arrays, copies, strict=True):
                array[:] = saved

        return undo

    def state(self) -> dict[str, Any]:
        trace = self.trace.head(self.traced)._asdict()
        values = {
            **self.sampler.state(),
            **self.lags._asdict(),
            **{f"trace_{name}": column for name, column in trace.items()},
            **{name: getattr(self, name) for name in _SAVED},
        }
        return {name: np.array(value) for name, value in values.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        arrays = {name: np.array(value, order="C") for name, value in state.items()}
        values = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        self.sampler.restore(values)
        self._thetas = None
        self._begin_trace()
        vars(self).update({name: values[name] for name in _SAVED})
        self.lags = Lags._make(values[name] for name in Lags._fields)
        for name, column in self.trace.head(self.traced)._asdict().items():
            column[:] = values[f"trace_{name}"]

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Run a longer piece of work, which must not leave half-tempered particles behind."""
        undo, self._thetas = self.checkpoint(), None
        try:
            with self.sampler.working():
                yield
        except BaseException:
            undo()
            raise
