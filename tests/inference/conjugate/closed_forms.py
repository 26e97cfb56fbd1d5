"""Each family's posterior log density, read from its state with SciPy alone."""

import numpy as np
from scipy import stats

from ppbandits.inference.conjugate.dirichlet.posterior import Simplexes
from ppbandits.inference.conjugate.gaussian.posterior import LOCAL, OFFSET, SHARED, SLOPE
from ppbandits.inference.conjugate.pareto import Paretos
from ppbandits.inference.conjugate.scalar.posterior import Scalars
from ppbandits.model.distributions.record import BETA, GAMMA


def log_density(family, theta):
    if isinstance(family, Scalars):
        return _scalar(family.kinds[0], family.prior + family.seen, theta)
    if isinstance(family, Simplexes):
        return ((family.prior + family.seen - 1) * np.log(theta)).sum()
    if isinstance(family, Paretos):
        shape = family.prior_shape + family.counts
        return stats.pareto.logpdf(theta, shape, scale=family.minimum).sum()
    return _gaussian(family, theta)


def _scalar(kind, parameters, x):
    a, b = parameters.T
    if kind == BETA:
        return stats.beta.logpdf(x, a, b).sum()
    if kind == GAMMA:
        return stats.gamma.logpdf(x, a, scale=1 / b).sum()
    return stats.invgamma.logpdf(x, a, scale=b).sum()


def gaussian_parts(family):
    """Return the dense root, its right-hand side, and the map from z to θ."""
    local, shared = len(family.diagonal), len(family.root)
    root = np.block(
        [
            [np.diag(family.diagonal), family.rest[:, :shared]],
            [np.zeros((shared, local)), family.root[:, :shared]],
        ]
    )
    rows = family.to_theta
    reads = rows[:, [LOCAL]] == np.arange(local)
    matrix = np.hstack([reads * rows[:, [SLOPE]], rows[:, SHARED:]])
    return root, np.append(family.rest[:, -1], family.root[:, -1]), rows[:, OFFSET], matrix


def gaussian_moments(family):
    root, right, offset, matrix = gaussian_parts(family)
    spread = matrix @ np.linalg.inv(root)
    return offset + spread @ right, spread @ spread.T


def _gaussian(family, theta):
    root, right, offset, matrix = gaussian_parts(family)
    logged, precisions = family.exponentiated.astype(bool), family.precisions
    values = np.where(logged, np.log(np.abs(theta)), theta)
    z = np.linalg.lstsq(matrix, values - offset, rcond=None)[0]
    total, precision = -values[logged].sum(), 1.0
    if len(precisions.entries):
        scales, kind = theta[precisions.entries], precisions.kinds[0]
        total += _scalar(kind, precisions.prior + family.seen, scales)
        precision = (scales if kind == GAMMA else 1 / scales)[precisions.group]
    return total + stats.norm.logpdf(root @ z - right, scale=precision**-0.5).sum()
