"""Known numbers that a model gives for each outcome entry. They may follow a round's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.jit import VectorFunction
from ppbandits.jit.table import Table
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.functions import Variable, compile_vector, flatten, interpret
from ppbandits.model.layout import Layout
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


def per_entry(spec: ModelSpec, variable: Variable, expression: Any) -> Variable:
    """Broadcast an expression to one float for each entry of `variable`."""
    return pt.broadcast_to(expression, spec.shape_of(variable)).astype("float64").ravel()


def entry_rows(spec: ModelSpec, variable: Variable, columns: Sequence[Any]) -> Variable:
    """Return a matrix with a row for each entry of `variable`, from numbers or expressions."""
    return pt.stack([per_entry(spec, variable, column) for column in columns], axis=1)


def index_and_factor(
    layout: Layout, expression: Variable, power: float
) -> tuple[Variable, Variable]:
    """Read off each entry of an expression that is proved to be `c * x[index] ** power`."""
    at_one, at_index = (
        substitute([expression], layout.symbolic(pt.as_tensor(probe)))[0]
        for probe in (np.ones(layout.size), np.arange(layout.size) + 2.0)
    )
    index = pt.round((at_index / at_one) ** (1 / power)) - 2
    return pt.switch(pt.isnan(index), -1.0, index), at_one.astype("float64")


def is_fixed(spec: ModelSpec, expression: Variable) -> bool:
    """Whether `expression` has one value, whatever θ and the round."""
    return Forms([*spec.model.free_RVs, *spec.inputs.variables]).constant(expression)


def tabulate_rows(spec: ModelSpec, parts: Sequence[Variable], columns: int) -> Table:
    """Join what `entry_rows` gave for each outcome. A block of a model may have no outcome."""
    return tabulate(spec, pt.concatenate([pt.zeros((0, columns)), *parts]))


def tabulate(spec: ModelSpec, matrix: Variable) -> Table:
    matrix = without_unknowns(spec, matrix)
    values = np.ascontiguousarray(evaluate(spec, matrix), dtype=np.float64)
    function = VectorFunction(0, 0)
    if not is_fixed(spec, matrix):
        theta, inputs, bound = spec.bind([matrix])
        function = compile_vector(pt.vector(theta.name), inputs, flatten(bound), values.size)
    return Table(values, function, spec.example_inputs.copy())
