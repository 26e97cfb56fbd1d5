"""What the action sets over components share: reading an action, and calling a kernel."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from ppbandits.actions.protocol import USUAL, Choice, Constraints, Solver
from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream, kernel, pinned

# `solve_one` for each type of oracle. A solver cannot hold it, since solvers are pickled.
_PINNED: dict[str, Any] = {}


class ComponentSolver(Solver):
    """A solver whose actions list distinct components."""

    def __init__(self, labels: Labels, minimize: bool, width: int) -> None:
        self.labels = labels
        self.minimize = minimize
        self.width = width
        # A component costs `sign * score`, so every oracle minimises.
        self.sign = 1.0 if minimize else -1.0

    def parse(self, action: Any, constraints: Constraints = USUAL) -> Choice:
        choice = np.array([self.labels.find(label) for label in members(action)], dtype=np.int64)
        self.check(choice, constraints)
        return choice

    def check(self, choice: Ints, constraints: Constraints) -> None:
        """Raise `ActionError` unless `choice` is an action of this set."""
        require_distinct_and_open(self.labels, choice, constraints)

    def close(self, scores: Floats, constraints: Constraints) -> Floats:
        """Return the scores as kernels take them, with an infinite cost where not available."""
        scores = np.ascontiguousarray(scores, FLOAT)
        if scores.shape[-1] != len(self.labels.values):
            raise ActionError(f"got {scores.shape[-1]} scores for {len(self.labels)} components")
        if constraints.available is None:
            return scores
        return np.where(constraints.available, scores, self.sign * np.inf)

    def rows(self, choices: Iterable[Sequence[int]], limit: int) -> Ints | None:
        """Return `choices` as rows padded with -1, or None if there are more than `limit`."""
        listed = list(islice(choices, limit + 1))
        if len(listed) > limit:
            return None
        rows = np.full((len(listed), self.width), -1)
        sizes = np.fromiter(map(len, listed), np.int64)
        rows[np.arange(self.width) < sizes[:, None]] = np.fromiter(chain(*listed), np.int64)
        return rows

    def fingerprint(self, kind: str, *content: Any) -> str:
        return fingerprint(kind, self.minimize, self.labels.values, *content)


class KernelSolver(ComponentSolver):
    """A solver whose oracle is a struct, as `Solver.kernel` describes."""

    def kernel_for(self, constraints: Constraints) -> Any:
        """Return this round's kernel, or raise `ActionError` if plainly no action is open."""
        return self.kernel

    def failure(self, scores: Floats, constraints: Constraints) -> ActionError:
        """Explain why the kernel returned -1 for `scores`, which `close` has prepared."""
        return ActionError("no action has a finite score; check the scores and `available`")

    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        scores = self.close(scores, constraints)
        choice = np.empty(self.width, INT)
        oracle = self.kernel_for(constraints)
        if (solve := _PINNED.get(name := oracle._numba_type_.name)) is None:
            solve = _PINNED[name] = pinned(solve_one, oracle, np.empty(0), stream, choice)
        count = solve(oracle, scores, stream, choice)
        if count < 0:
            raise self.failure(scores, constraints)
        return choice if count == self.width else choice[:count]

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        scores = self.close(scores, constraints)
        choices = np.empty((len(scores), self.width), np.int64)
        solved = _solve_rows(self.kernel_for(constraints), scores, stream, choices)
        if solved < len(scores):
            raise self.failure(scores[solved], constraints)
        return choices


@kernel
def solve_one(oracle: Any, scores: Floats, stream: Stream, choice: Ints) -> int:
    # Through this wrapper, the method is compiled once for Python and for other kernels.
    return oracle.solve(scores, stream, choice)


@kernel
def _solve_rows(oracle: Any, scores: Floats, stream: Stream, choices: Ints) -> int:
    for row in range(len(scores)):
        count = oracle.solve(scores[row], stream, choices[row])
        if count < 0:
            return row
        for place in range(count, choices.shape[1]):
            choices[row, place] = -1
    return len(scores)


def require_distinct_and_open(labels: Labels, components: Ints, constraints: Constraints) -> None:
    seen: set[int] = set()
    for index in components.tolist():
        if index in seen:
            raise ActionError(f"the action lists {labels[index]!r} twice; list it once")
        if constraints.available is not None and not constraints.available[index]:
            raise ActionError(f"the action uses {labels[index]!r}, which is not available")
        seen.add(index)


def members(action: Any) -> list[Any]:
    """Return the entries of any container. A bare label counts as one entry."""
    if isinstance(action, np.ndarray):
        action = action.tolist()
    if isinstance(action, str | bytes) or not isinstance(action, Iterable):
        return [action]
    return list(action)


def fingerprint(kind: str, *content: Any) -> str:
    """Return a solver's identity. Saved agents hold it, so its form must never change."""
    text = json.dumps(content, default=stable_text, separators=(",", ":"))
    return f"{kind}:{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def stable_text(value: Any) -> str:
    """Return `str(value)`, but free of NumPy's type names and of the process's hash seed."""
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(stable_text, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(stable_text, value)) + ")"
    return str(value)
