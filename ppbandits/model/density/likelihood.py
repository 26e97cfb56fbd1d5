"""The log likelihood of each of many rows, under each of many values of θ."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.jit import call_address, kernel
from ppbandits.model.density.factors import Factors, pack, unpack
from ppbandits.model.density.terms import Term
from ppbandits.model.functions import Variable, compile_address, flatten
from ppbandits.model.spec import ModelSpec


class RowLikelihood:
    """Compiles on first use. A row is any subset of one round's outcome entries."""

    def __init__(self, spec: ModelSpec, outcomes: Sequence[Variable] | None = None) -> None:
        self._spec, self._outcomes = spec, outcomes or spec.outcomes.variables
        self._theta = pt.vector("theta", shape=(spec.theta.size,), dtype="float64")

    @cached_property
    def _terms(self) -> list[Term]:
        theta = self._spec.theta.symbolic(self._theta)
        return [Term(self._spec, outcome, theta) for outcome in self._outcomes]

    @cached_property
    def _compiled(self) -> tuple[int, Any]:
        floats, ints = pt.dvector("floats"), pt.lvector("ints")
        logps = [term.factor_logp(unpack(floats, ints, at)) for at, term in enumerate(self._terms)]
        examples = (np.empty(0), *pack(np.empty(0), []))
        return compile_address([self._theta, floats, ints], flatten(logps), examples)

    def matrix(self, thetas: Floats, rows: Rows) -> Floats:
        """Return the normalised log likelihoods as `(theta, row)`, without the rows' weights.

        An impossible row gets -inf. A row that has no density raises `DataError`.
        """
        result = np.zeros((len(thetas), len(rows.weights)))
        if len(rows.indices) and self._terms:
            tables, owners = zip(*(term.factors(rows) for term in self._terms), strict=True)
            points = np.array(thetas, dtype=np.float64, order="C")
            self._add(points, tables, np.concatenate(owners), result)
        return result

    def total(self, thetas: Floats, factors: Factors) -> Floats:
        """Return the weighted log likelihood of a single outcome's factors, under each θ."""
        each = np.zeros((len(thetas), factors.size))
        self._add(np.ascontiguousarray(thetas), [factors], np.arange(factors.size), each)
        return (each * factors.weights).sum(axis=1)

    def _add(self, thetas: Floats, tables: Sequence[Factors], owners: Ints, result: Floats) -> None:
        floats, ints = pack(np.empty(0), [factors.packed() for factors in tables])
        _add_factors(self._compiled[0], thetas, floats, ints, owners, result)


@kernel
def _add_factors(
    address: int, thetas: Floats, floats: Floats, ints: Ints, owners: Ints, result: Floats
) -> None:
    for point in range(len(thetas)):
        logps = call_address(address, (thetas[point], floats, ints))
        for factor in range(len(owners)):
            result[point, owners[factor]] += -np.inf if np.isnan(logps[factor]) else logps[factor]
