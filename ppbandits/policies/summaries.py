"""Posterior means and quantiles of the scores: exact where the engine allows, else from draws."""

import functools
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.checks import CELLS_AT_ONCE
from ppbandits.compiled import Stream
from ppbandits.errors import ModelError
from ppbandits.information.marginals import Dependence
from ppbandits.information.optima import cells_per_draw

if TYPE_CHECKING:
    from ppbandits.problem import Problem

_NODES, _WEIGHTS = special.roots_hermitenorm(16)
_LEVELS, _WEIGHTS = special.ndtr(_NODES), _WEIGHTS / _WEIGHTS.sum()
_MOST_DRAWS = 1_000_000


def require_draws(draws: Any) -> None:
    if not isinstance(draws, Integral) or not 20 <= int(draws) <= _MOST_DRAWS:
        raise ModelError(f"draws must be a whole number from 20 to {_MOST_DRAWS:,}, not {draws!r}")


def affordable(belief: Belief, draws: int, width: int = 0) -> int:
    """Cut `draws` down to what fits in memory, on a model with very many components."""
    return min(draws, max(20, 5 * CELLS_AT_ONCE // max(cells_per_draw(belief), width)))


def exact_means(belief: Belief) -> Floats | None:
    """Components with equal posteriors get means that are equal up to rounding."""
    score = belief.problem.objective.score
    if score is not None and score.mean_is_affine and (theta := belief.mean()) is not None:
        return belief.scores(theta[None])[0]
    if _dependence(belief) is None or (thetas := belief.marginals(_LEVELS)) is None:
        return None
    return _WEIGHTS @ belief.scores(thetas)


def exact_quantiles(belief: Belief, level: float) -> Floats | None:
    if (dependence := _dependence(belief)) is None:
        return None
    rising = dependence.rising
    thetas = belief.marginals(np.array([level] if rising.all() else [level, 1 - level]))
    if thetas is None:
        return None
    scores = belief.scores(thetas)
    return np.where(rising, scores[0], scores[-1])


def drawn_quantiles(scores: Floats, level: float) -> Floats:
    """Beyond the reach of the draws, extend the tail as a Gaussian's."""
    edge = min(10 / len(scores), 0.1)
    reached = min(max(level, edge), 1 - edge)
    if reached == level:
        return np.quantile(scores, level, axis=0)
    middle, far = np.quantile(scores, [0.5, reached], axis=0)
    return middle + (far - middle) * special.ndtri(level) / special.ndtri(reached)


def well_posed(belief: Belief, scores: Floats) -> Floats:
    """Clip exaggerated scores at zero, where a negative cost could leave no best action."""
    solver = belief.problem.solver
    if not solver.needs_nonnegative:
        return scores
    return scores.clip(min=0) if solver.minimize else scores.clip(max=0)


def _dependence(belief: Belief) -> Dependence | None:
    """Return how the scores depend on θ, if each follows one entry and θ's marginals are known."""
    problem = belief.problem
    if (table := _prior_table(problem)) is None:
        return None
    if problem.inputs.data_names:
        return Dependence.find(belief, table, belief.scores(table))
    return _fixed_dependence(problem)


def _prior(problem: "Problem") -> Belief:
    stream = Stream.seeded(0)
    return Belief(problem, problem.plan().start(stream), problem.inputs.blank, stream)


@functools.lru_cache(maxsize=16)
def _prior_table(problem: "Problem") -> Floats | None:
    if problem.objective.score is None or problem.plan().name != "conjugate":
        return None
    return _prior(problem).marginals(special.ndtr(np.linspace(-3, 3, 25)))


@functools.lru_cache(maxsize=16)
def _fixed_dependence(problem: "Problem") -> Dependence | None:
    belief, table = _prior(problem), _prior_table(problem)
    assert table is not None
    return Dependence.find(belief, table, belief.scores(table))
