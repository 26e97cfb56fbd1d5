"""An outcome whose rows are listed one by one, and how their values may be pooled."""

from collections.abc import Callable

import numpy as np
from pytensor.tensor.random.basic import LogNormalRV, NormalRV

from ppbandits.core.arrays import Floats
from ppbandits.model.density.factors import Factors
from ppbandits.model.density.likelihood import RowLikelihood
from ppbandits.model.density.terms import Term
from ppbandits.model.support import bounds


class ListedTerm:
    """Pooling works on the logarithm of an outcome that is never negative.

    Attributes
    ----------
    pools_exactly
        Whether the log density is quadratic on that scale.
    likelihood
        The total of some rows under each of some θ, if pooling may pay but must be checked.
    """

    def __init__(self, term: Term) -> None:
        spec, outcome = term.spec, term.spec.model[term.name]
        self.term, self.indices = term, term.place.stop - term.place.start
        self.pools_exactly = type(outcome.owner.op) in (NormalRV, LogNormalRV)
        repeats = not any(dtype.startswith("float") for dtype in term.covariates.dtypes.values())
        continuous = outcome.dtype.startswith("float") and not term.multivariate
        self._logged = continuous and bool(np.all(bounds(spec, outcome)[0] >= 0))
        self.likelihood: Callable[[Floats, Factors], Floats] | None = None
        if continuous and repeats and not self.pools_exactly:
            self.likelihood = RowLikelihood(spec, [outcome]).total
            self.likelihood(np.empty((0, spec.theta.size)), term.nothing)  # compiles

    def scale_of(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(values) if self._logged else values

    def value_of(self, scaled: Floats) -> Floats:
        return np.exp(scaled) if self._logged else scaled
