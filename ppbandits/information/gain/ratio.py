"""Thompson sampling's information ratio: its squared regret for each nat that it learns."""

from typing import Any, Self

import numpy as np

from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.gain import arms, nested
from ppbandits.information.optima import require_draws


class Ratio(Estimate):
    """An `Estimate` of Γ = Δ² / g that also holds its parts.

    Attributes
    ----------
    regret
        Δ, the expected regret of the next round.
    gain
        g, what that round is expected to teach about A*, in nats.
    """

    regret: Estimate
    gain: Estimate

    def __new__(cls, regret: Estimate, gain: Estimate) -> Self:
        ends = zip(regret, (gain.value, gain.high, gain.low), strict=True)
        self = super().__new__(cls, *(_divide(loss**2, nats) for loss, nats in ends))
        self.regret, self.gain = regret, gain
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.regret, self.gain


def _divide(square: float, gain: float) -> float:
    return square / gain if gain else np.inf if square else 0.0


def information_ratio(belief: Belief, draws: int | None = None) -> Ratio:
    """Estimate Γ from all that the next round would show. It is 0 if only one action is open.

    Independent arms use quadrature. Elsewhere, more `draws` narrow the bracket.
    """
    require_draws(belief, draws)
    regret, gain = arms.regret_and_gain(belief)
    if regret is None or gain is None:
        drawn, gain = nested.regret_and_gain(belief, draws)
        regret = regret or drawn
    return Ratio(regret, gain)
