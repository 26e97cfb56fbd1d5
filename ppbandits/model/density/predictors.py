"""Write a row's log likelihood as a small function of linear predictors.

In `Bernoulli(logit_p=w @ x)`, a row reads one number, `w[arm] @ x`, however many arms there are.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.exceptions import NotConstantValueError
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from ppbandits.model.analysis.forms import Forms
from ppbandits.model.density.design import (
    RELABELS,
    Design,
    features_of,
    is_affine,
    shape_of,
    with_ones,
)
from ppbandits.model.density.gather import Gather
from ppbandits.model.density.logp import guard_zeros, log_density
from ppbandits.model.density.terms import Term, stand_ins
from ppbandits.model.functions import Variable, compile_address, compile_vector, flatten, is_random
from ppbandits.model.spec import ModelSpec, substitute

# A row's quadratic has the square of this many numbers, and six times as many points test it.
MAX_PREDICTORS = 12


class NotLinear(Exception):
    """A row reads θ through something other than a few linear predictors."""


class Predictors:
    """One univariate outcome's rows. Raises `NotLinear` unless they have this form.

    Attributes
    ----------
    unknowns
        The symbol that stands for each variable of θ.
    predictors, covariates
        What a row reads, as `Design` takes them.
    """

    def __init__(self, spec: ModelSpec, outcome: Variable) -> None:
        self.unknowns = stand_ins(spec.theta)
        self.term = Term(spec, outcome, self.unknowns)
        self.covariates = list(self.term.symbols.values())
        if self.term.multivariate:
            raise NotLinear
        positive = [
            symbol
            for variable, symbol in self.unknowns.items()
            if getattr(spec.model.rvs_to_transforms[variable], "name", None) == "log"
        ]
        try:
            self._reader = reader = _Reader(self.term, list(self.unknowns.values()), positive)
            self.predictors, self.knowns = list(reader.predictors), list(reader.knowns)
            self.count = sum(map(_width, reader.predictors.values()))
            if not 0 < self.count <= MAX_PREDICTORS:
                raise NotLinear
            self._output = self._with_gradient(reader.logp)
        except (NotConstantValueError, NullTypeGradError, NotImplementedError) as error:
            raise NotLinear from error

    @cached_property
    def features(self) -> list[Variable]:
        return features_of(self.predictors, self.unknowns.values(), self.covariates)

    def design(self, predictors: Sequence[Variable], features: Sequence[Variable]) -> Design:
        """Compile the rows of `predictors`, which are these or the same in other unknowns."""
        unknowns = self.unknowns.values()
        return Design(predictors, features, unknowns, self.covariates, self.term.batch, self.knowns)

    def flat_features(self, theta: dict[Variable, Variable]) -> Variable:
        """Return the features end to end, with `theta` in place of the variables of θ."""
        values = {symbol: theta[variable] for variable, symbol in self.unknowns.items()}
        return flatten(substitute(with_ones(self.features, self.covariates), values))

    @cached_property
    def compiled(self) -> tuple[int, object]:
        """The address of a function of `predictors` and `constants`, and what keeps it alive.

        Each holds one column after another: the constants are the value, then the covariates.
        It returns the rows' log likelihoods, then their derivatives by each predictor.
        """
        predictors, constants = pt.dvector("predictors"), pt.dvector("constants")
        reader, rows = self._reader, predictors.shape[0] // self.count
        parts = _columns(predictors, list(reader.predictors.values()), rows)
        parts |= _columns(constants, [reader.values, *reader.knowns.values()], rows)
        (output,) = substitute([self._output], parts)
        empty = np.empty(0)
        return compile_address([predictors, constants], output, (empty, empty))

    def _with_gradient(self, logp: Variable) -> Variable:
        symbols = list(self._reader.predictors.values())
        (logp,) = guard_zeros([rewrite_pregrad(logp)])
        slopes = pytensor.grad(logp.sum(), symbols, disconnected_inputs="ignore")
        return flatten([logp, *(pt.moveaxis(slope, 0, -1) for slope in slopes)])


class LinearTerm:
    """An outcome with linear predictors, compiled for a sampler that sees all of θ.

    Attributes
    ----------
    function
        The address of `Predictors.compiled`.
    features
        Maps θ to the features that `design` gives coefficients on.
    """

    def __init__(self, predictors: Predictors) -> None:
        spec, self.predictors, self.term = predictors.term.spec, predictors, predictors.term
        self.indices = math.prod(self.term.batch)
        self.function, _ = predictors.compiled
        self.design = predictors.design(predictors.predictors, predictors.features)
        theta = pt.vector("theta", shape=(spec.theta.size,), dtype="float64")
        features = predictors.flat_features(spec.theta.symbolic(theta))
        self.features = compile_vector(theta, pt.dvector(), features, self.design.size)


def _width(symbol: Variable) -> int:
    return math.prod(symbol.type.shape[1:])


def _columns(flat: Variable, symbols: list[Variable], rows: Variable) -> dict[Variable, Variable]:
    if len(symbols) == 1 == symbols[0].ndim:
        return {symbols[0]: flat}
    parts, start = {}, 0
    for symbol in symbols:
        part = flat[start * rows : (start + _width(symbol)) * rows]
        if symbol.ndim > 1:
            part = pt.moveaxis(part.reshape((*symbol.type.shape[1:], rows)), -1, 0)
        parts[symbol], start = part, start + _width(symbol)
    return parts


class _Reader(Gather):
    """Follows a log density down to its parameters, and each of those to its predictors."""

    def __init__(self, term: Term, unknowns: list[Variable], positive: list[Variable]) -> None:
        self.values = pt.dvector("values")
        super().__init__(term.batch, {}, self.values, self.values)
        self.predictors: dict[Variable, Variable] = {}
        self.knowns: dict[Variable, Variable] = {}
        self._unknowns, self._givens = unknowns, list(term.symbols.values())
        self._logs = {symbol: pt.log(symbol) for symbol in positive}
        self._found: dict[Variable, Variable] = {}
        self._shuffled: dict[tuple[Variable, tuple], Variable] = {}
        (distribution,) = rewrite_graph([term.distribution], include=(), clone=True)  # merges
        marks = {
            parameter: pt.tensor(shape=shape_of(parameter), dtype=parameter.dtype)
            for parameter in _parameters(distribution)
            if not Forms(unknowns).constant(parameter)
        }
        self._parameters = {mark: parameter for parameter, mark in marks.items()}
        self._by_unknowns = Forms([*unknowns, *self._parameters])
        self._by_parameters, self._by_givens = Forms(self._parameters), Forms(self._givens)
        logp = log_density(substitute([distribution], marks)[0], term.value)
        logp = self.density(logp, term.value, self.values).astype("float64")
        if term.distribution.dtype.startswith("int"):
            logp = pt.switch(pt.eq(self.values, pt.floor(self.values)), logp, -math.inf)
        self.logp = pt.second(self.values, logp)

    def __call__(self, expression: Variable) -> Variable:
        if expression not in self._found:
            self._found[expression] = self._read(expression)
        return self._found[expression]

    def _whole(self, *_: Variable) -> Variable:
        raise NotLinear

    def _read(self, expression: Variable) -> Variable:
        if self._by_unknowns.constant(expression):
            return self._known(expression)
        base, order = _unshuffled(expression)
        if base in self._parameters:
            return self(self._shuffle(self._parameters[base], order))
        if base in self._logs:  # a scale's posterior is nearer to Gaussian in the logarithm
            return pt.exp(self._symbol(self.predictors, self._shuffle(self._logs[base], order)))
        node = base.owner
        if node and isinstance(node.op, RELABELS) and self._only_broadcasts(expression, base):
            return self(self._shuffle(_padded(node.inputs[0], base.ndim), order))
        if (
            self._by_parameters.constant(base)
            and not self._is_link(base)
            and is_affine(base, features_of([base], self._unknowns, self._givens))
        ):
            return self._symbol(self.predictors, self._shuffle(base, order))
        if node is None:
            raise NotLinear
        if isinstance(node.op, Elemwise) and base is not expression:
            return self(node.op(*(self._shuffle(part, order) for part in node.inputs)))
        return self._through(expression.owner)

    def _through(self, node: Any) -> Variable:
        first = node.inputs[0]
        if not self._is_aligned(first):
            # Parameters that all entries share are often combined before they are broadcast.
            inner, order = _unshuffled(node.outputs[0])
            if inner is not node.outputs[0] and inner.owner and order[0] == "x":
                return self(self._widened(inner, order.index(0) if inner.ndim else len(order)))
        lifted = self._lift(node, {first: self(first)}) if self._is_aligned(first) else None
        if lifted is None:
            raise NotLinear
        return lifted

    def _widened(self, expression: Variable, axes: int) -> Variable:
        """Return the same operation, on inputs with `axes` further leading axes."""
        node = expression.owner
        varying = [part for part in node.inputs if not self._by_unknowns.constant(part)]
        wide = vectorize_graph(expression, {v: _padded(v, v.ndim + axes) for v in varying})
        if isinstance(wide.owner.op, Blockwise) or _unshuffled(wide)[0] is expression:
            raise NotLinear
        return wide

    def _known(self, expression: Variable) -> Variable:
        axes = len(self.shape)
        symbols = [*self._unknowns, *self._parameters]
        if self._by_givens.constant(expression) and all(expression.broadcastable[:axes]):
            (fixed,) = with_ones([expression], [*symbols, *self._givens])
            return fixed.squeeze(tuple(range(axes)))[None]
        (loose,) = with_ones([expression], symbols)
        return self._symbol(self.knowns, loose).astype(expression.dtype)

    def _is_aligned(self, expression: Variable) -> bool:
        """Whether its leading axes broadcast to the batch."""
        shape = shape_of(expression) if hasattr(expression, "broadcastable") else ()
        pairs = zip(shape, self.shape, strict=False)
        return len(shape) >= len(self.shape) and all(own in (1, full) for own, full in pairs)

    def _only_broadcasts(self, expression: Variable, base: Variable) -> bool:
        """Whether `base` repeats its input along the batch's axes, and along no other."""
        inner = shape_of(_padded(base.owner.inputs[0], base.ndim))
        core = expression.ndim - len(self.shape)
        return not core or inner[-core:] == shape_of(expression)[-core:]

    def _symbol(self, table: dict[Variable, Variable], expression: Variable) -> Variable:
        core = shape_of(expression)[len(self.shape) :]
        return table.setdefault(expression, pt.tensor(shape=(None, *core), dtype="float64"))

    def _shuffle(self, expression: Variable, order: tuple) -> Variable:
        """Return one variable for equal changes of axes, so that no predictor is counted twice."""
        key = base, order = _unshuffled(expression.dimshuffle(order))
        plain = order == tuple(range(base.ndim))
        return base if plain else self._shuffled.setdefault(key, base.dimshuffle(order))

    def _is_link(self, expression: Variable) -> bool:
        """Whether it bends one array entry by entry, which would make a better predictor."""
        node = expression.owner
        if expression in self._logs:
            return True
        if node is None or not isinstance(node.op, Elemwise | RELABELS):
            return False
        varying = list({part for part in node.inputs if not self._by_unknowns.constant(part)})
        if len(varying) > 1:
            return len(self._sources(expression)) == 1 and any(map(self._is_link, varying))
        return not is_affine(expression, varying) or self._is_link(varying[0])

    def _sources(self, expression: Variable) -> set[Variable]:
        node = expression.owner
        if node is None or not isinstance(node.op, Elemwise | RELABELS):
            return {expression}
        varying = [part for part in node.inputs if not self._by_unknowns.constant(part)]
        return set().union(*map(self._sources, varying))


def _parameters(distribution: Variable) -> list[Variable]:
    """Return a distribution's inputs, and those of the distributions that it is made of."""
    inputs = [part for part in distribution.owner.inputs if hasattr(part, "broadcastable")]
    return [own for part in inputs for own in (_parameters(part) if is_random(part) else [part])]


def _padded(expression: Variable, ndim: int) -> Variable:
    return pt.shape_padleft(expression, ndim - expression.ndim)


def _unshuffled(expression: Variable) -> tuple[Variable, tuple]:
    """Return what lies behind any changes of axes, and the one change that they amount to."""
    order: tuple = tuple(range(expression.ndim))
    while expression.owner and isinstance(expression.owner.op, DimShuffle):
        below = expression.owner.op.new_order
        order = tuple(axis if axis == "x" else below[axis] for axis in order)
        expression = expression.owner.inputs[0]
    return expression, order
