"""What the policies that summarise posterior draws share."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats
from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.core.errors import ModelError
from ppbandits.information.belief import Belief
from ppbandits.information.optima import cells_per_draw

_MOST_DRAWS = 1_000_000


def require_draws(draws: Any) -> None:
    if not isinstance(draws, Integral) or not 20 <= int(draws) <= _MOST_DRAWS:
        raise ModelError(f"draws must be a whole number from 20 to {_MOST_DRAWS:,}, not {draws!r}")


def affordable(belief: Belief, draws: int, width: int = 0) -> int:
    """Cut `draws` down to what fits in memory, on a model with very many components."""
    return min(draws, max(20, 5 * CELLS_AT_ONCE // max(cells_per_draw(belief), width)))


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
    if not solver.structure.needs_nonnegative:
        return scores
    return scores.clip(min=0) if solver.minimize else scores.clip(max=0)
