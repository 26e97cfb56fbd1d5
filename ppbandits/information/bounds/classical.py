"""Bounds for a fixed number of arms: on the baselines' regret, and on any policy's from below."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import rel_entr

from ppbandits.core.arrays import Floats
from ppbandits.core.checks import require_positive
from ppbandits.core.errors import BanditError
from ppbandits.information.bounds.bayesian import Bound

_UNIT = "rewards lie in [0, 1]"
_UCB_CONSTANT = 1 + math.pi**2 / 3


def explore_then_commit_bound(means: Any, m: int, horizon: int, sigma: float = 1.0) -> Bound:
    """Bound the regret of `ExploreThenCommit(m)` on arms with these true means."""
    require_positive("m", m, whole=True)
    require_positive("sigma", sigma)
    assumptions = (f"ExploreThenCommit({m})", f"the noise is sub-Gaussian with σ = {sigma:g}")
    curve = partial(_explore_then_commit, _gaps(means), m, sigma)
    return Bound("explore-then-commit bound", horizon, assumptions, curve)


def _explore_then_commit(gaps: Floats, m: int, sigma: float, rounds: Floats) -> Floats:
    mistakes = gaps @ np.exp(-m * (gaps / sigma) ** 2 / 4)
    return m * gaps.sum() + np.maximum(rounds - m * len(gaps), 0) * mistakes


def ucb_bound(means_or_arms: Any, horizon: int) -> Bound:
    """Bound the regret of `UCB(c=8)`, on arms with these true means or on any that many arms."""
    if np.ndim(means_or_arms) == 0:
        require_positive("the number of arms", means_or_arms, whole=True)
        curve = partial(_ucb, means_or_arms, None)
    else:
        gaps = _gaps(means_or_arms, unit=True)
        curve = partial(_ucb, len(gaps), gaps[gaps > 0])
    return Bound("UCB bound", horizon, ("UCB(c=8)", _UNIT), curve)


def _ucb(arms: int, gaps: Floats | None, rounds: Floats) -> Floats:
    logs = 32 * np.log(np.maximum(rounds, 1))
    worst = np.sqrt(arms * rounds * (logs + _UCB_CONSTANT))
    if gaps is None:
        return worst
    return np.minimum(worst, logs * (1 / gaps).sum() + _UCB_CONSTANT * gaps.sum())


def prior_free_bound(arms: int, horizon: int) -> Bound:
    """Return 14 sqrt(KT), which bounds Thompson sampling's Bayesian regret under any prior."""
    require_positive("arms", arms, whole=True)
    assumptions = ("Thompson sampling, θ drawn from the prior", _UNIT)
    return Bound("14 sqrt(KT)", horizon, assumptions, partial(_root, 14**2 * arms))


def minimax_lower_bound(arms: int, horizon: int) -> Bound:
    """Return sqrt(KT) / 20: for some prior, no policy has less Bayesian regret."""
    require_positive("arms", arms, whole=True)
    if arms < 2:
        raise BanditError("a lower bound needs at least 2 arms")
    assumptions = ("the prior on Bernoulli arms is the hardest for each horizon",)
    return Bound("minimax lower bound", horizon, assumptions, partial(_minimax, arms))


def _root(rate: float, rounds: Floats) -> Floats:
    return np.sqrt(rate * rounds)


def _minimax(arms: int, rounds: Floats) -> Floats:
    return np.minimum(np.sqrt(arms * rounds), rounds) / 20


def two_arm_lower_bound(gap: float, horizon: int) -> Bound:
    """Return log(T gap²) / (16 gap): every policy has that much regret on one of two problems."""
    require_positive("gap", gap)
    if gap >= 0.5:
        raise BanditError(f"gap must be below 1/2, not {gap!r}")
    text = f"the worse of the Bernoulli means (0.5, {(1 - gap) / 2:g}) and (0.5, {(1 + gap) / 2:g})"
    curve = partial(_logarithmic, 1 / (16 * gap), gap**2)
    return Bound("two-arm lower bound", horizon, (text,), curve)


def lai_robbins_bound(means: Any, horizon: int) -> Bound:
    """Return log T · Σ gap / KL for Bernoulli arms. At a finite T, regret can lie below it."""
    gaps, means = _gaps(means, unit=True), np.asarray(means, dtype=float)
    worse, best = means[gaps > 0], means.max()
    rate = (gaps[gaps > 0] / (rel_entr(worse, best) + rel_entr(1 - worse, 1 - best))).sum()
    assumptions = ("Bernoulli arms", "a consistent policy", "the limit of large T only")
    return Bound("Lai-Robbins line", horizon, assumptions, partial(_logarithmic, rate, 1.0))


def _logarithmic(rate: float, scale: float, rounds: Floats) -> Floats:
    return rate * np.log(np.maximum(scale * rounds, 1))


def _gaps(means: Any, *, unit: bool = False) -> Floats:
    try:
        values = np.asarray(means, dtype=float)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise BanditError(f"means must list a finite number for each arm, not {means!r}")
    if unit and (values.min() < 0 or values.max() > 1):
        raise BanditError(f"this bound needs means from 0 to 1, not {means!r}")
    return values.max() - values
