"""Choose, for each entry of a hierarchical prior, how far to centre it (Gorinova et al. 2020).

An entry that the data say little about is best sampled in its standardised form, and one that they
pin down is best sampled as it stands. Either form makes a funnel in the other case.
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.metric import medians
from ppbandits.inference.sampling.sampler import Sampler

_MEDIAN_SQUARE = 0.455  # of a standard Normal
# An entry stays standardised until the data give it as much precision as the prior does.
_BREAK_EVEN = 2.0
# A change is worth new coordinates if it halves or doubles some entry's distance from centred.
_WORTHWHILE = 2.0


def recentre(sampler: Sampler, positions: Floats, gradients: Floats) -> Floats | None:
    """Change the centring if that is worthwhile. If so, return `positions` in the new terms."""
    density, particles = sampler.settings.density, sampler.particles
    centred = density.centred
    if not len(centred):
        return None
    old, old_log_units = np.split(sampler.tuning.centring, 2)
    both = np.concatenate([positions, particles.positions])
    tails = sampler.evaluate(both, sampler.settings.no_rows).tails
    locations, log_scales = np.hsplit(tails[:, density.loc_scale_places], 2)
    widths = np.exp(old * log_scales + old_log_units)
    # The precision of the standardised value, of which the prior supplies 1.
    squares = (gradients[:, centred] * widths[: len(positions)]) ** 2
    new = np.nan_to_num(np.clip(1 - _BREAK_EVEN * _MEDIAN_SQUARE / medians(squares), 0, 1))
    if ((1 - new <= _WORTHWHILE * (1 - old)) & (1 - old <= _WORTHWHILE * (1 - new))).all():
        return None
    log_units = (1 - new) * medians(log_scales)
    standard = (both[:, centred] - old * locations) / widths
    both[:, centred] = new * locations + standard * np.exp(new * log_scales + log_units)
    if not np.isfinite(both).all():
        return None
    sampler.retune(sampler.tuning._replace(centring=np.concatenate([new, log_units])))
    sampler.particles = particles._replace(positions=both[len(positions) :].copy())
    return both[: len(positions)]
