"""Know a problem by its labels and by what it computes, not by how it is written."""

import contextlib
import functools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Floats, Ints
from ppbandits.io.fingerprint import probes
from ppbandits.io.fingerprint.contents import sha256
from ppbandits.model.density.pointwise import log_densities
from ppbandits.problem.problem import Problem

OTHER_VALUES = "its prior, likelihood, score or reward has other values"
_REAL_ROWS, _REWARDS = 16, 8_000
_ROUNDING = 1e-7
_QUADRATURE = 1e-4  # a numerical mean may be refined in a later release
_BY_ROW = "theta_rows", "inputs", "slots", "real", "densities", "scores"


def take(problem: Problem, seen: Floats) -> dict[str, Any]:
    """Return the outline, as text, and values at made-up inputs and at some rows of `seen`."""
    taken = dict(_at_made_up_inputs(problem))
    if seen.size:
        rows = np.linspace(0, len(seen) - 1, min(len(seen), len(taken["inputs"]), _REAL_ROWS))
        more = _at_real_inputs(problem, seen[rows.astype(int)].tobytes())
        for name in _BY_ROW:  # put last, so that `rewards` still lines up with the first rows
            taken[name] = np.concatenate([taken[name], more[name]])
    return taken | {"outline": json.dumps(_outline(problem))}


def difference(problem: Problem, stored: Mapping[str, Any]) -> str | None:
    """Say how `problem` differs from the one that `stored` was taken of, if it does."""
    ours, theirs = json.loads(json.dumps(_outline(problem))), json.loads(stored["outline"])
    for aspect in ours:
        if aspect not in ("dims", "axes") and ours[aspect] != theirs[aspect]:
            return f"it has other {aspect}"
    if name := _relabelled(ours, theirs):
        return f"{name!r} has other labels, or has them in another order"
    points = {name: np.asarray(values) for name, values in stored.items() if name != "outline"}
    if any(map(problem.inputs.indices.problem_with, points["inputs"])):
        return "its context has another range"
    real = points["real"].astype(bool)[:, None]
    for name, found in _values(problem, points).items():
        expected = points[name]
        found = found[: len(expected)]
        # A made-up context may lie where only one of two spellings is defined.
        compared = np.isfinite(expected) & (real[: len(found)] | np.isfinite(found))
        if not _close(problem, name, found, expected)[compared].all():
            return OTHER_VALUES
    return None


@functools.lru_cache(maxsize=8)
def brief(problem: Problem) -> str:
    """Return a short digest, which holds only under the same versions of the libraries."""
    taken, outline = _at_made_up_inputs(problem), _outline(problem)
    del outline["dims"]  # their names may be respelled
    with np.errstate(all="ignore"):
        values = [taken[name].astype(np.float32) + 0 for name in ("densities", "scores", "rewards")]
    return sha256(json.dumps(outline, sort_keys=True), *(part.tobytes() for part in values))[:32]


def _outline(problem: Problem) -> dict[str, Any]:
    spec, objective = problem.spec, problem.objective
    dims = {dim: _labels(labels) for dim, labels in spec.model.coords.items() if labels is not None}
    dims_of = spec.model.named_vars_to_dims
    return {
        "components": _labels(problem.labels),
        "variables": [
            sorted(spec.theta.shapes.items()),
            *(list(layout.shapes.items()) for layout in (spec.inputs, spec.outcomes)),
            sorted(spec.shocks.shapes.items()),
        ],
        "actions": [sha256(problem.solver.identity()), problem.solver.minimize],
        "feedback": problem.feedback.kind,
        "scores or rewards": [p and p.name for p in objective.given],
        "dims": dims,
        "axes": {name: [dims.get(dim) for dim in dims_of.get(name) or ()] for name in spec.shapes},
    }


def _labels(labels: Any) -> str:
    def text(label: Any) -> str:
        if isinstance(label, tuple | list | np.ndarray | frozenset):
            arrange: Any = sorted if isinstance(label, frozenset) else list
            return f"({','.join(arrange(map(text, label)))})"
        if isinstance(label, Real):
            return str(int(label)) if label % 1 == 0 else repr(float(label))  # type: ignore[call-overload]
        return json.dumps(str(pd.Timestamp(label) if isinstance(label, np.datetime64) else label))

    return sha256(",".join(map(text, labels)))[:32]


