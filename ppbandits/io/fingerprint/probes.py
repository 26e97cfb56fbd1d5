"""The points at which two problems are compared: values of θ, contexts, actions and outcomes."""

import bisect
import contextlib
import functools
import math
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import BanditError
from ppbandits.jit import Stream
from ppbandits.model.forward import Sampler, outcome_sampler
from ppbandits.problem.problem import Problem

_NUMBERS = 100_000  # in one table of probes
_USUAL_ROWS, _MOST_ROWS, _MOST_ACTIONS = 48, 1024, 2000
_SCALES = (1, 1, 3, 10, 100, 1000)
_CODES = 32  # a context may be a small whole number, such as an hour
_MOST_FAILURES = 64  # a draw by rejection takes long to fail
_HUGE = 1e12


@functools.lru_cache(maxsize=8)
def thetas(problem: Problem) -> Floats:
    count = int(np.clip(20_000 // (problem.spec.theta.size + problem.spec.outcomes.size), 2, 32))
    return problem.compiled.draw_prior(count, Stream.seeded(0))


@functools.lru_cache(maxsize=8)
def actions(problem: Problem) -> Any:
    """Return every action if they are few, or else some that use every component between them."""
    solver, size, rng = problem.solver, len(problem.labels), np.random.default_rng(0)
    if not problem.inputs.reads_action:
        return np.zeros((1, 0), problem.objective.choice_type)
    most = int(np.clip(_NUMBERS // solver.width, 2, _MOST_ACTIONS))
    with contextlib.suppress(BanditError):  # the set may need a context
        if (listed := solver.enumerate(most)) is not None:
            return rng.permutation(listed)
    count = min(most, max(size, _USUAL_ROWS))
    if solver.structure.points:
        points = rng.random((count, size))
        return points if solver.structure.fractional else points.round()
    # An oracle's width is that of all components, which would make every action the same.
    width = max(1, min(solver.width, size // 2))
    return rng.permutation(size)[np.arange(count * width).reshape(count, width) % size]


def inputs(problem: Problem) -> Floats:
    """Return the model's own inputs, then contexts of many scales, with every value of an index."""
    spec, check = problem.spec, problem.inputs.indices
    layout, rng = spec.inputs, np.random.default_rng(0)
    spans = {
        name: _span(problem, name) for name in problem.inputs.data_names if name in check.names
    }
    # The mildest contexts come first, and each value of an index gets one, lest its draw fail.
    mild = max(4, math.prod(spans.values()))
    wanted = 1 + mild + _USUAL_ROWS + _CODES * bool(problem.inputs.data_names)
    room = _NUMBERS // (layout.size + spec.outcomes.size + len(problem.labels))
    count = int(np.clip(min(wanted if layout.size else len(thetas(problem)), room), 2, _MOST_ROWS))
    rows, choices = [spec.example_inputs], actions(problem)
    for row in range(count - 1):
        if row < mild:
            made = rng.random(layout.size)
        elif row < mild + _USUAL_ROWS:
            made = rng.normal(size=layout.size) * rng.choice(_SCALES)
            made = np.abs(made) if row % 3 else made  # many contexts must be positive
        else:
            made = (row + np.arange(layout.size, dtype=float)) % _CODES
        rest = row
        for name, place in layout.slices.items():
            if name in spans:
                rest, digit = divmod(rest, spans[name])
                made[place] = (digit + np.arange(place.stop - place.start)) % spans[name]
            elif not layout.dtypes[name].startswith("float"):
                made[place] = np.abs(made[place]).round().astype(int).astype(layout.dtypes[name])
        made = problem.inputs.with_action(made, choices[row % len(choices)])
        if check.problem_with(made):
            made[check.places] = spec.example_inputs[check.places]
        rows.append(made)
    return np.array(rows)


def _span(problem: Problem, name: str) -> int:
    """Return the least positive value that is too large for an input that serves as an index."""

    def too_large(value: int) -> bool:
        trial = problem.spec.example_inputs.copy()
        trial[problem.spec.inputs.slices[name]] = value
        return problem.inputs.indices.problem_with(trial) is not None

    return bisect.bisect_left(range(_MOST_ROWS), True, lo=1, key=too_large)


def outcomes(problem: Problem, theta: Floats, inputs: Floats) -> Floats:
    """Draw the entries for each row of `inputs`, with θ in turn. NaN where the model cannot."""
    support, rng = problem.feedback.support, np.random.default_rng(0)
    indices, failures = np.full((len(inputs), len(support.low)), np.nan), 0
    for row, own in enumerate(inputs):
        try:
            drawn = _sampler(problem)(rng, theta[[row % len(theta)]], own)[0]
        except Exception:  # a made-up context can break a model in any way
            failures += 1
            if failures == _MOST_FAILURES:
                break
            continue
        if np.all(np.abs(drawn) < _HUGE):
            # Some lie far out, where censoring and heavy tails show.
            stretched = row % 4 == 3 and problem.logged is None and not problem.marginalised.coupled
            indices[row] = (10 * drawn).clip(support.low, support.high) if stretched else drawn
    return indices


def even_outcomes(problem: Problem, shift: int) -> Floats:
    """Return outcome entries within the support, for a model that cannot be drawn from."""
    support = problem.feedback.support
    spread = np.arange(1, len(support.low) + 1) * 0.618 % 1
    indices = np.where(support.whole, np.round(spread + shift), spread / (1 + shift))
    return indices.clip(support.low, support.high)


@functools.lru_cache(maxsize=8)
def _sampler(problem: Problem) -> Sampler:
    return outcome_sampler(problem.marginalised, compiled=False)
