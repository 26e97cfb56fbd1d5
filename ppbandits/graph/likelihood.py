"""The log likelihood of each of many rows, under each of many values of θ."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.arrays import Floats, Ints
from ppbandits.compiled import call_address, kernel
from ppbandits.engines.protocol import Rows
from ppbandits.graph.cells import pack, unpack
from ppbandits.graph.functions import compile_address, flatten
from ppbandits.graph.terms import Term
from ppbandits.graph.world import World


class RowLikelihood:
    """Compiles on first use. A row is any subset of one round's slots."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._theta = pt.vector("theta", shape=(world.theta.size,), dtype="float64")

    @cached_property
    def _terms(self) -> list[Term]:
        theta = self._world.theta.symbolic(self._theta)
        return [Term(self._world, outcome, theta) for outcome in self._world.outcomes.variables]

    @cached_property
    def _compiled(self) -> tuple[int, Any]:
        floats, ints = pt.dvector("floats"), pt.lvector("ints")
        logps = [term.cell_logp(unpack(floats, ints, at)) for at, term in enumerate(self._terms)]
        examples = (np.empty(0), *pack(np.empty(0), []))
        return compile_address([self._theta, floats, ints], flatten(logps), examples)

    def matrix(self, thetas: Floats, rows: Rows) -> Floats:
        """Return the normalised log likelihoods as `(theta, row)`, without the rows' weights.

        An impossible row gets -inf. A row that has no density raises `DataError`.
        """
        result = np.zeros((len(thetas), len(rows.weights)))
        if len(rows.slots) and self._terms:
            tables, owners = zip(*(term.cells(rows) for term in self._terms), strict=True)
            points = np.array(thetas, dtype=np.float64, order="C")
            floats, ints = pack(np.empty(0), tables)
            _add_cells(self._compiled[0], points, floats, ints, np.concatenate(owners), result)
        return result


@kernel
def _add_cells(
    address: int, thetas: Floats, floats: Floats, ints: Ints, owners: Ints, result: Floats
) -> None:
    for point in range(len(thetas)):
        logps = call_address(address, (thetas[point], floats, ints))
        for cell in range(len(owners)):
            result[point, owners[cell]] += -np.inf if np.isnan(logps[cell]) else logps[cell]
