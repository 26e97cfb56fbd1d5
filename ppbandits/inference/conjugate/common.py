"""What the recognisers share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.inference.conjugate.family import Family
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.tables import entry_rows, evaluate, index_and_factor
from ppbandits.model.compat import distribution_name
from ppbandits.model.functions import Variable
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec


class NotConjugate(Exception):
    """The message is a clause that says why, fit to follow "because"."""


@dataclass(frozen=True)
class Match:
    """A recognised family. `build` compiles it, and returns its state at the prior."""

    description: str
    build: Callable[[], Family]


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


def positive_prior(spec: ModelSpec, variable: Variable, expressions: Sequence[Any]) -> Floats:
    """Return a prior's known, positive parameters as `(entry, parameter)`."""
    require_known(spec, variable, [e for e in expressions if hasattr(e, "owner")], "prior")
    values = evaluate(spec, entry_rows(spec, variable, expressions))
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
    return index_and_factor(layout, expression, power)
