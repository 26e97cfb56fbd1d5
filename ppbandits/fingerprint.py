"""Tell whether a stored file belongs to a problem.

The test is on what the model computes, not on how it is written or on PyMC's internals, so that
a file still fits after a refactoring or an upgrade.
"""

import functools
import hashlib
import json
from typing import Any

import numpy as np

from ppbandits.arrays import Floats
from ppbandits.compiled import Stream
from ppbandits.graph.pointwise import log_densities
from ppbandits.problem import Problem


def take(problem: Problem, inputs: Floats) -> dict[str, Any]:
    """Return the problem's outline, and its values at some θ and some of the rows of `inputs`."""
    theta, inputs = _probes(problem), np.vstack([problem.world.example_inputs, inputs])
    inputs = inputs[np.linspace(len(inputs) - 1, 0, len(theta)).astype(int)]
    values = _values(problem, theta.tobytes(), inputs.tobytes(), len(theta))
    return {"outline": _outline(problem), "theta": theta, "inputs": inputs, "values": values}


def difference(problem: Problem, stored: dict[str, Any]) -> str | None:
    """Say how `problem` differs from the one that `stored` was taken of, if it does."""
    ours, theirs = json.loads(_outline(problem)), json.loads(stored["outline"])
    for aspect in ours:
        if ours[aspect] != theirs[aspect]:
            return f"it has other {aspect}"
    points = (np.array(stored[name], dtype=float).tobytes() for name in ("theta", "inputs"))
    values = _values(problem, *points, len(stored["theta"]))
    expected = np.array(stored["values"], dtype=float)
    same = values.shape == expected.shape and np.allclose(
        values, expected, 1e-7, 1e-9, equal_nan=True
    )
    return None if same else "its prior, likelihood or score has other values"


def _outline(problem: Problem) -> str:
    world, objective = problem.world, problem.objective
    layouts = world.theta, world.inputs, world.outcomes, world.shocks
    return json.dumps(
        {
            "components": _digest("\0".join(map(str, problem.labels))),
            "variables": [list(layout.shapes.items()) for layout in layouts],
            "actions": [_digest(problem.solver.identity()), problem.solver.minimize],
            "feedback": problem.feedback.kind,
            "scores or rewards": [p and p.name for p in (objective.score, objective.reward)],
        }
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


@functools.lru_cache(maxsize=8)
def _probes(problem: Problem) -> Floats:
    count = int(np.clip(20_000 // (problem.world.theta.size + problem.world.outcomes.size), 2, 32))
    return problem.draw_prior(count, Stream.seeded(0))


@functools.lru_cache(maxsize=8)
def _densities(problem: Problem) -> Any:
    return log_densities(problem.evidence)


@functools.lru_cache(maxsize=8)
def _values(problem: Problem, thetas: bytes, inputs: bytes, count: int) -> Floats:
    rows = (
        np.frombuffer(data).reshape(count, -1 if data else 0).copy() for data in (thetas, inputs)
    )
    return np.concatenate([_values_at(problem, *point) for point in zip(*rows, strict=True)])


def _values_at(problem: Problem, theta: Floats, inputs: Floats) -> Floats:
    support, objective = problem.feedback.support, problem.objective
    spread = np.arange(1, len(support.low) + 1) * 0.618 % 1
    parts = []
    with np.errstate(all="ignore"):
        for shift in 0, 1:
            slots = np.where(support.whole, np.round(spread + shift), spread / (1 + shift))
            parts.append(
                _densities(problem)(theta, inputs, slots.clip(support.low, support.high)).copy()
            )
        payoffs = [payoff for payoff in (objective.score, objective.reward) if payoff]
        return np.concatenate([*parts, *(payoff.mean.at(theta, inputs) for payoff in payoffs)])
