"""The posterior's log density and gradient, compiled once with the data as arguments."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError

from ppbandits.core.arrays import Floats, Ints
from ppbandits.model.analysis.links import linked_entries
from ppbandits.model.density.factors import delegate, unpack
from ppbandits.model.density.listed import ListedTerm
from ppbandits.model.density.logp import given, guard_zeros, localise, log_density
from ppbandits.model.density.predictors import LinearTerm, NotLinear, Predictors
from ppbandits.model.density.reparameterisation import reparams, values_of
from ppbandits.model.density.sufficient_statistics import (
    STATISTICS,
    largest_count,
    summary_logp,
    summary_of,
)
from ppbandits.model.density.terms import Term
from ppbandits.model.distributions import behind_hurdle
from ppbandits.model.distributions.record import LISTED
from ppbandits.model.forward import Sampler
from ppbandits.model.functions import Variable, compile_address, flatten, interpret
from ppbandits.model.spec import ModelSpec, substitute


class Density:
    """A model's posterior, in unconstrained coordinates that are sorted into independent blocks.

    The function at `address` takes a point, the centring (all shares, then all log units), and
    the two arrays of `factors.pack`. They start with the weight of the prior terms, then the
    entries' summary statistics. It returns, end to end: each block's log density; the part of
    that which comes from the rows; the gradient; θ; and a tail, in which `loc_scale_places` finds
    the location and then the log scale of each coordinate in `centred`.

    Attributes
    ----------
    starts
        Block `b` has the coordinates from `starts[b]` to `starts[b + 1]`, discrete ones first.
    kinds, limits, hurdles
        How each entry is summarised, its largest count, and whether its zeros are kept apart.
    listed
        The outcomes that have no summary, in the order of their tables.
    smooth
        Whether there is a gradient. Without one, it is returned as 0.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        found = reparams(spec)
        self._reparams, self._values = list(found.values()), values_of(found)
        self._centred = [reparam for reparam in self._reparams if reparam.centring is not None]
        self._centredness = [c.centring for c in self._centred] + [
            c.log_unit for c in self._centred
        ]
        self._loc_scales = [c.location for c in self._centred] + [
            c.log_scale for c in self._centred
        ]
        self._terms = [Term(spec, outcome, self._values) for outcome in spec.outcomes.variables]
        self.listed = [_listed(term) for term in self._terms if summary_of(term) is None]
        self._priors = localise([logp for reparam in self._reparams for logp in reparam.logps])
        self._prior_terms = [self._prior_terms_logp(variable) for variable in spec.prior_terms]
        self._find_blocks()
        self._find_loc_scales()
        self._find_summaries()
        self._compile()
        drawn = flatten([reparam.drawn for reparam in self._reparams])
        self._sampler = Sampler([pt.dvector()], drawn, compiled=False)

    def prior_points(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw each variable in turn, at centring 0. This leaves out the prior terms."""
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(self._sampler(rng, np.empty((count, 0)))[:, self._order])

    def _prior_terms_logp(self, variable: Variable) -> Variable:
        model = self.spec.model
        if variable in model.potentials:
            return localise(substitute([variable], self._values))[0]
        return log_density(given(variable, self._values), model.rvs_to_values[variable])

    def _find_blocks(self) -> None:
        points = [reparam.point for reparam in self._reparams]
        symbols = [*points, *self._centredness]
        for term in self._terms:
            symbols += [term.value, *term.symbols.values()]
        self._examples = {symbol: np.zeros(symbol.type.shape, symbol.dtype) for symbol in symbols}
        factors = [*self._priors, *self._prior_terms, *(term.logp for term in self._terms)]
        labels = linked_entries(factors, points, self._examples)
        own = [part.ravel() for part in labels[: len(points)]]
        names, blocks = np.unique(np.concatenate(own), return_inverse=True)
        # A factor that reads no coordinate may still be impossible, and any block can report that.
        self._blocks = {
            factor: np.where(np.isin(part, names), np.searchsorted(names, part), 0).ravel()
            for factor, part in zip(factors, labels[len(points) :], strict=True)
        }
        sizes = [len(part) for part in own]
        discrete = np.repeat([reparam.discrete for reparam in self._reparams], sizes)
        centred = np.repeat([reparam.centring is not None for reparam in self._reparams], sizes)
        self._order = np.lexsort((~discrete, blocks))
        self.starts: Ints = np.concatenate([[0], np.cumsum(np.bincount(blocks))])
        self.discrete = discrete[self._order]
        self.centred: Ints = np.argsort(self._order)[centred]
        self.names = np.repeat(self.spec.theta.names, sizes)[self._order]

    def _find_loc_scales(self) -> None:
        places, self.tail = [np.empty(0, dtype=np.int64)], 0
        shapes = interpret(
            list(self._examples), [loc_scale.shape for loc_scale in self._loc_scales]
        )
        with np.errstate(all="ignore"):
            for centredness, shape in zip(
                self._centredness, shapes(*self._examples.values()), strict=True
            ):
                own = self.tail + np.arange(np.prod(shape, dtype=int)).reshape(shape)
                places.append(np.broadcast_to(own, centredness.type.shape).ravel())
                self.tail += own.size
        self.loc_scale_places = np.concatenate(places)

    def _find_summaries(self) -> None:
        self.kinds = np.full(self.spec.outcomes.size, LISTED)
        self.limits = np.full(self.spec.outcomes.size, np.inf)
        self.hurdles = np.zeros(self.spec.outcomes.size, dtype=bool)
        for term in self._terms:
            if summary := summary_of(term):
                self.hurdles[term.place] = behind_hurdle(term.distribution) is not None
                self.kinds[term.place] = summary.kind
                self.limits[term.place] = np.ravel(interpret([], largest_count(term))())

    def _by_block(self, factors: Sequence[tuple[Variable, Variable]]) -> Variable:
        """Sum log densities, each given with the blocks of its entries."""
        count = len(self.starts) - 1
        if count == 1:
            return pt.add(np.float64(0), *(logp.sum() for logp, _ in factors))[None]
        total = pt.zeros(count, dtype="float64")
        for logp, blocks in factors:
            in_order = isinstance(blocks, np.ndarray) and np.array_equal(blocks, np.arange(count))
            total = total + logp.ravel() if in_order else total[blocks].inc(logp.ravel())
        return total

    def _likelihood(self, floats: Variable, ints: Variable) -> list[tuple[Variable, Variable]]:
        factors = []
        for term in self._terms:
            blocks = self._blocks[term.logp]
            if summary := summary_of(term):
                firsts = 1 + term.place.start + self.spec.outcomes.size * np.arange(STATISTICS)
                parts = [floats[first : first + len(blocks)] for first in firsts.tolist()]
                factors.append((summary_logp(term, summary, parts), blocks))
                continue
            place = [listed.term.name for listed in self.listed].index(term.name)
            if isinstance(listed := self.listed[place], LinearTerm):
                features = listed.predictors.flat_features(self._values)
                factors.append((delegate(features, floats, ints, place), blocks))
            else:
                seen = unpack(floats, ints, place)
                logp = seen.weights * term.factor_logp(seen)
                factors.append((logp, pt.constant(blocks)[term.batch_entries(seen)]))
        return factors

    def _compile(self) -> None:
        floats, ints = pt.dvector("floats"), pt.lvector("ints")
        likelihood = self._by_block(self._likelihood(floats, ints))
        prior = [(logp, self._blocks[logp]) for logp in self._priors]
        for logp in self._prior_terms:
            prior.append((pt.switch(floats[0] > 0, floats[0] * logp, 0), self._blocks[logp]))
        extras = [
            *self._values.values(),
            *self._loc_scales,
        ]
        total, likelihood, *extras = rewrite_pregrad(
            [self._by_block(prior) + likelihood, likelihood, *extras]
        )
        total, likelihood, *extras = guard_zeros([total, likelihood, *extras])
        gradient = flatten(self._gradients(total.sum()))
        point = pt.vector("point", shape=(len(self._order),), dtype="float64")
        centring = pt.vector("centring", shape=(2 * len(self.centred),), dtype="float64")
        unsorted = point
        if (self._order != np.arange(len(self._order))).any():
            unsorted, gradient = point[np.argsort(self._order)], gradient[self._order]
        parts = _parts(unsorted, [reparam.point for reparam in self._reparams])
        parts |= _parts(centring, self._centredness)
        (output,) = substitute([flatten([total, likelihood, gradient, *extras])], parts)
        examples = (np.empty(0), np.empty(0), np.empty(0), np.empty(0, dtype=np.int64))
        self.address, self._owner = compile_address(
            [point, centring, floats, ints], output, examples
        )

    def _gradients(self, total: Variable) -> list[Variable]:
        points = [reparam.point for reparam in self._reparams]
        self.smooth = not self.discrete.all()
        try:
            return pytensor.grad(total, points, disconnected_inputs="ignore")
        except NullTypeGradError, NotImplementedError:
            self.smooth = False
            return [pt.zeros(point.type.shape) for point in points]


def _listed(term: Term) -> LinearTerm | ListedTerm:
    """Without a context, rows repeat or pool, which is exact or nearly so wherever θ may be."""
    if term.covariates.size:
        with contextlib.suppress(NotLinear):
            return LinearTerm(Predictors(term.spec, term.spec.model[term.name]))
    return ListedTerm(term)


def _parts(flat: Variable, symbols: Sequence[Variable]) -> dict[Variable, Variable]:
    parts, start = {}, 0
    for symbol in symbols:
        shape = symbol.type.shape
        size = int(np.prod(shape))
        parts[symbol] = flat[start : start + size].reshape(shape) if shape else flat[start]
        start += size
    return parts
