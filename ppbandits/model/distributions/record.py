"""The facts that a distribution's record can state."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.errors import ModelError
from ppbandits.jit import kernel
from ppbandits.model.functions import Variable

ABOVE_ZERO = np.finfo(float).tiny  # the lower bound of a support that leaves out 0

# What a `Summary` keeps beside an outcome entry's weight and mean, and which values are possible.
LISTED = 0  # no summary: the rows themselves are kept
REAL = 1  # the variance
LOGARITHM = 2  # the variance; both moments are those of the logarithm
POSITIVE = 3  # the mean logarithm
NONNEGATIVE = 4  # nothing more
COUNT = 5  # nothing more; whole numbers from 0 to a limit

# The conjugate priors of one number.
BETA, GAMMA, INVERSE_GAMMA = range(3)


class Summary(NamedTuple):
    """Sufficient statistics: the likelihood reads only a weight, a mean and one more number."""

    kind: int
    logp: Callable[..., Variable]  # of the mean, the second statistic and the parameters


class ScalarPrior(NamedTuple):
    kind: int
    parameters: Callable[..., tuple[Any, Any]]  # alpha and beta, or the shape and the rate


class Increments(NamedTuple):
    """What a value y adds to the parameters a and b of a Beta or Gamma posterior.

    With u = log(y) if `logged`, else y, a gains `a_fixed + a_slope * u`, and b gains
    `b_fixed + b_slope * u + b_square * (u - centre) ** 2`.
    """

    a_fixed: Any = 0
    a_slope: Any = 0
    b_fixed: Any = 0
    b_slope: Any = 0
    b_square: Any = 0
    centre: Any = 0
    logged: Any = 0


class ScalarLikelihood(NamedTuple):
    """The last parameter is `c * x ** power`, where x has the conjugate prior BETA or GAMMA."""

    prior: int
    power: float
    increments: Callable[..., Increments]  # of the other parameters and c


class Unimodal(Enum):
    """In which roles a distribution cannot itself give the posterior a second mode."""

    NEVER = auto()
    AS_PRIOR = auto()
    ALWAYS = auto()


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """Each fact is optional. Functions take PyTensor's parameters, which can differ from PyMC's.

    Attributes
    ----------
    bounds
        The least and the greatest value, as numbers or expressions.
    has_trials
        Whether the first parameter is a count of trials.
    dispersion
        The variance over the mean, for a count with no upper bound.
    mean
        Takes the draw itself. Only needed where PyMC's formula is missing or unsound.
    tail_index
        The order from which moments are infinite.
    variate
        A kernel that draws one value, as `jit/variates.py` describes. The compiled loop needs it.
    total_needs
        The places of the parameters that must be known for the log density to be affine in the
        value, so that a total says all that its terms do.
    summary
        Lets a sampler forget the rows.
    prior, likelihood
        Its part in a Beta or Gamma conjugate pair.
    """

    bounds: Callable[..., tuple[Any, Any]] | None = None
    has_trials: bool = False
    dispersion: Callable[..., Any] | None = None
    mean: Callable[[Variable], Variable] | None = None
    tail_index: Callable[..., Any] | None = None
    variate: Callable[..., float] | None = None
    total_needs: tuple[int, ...] | None = None
    summary: Summary | None = None
    prior: ScalarPrior | None = None
    likelihood: ScalarLikelihood | None = None
    unimodal: Unimodal = Unimodal.NEVER


def weighted(share: Variable, value: Variable) -> Variable:
    """Multiply, where a share of 0 cancels even an infinite value."""
    return pt.switch(pt.eq(share, 0), 0, share * value)


@kernel
def require_valid(parameters_are_valid: bool) -> None:
    if not parameters_are_valid:
        raise ModelError("the outcome has invalid parameters; check the truth and the context")
