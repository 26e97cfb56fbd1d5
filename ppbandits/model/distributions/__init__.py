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


def follows(draw: Variable, name: str) -> bool:
    """Whether `draw` has PyMC's own distribution of this name, which must have a record."""
    return type(draw.owner.op) in RECORDS and distribution_name(draw) == name
