"""What the recognisers share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.tables import evaluate
from ppbandits.model.functions import Variable, distribution_name
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec, substitute


class NotConjugate(Exception):
    """The message is a clause that says why, fit to follow "because"."""


@dataclass(frozen=True)
class Match:
    """A recognised family. `build` compiles it, and returns its state at the prior."""

    description: str
    build: Callable[[], Any]


def describe(variables: Sequence[Variable]) -> str:
    return ", ".join(f"{v.name} ~ {distribution_name(v)}" for v in variables) or "no outcome"


def unpaired(outcome: Variable, spec: ModelSpec) -> NotConjugate:
    priors = describe(spec.theta.variables)
    return NotConjugate(f"{describe([outcome])} has no closed form with the prior {priors}")


def require_known(
    spec: ModelSpec, variable: Variable, expressions: Sequence[Variable], what: str
) -> None:
    for unknown in spec.parents(expressions):
        if not all(map(Forms([unknown], spec.model.free_RVs).constant, expressions)):
            raise NotConjugate(f"the {what} of {variable.name} depends on {unknown.name}")


def per_entry(spec: ModelSpec, variable: Variable, expression: Any) -> Variable:
    """Broadcast an expression to one float for each entry of `variable`."""
    return pt.broadcast_to(expression, spec.shape_of(variable)).astype("float64").ravel()


def positive_prior(spec: ModelSpec, variable: Variable, expressions: Sequence[Any]) -> Floats:
    """Return a prior's known, positive parameters as `(entry, parameter)`."""
    tensors = [pt.as_tensor(expression) for expression in expressions]
    require_known(spec, variable, tensors, "prior")
    values = evaluate(spec, pt.stack([per_entry(spec, variable, t) for t in tensors], axis=1))
    if not np.all((values > 0) & np.isfinite(values)):
        raise ModelError(
            f"the prior of {variable.name!r} is improper: its parameters must be positive"
        )
    return values


def monomial(
    spec: ModelSpec,
    layout: Layout,
    owner: Variable,
    expression: Variable,
    power: float,
    reach: Reach,
) -> tuple[Variable, Variable]:
    """Read each entry of `expression` as `c * x[index] ** power`; `layout` gives `x`.

    Returns the index, which is -1 where the entry is a constant, and c.
    """
    others = [v for v in spec.model.free_RVs if v not in layout.variables]
    if not Forms(others, layout.variables).constant(expression):
        names = ", ".join(v.name for v in spec.parents([expression]) if v in others)
        raise NotConjugate(f"a parameter of {owner.name} depends on {names}")
    form = Forms(layout.variables, others, positive=True)(expression)
    if form.reach > reach or form.exponentiated or (form.reach and form.power != power):
        names = ", ".join(v.name for v in spec.parents([expression]))
        cause = form.cause if form.reach > reach or form.power != 1 else "the wrong power"
        raise NotConjugate(f"{owner.name} depends on {names} through {cause}")
    at_one, at_index = (
        substitute([expression], layout.symbolic(pt.as_tensor(probe)))[0]
        for probe in (np.ones(layout.size), np.arange(layout.size) + 2.0)
    )
    index = pt.round((at_index / at_one) ** (1 / power)) - 2
    return pt.switch(pt.isnan(index), -1.0, index), at_one.astype("float64")
