"""Russo and Van Roy's bound on Thompson sampling's Bayesian regret, sqrt(Γ H₀ T)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats
from ppbandits.core.checks import require_positive
from ppbandits.core.errors import BanditError
from ppbandits.core.estimate import REACH, standard_error
from ppbandits.information.belief import Belief
from ppbandits.information.bounds.assumptions import Facts
from ppbandits.information.optima import log_count, own_values, rounded
from ppbandits.information.uncertainty.entropy import entropy
from ppbandits.jit import Stream
from ppbandits.problem.problem import Problem

_SETTING = "Thompson sampling, θ drawn from the prior, immediate feedback, no discount"


@dataclass(frozen=True, repr=False)
class Bound:
    """A bound on cumulative regret.

    Attributes
    ----------
    value
        The bound after `horizon` rounds. None if there is none, and then `reason` says why.
    gamma, entropy
        For `regret_bound`: Γ, and the upper end of the bracket on the prior's H(A*).
    """

    label: str
    horizon: int
    assumptions: tuple[str, ...] = ()
    curve: Callable[[Floats], Floats] | None = field(default=None, compare=False)
    gamma: float | None = None
    entropy: float | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        require_positive("horizon", self.horizon, whole=True)

    @property
    def value(self) -> float | None:
        return None if self.curve is None else float(self.at(self.horizon))

    def at(self, rounds: Any) -> Floats:
        """Return the bound after each number of rounds."""
        if self.curve is None:
            raise BanditError(f"there is no bound: {self.reason}")
        return self.curve(np.asarray(rounds, dtype=float))

    def __repr__(self) -> str:
        if self.value is None:
            return f"<No regret bound: {self.reason}>"
        parts = "" if self.gamma is None else f", Γ = {self.gamma:.4g}, H₀ = {self.entropy:.4g}"
        head = f"<{self.label}: {self.value:.5g} after {self.horizon:,} rounds{parts}. It assumes"
        return "\n  - ".join([head, *self.assumptions]) + ">"


class _Factor(NamedTuple):
    value: float
    assumption: str


def regret_bound(
    problem: Problem,
    horizon: int,
    *,
    reward_range: float | None = None,
    sigma: float | None = None,
    component_range: float | None = None,
    component_sigma: float | None = None,
    dimension: int | None = None,
    independent: bool = False,
    rng: Any = 0,
) -> Bound:
    """Return the tightest bound whose assumptions follow from the model or are stated here.

    Parameters
    ----------
    reward_range, sigma
        The agent sees each action's reward, which lies in a range of this length, or is
        sub-Gaussian with this σ given any history.
    component_range, component_sigma
        The same for each component's score, under semi-bandit feedback.
    dimension
        Every action's mean reward is linear in this many parameters.
    independent
        The components' outcomes are independent given any history.
    """
    if not hasattr(problem, "objective"):
        raise BanditError(f"expected a ppbandits.Problem, not {type(problem).__name__}")
    stated = {
        "reward_range": reward_range, "sigma": sigma, "component_range": component_range,
        "component_sigma": component_sigma, "dimension": dimension,
    }  # fmt: skip
    for name, value in stated.items():
        if value is not None:
            require_positive(name, value, whole=name == "dimension")
    none = partial(Bound, "no bound", horizon)
    if problem.inputs.names:
        return none(reason="the bounds are proven only for problems without a context")
    streams = Stream.spawn(rng, 2)
    prior = Belief(problem, problem.plan().start(streams[0]), problem.inputs.blank, streams[1])
    facts = Facts(prior)
    whole = _scale("the reward", facts.reward_range, facts.reward_variance, reward_range, sigma)
    rows = [(name, size, whole) for name, size in _sizes(prior, facts, dimension)]
    if facts.semi_bandit and (independent or facts.independent):
        known = facts.component_range, facts.component_variance
        each = _scale("each score", *known, component_range, component_sigma)
        count = len(problem.labels)
        text = f"the outcomes of {count:,} components are independent given the history"
        rows.append(("semi-bandit", _Factor(count, text + " (stated)" * independent), each))
    rows = [row for row in rows if math.isfinite(row[2].value)]
    if not rows:
        return none(reason=_reason(whole))
    name, size, scale = min(rows, key=lambda row: row[1].value * row[2].value)
    gamma, nats = size.value * scale.value, min(entropy(prior).high, log_count(prior))
    assumptions, slope, rate = [_SETTING, size.assumption, scale.assumption], 0.0, gamma * nats
    if problem.solver.structure.kind is Kind.BALL:
        step = problem.solver.structure.resolution
        slope, rate = _rounding_loss(prior), 2 * rate
        assumptions.append(
            f"the action is rounded to a grid of step {step:g}, and pulled "
            f"back into the ball, which loses at most {slope:.3g} a round and doubles Γ H₀"
        )
    curve = partial(_curve, rate, slope)
    return Bound(f"{name} bound", horizon, tuple(assumptions), curve, gamma, nats)


def _curve(rate: float, slope: float, rounds: Floats) -> Floats:
    return np.sqrt(rate * rounds) + slope * rounds


def _scale(
    subject: str, span: float, variance: float, stated_span: float | None, sigma: float | None
) -> _Factor:
    """Return the least of c²/2 and 2σ², by which a row's size is multiplied."""
    options = []
    for length, source in (span, ""), (stated_span or math.inf, " (stated)"):
        text = f"{subject} is seen, and lies in a range of {length:.4g}{source}"
        options.append(_Factor(length**2 / 2, text))
    for square, source in (variance, ""), ((sigma or math.inf) ** 2, " (stated)"):
        text = f"{subject} is seen, and is sub-Gaussian with σ² = {square:.4g}{source}"
        options.append(_Factor(2 * square, text))
    return min(options, key=lambda option: option.value)


def _sizes(prior: Belief, facts: Facts, dimension: int | None) -> Iterator[tuple[str, _Factor]]:
    finite = prior.problem.solver.structure.kind is not Kind.BALL
    if facts.full_information and finite:
        yield "full-information", _Factor(1, "all outcomes are seen, whatever the action")
    if (actions := log_count(prior)) < 700:
        count = float(round(math.exp(actions)))
        yield "worst-case", _Factor(count, f"at most {count:,.6g} actions can be optimal")
    for size, source in (facts.dimension, ""), (dimension, " (stated)"):
        if size is not None:
            text = f"the mean reward is linear in {size:,} parameters{source}"
            yield "linear", _Factor(size, text)


def _reason(whole: _Factor) -> str:
    if math.isfinite(whole.value):
        return (
            "the actions cannot be counted, and the mean reward is not known to be linear. If it "
            "is, state dimension="
        )
    return (
        "the model does not show that the agent sees a reward that is bounded or sub-Gaussian (a "
        "log-normal or Poisson one is neither). If it does, state reward_range= or sigma="
    )


def _rounding_loss(prior: Belief) -> float:
    thetas = prior.look(2_000).flat
    best = prior.best_many(thetas)
    near = rounded(prior, best)
    length = np.linalg.norm(near, axis=1, keepdims=True) / np.linalg.norm(best[0])
    near /= np.maximum(length, 1.0)
    losses = own_values(prior, thetas, best) - own_values(prior, thetas, near)
    return float(losses.mean() + REACH * standard_error(losses))
