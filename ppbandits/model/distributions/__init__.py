"""One record for each distribution: what the package knows of it beyond PyMC's log density.

A distribution without a record works too, by slower routes.
"""

from ppbandits.model.compat import distribution_name
from ppbandits.model.distributions import continuous, discrete, multivariate
from ppbandits.model.distributions.record import Distribution
from ppbandits.model.functions import Variable

RECORDS = discrete.RECORDS | continuous.RECORDS | multivariate.RECORDS
_UNKNOWN = Distribution()


def record_of(draw: Variable) -> Distribution:
    # By the exact type, since a subclass may change anything.
    return RECORDS.get(type(draw.owner.op), _UNKNOWN)


def behind_hurdle(variable: Variable) -> tuple[Variable, Variable] | None:
    """Return a hurdle's chance of a value other than 0, and the distribution of such a value."""
    if distribution_name(variable) != "Hurdle":
        return None
    _, shares, _, distribution = variable.owner.inputs
    return shares[..., 1], distribution


def follows(draw: Variable, name: str) -> bool:
    """Whether `draw` has PyMC's own distribution of this name, which must have a record."""
    return type(draw.owner.op) in RECORDS and distribution_name(draw) == name
