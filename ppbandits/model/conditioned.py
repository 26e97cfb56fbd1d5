"""An ordinary PyMC model of everything that an agent has seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.tensor.random.op import RandomVariable

from ppbandits.core.arrays import Floats
from ppbandits.core.rows import Rows
from ppbandits.model.compat import model_graph
from ppbandits.model.copies import name_aliases, quiet_copying, without_initvals
from ppbandits.model.density.factors import Factors
from ppbandits.model.density.terms import Term, stand_ins
from ppbandits.model.forward import Sampler
from ppbandits.model.functions import Variable, depends_on, double_precision, flatten, parameters
from ppbandits.model.spec import ModelSpec, substitute

# Beyond this many observations of one outcome, weighted rows are not written out one by one.
_MAX_REPEATED = 5_000_000


@double_precision()
def conditioned_model(spec: ModelSpec, rows: Rows) -> pm.Model:
    """Return a new model in which each outcome is observed, along `<name>_observation`.

    A row with a whole weight is repeated. Other rows go into the potential `<name>_weighted`.
    Outcomes that were never seen are left out, as is whatever is computed from an outcome.
    """
    model = _without_outcomes(spec)
    # Each density is built on a stand-in, since building it would copy the model's variables.
    symbols = stand_ins(spec.theta)
    theta = {symbol: model[symbol.name] for symbol in symbols.values()}
    for outcome in spec.outcomes.variables:
        term = Term(spec, outcome, symbols)
        factors, _ = term.factors(rows)
        whole = (factors.weights % 1 == 0) & (factors.weights.sum() <= _MAX_REPEATED)
        repeated = np.repeat(np.flatnonzero(whole), factors.weights[whole].astype(int))
        with model:
            if len(repeated):
                _observe(model, term, theta, _chosen(factors, repeated))
            if not whole.all():
                rest = _symbolic(_chosen(factors, np.flatnonzero(~whole)))
                (logp,) = substitute([rest.weights * term.factor_logp(rest)], theta)
                pm.Potential(f"{term.name}_weighted", logp)
    return model


def _without_outcomes(spec: ModelSpec) -> pm.Model:
    with quiet_copying():
        graph, twins = fgraph_from_model(without_initvals(spec.model))
    outcomes = [twins[v] for v in spec.model.free_RVs if v not in spec.theta.variables]
    kept = [output for output in graph.outputs if not depends_on([output], outcomes)]
    model = name_aliases(model_from_fgraph(model_graph(kept, graph), mutate_fgraph=True))
    for variable in spec.theta.variables:
        model.set_initval(model[variable.name], spec.model.rvs_to_initial_values[variable])
    return model


def _chosen(factors: Factors, places: np.ndarray) -> Factors:
    return Factors(factors.covariates, *(field[places] for field in factors[1:]))


def _symbolic(factors: Factors) -> Factors:
    return Factors(*map(pt.constant, factors))


def _observe(model: Any, term: Term, theta: Mapping[Variable, Variable], factors: Factors) -> None:
    dims = [f"{term.name}_observation", f"{term.name}_entry"][: 1 + term.multivariate]
    observed = factors.values if term.multivariate else factors.values[:, 0]
    for dim, length in zip(dims, observed.shape, strict=True):
        model.add_coord(dim, np.arange(length))
    op, symbolic = term.distribution.owner.op, _symbolic(factors)
    if isinstance(op, RandomVariable) and not (term.multivariate or isinstance(op, CustomDistRV)):
        picked = substitute([*map(term.gather(symbolic), parameters(term.distribution))], theta)
        rng = pt.random.shared_rng(seed=None)
        variable = op.make_node(rng, observed.shape, *picked).default_output()
        model.register_rv(variable, term.name, observed=observed, dims=dims)
        return
    flat = pt.vector("theta", shape=(term.spec.theta.size,), dtype="float64")
    own = Term(term.spec, term.spec.model[term.name], term.spec.theta.symbolic(flat))

    def logp(value: Variable, point: Variable, _: Variable) -> Variable:
        values = value.astype("float64").reshape(factors.values.shape)
        density = own.factor_logp(symbolic._replace(values=values))
        return substitute([density], {flat: point.reshape(flat.type.shape)})[0]

    pm.CustomDist(
        term.name,
        flatten(list(theta.values())),
        pt.zeros(observed.shape[1:]),  # tells PyMC the width of a factor
        logp=logp,
        random=_Replicator(own, flat, factors),
        signature="(p),(w)->(w)" if term.multivariate else "(p),()->()",
        dtype=term.distribution.dtype,
        observed=observed,
        dims=dims,
    )


class _Replicator:
    """Draws the observations anew, for posterior predictive checks."""

    def __init__(self, term: Term, theta: Variable, factors: Factors) -> None:
        covariates = pt.vector("covariates", shape=(term.covariates.size,), dtype="float64")
        parts = {term.symbols[v]: part for v, part in term.covariates.symbolic(covariates).items()}
        self._graph = [covariates, theta], flatten(substitute([term.distribution], parts))
        self._factors, self._multivariate = factors, term.multivariate
        self._sampler: Sampler | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sampler": None}

    def __call__(self, theta: Floats, *_: Any, rng: np.random.Generator, size: Any) -> Floats:
        self._sampler = self._sampler or Sampler(*self._graph, compiled=True)
        factors = self._factors
        rounds = self._sampler(rng, factors.covariates[factors.groups], np.ravel(theta))
        drawn = np.where(
            factors.entries >= 0, np.take_along_axis(rounds, factors.entries, axis=1), 0
        )
        return drawn if self._multivariate else drawn[:, 0]
