"""An independence proposal: a fitted Student-t, mixed with a wide one that can find other modes."""

import math

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.jit.vectors import copy

# Tails that are heavier than the posterior's make the sampler uniformly ergodic (Mengersen and
# Tweedie 1996). On a log scale a funnel's neck falls exponentially, so any Student-t covers it.
DEGREES = 5.0
DEFENSIVE_SHARE = 0.1  # the low end of the range in Hesterberg (1995)

_LOG_T_PEAK = (
    math.lgamma((DEGREES + 1) / 2) - math.lgamma(DEGREES / 2) - math.log(DEGREES * math.pi) / 2
)


@struct
class Proposal(Struct):
    """`root` is the lower Cholesky factor of the fitted scale matrix.

    The defensive part takes each coordinate, with even odds, from the fit or from the prior's
    range. Another mode seldom differs in all of them, and data may pin the others tightly.
    """

    location: Floats
    root: Floats
    locations: Floats  # (fit or prior, coordinate)
    scales: Floats
    log_peak: float

    @classmethod
    def of(cls, location: Floats, root: Floats, prior: Floats) -> Proposal:
        """`prior` holds each coordinate's location, and then its scale."""
        size = len(location)
        log_peak = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2)
        log_peak -= size * math.log(DEGREES * math.pi) / 2 + np.log(root.diagonal()).sum()
        locations = np.array([location, prior[0]])
        scales = np.array([np.linalg.norm(root, axis=1), prior[1]])
        return cls(
            np.array(location), np.array(root, order="C"), locations, scales, float(log_peak)
        )

    def moved(self, location: Floats, root: Floats) -> Proposal:
        return self.of(location, root, np.array([self.locations[1], self.scales[1]]))

    def refitted(self, points: Floats, weights: Floats) -> Proposal:
        """Match the points' moments. This fit counts as one more point, so none is singular."""
        location = weights @ points
        centred = points - location
        covariance = np.einsum("p,pi,pj", weights, centred, centred)
        covariance += self.root @ self.root.T * (weights @ weights)
        return self.moved(location, np.linalg.cholesky(covariance))

    @kernel
    def draw(self, stream: Stream, point: Floats) -> None:
        generator, root = stream.generator, self.root
        if generator.random() < DEFENSIVE_SHARE:
            self.draw_wide(stream, point)
            return
        stretch = _stretch(stream)
        copy(self.location, point)
        for axis in range(len(point)):
            step = stretch * generator.standard_normal()
            for later in range(axis, len(point)):
                point[later] += root[later, axis] * step

    @kernel
    def draw_wide(self, stream: Stream, point: Floats) -> None:
        """Draw from the defensive part alone."""
        for axis in range(len(point)):
            part = int(stream.generator.random() < 0.5)
            step = self.scales[part, axis] * stream.generator.standard_normal() * _stretch(stream)
            point[axis] = self.locations[part, axis] + step

    @kernel
    def squared_distance(self, point: Floats) -> float:
        """Return that from the fit's centre, in fitted sds."""
        root, white, total = self.root, np.empty(len(point)), 0.0
        for axis in range(len(point)):
            rest = point[axis] - self.location[axis]
            for earlier in range(axis):
                rest -= root[axis, earlier] * white[earlier]
            white[axis] = rest / root[axis, axis]
            total += white[axis] ** 2
        return total

    @kernel
    def logdensity(self, point: Floats) -> float:
        defensive = math.log(DEFENSIVE_SHARE)
        for axis in range(len(point)):
            height = 0.0
            for part in range(2):
                scale = self.scales[part, axis]
                standard = (point[axis] - self.locations[part, axis]) / scale
                height += (1 + standard**2 / DEGREES) ** (-(DEGREES + 1) / 2) / scale
            defensive += _LOG_T_PEAK + math.log(height / 2)
        fall = (DEGREES + len(point)) / 2 * math.log1p(self.squared_distance(point) / DEGREES)
        return np.logaddexp(math.log1p(-DEFENSIVE_SHARE) + self.log_peak - fall, defensive)


@kernel
def _stretch(stream: Stream) -> float:
    """Draw the factor that turns a Normal into a Student-t."""
    return math.sqrt(DEGREES / 2 / stream.generator.standard_gamma(DEGREES / 2))
