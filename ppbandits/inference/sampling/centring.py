"""Choose, for each entry of a hierarchical prior, how far to centre it.

An entry that the data say little about is best sampled in its standardised form, and one that they
pin down is best sampled as it stands. Either form makes a funnel in the other case.
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.population import Population

_MEDIAN_SQUARE = 0.455  # of a standard Normal


def recentre(population: Population, points: Floats, gradients: Floats) -> Floats | None:
    """Change the centring if that is worthwhile. If so, return `points` in the new coordinates."""
    density = population.setup.density
    centred = density.centred
    if not len(centred):
        return None
    both = np.concatenate([points, population.swarm.points])
    tails = population.evaluate(both, tail=density.tail).tails
    locations, log_scales = np.hsplit(tails[:, density.loc_scale_places], 2)
    old, old_log_units = np.split(population.swarm.centring, 2)
    widths = np.exp(old * log_scales + old_log_units)
    # The precision of the standardised value, of which the prior supplies 1.
    slopes = gradients[:, centred] * widths[: len(points)]
    precisions = np.median(slopes**2, axis=0) / _MEDIAN_SQUARE
    new = np.nan_to_num(np.clip(1 - 2 / precisions, 0, 1))
    if (np.abs(np.log((1 - new + 1e-12) / (1 - old + 1e-12))) < 0.7).all():
        return None
    log_units = (1 - new) * np.median(log_scales, axis=0)
    standard = (both[:, centred] - old * locations) / widths
    both[:, centred] = new * locations + standard * np.exp(new * log_scales + log_units)
    if not np.isfinite(both).all():
        return None
    population.rebuild(population.tuning._replace(centring=np.concatenate([new, log_units])))
    population.swarm.reaches[:] = np.inf
    population.swarm.points[:] = both[len(points) :]
    return both[: len(points)]
