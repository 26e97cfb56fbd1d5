"""Compile a score or a reward: its mean given θ, and its value given the outcomes too."""

import math
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from ppbandits.arrays import Floats
from ppbandits.compiled import VectorFunction
from ppbandits.graph.expectation import expectation
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import Variable, compile_vector, flatten, interpret
from ppbandits.graph.world import World, substitute


class Payoff:
    """A variable of the model that says what is gained or paid."""

    def __init__(self, world: World, name: str) -> None:
        self._world, self.name = world, name
        self._variable = world.model[name]
        self.shape = world.shape_of(self._variable)
        self.size = math.prod(self.shape)
        self._mean = expectation(world, self._variable)
        self.is_outcome = name in world.outcomes.names

    def mean_reads(self, names: tuple[str, ...]) -> bool:
        data = [v for v in self._world.inputs.variables if v.name in names]
        return not Forms(data, self._world.theta.variables).constant(self._mean)

    @cached_property
    def mean_is_affine(self) -> bool:
        """Whether its posterior mean is its mean under θ's posterior mean."""
        theta = self._world.theta
        continuous = all(dtype.startswith("float") for dtype in theta.dtypes.values())
        return continuous and Forms(theta.variables)(self._mean).within(Reach.AFFINE)

    @cached_property
    def is_affine_in_outcomes(self) -> bool:
        forms = Forms(self._world.outcomes.variables, self._world.theta.variables)
        return forms(self._variable).within(Reach.AFFINE)

    def _reads(self, variables: tuple[Variable, ...]) -> bool:
        return not Forms(variables, self._world.model.free_RVs).constant(self._variable)

    @cached_property
    def is_realised(self) -> bool:
        """Whether each round's outcomes give it a value of its own."""
        world = self._world
        return self._reads(world.outcomes.variables) and not self._reads(world.shocks.variables)

    @cached_property
    def is_seen(self) -> bool:
        """Whether an agent can work that value out, without knowing θ."""
        return self.is_realised and not self._reads(self._world.theta.variables)

    @cached_property
    def mean(self) -> VectorFunction:
        theta, inputs, bound = self._world.bind([self._mean])
        return compile_vector(theta, inputs, flatten(bound), self.size)

    def try_mean(self, thetas: Floats, inputs: Floats) -> Floats:
        """Evaluate `mean` a few times without waiting for it to compile."""
        *arguments, bound = self._world.bind([self._mean])
        function = interpret(arguments, flatten(bound))
        return np.array([function(theta, inputs).copy() for theta in thetas])

    @cached_property
    def realised(self) -> VectorFunction:
        """A function of θ followed by all slots."""
        world, point = self._world, pt.vector("point", dtype="float64")
        outcomes = world.outcomes.symbolic(point[world.theta.size :])
        theta, inputs, bound = world.bind([self._variable], outcomes)
        joined = substitute(bound, {theta: point[: world.theta.size].reshape((world.theta.size,))})
        return compile_vector(point, inputs, flatten(joined), self.size)
