"""Guess, from a model's form, whether its posterior may have several modes."""

from collections.abc import Collection

from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot, Max, Min, Sum

from ppbandits.model.analysis.scales import is_nonnegative
from ppbandits.model.distributions import behind_hurdle, follows, record_of
from ppbandits.model.distributions.record import Unimodal
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec

_MONOTONE = {
    *("Add", "Cast", "Erf", "Erfc", "Exp", "Expm1", "Identity", "Log", "Log1p", "Neg", "Second"),
    *("Sigmoid", "Softplus", "Sqrt", "Sub", "Tanh"),
}
_POSITIVE = {"Exp", "Sigmoid", "Softplus", "Sqrt"}
_MONOTONE_IF_POSITIVE = {"Abs", "Pow", "Reciprocal", "Sign", "Sqr"}
_SHIFTING = {"Add", "Expm1", "Log", "Log1p", "Sub"}


def roughness(spec: ModelSpec, trusted: Collection[Variable] = ()) -> str | None:
    """Name the first thing in the model that could split the posterior, if there is one.

    The distributions of the `trusted` variables pass, whatever they are.
    """
    for variable in spec.prior_terms:
        if variable in spec.model.potentials:
            return f"the potential {variable.name!r}"
    for variable in spec.theta.variables:
        if not variable.dtype.startswith("float"):
            return f"the discrete variable {variable.name!r}"
    members = [*spec.theta.variables, *spec.outcomes.variables, *spec.prior_terms]
    for variable in members:
        chance, own = behind_hurdle(variable) or (None, variable)
        unimodal, is_prior = record_of(own).unimodal, variable in spec.theta.variables
        plain = unimodal is Unimodal.ALWAYS or (is_prior and unimodal is Unimodal.AS_PRIOR)
        if not plain and variable not in trusted:
            return f"the distribution of {variable.name!r}"
        if _folds(spec, [*own.owner.inputs, *([] if chance is None else [chance])]):
            return f"the formula for the parameters of {variable.name!r}"
    return None


def with_scaled_tails(spec: ModelSpec) -> list[Variable]:
    """The Student-t outcomes whose scale is unknown.

    Their likelihood has one mode in the location and the scale together (Kent and Tyler 1991).
    """
    return [
        variable
        for variable in spec.outcomes.variables
        if follows(variable, "StudentT") and spec.parents(parameters(variable)[-1:])
    ]


def _folds(spec: ModelSpec, inputs: list[Variable]) -> bool:
    """Whether distant values of θ could give a distribution the same `inputs`."""
    varying = set(spec.theta.variables)
    signed = {parent for parent in varying if spec.model.rvs_to_transforms[parent] is None}
    # Bounded or shifted values change their sign too. Kernels and their roots are full of them.
    shifted = {parent for parent in varying if not is_nonnegative(spec, parent)}
    for node in toposort(inputs, blockers=spec.model.basic_RVs):
        if varying.isdisjoint(node.inputs):
            continue
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        name = type(op.scalar_op).__name__ if isinstance(op, Elemwise) else None
        signs = sum(part in signed for part in node.inputs)
        crossings = sum(part in shifted for part in node.inputs)
        if isinstance(op, Dot):
            folds = signs > 1
        elif name in ("Mul", "TrueDiv"):
            read = [v for part in node.inputs if part in shifted for v in spec.parents([part])]
            folds = signs > 1 or len(set(read)) < len(read)
        elif name == "Switch":
            folds = node.inputs[0] in varying
        elif name == "Clip":
            folds = signs > 0
        elif name is not None:
            folds = name not in _MONOTONE and (crossings > 0 or name not in _MONOTONE_IF_POSITIVE)
        else:
            folds = isinstance(op, Max | Min) or not type(op).__module__.startswith("pytensor.")
            folds = folds or type(op).__name__ == "FromFunctionOp"
        if folds:
            return True
        varying.update(node.outputs)
        if signs and name not in _POSITIVE:
            signed.update(node.outputs)
        shifts = name in _SHIFTING or isinstance(op, Dot | Sum)
        if (
            (crossings or shifts)
            and name not in _POSITIVE
            and not is_nonnegative(spec, node.outputs[0])
        ):
            shifted.update(node.outputs)
    return False
