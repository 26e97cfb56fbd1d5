"""Check that the oracle's answer to the scores is also the best action for the reward."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.errors import ActionError, ModelError
from ppbandits.jit import Stream, kernel
from ppbandits.problem.inputs import Context

if TYPE_CHECKING:
    from ppbandits.problem.problem import Problem

_RIVALS = 2_000
_MASKS = 28  # every pair of eight actions
_PROBES = 8
_REMEMBERED = 4_096
# Where each round brings a new context, the later ones get only so many values of the reward.
_THOROUGH_CONTEXTS, _LATER_VALUES = 8, 1_000


class Agreement:
    """Tries each context before the oracle first answers in it, on draws from the prior."""

    def __init__(self, problem: Problem, draw: Callable[[], Floats]) -> None:
        objective, inputs = problem.objective, problem.inputs
        assert objective.score and objective.reward
        self._objective, self._solver, self._draw = objective, problem.solver, draw
        self._score, self._reward = objective.score, objective.reward
        self._reads_context = any(
            payoff.mean_reads(inputs.data_names) for payoff in (self._score, self._reward)
        )
        self._data_names, self._action_is_index = inputs.data_names, inputs.action_is_index
        self._turns = itertools.count()
        self._passed: set[Any] = set()
        self._tried, self._last = 0, None
        self._stream = Stream.seeded(0)
        self._probes: Any = None  # some actions that use every component between them

    @cached_property
    def _thetas(self) -> Floats:
        return np.ascontiguousarray(self._draw())

    @cached_property
    def _usual_rivals(self) -> Any:
        return self._solver.enumerate(_RIVALS)

    def __call__(self, context: Context) -> None:
        if context is self._last or self._is_total(context):
            return
        if (key := self._key(context)) in self._passed:
            return
        first = not self._tried
        rivals = self._try(context, thorough=self._tried < _THOROUGH_CONTEXTS)
        if first and rivals is not None:
            for mask in self._masks(rivals, context.constraints.available):
                constraints = context.constraints._replace(available=mask)
                self._try(Context(context.inputs, constraints), thorough=True)
            self._probes = self._choose_probes(rivals, context)
        if len(self._passed) >= _REMEMBERED:
            self._passed.clear()
        self._passed.add(key)
        self._tried += 1
        self._last = context  # type: ignore[assignment]

    def _choose_probes(self, rivals: Any, context: Context) -> Any:
        """Return None unless the reward has been the scores' total so far."""
        solver, size = self._solver, len(self._solver.labels)
        if self._objective.action_value.cascade or self._action_is_index or size > _RIVALS:
            return None
        # Each component alone shows its own share, even if it was closed in this context.
        alone = np.eye(size) if solver.structure.points else np.full((size, solver.width), -1)
        if not solver.structure.points:
            alone[:, 0] = np.arange(size)
        probes = np.vstack([alone, self._stream.generator.permutation(rivals)[:_PROBES]])
        return probes if self._sums(self._thetas, probes, context) else None

    def _is_total(self, context: Context) -> bool:
        """A reward that is the scores' total agrees under any mask, which one draw can show."""
        if self._probes is None:
            return False
        at = next(self._turns) % len(self._thetas)
        if found := self._sums(self._thetas[at : at + 1], self._probes, context):
            self._last = context  # type: ignore[assignment]
        return found

    def _sums(self, thetas: Floats, choices: Any, context: Context) -> bool:
        try:
            totals = self._objective.action_value.table(
                self._objective.scores(thetas, context), choices
            )
        except ModelError:  # a score overflows under these draws
            return False
        return _differ_by_constants(totals, self._objective.rewards(thetas, choices, context))

    def _key(self, context: Context) -> Any:
        named, mask = context.constraints
        return (
            context.inputs.tobytes() if self._reads_context else None,
            None if mask is None else mask.tobytes(),
            repr([item for item in named.items() if item[0] not in self._data_names]),
            context.inputs.tobytes() if self._solver.structure.reads_any_context else None,
        )

    def _try(self, context: Context, thorough: bool) -> Any:
        """Return the actions that were compared, or None if the context has no answer."""
        with contextlib.suppress(ActionError):  # it shows by itself, if a real draw meets it
            return self._compare(context, thorough)
        return None

    def _compare(self, context: Context, thorough: bool) -> Any:
        solver, constraints, stream = self._solver, context.constraints, self._stream
        if solver.structure.reads_context or constraints.available is not None:
            rivals = solver.enumerate(_RIVALS, constraints)
        else:
            rivals = self._usual_rivals
        thetas = self._thetas
        if not thorough:
            count = 12 if rivals is None else min(max(2, _LATER_VALUES // len(rivals)), 12)
            thetas = np.roll(thetas, self._tried * count, axis=0)[:count]
        scores = self._score.mean.each(thetas, context.inputs)
        finite = np.isfinite(scores).all(axis=1)
        if not finite.any():
            return None
        thetas, scores = thetas[finite], scores[finite]
        answers = solver.solve_many(scores, stream, constraints)
        if rivals is None:
            shuffled = stream.generator.permuted(np.tile(scores, (4, 1)), axis=1)
            rivals = np.vstack([answers, solver.solve_many(shuffled, stream, constraints)])
        values = self._objective.rewards(thetas, np.vstack([answers, rivals]), context)
        usable = np.isfinite(values).all(axis=1)
        own, values = values.diagonal()[usable], values[usable]
        if np.any(values.max(axis=1) > own + 1e-6 * np.abs(values).max(axis=1)):
            raise ModelError(
                f"the action with the best score {self._score.name!r} does not maximise the reward "
                f"{self._reward.name!r}{self._among(constraints.available)}. Drop score= to search "
                "all actions, or check minimize="
            )
        return rivals

    def _among(self, mask: Bools | None) -> str:
        if mask is None:
            return ""
        labels = [self._solver.labels[index] for index in np.flatnonzero(mask).tolist()]
        return f" when only {labels[:8]}{' and others' * (len(labels) > 8)} are available"

    def _masks(self, rivals: Any, available: Bools | None) -> Iterator[Bools]:
        """Open just enough for two actions, which then meet whatever else is better."""
        size, generator = len(self._solver.labels), self._stream.generator
        rivals = np.unique(rivals, axis=0)
        pairs: Any = itertools.combinations(range(len(rivals)), 2)
        if len(rivals) * (len(rivals) - 1) > 2 * _MASKS:
            pairs = generator.integers(len(rivals), size=(_MASKS, 2))
        for pair in pairs:
            rows = rivals[list(pair)]
            mask = rows.any(axis=0) if self._solver.structure.points else np.isin(range(size), rows)
            if self._solver.structure.points and mask.all():
                mask = generator.random(size) < 0.5
            if mask.any():
                yield mask if available is None else mask & available


@kernel
def _differ_by_constants(ours: Floats, theirs: Floats) -> bool:
    """Whether each row's gap is the same in every column, up to rounding."""
    for row in range(len(ours)):
        size = 0.0
        for value in ours[row]:
            size = max(size, abs(value))
        for column in range(ours.shape[1]):
            drift = ours[row, column] - theirs[row, column] - (ours[row, 0] - theirs[row, 0])
            if not abs(drift) <= 1e-9 * size:
                return False
    return True
