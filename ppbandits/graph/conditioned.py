"""An ordinary PyMC model of everything that an agent has seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.graph.fg import FunctionGraph
from pytensor.tensor.random.op import RandomVariable

from ppbandits.arrays import Floats
from ppbandits.engines.protocol import Rows
from ppbandits.graph.cells import Cells
from ppbandits.graph.copies import name_aliases, quiet_copying, without_initvals
from ppbandits.graph.forward import Sampler
from ppbandits.graph.functions import Variable, depends_on, double_precision, flatten, parameters
from ppbandits.graph.terms import Term, stand_ins
from ppbandits.graph.world import World, substitute

# Beyond this many observations of one outcome, weighted rows are not written out one by one.
_MAX_REPEATED = 5_000_000


@double_precision()
def conditioned_model(world: World, rows: Rows) -> pm.Model:
    """Return a new model in which each outcome is observed, along `<name>_observation`.

    A row with a whole weight is repeated. Other rows go into the potential `<name>_weighted`.
    Outcomes that were never seen are left out, as is whatever is computed from an outcome.
    """
    model = _without_outcomes(world)
    # Each density is built on a stand-in, since building it would copy the model's variables.
    symbols = stand_ins(world.theta)
    theta = {symbol: model[symbol.name] for symbol in symbols.values()}
    for outcome in world.outcomes.variables:
        term = Term(world, outcome, symbols)
        cells, _ = term.cells(rows)
        whole = (cells.weights % 1 == 0) & (cells.weights.sum() <= _MAX_REPEATED)
        repeated = np.repeat(np.flatnonzero(whole), cells.weights[whole].astype(int))
        with model:
            if len(repeated):
                _observe(model, term, theta, _chosen(cells, repeated))
            if not whole.all():
                rest = _symbolic(_chosen(cells, np.flatnonzero(~whole)))
                (logp,) = substitute([rest.weights * term.cell_logp(rest)], theta)
                pm.Potential(f"{term.name}_weighted", logp)
    return model


def _without_outcomes(world: World) -> pm.Model:
    with quiet_copying():
        graph, twins = fgraph_from_model(without_initvals(world.model))
    outcomes = [twins[v] for v in world.model.free_RVs if v not in world.theta.variables]
    kept = [output for output in graph.outputs if not depends_on([output], outcomes)]
    pruned = FunctionGraph(outputs=kept, clone=False)
    pruned._coords, pruned._dim_lengths = graph._coords, graph._dim_lengths
    model = name_aliases(model_from_fgraph(pruned, mutate_fgraph=True))
    for variable in world.theta.variables:
        model.set_initval(model[variable.name], world.model.rvs_to_initial_values[variable])
    return model


def _chosen(cells: Cells, places: np.ndarray) -> Cells:
    return Cells(cells.givens, *(field[places] for field in cells[1:]))


def _symbolic(cells: Cells) -> Cells:
    return Cells(*map(pt.constant, cells))


def _observe(model: Any, term: Term, theta: Mapping[Variable, Variable], cells: Cells) -> None:
    dims = [f"{term.name}_observation", f"{term.name}_entry"][: 1 + term.multivariate]
    observed = cells.values if term.multivariate else cells.values[:, 0]
    for dim, length in zip(dims, observed.shape, strict=True):
        model.add_coord(dim, np.arange(length))
    op, symbolic = term.distribution.owner.op, _symbolic(cells)
    if isinstance(op, RandomVariable) and not (term.multivariate or isinstance(op, CustomDistRV)):
        picked = substitute([*map(term.gather(symbolic), parameters(term.distribution))], theta)
        rng = pt.random.shared_rng(seed=None)
        variable = op.make_node(rng, observed.shape, *picked).default_output()
        model.register_rv(variable, term.name, observed=observed, dims=dims)
        return
    flat = pt.vector("theta", shape=(term.world.theta.size,), dtype="float64")
    own = Term(term.world, term.world.model[term.name], term.world.theta.symbolic(flat))

    def logp(value: Variable, point: Variable, _: Variable) -> Variable:
        values = value.astype("float64").reshape(cells.values.shape)
        density = own.cell_logp(symbolic._replace(values=values))
        return substitute([density], {flat: point.reshape(flat.type.shape)})[0]

    pm.CustomDist(
        term.name,
        flatten(list(theta.values())),
        pt.zeros(observed.shape[1:]),  # tells PyMC the width of a cell
        logp=logp,
        random=_Replicator(own, flat, cells),
        signature="(p),(w)->(w)" if term.multivariate else "(p),()->()",
        dtype=term.distribution.dtype,
        observed=observed,
        dims=dims,
    )


class _Replicator:
    """Draws the observations anew, for posterior predictive checks."""

    def __init__(self, term: Term, theta: Variable, cells: Cells) -> None:
        givens = pt.vector("givens", shape=(term.givens.size,), dtype="float64")
        parts = {term.symbols[v]: part for v, part in term.givens.symbolic(givens).items()}
        self._graph = [givens, theta], flatten(substitute([term.distribution], parts))
        self._cells, self._multivariate = cells, term.multivariate
        self._sampler: Sampler | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sampler": None}

    def __call__(self, theta: Floats, *_: Any, rng: np.random.Generator, size: Any) -> Floats:
        self._sampler = self._sampler or Sampler(*self._graph, compiled=True)
        cells = self._cells
        rounds = self._sampler(rng, cells.givens[cells.groups], np.ravel(theta))
        drawn = np.where(cells.entries >= 0, np.take_along_axis(rounds, cells.entries, axis=1), 0)
        return drawn if self._multivariate else drawn[:, 0]
