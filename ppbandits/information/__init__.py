"""What the posterior says of the optimal action A*: its law, its entropy, and what a round adds."""

from ppbandits.information.gain.ratio import Ratio, information_ratio
from ppbandits.information.optimal import component_probabilities, optimal_actions
from ppbandits.information.stopping import Recommendation, recommend
from ppbandits.information.uncertainty.entropy import entropy

__all__ = [
    "Ratio",
    "Recommendation",
    "component_probabilities",
    "entropy",
    "information_ratio",
    "optimal_actions",
    "recommend",
]
