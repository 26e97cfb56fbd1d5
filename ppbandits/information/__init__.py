"""What the posterior says of the optimal action A*: its law, its entropy, and what a round adds."""

from ppbandits.information.estimate import Estimate
from ppbandits.information.optimal import component_probabilities, optimal_actions
from ppbandits.information.uncertainty import entropy

__all__ = ["Estimate", "component_probabilities", "entropy", "optimal_actions"]

recommend = information_ratio = propensities = None
