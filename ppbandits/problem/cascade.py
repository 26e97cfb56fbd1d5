"""A cascade whose score is not the chance of a click, such as a click times its price."""

from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ModelError
from ppbandits.jit import Stream, kernel
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.spec import ModelSpec


class PricedCascade(Payoff):
    """Stands for the reward: the sum of the scores of the items that are looked at.

    As a `Payoff` it is the score, with an entry for each item.
    """

    def __init__(self, spec: ModelSpec, name: str) -> None:
        super().__init__(spec, name)
        self.chance = Payoff(spec, spec.outcomes.names[0])

    @cached_property
    def mean_is_affine(self) -> bool:
        return False  # an action's value multiplies chances

    def parts(self, thetas: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the mean scores and the chances of a click, each as `(theta, item)`."""
        scores, chances = (own.mean.each(thetas, inputs) for own in (self, self.chance))
        if not (np.isfinite(scores).all() and np.isfinite(chances).all()):
            raise ModelError(f"the score {self.name!r} is NaN or infinite under a draw of θ")
        return scores, chances

    def require_priced_chance(self, thetas: Floats, inputs: Floats) -> None:
        """Refuse a score of θ alone, such as a logit, unless it is the chance times a price."""
        scores, chances = self.parts(thetas, inputs)
        items, likeliest = np.arange(self.size), chances.argmax(axis=0)
        ours, theirs = scores * chances[likeliest, items], chances * scores[likeliest, items]
        if not np.allclose(ours, theirs, rtol=1e-5, atol=0):
            raise ModelError(
                f"in a cascade the score {self.name!r} must be a click's probability, or what an "
                f"item pays when it is looked at, such as {self.chance.name} * price. "
                "Otherwise pass reward="
            )


@kernel
def cascade_totals(scores: Floats, chances: Floats, choices: Any) -> Floats:
    """Return each choice's expected total, as `(theta, choice)`."""
    totals = np.zeros((len(scores), len(choices)))
    for row in range(len(scores)):
        for column in range(len(choices)):
            reached = 1.0
            for item in choices[column]:
                if item >= 0:
                    totals[row, column] += reached * scores[row, item]
                    reached *= 1 - chances[row, item]
    return totals


def best_rankings(gains: Floats, chances: Floats, items: Ints, length: int, stream: Stream) -> Ints:
    """Return the best `length` of `items` for each row, in order.

    Swapping two neighbours shows that a best ranking is in falling order of gain for each click.
    That leaves which items to take, which is a dynamic program along that order.
    """
    shuffled = stream.generator.permuted(np.tile(items, (len(gains), 1)), axis=1)  # shares ties
    with np.errstate(all="ignore"):
        per_click = np.take_along_axis(gains / chances, shuffled, axis=1)
    order = np.take_along_axis(shuffled, np.argsort(-per_click, axis=1, kind="stable"), axis=1)
    return _best_subsequences(gains, chances, np.ascontiguousarray(order), length)


@kernel
def _best_subsequences(gains: Floats, chances: Floats, order: Ints, length: int) -> Ints:
    count = order.shape[1]
    rankings = np.empty((len(order), length), np.int64)
    taken = np.empty((count, length + 1), np.bool_)
    for row in range(len(order)):
        best = np.zeros(length + 1)  # from the items after `place`, for each number of them
        for place in range(count - 1, -1, -1):
            item = order[row, place]
            for wanted in range(min(length, count - place), 0, -1):
                with_it = gains[row, item] + (1 - chances[row, item]) * best[wanted - 1]
                taken[place, wanted] = wanted == count - place or with_it > best[wanted]
                if taken[place, wanted]:
                    best[wanted] = with_it
        wanted = length
        for place in range(count):
            if wanted and taken[place, wanted]:
                rankings[row, length - wanted] = order[row, place]
                wanted -= 1
    return rankings
