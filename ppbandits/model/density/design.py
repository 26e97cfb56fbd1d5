"""The rows of a design matrix, for predictors that are affine in some functions of θ.

A row is read off a gradient, so it does not matter how the model spells its products.
"""

import math
from collections.abc import Collection, Sequence

import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile.ops import ViewOp
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from ppbandits.jit import VectorFunction
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.functions import Variable, compile_vector, flatten
from ppbandits.model.spec import substitute

RELABELS = Alloc | DimShuffle | SpecifyShape | ViewOp


def features_of(
    expressions: Sequence[Variable],
    unknowns: Collection[Variable],
    covariates: Collection[Variable],
) -> list[Variable]:
    """Return the largest parts of `expressions` that read `unknowns` and no `covariates`."""
    by_unknowns, by_givens = Forms(unknowns, covariates), Forms(covariates, unknowns)
    found, seen, waiting = [], set(), list(reversed(expressions))
    while waiting:
        variable = waiting.pop()
        if variable in seen or by_unknowns.constant(variable):
            continue
        seen.add(variable)
        if variable in unknowns or (
            by_givens.constant(variable) and not isinstance(variable.owner.op, RELABELS)
        ):
            found.append(variable)
        else:
            waiting += reversed(variable.owner.inputs)
    return found


def is_affine(expression: Variable, features: Sequence[Variable]) -> bool:
    real = all(getattr(feature, "dtype", "").startswith("float") for feature in features)
    return real and Forms(features)(expression).within(Reach.AFFINE)


def shape_of(expression: Variable) -> tuple[int, ...]:
    """Return the shape of an expression whose leaves all have known shapes."""
    if None not in expression.type.shape:
        return tuple(expression.type.shape)
    (shape,) = constant_fold([expression.shape])
    return tuple(map(int, shape))


def with_ones(expressions: Sequence[Variable], symbols: Collection[Variable]) -> list[Variable]:
    """Cut `expressions` loose from `symbols`, of which they read only the shapes."""
    return substitute(expressions, {v: pt.ones(shape_of(v), v.dtype) for v in symbols})


def split(flat: Variable, like: Sequence[Variable]) -> dict[Variable, Variable]:
    """Map each of some variables to its part of a flat vector that holds them end to end."""
    parts, start = {}, 0
    for variable in like:
        shape = shape_of(variable)
        part = flat[start : start + math.prod(shape)].reshape(shape) if shape else flat[start]
        parts[variable] = variable.type.filter_variable(part.astype(variable.dtype))
        start += math.prod(shape)
    return parts


class Design:
    """Compiles `function([index], covariates)` for one entry of an outcome's batch.

    It returns, for each predictor, its coefficients on the flattened `features` and then its
    offset. The `knowns` follow, which read no unknown. Predictors and covariates have the
    batch's axes first, or axes that broadcast to them. Further axes count as several.

    Attributes
    ----------
    size
        The number of entries in the features.
    count, covariate_count
        The number of scalar predictors, and of covariates.
    """

    def __init__(
        self,
        predictors: Sequence[Variable],
        features: Sequence[Variable],
        unknowns: Collection[Variable],
        covariates: Sequence[Variable],
        batch: tuple[int, ...],
        knowns: Sequence[Variable] = (),
    ) -> None:
        self.size = sum(math.prod(shape_of(feature)) for feature in features)
        point, inputs = pt.dvector("index"), pt.dvector("covariates")
        flat, index = pt.vector(shape=(self.size,), dtype="float64"), point[0].astype("int64")

        def entries(expression: Variable, bound: Variable) -> list[Variable]:
            core = shape_of(expression)[len(batch) :]
            table = pt.broadcast_to(bound, batch + core).reshape((math.prod(batch), -1))
            return [table[index, column] for column in range(math.prod(core))]

        wanted = [*predictors, *knowns]
        bound = with_ones(substitute(wanted, split(flat, features)), unknowns)
        picked = list(map(entries, wanted, bound, strict=True))
        scalars = [entry for part in picked[: len(predictors)] for entry in part]
        known = [entry for part in picked[len(predictors) :] for entry in part]
        self.count, self.covariate_count = len(scalars), len(known)
        rows = [
            part
            for scalar in scalars
            for part in (pytensor.grad(scalar, flat, disconnected_inputs="ignore"), scalar)
        ]
        zeros = {flat: pt.zeros((self.size,), dtype="float64")}
        (output,) = substitute([flatten([*rows, *known])], zeros | split(inputs, covariates))
        length = self.count * (self.size + 1) + len(known)
        self.function: VectorFunction = compile_vector(point, inputs, output, length)
