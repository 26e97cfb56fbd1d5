"""What can be measured of a posterior at a checkpoint."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ppbandits import information
from ppbandits.information.belief import Belief


class Measure(NamedTuple):
    """`take` returns a number for each of `names`, or for each component if `by_component`."""

    take: Callable[[Belief], Any]
    names: tuple[str, ...]
    by_component: bool = False


def _ratio(belief: Belief) -> Sequence[float]:
    ratio = information.information_ratio(belief)
    return (*ratio, ratio.regret.value, ratio.gain.value)


# A measure's place here is part of its seed, so add new ones at the end.
MEASURES = {
    "entropy": Measure(information.entropy, ("entropy", "entropy_low", "entropy_high")),
    "information_ratio": Measure(
        _ratio,
        (
            "information_ratio",
            "information_ratio_low",
            "information_ratio_high",
            "expected_regret",
            "information_gain",
        ),
    ),
    "probabilities": Measure(information.component_probabilities, ("probabilities",), True),
}
