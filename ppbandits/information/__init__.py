"""What the posterior says of the optimal action A*: its law, its entropy, and what a round adds."""

from ppbandits.information.estimate import Estimate
from ppbandits.information.optimal import component_probabilities, optimal_actions
from ppbandits.information.ratio import Ratio, information_ratio
from ppbandits.information.stopping import Recommendation, recommend
from ppbandits.information.uncertainty import entropy

__all__ = [
    "Estimate",
    "Ratio",
    "Recommendation",
    "component_probabilities",
    "entropy",
    "information_ratio",
    "optimal_actions",
    "recommend",
]
