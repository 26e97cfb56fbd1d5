"""The variables that are left to sample, as functions of one unconstrained point."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats
from ppbandits.inference.collapsed.protocol import Marginal
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.jit import VectorFunction
from ppbandits.model.analysis.modes import roughness
from ppbandits.model.density.design import split
from ppbandits.model.density.reparameterisation import reparams, values_of
from ppbandits.model.forward import Sampler
from ppbandits.model.functions import Variable, compile_vector, flatten
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec, substitute

# Without gradients a transition's cost grows faster than ψ's size, and here HMC draws level.
MAX_SIZE = 16
_HEAVY = "t", "cauchy"


class Hyperparameters:
    """All of θ apart from `conjugate`, which none of them may read."""

    def __init__(self, spec: ModelSpec, conjugate: Sequence[Variable]) -> None:
        self._spec = spec
        self.variables = [v for v in spec.theta.variables if v not in conjugate]
        layout = Layout(self.variables, spec.shapes)
        names = ", ".join(layout.names)
        if not layout.size:
            raise NotConjugate("no hyperparameter would be left to sample")
        for variable in self.variables:
            if not variable.dtype.startswith("float"):
                raise NotConjugate(f"{variable.name} is discrete")
        if layout.size > MAX_SIZE:
            raise NotConjugate(
                f"{layout.size:,} entries would be left to sample ({names}), and the limit is "
                f"{MAX_SIZE}"
            )
        # One proposal cannot jump between narrow modes. A lone heavy tail makes only broad ones.
        tailed = [v for v in self.variables if v.owner.op.name in _HEAVY and not v.ndim]
        if cause := roughness(spec, trusted=[*conjugate, *tailed]):
            raise NotConjugate(f"{cause} may create several modes")
        found = reparams(replace(spec, theta=layout, outcomes=Layout([], spec.shapes)))
        self._reparams, self._values = list(found.values()), values_of(found)
        self.log_prior = flatten(
            [logp for reparam in self._reparams for logp in reparam.logps]
        ).sum()
        self.description = (
            f"Given {names}, the posterior of {', '.join(v.name for v in conjugate)} is exact, so "
            f"that is integrated out, and Markov chains sample only {names}."
        )

    def prior_points(self, rng: np.random.Generator, count: int) -> Floats:
        drawn = flatten([reparam.drawn for reparam in self._reparams])
        with np.errstate(all="ignore"):
            return Sampler([pt.dvector()], drawn, compiled=False)(rng, np.empty((count, 0)))

    def compile(
        self, expressions: Sequence[Variable], size: int, symbols: Sequence[Variable] = ()
    ) -> VectorFunction:
        """Compile `expressions`, end to end, as a function of a point and the flat `symbols`."""
        point, others = pt.dvector("point"), pt.dvector("others")
        parts = split(point, [reparam.point for reparam in self._reparams]) | split(others, symbols)
        for reparam in self._reparams:
            if reparam.centring is not None:
                parts[reparam.centring] = parts[reparam.log_unit] = pt.zeros(
                    reparam.point.type.shape
                )
        (output,) = substitute(substitute([flatten(expressions)], self._values), parts)
        return compile_vector(point, others, output, size)

    def compile_theta(
        self, values: Mapping[Variable, Variable], symbols: Sequence[Variable]
    ) -> VectorFunction:
        """Compile θ, given the conjugate variables' `values` as expressions in ψ and `symbols`."""
        theta = self._spec.theta
        return self.compile([values.get(v, v) for v in theta.variables], theta.size, symbols)


@dataclass(frozen=True)
class Collapse:
    """A recognised split. `build` compiles it, and returns the marginal with no rows."""

    hyperparameters: Hyperparameters
    build: Callable[[], Marginal]


def placeholder(spec: ModelSpec, variable: Variable) -> Variable:
    """Return a symbol like `variable`, with its shape written in and with no parents."""
    is_input = variable in spec.inputs.variables
    shape = spec.shapes[variable.name] if is_input else spec.shape_of(variable)
    return pt.tensor(shape=shape, dtype=variable.dtype)


def size_of(symbol: Variable) -> int:
    return math.prod(symbol.type.shape)
