"""Numbers that a model's graph gives for each entry, and that may follow a round's inputs."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.jit import VectorFunction
from ppbandits.jit.table import Table
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.functions import Variable, compile_vector, flatten, interpret
from ppbandits.model.spec import ModelSpec, substitute


def without_unknowns(spec: ModelSpec, expression: Variable) -> Variable:
    """Cut an expression that needs only the shapes of the model's variables loose from them."""
    ones = {
        variable: pt.ones(spec.shape_of(variable), dtype=variable.dtype)
        for variable in spec.model.free_RVs
    }
    return substitute([expression], ones)[0]


def evaluate(spec: ModelSpec, expression: Variable) -> Any:
    """Return the value of an expression that no unknown affects, at the example inputs."""
    with np.errstate(all="ignore"):
        return np.array(interpret([], without_unknowns(spec, pt.as_tensor(expression)))())


def is_fixed(spec: ModelSpec, expression: Variable) -> bool:
    """Whether `expression` has one value, whatever θ and the round."""
    return Forms([*spec.model.free_RVs, *spec.inputs.variables]).constant(expression)


def tabulate(spec: ModelSpec, matrix: Variable) -> Table:
    matrix = without_unknowns(spec, matrix)
    values = np.ascontiguousarray(evaluate(spec, matrix), dtype=np.float64)
    function = VectorFunction(0, 0)
    if not is_fixed(spec, matrix):
        theta, inputs, bound = spec.bind([matrix])
        function = compile_vector(pt.vector(theta.name), inputs, flatten(bound), values.size)
    return Table(values, function, spec.example_inputs.copy())
