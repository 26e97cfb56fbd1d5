"""The scores' own distributions, where each is a function of one entry of θ."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import ModelError
from ppbandits.information.belief import Belief

_PROBES = 16
_CORE = 3.3  # in standard deviations; beyond it, rounding may make quantiles equal


@dataclass(frozen=True)
class Dependence:
    """Shows that each score is a constant, or a monotone function of one entry of θ.

    Each of the `probes` takes every entry from a random row of a sorted table of θ. Under it,
    score `j` is what it is under the row `followed[probe, j]`.
    """

    probes: Floats
    followed: Ints
    rising: Bools
    private: bool  # no two scores read the same entry

    @classmethod
    def find(cls, belief: Belief, thetas: Floats, scores: Floats) -> Dependence | None:
        steps = np.diff(scores, axis=0)
        rising, constant = (steps > 0).all(axis=0), (steps == 0).all(axis=0)
        if not (rising | constant | (steps < 0).all(axis=0)).all():
            return None
        # A fixed design, so that the verdict is the same for every seed.
        design = np.random.default_rng(0)
        levels = design.integers(len(thetas), size=(_PROBES, thetas.shape[1]))
        probes = np.take_along_axis(thetas, levels, axis=0)
        try:
            moved = belief.scores(probes)
        except ModelError:
            return None
        followed = np.array([(scores == row).argmax(axis=0) for row in moved])
        weights = design.integers(2**52, size=_PROBES)
        signatures = weights @ followed[:, ~constant]
        found = np.array_equal(np.take_along_axis(scores, followed, axis=0), moved)
        if not (found and np.isin(signatures, weights @ levels).all()):
            return None
        private = len(np.unique(signatures)) == len(signatures)
        return cls(probes, followed, rising | constant, private)


@dataclass(frozen=True)
class IndependentScores:
    """Row `k` of `thetas` has every entry at its quantile Φ(nodes[k]), and gives `scores[k]`.

    `dependence.followed` counts among the rows in `core`.
    """

    nodes: Floats
    thetas: Floats
    scores: Floats
    core: Ints
    dependence: Dependence

    @classmethod
    def of(cls, belief: Belief, nodes: Floats) -> IndependentScores | None:
        """Return None unless each score reads an independent entry of its own."""
        thetas = None if belief.problem.objective.score is None else belief.quantiles(ndtr(nodes))
        if thetas is None:
            return None
        thetas, core = np.ascontiguousarray(thetas), np.flatnonzero(np.abs(nodes) <= _CORE)
        try:
            scores = belief.scores(thetas)
        except ModelError:  # the score overflows far in a tail, where draws do not go
            return None
        dependence = Dependence.find(belief, thetas[core], scores[core])
        if dependence is None or not dependence.private:
            return None
        return cls(nodes, thetas, scores, core, dependence)
