"""The scores' posterior means and quantiles, where they need no draws."""

import functools

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats
from ppbandits.information.belief import Belief
from ppbandits.information.marginals import Dependence
from ppbandits.jit import Stream
from ppbandits.problem.problem import Problem


def _rule(nodes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return special.ndtr(nodes), weights / weights.sum()


_EVEN = np.linspace(-8, 8, 641)
_COARSE, _USUAL = (_rule(*special.roots_hermitenorm(count)) for count in (9, 16))
_FINE = _rule(_EVEN, np.exp(-(_EVEN**2) / 2))
_SPREAD = special.ndtr(np.linspace(-3, 3, 7))


def exact_means(belief: Belief) -> Floats | None:
    """Components with equal posteriors get means that are equal up to rounding."""
    score = belief.problem.objective.score
    if score is not None and score.mean_is_affine and (theta := belief.mean()) is not None:
        return belief.scores(theta[None])[0]
    levels = np.concatenate([_COARSE[0], _USUAL[0]])
    if _dependence(belief) is None or (thetas := belief.marginals(levels)) is None:
        return None
    few, more = np.split(belief.scores(thetas), [len(_COARSE[0])])
    means = _USUAL[1] @ more
    # A wide posterior can hide a score's bend between two nodes.
    if np.all(
        np.abs(_COARSE[1] @ few - means)
        <= 1e-3 * (_USUAL[1] @ np.abs(more - means)) + 1e-12 * np.abs(means)
    ):
        return means
    thetas = belief.marginals(_FINE[0])
    assert thetas is not None
    return _FINE[1] @ belief.scores(thetas)


def exact_quantiles(belief: Belief, level: float) -> Floats | None:
    if (dependence := _dependence(belief)) is None:
        return None
    rising, score = dependence.rising, belief.problem.objective.score
    assert score is not None
    wanted = [level] if rising.all() else [level, 1 - level]
    levels = np.array(wanted if score.mean_is_affine else [*wanted, *_SPREAD])
    if (thetas := belief.marginals(levels)) is None:
        return None
    scores = belief.scores(thetas)
    if not score.mean_is_affine:
        # The posterior may have moved to where a score turns.
        steps = np.diff(scores[np.argsort(levels)], axis=0)
        if np.any(np.where(rising, steps < 0, steps > 0)):
            return None
    return np.where(rising, scores[0], scores[len(wanted) - 1])


def _dependence(belief: Belief) -> Dependence | None:
    """Return how the scores depend on θ, if each follows one entry and θ's marginals are known."""
    problem = belief.problem
    if (table := _prior_table(problem)) is None:
        return None
    if problem.inputs.data_names:
        return Dependence.find(belief, table, belief.scores(table))
    return _fixed_dependence(problem)


def _prior(problem: Problem) -> Belief:
    stream = Stream.seeded(0)
    return Belief(problem, problem.plan().start(stream), problem.inputs.blank, stream)


@functools.lru_cache(maxsize=16)
def _prior_table(problem: Problem) -> Floats | None:
    if problem.objective.score is None or problem.plan().name != "conjugate":
        return None
    return _prior(problem).marginals(special.ndtr(np.linspace(-3, 3, 25)))


@functools.lru_cache(maxsize=16)
def _fixed_dependence(problem: Problem) -> Dependence | None:
    belief, table = _prior(problem), _prior_table(problem)
    assert table is not None
    return Dependence.find(belief, table, belief.scores(table))
