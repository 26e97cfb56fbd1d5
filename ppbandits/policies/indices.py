"""Policies that ignore the model, and hand the oracle an optimistic index of each sample mean."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.policies.propensity import by_round, of_scores
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.problem.problem import Problem
from ppbandits.problem.realised import shows_scores

_COMMIT, _HOEFFDING, _KL = range(3)


class _IndexPolicy(Policy):
    @abstractmethod
    def _settings(self) -> tuple[int, float]:
        """Return the kind of index, and its constant."""

    @property
    def sample_means_cap(self) -> float:
        return np.inf

    def check(self, problem: Problem) -> None:
        if problem.objective.priced:
            raise ModelError(
                f"{type(self).__name__} gives each item one index, which cannot rank a cascade "
                "with prices. Use a policy that reads the posterior, such as Thompson"
            )
        if not shows_scores(problem):
            raise ModelError(
                f"{type(self).__name__} uses sample means, but the agent never sees a component's "
                "realised score. Make the score a function of its own outcome alone, or use a "
                "policy that reads the posterior, such as BayesUCB"
            )
        if problem.solver.structure.points:
            raise ModelError(f"{type(self).__name__} needs actions that are sets of components")

    def choose(self, belief: Belief) -> Pick:
        scores = self._indices(belief)
        return scores, belief.solve(scores)

    def _indices(self, belief: Belief) -> Floats:
        if belief.sample_means is None:
            raise ModelError(f"to ask {self!r} to choose, a policy needs the same sample_means_cap")
        scores = np.empty(len(belief.problem.labels))
        _rule(belief.problem, *self._settings()).compute(belief.sample_means, belief.rounds, scores)
        return scores

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        return [
            of_scores(then, self._indices(then), [choice])[0]
            for then, choice in by_round(belief, choices)
        ]

    def rule(self, problem: Problem) -> Any:
        return _rule(problem, *self._settings())


@dataclass(frozen=True)
class ExploreThenCommit(_IndexPolicy):
    """Try each component `m` times, then play the best of those sample means for good."""

    m: int

    def __post_init__(self) -> None:
        if not isinstance(self.m, Real) or self.m < 1 or self.m % 1:
            raise ModelError(f"m must be a whole number from 1 up, not {self.m!r}")

    @property
    def sample_means_cap(self) -> float:
        return float(self.m)

    def _settings(self) -> tuple[int, float]:
        return _COMMIT, float(self.m)


@dataclass(frozen=True)
class UCB(_IndexPolicy):
    """Each component once, then mean + sqrt(c log t / pulls). c = 2 is UCB1."""

    c: float = 8

    def __post_init__(self) -> None:
        if not isinstance(self.c, Real) or not 0 <= self.c < np.inf:
            raise ModelError(f"c must be a number from 0 up, not {self.c!r}")

    def _settings(self) -> tuple[int, float]:
        return _HOEFFDING, float(self.c)


@dataclass(frozen=True)
class KLUCB(_IndexPolicy):
    """The largest q with pulls · KL(mean, q) ≤ log t + 3 log log t, for a bounded outcome."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if not np.isfinite(score_bounds(problem)).all():
            raise ModelError("KLUCB needs the score to be a bounded outcome; use UCB or BayesUCB")

    def _settings(self) -> tuple[int, float]:
        return _KL, 0.0


def score_bounds(problem: Problem) -> Floats:
    """Return bounds on each component's realised score as `(component, 2)`."""
    score, feedback = problem.objective.score, problem.feedback
    indices = feedback.by_component.get(score.name) if score and feedback.kind != "sum" else None
    if indices is None:
        return np.tile([-np.inf, np.inf], (len(problem.labels), 1))
    return np.array([feedback.support.bounds(index) for index in indices])


@functools.lru_cache(maxsize=16)
def _rule(problem: Problem, kind: int, constant: float) -> _Index:
    solver, bounds = problem.solver, score_bounds(problem)
    floors = bounds[:, 0].clip(min=0.0 if solver.structure.needs_nonnegative else -np.inf)
    # A user's oracle may rely on the outcome's support, as Dijkstra's algorithm does.
    guarded = (
        solver.structure.kind is Kind.BLACK_BOX and solver.minimize and np.isfinite(floors).all()
    )
    return _Index(
        kind,
        constant,
        solver.minimize,
        bool(solver.structure.needs_nonnegative or guarded),
        solver.width,
        bounds,
        floors,
    )


@struct
class _Index(Struct):
    """Costs are clipped at `floors`. Where `floor_unseen`, an untried component gets its floor."""

    kind: int
    constant: float
    minimize: bool
    floor_unseen: bool
    width: int
    bounds: Floats
    floors: Floats

    @kernel
    def fill(self, belief: Any, rounds: int, stream: Stream, scores: Floats) -> None:
        self.compute(belief.sample_means, rounds, scores)

    @kernel
    def compute(self, sample_means: SampleMeans, rounds: int, scores: Floats) -> None:
        log_t = math.log(rounds + 1)
        budget = log_t + 3 * math.log(max(log_t, 1.0))
        needed = self.constant if self.kind == _COMMIT else 1e-100
        sign, largest = -1.0 if self.minimize else 1.0, 0.0
        for component in range(len(scores)):
            pulls = sample_means.pulls[component]
            if pulls < needed:
                continue
            index = sample_means.totals[component] / min(pulls, sample_means.cap)
            if self.kind == _COMMIT:
                # Among equal means, stay with the one that was picked.
                index += sign * 1e-10 * (abs(index) + 1e-20) * (1 - 1 / (1 + pulls - needed))
            elif self.kind == _HOEFFDING:
                index += sign * math.sqrt(self.constant * log_t / pulls)
            elif self.kind == _KL:
                worst = self.bounds[component, int(self.minimize)]
                span = self.bounds[component, 1 - int(self.minimize)] - worst
                index = (
                    worst + span * _kl_upper((index - worst) / span, budget / pulls)
                    if span
                    else worst
                )
            scores[component] = max(index, self.floors[component]) if self.minimize else index
            largest = max(largest, abs(scores[component]))
        # One more component that is still to be tried outweighs any difference among the rest.
        step = sign * (2 * self.width + 1) * (largest + 1)
        for component in range(len(scores)):
            if sample_means.pulls[component] < needed:
                lacking = 1 + needed - sample_means.pulls[component]
                scores[component] = self.floors[component] if self.floor_unseen else step * lacking


@kernel
def _kl_upper(mean: float, budget: float) -> float:
    """Solve KL(mean, q) = budget for q above the mean, by Newton's method from the right."""
    if mean >= 1 - 1e-12 or budget <= 0:
        return min(mean, 1.0)
    mean = max(mean, 1e-300)
    target = budget - mean * math.log(mean) - (1 - mean) * math.log1p(-mean)
    # Both are upper bounds: Pinsker's, and the one that drops the term in log q.
    q = min(mean + math.sqrt(budget / 2), -math.expm1(-target / (1 - mean)), 1 - 1e-15)
    for _ in range(50):
        excess = -mean * math.log(q) - (1 - mean) * math.log1p(-q) - target
        step = excess * q * (1 - q) / (q - mean)
        if not step > 1e-9:
            break
        q -= step
    return q
