"""Numbers that a model's graph gives for each slot, and that may follow a round's inputs."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.compiled import VectorFunction
from ppbandits.engines.conjugate.table import Table
from ppbandits.graph.forms import Forms
from ppbandits.graph.functions import Variable, compile_vector, flatten, interpret
from ppbandits.graph.world import World, substitute


def without_unknowns(world: World, expression: Variable) -> Variable:
    """Cut an expression that needs only the shapes of the model's variables loose from them."""
    ones = {
        variable: pt.ones(world.shape_of(variable), dtype=variable.dtype)
        for variable in world.model.free_RVs
    }
    return substitute([expression], ones)[0]


def evaluate(world: World, expression: Variable) -> Any:
    """Return the value of an expression that no unknown affects, at the example inputs."""
    with np.errstate(all="ignore"):
        return np.array(interpret([], without_unknowns(world, pt.as_tensor(expression)))())


def is_fixed(world: World, expression: Variable) -> bool:
    """Whether `expression` has one value, whatever θ and the round."""
    return Forms([*world.model.free_RVs, *world.inputs.variables]).constant(expression)


def tabulate(world: World, matrix: Variable) -> Table:
    matrix = without_unknowns(world, matrix)
    values = np.ascontiguousarray(evaluate(world, matrix), dtype=np.float64)
    function = VectorFunction(0, 0)
    if not is_fixed(world, matrix):
        theta, inputs, bound = world.bind([matrix])
        function = compile_vector(pt.vector(theta.name), inputs, flatten(bound), values.size)
    return Table(values, function, world.example_inputs.copy())
