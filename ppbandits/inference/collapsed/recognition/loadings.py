"""Find which standard normals each feature reads, and how to get all of J in a few evaluations.

Normals that no feature reads together share one evaluation (Curtis, Powell and Reid 1974).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.collapsed.arrow import Arrow, partition
from ppbandits.inference.collapsed.recognition.hyperparameters import size_of
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.tables import evaluate, without_unknowns
from ppbandits.model.density.design import features_of
from ppbandits.model.functions import Variable, interpret
from ppbandits.model.spec import ModelSpec, substitute

MAX_PROBED = 400_000_000  # entries of J that may be searched for zeros
_CHUNK = 2_000_000


class Jacobian:
    """Of `features`, a vector of `size` entries that is affine in the placeholders `normals`.

    Attributes
    ----------
    pattern
        Marks every entry of J that some ψ can make other than 0.
    colours
        For each normal, the evaluation after the first in which it moves.
    coefficient_count
        How many numbers the model itself computes from ψ on the way to the features.
    """

    def __init__(
        self, spec: ModelSpec, features: Variable, size: int, normals: Sequence[Variable]
    ) -> None:
        self._spec, self._features, self._size, self._normals = spec, features, size, normals
        # A long step drowns the offsets' rounding errors, but would overflow inside an exp().
        forms = Forms(normals, spec.theta.variables)
        self.step = 1.0 if forms.passes_through_exp([features]) else 2.0**100
        coefficients = features_of([features], spec.theta.variables, normals)
        self.coefficient_count = sum(math.prod(spec.shape_of(part)) for part in coefficients)
        generic = self._with_arbitrary(coefficients)
        self.pattern = sparse.hstack([self._pattern(generic, v) for v in normals], format="csr")
        self.owners: Ints = np.repeat(np.arange(len(normals)), list(map(size_of, normals)))
        self.colours = Arrow.of(partition(self.pattern, self.owners)).places
        self.evaluation_size = (int(self.colours.max()) + 2) * size

    def evaluations(self) -> Variable:
        """Return the features at 0, and then with the normals of each colour at `step`."""
        seeds = self.step * (np.arange(-1, self.colours.max() + 1)[:, None] == self.colours)
        stacked = {
            normal: pt.as_tensor(seeds[:, self.owners == owner].reshape(-1, *normal.type.shape))
            for owner, normal in enumerate(self._normals)
        }
        return pt.broadcast_to(vectorize_graph(self._features, stacked), (len(seeds), self._size))

    def sources(self) -> Ints:
        """Return where each marked entry of J shows, in the flattened evaluations."""
        features, normals = self.pattern.nonzero()
        return (1 + self.colours[normals]) * self._size + features

    def features_at(self, evaluations: Floats, normals: Floats) -> Floats:
        rows, columns = self.pattern.nonzero()
        slopes = (evaluations[self.sources()] - evaluations[rows]) / self.step
        return evaluations[: self._size] + np.bincount(rows, slopes * normals[columns], self._size)

    def column_counts(self) -> Ints:
        """Count how many features each normal moves at one ψ. A Cholesky factor shows here."""
        values = evaluate(self._spec, self.evaluations()).ravel()
        features, normals = self.pattern.nonzero()
        moved = values[self.sources()] != values[features]
        return np.bincount(normals[moved], minlength=len(self.colours))

    def _with_arbitrary(self, coefficients: Sequence[Variable]) -> Variable:
        """Put random numbers for each function of ψ, so that any zero is one for every ψ."""
        spec, rng, numbers = self._spec, np.random.default_rng(0), {}
        for part in coefficients:
            if not part.dtype.startswith("float"):
                raise NotConjugate("the mean has a switch or an index that depends on unknowns")
            values = rng.uniform(0.5, 1, spec.shape_of(part))
            numbers[part] = pt.as_tensor(values, dtype=part.dtype)
        return without_unknowns(spec, substitute([self._features], numbers)[0])

    def _pattern(self, generic: Variable, normal: Variable) -> Any:
        zeros = {
            other: pt.zeros(other.type.shape) for other in self._normals if other is not normal
        }
        (partial,), count = substitute([generic], zeros), size_of(normal)
        stacked = pt.tensor(shape=(None, *normal.type.shape), dtype="float64")
        function = interpret([stacked], vectorize_graph(partial, {normal: stacked}))

        def changes(directions: Floats) -> Floats:
            probes = np.vstack([np.zeros(count), self.step * directions])
            values = function(probes.reshape(-1, *normal.type.shape))
            values = np.broadcast_to(values, (len(probes), self._size))
            return values[1:] - values[0]

        if Forms([normal])(partial).within(Reach.SHIFTED):  # each feature reads one at most
            slopes, marked = changes(np.array([np.ones(count), np.arange(count) / count]))
            (rows,) = slopes.nonzero()
            columns = np.round(count * marked[rows] / slopes[rows]).astype(int)
            return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (self._size, count))
        if count * max(count, self._size) > MAX_PROBED:
            raise NotConjugate(f"the mean mixes {count:,} Gaussian entries, which is too many")
        length = max(_CHUNK // max(count, self._size), 1)
        chunks = (np.eye(min(length, count - at), count, at) for at in range(0, count, length))
        return sparse.vstack([sparse.csr_array(changes(c) != 0) for c in chunks], dtype=float).T
