"""What the posterior says of the optimal action A*: its law, its entropy, and what a round adds."""

from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


entropy = optimal_actions = component_probabilities = recommend = information_ratio = (
    propensities
) = None
