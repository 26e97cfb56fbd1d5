"""The scores' own distributions, where the posterior has independent entries."""

import numpy as np
from scipy.special import ndtr

from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.errors import ModelError

_PROBES = 16
_CORE = 3.3  # in standard deviations; beyond it, rounding may make quantiles equal


def score_table(belief: Belief, nodes: Floats) -> tuple[Floats, Floats] | None:
    """Return θ and the scores as `(node, ...)`, with every entry at its quantile Φ(node)."""
    if belief.problem.objective.score is None:
        return None
    thetas = belief.quantiles(ndtr(nodes))
    if thetas is None:
        return None
    thetas = np.ascontiguousarray(thetas)
    try:
        return thetas, belief.scores(thetas)
    except ModelError:  # the score overflows far in a tail, where draws do not go
        return None


def independent_quantiles(belief: Belief, nodes: Floats) -> Floats | None:
    """Return the scores' quantiles at Φ(nodes), which are symmetric, as `(node, component)`.

    That needs each score to be a constant, or a monotone function of an entry of θ that no other
    score reads. Otherwise return None.
    """
    if (found := score_table(belief, nodes)) is None:
        return None
    thetas, table = found
    core = np.flatnonzero(np.abs(nodes) <= _CORE)
    steps = np.diff(table[core], axis=0)
    rising, falling = (steps > 0).all(axis=0), (steps < 0).all(axis=0)
    constant = (table == table[0]).all(axis=0)
    if not (rising | falling | constant).all():
        return None
    if not _each_reads_its_own(belief, thetas[core], table[core], ~constant):
        return None
    return np.sort(table, axis=0)


def _each_reads_its_own(belief: Belief, thetas: Floats, table: Floats, varies: Floats) -> bool:
    """Move each entry to levels of its own, and see whether each score follows one of them."""
    # A fixed design, so that the verdict is the same for every seed.
    design = np.random.default_rng(0)
    levels = design.integers(len(thetas), size=(_PROBES, thetas.shape[1]))
    scores = belief.scores(np.take_along_axis(thetas, levels, axis=0))
    followed = np.array([(table == row).argmax(axis=0) for row in scores])
    if not np.array_equal(np.take_along_axis(table, followed, axis=0), scores):
        return False
    weights = design.integers(2**55, size=_PROBES)
    signatures = weights @ followed[:, varies]
    return len(np.unique(signatures)) == len(signatures) and bool(
        np.isin(signatures, weights @ levels).all()
    )
