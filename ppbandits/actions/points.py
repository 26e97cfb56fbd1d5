"""Actions that are points, worth their dot product with the scores; and the ball of such points."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ppbandits.actions.components import fingerprint, members
from ppbandits.actions.protocol import USUAL, ActionSet, Choice, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

# How far outside its set a user's point may lie, since it has usually been rounded.
SLACK = 1e-6


class PointSolver(Solver):
    def __init__(self, labels: Labels, minimize: bool) -> None:
        self.labels, self.minimize, self.width = labels, minimize, len(labels)
        self.sign = 1.0 if minimize else -1.0

    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        return self.solve_many(np.asarray(scores, dtype=float)[None], stream, constraints)[0]

    def name(self, choice: Choice) -> Any:
        return tuple(choice.tolist())

    def parse(self, action: Any, constraints: Constraints = USUAL) -> Choice:
        expected = f"an action is a point of {self.width} finite numbers, not {action!r}"
        entries = members(action)
        if isinstance(action, Mapping):
            entries = [0.0] * self.width
            for label, value in action.items():
                entries[self.labels.find(label)] = value
        try:
            point = np.array(entries, dtype=float)
        except TypeError, ValueError:
            raise ActionError(expected) from None
        if point.shape != (self.width,) or not np.isfinite(point).all():
            raise ActionError(expected)
        if constraints.available is not None:
            for index in np.flatnonzero((point != 0) & ~constraints.available)[:1]:
                raise ActionError(f"{self.labels[index]!r} is not available; its entry must be 0")
        return self.admit(point)

    @abstractmethod
    def admit(self, point: Floats) -> Floats:
        """Return the point as a choice, or raise `ActionError` if it is outside the set."""


@dataclass(frozen=True)
class Ball(ActionSet):
    """An action is a point of the Euclidean ball, as a tuple of floats.

    For its entropy, A* is rounded to a grid of step `resolution`: by default, a tenth of `radius`.
    """

    radius: float = 1.0
    resolution: float | None = None

    def __post_init__(self) -> None:
        step = 1.0 if self.resolution is None else self.resolution
        for name, value in ("radius", self.radius), ("resolution", step):
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise ActionError(f"the {name} must be a positive, finite number, not {value!r}")

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return BallSolver(self, labels, minimize)


class BallSolver(PointSolver):
    def __init__(self, ball: Ball, labels: Labels, minimize: bool) -> None:
        super().__init__(labels, minimize)
        self.radius = float(ball.radius)
        self.structure = Structure(
            Kind.BALL,
            points=True,
            fractional=True,
            span=(-np.inf, np.inf),
            radius=self.radius,
            resolution=float(ball.resolution or self.radius / 10),
        )

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        usable = True if constraints.available is None else constraints.available
        if constraints.available is not None and not constraints.available.any():
            return np.zeros(scores.shape)
        directions = -self.sign * scores * usable
        if not (aimed := directions.any(axis=1)).all():
            directions[~aimed] = stream.generator.normal(size=directions[~aimed].shape) * usable
        # Scaled first, so that squares neither overflow nor vanish.
        directions /= np.abs(directions).max(axis=1, keepdims=True)
        return directions * (self.radius / np.linalg.norm(directions, axis=1, keepdims=True)) + 0.0

    def admit(self, point: Floats) -> Floats:
        if (length := math.hypot(*point)) > self.radius * (1 + SLACK):
            raise ActionError(
                f"the point has length {length:.8g}, outside the ball of radius {self.radius:g}"
            )
        return point

    def describe(self) -> str:
        return f"a point of the ball of radius {self.radius:g} in {self.width:,} dimensions"

    def identity(self) -> str:
        return fingerprint("ball", self.minimize, self.labels.values, self.radius)