def _relabelled(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    """Name a dim or variable whose stored labels are gone. A dim may be renamed, or gain labels."""
    for dim, labels in theirs["dims"].items():
        if ours["dims"].get(dim, labels) != labels:
            return str(dim)
    for name, axes in theirs["axes"].items():
        for old, new in zip(axes, ours["axes"][name] or [None] * len(axes), strict=True):
            if old and old not in ([new] if new else ours["dims"].values()):
                return str(name)
    return None


@functools.lru_cache(maxsize=8)
def _at_made_up_inputs(problem: Problem) -> dict[str, Any]:
    with quietly():
        inputs = probes.inputs(problem)
    real = (np.arange(len(inputs)) == 0) | (not problem.inputs.data_names)
    return _sample(problem, inputs, real, probes.actions(problem))


@functools.lru_cache(maxsize=8)
def _at_real_inputs(problem: Problem, rows: bytes) -> dict[str, Any]:
    inputs = np.frombuffer(rows).reshape(-1, problem.spec.inputs.size).copy()
    return _sample(problem, inputs, np.ones(len(inputs), bool), probes.actions(problem)[:0])


def _sample(problem: Problem, inputs: Floats, real: Any, actions: Any) -> dict[str, Any]:
    theta = probes.thetas(problem)
    with quietly():
        indices = probes.outcomes(problem, theta, inputs)
    kept = ~np.isnan(indices).any(axis=1)
    if not kept.any():
        indices[:], kept = (
            [probes.even_outcomes(problem, row % 2) for row in range(len(kept))],
            ~kept,
        )
    points = {
        "theta": theta[:, _by_name(problem)],
        "theta_rows": np.flatnonzero(kept) % len(theta),
        "inputs": inputs[kept],
        "slots": indices[kept],
        "real": real[kept].astype(np.uint8),
        "actions": actions,
    }
    values = _values(problem, points)
    # What the last digits of θ decide would differ between spellings and machines.
    nudged = _values(problem, points | {"theta": points["theta"] * (1 + 1e-12)})
    for name, found in values.items():
        found[~_close(problem, name, nudged[name], found)] = np.nan
    return points | values


def _by_name(problem: Problem) -> Ints:
    """The places of θ's entries, in an order that does not depend on how the model is written."""
    return problem.spec.theta.positions(sorted(problem.spec.theta.names))


def _values(problem: Problem, points: Mapping[str, Any]) -> dict[str, Floats]:
    score, reward = problem.objective.given
    theta = points["theta"][:, np.argsort(_by_name(problem))].astype(float, order="C")
    inputs, actions = points["inputs"].astype(float, order="C"), points["actions"]
    values = {
        "densities": np.full((len(inputs), 2), np.nan),
        "scores": np.full((len(inputs), score.size if score else 0), np.nan),
        "rewards": np.full(
            (len(inputs[: _REWARDS // max(len(actions), 1)]), len(actions) if reward else 0), np.nan
        ),
    }
    first = len(problem.marginalised.theta.names)
    likelihood = slice(first, first + len(problem.marginalised.outcomes.names))
    # A made-up context can break a model in any way, and a truth need have no density.
    with quietly():
        for row, (at, own) in enumerate(zip(points["theta_rows"], inputs, strict=True)):
            with contextlib.suppress(Exception):
                terms = densities(problem)(theta[at], own, points["slots"][row])
                values["densities"][row] = (
                    np.delete(terms, likelihood).sum(),
                    terms[likelihood].sum(),
                )
            with contextlib.suppress(Exception):
                if score:
                    values["scores"][row] = score.mean.at(theta[at], own)
                if reward and row < len(values["rewards"]):
                    played = (problem.inputs.with_action(own, action) for action in actions)
                    values["rewards"][row] = [reward.mean.at(theta[at], one)[0] for one in played]
    return values


def _close(problem: Problem, name: str, found: Floats, expected: Floats) -> Any:
    with quietly():
        if name == "densities":
            return np.abs(found - expected) <= _ROUNDING * (1 + np.abs(expected))
        payoff = problem.objective.given[name != "scores"]
        tolerance = _ROUNDING if payoff and payoff.mean_is_affine else _QUADRATURE
        sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
        floor = 1e-3 * sizes.max(axis=1, keepdims=True, initial=1e-9)
        return np.abs(found - expected) <= tolerance * (sizes + floor)


@functools.lru_cache(maxsize=8)
def densities(problem: Problem) -> Callable[[Floats, Floats, Floats], Floats]:
    return log_densities(problem.marginalised)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield
