"""Compile a score or a reward: its mean given θ, and its value given the outcomes too."""

import math
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats
from ppbandits.jit import VectorFunction
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.functions import Variable, compile_vector, flatten, interpret
from ppbandits.model.mean.expectation import expectation
from ppbandits.model.spec import ModelSpec, substitute


class Payoff:
    """A variable of the model that says what is gained or paid."""

    def __init__(self, spec: ModelSpec, name: str) -> None:
        self._spec, self.name = spec, name
        self._variable = spec.model[name]
        self.shape = spec.shape_of(self._variable)
        self.size = math.prod(self.shape)
        self._mean = expectation(spec, self._variable)
        self.is_outcome = name in spec.outcomes.names

    def mean_reads(self, names: tuple[str, ...]) -> bool:
        data = [v for v in self._spec.inputs.variables if v.name in names]
        return not Forms(data, self._spec.theta.variables).constant(self._mean)

    @cached_property
    def mean_is_affine(self) -> bool:
        """Whether its posterior mean is its mean under θ's posterior mean."""
        theta = self._spec.theta
        continuous = all(dtype.startswith("float") for dtype in theta.dtypes.values())
        return continuous and Forms(theta.variables)(self._mean).within(Reach.AFFINE)

    @cached_property
    def is_affine_in_outcomes(self) -> bool:
        forms = Forms(self._spec.outcomes.variables, self._spec.theta.variables)
        return forms(self._variable).within(Reach.AFFINE)

    def _reads(self, variables: tuple[Variable, ...]) -> bool:
        return not Forms(variables, self._spec.model.free_RVs).constant(self._variable)

    @cached_property
    def is_realised(self) -> bool:
        """Whether each round's outcomes give it a value of its own."""
        spec = self._spec
        return self._reads(spec.outcomes.variables) and not self._reads(spec.shocks.variables)

    @cached_property
    def is_seen(self) -> bool:
        """Whether an agent can work that value out, without knowing θ."""
        return self.is_realised and not self._reads(self._spec.theta.variables)

    @cached_property
    def mean(self) -> VectorFunction:
        theta, inputs, bound = self._spec.bind([self._mean])
        return compile_vector(theta, inputs, flatten(bound), self.size)

    def try_mean(self, thetas: Floats, inputs: Floats) -> Floats:
        """Evaluate `mean` a few times without waiting for it to compile."""
        *arguments, bound = self._spec.bind([self._mean])
        function = interpret(arguments, flatten(bound))
        return np.array([function(theta, inputs).copy() for theta in thetas])

    @cached_property
    def realised(self) -> VectorFunction:
        """A function of θ followed by all outcome entries."""
        spec, point = self._spec, pt.vector("point", dtype="float64")
        outcomes = spec.outcomes.symbolic(point[spec.theta.size :])
        theta, inputs, bound = spec.bind([self._variable], outcomes)
        joined = substitute(bound, {theta: point[: spec.theta.size].reshape((spec.theta.size,))})
        return compile_vector(point, inputs, flatten(joined), self.size)
