"""Action sets, and the oracles that find their best action for given scores."""

from ppbandits.actions.paths import ShortestPath
from ppbandits.actions.protocol import ActionSet, Situation, Solver
from ppbandits.actions.top import Arms, Ranking, TopM

__all__ = ["ActionSet", "Arms", "Ranking", "ShortestPath", "Situation", "Solver", "TopM"]
