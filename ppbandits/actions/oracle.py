"""An action set that the user's own solver defines."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ppbandits.actions.components import ComponentSolver, members
from ppbandits.actions.noise import with_noise
from ppbandits.actions.protocol import USUAL, ActionSet, Choice, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream


@dataclass(frozen=True)
class Oracle(ActionSet):
    """An action is the tuple of labels at the indices that `function(scores)` returns.

    The function must minimise if the problem does. If it names them, it also gets `context`, and
    `available`, a Boolean mask over the components.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ActionError(f"Oracle takes a function of the scores, not {self.function!r}")

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return OracleSolver(self.function, labels, minimize)


class OracleSolver(ComponentSolver):
    def __init__(self, function: Callable[..., Any], labels: Labels, minimize: bool) -> None:
        super().__init__(labels, minimize, len(labels))
        self._function = function
        try:
            self._extras = {"context", "available"} & set(inspect.signature(function).parameters)
        except ValueError:  # Some built-in functions have no signature.
            self._extras = set()
        self.structure = Structure(
            Kind.BLACK_BOX, ordered=True, reads_any_context="context" in self._extras
        )

    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        answers = []

        def best(rows: Floats, scales: Floats) -> Floats:
            # Noise leaves a zero on the side of all the other scores, as Dijkstra's needs.
            noisy = rows[0]
            if np.min(scores) >= 0 or np.max(scores) <= 0:
                noisy = np.abs(noisy) * (1 if np.min(scores) >= 0 else -1)
            answers.append(self._ask(noisy, constraints))
            return np.bincount(answers[-1], minlength=self.width)[None].astype(float)

        with_noise(best, self.close(scores, USUAL)[None], stream)
        return answers[-1]

    def _ask(self, scores: Floats, constraints: Constraints) -> Ints:
        mask = np.ones(self.width, bool) if constraints.available is None else constraints.available
        if "available" not in self._extras and not mask.all():
            raise ActionError(
                "the Oracle's function cannot see what is open; give it an `available` argument"
            )
        extras = {"context": dict(constraints.context), "available": mask.copy()}
        answer = self._function(scores, **{name: extras[name] for name in self._extras})
        indices = members(answer)
        for index in indices:
            if (
                isinstance(index, bool)
                or not isinstance(index, Integral)
                or not 0 <= int(index) < self.width
            ):
                raise ActionError(
                    f"the Oracle's function returned {index!r}; it must return indices from 0 to "
                    f"{self.width - 1} (np.flatnonzero turns a mask into indices)"
                )
        choice = np.array(
            sorted(indices) if isinstance(answer, set | frozenset) else indices, np.int64
        )
        try:
            self.check(choice, constraints)
        except ActionError as error:
            raise ActionError(f"the Oracle's function gave a bad answer: {error}") from None
        return choice

    def describe(self) -> str:
        return f"what the user's oracle picks from {self.width:,} components"

    def identity(self) -> str:
        return self.fingerprint("oracle")
