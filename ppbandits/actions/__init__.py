"""Action sets, and the oracles that find their best action for given scores."""

from ppbandits.actions.graphs.matching import Matching
from ppbandits.actions.graphs.paths import ShortestPath
from ppbandits.actions.graphs.trees import SpanningTree
from ppbandits.actions.oracle import Oracle
from ppbandits.actions.points import Ball
from ppbandits.actions.program import Program
from ppbandits.actions.protocol import ActionSet, Constraints, Solver
from ppbandits.actions.subsets import Subsets
from ppbandits.actions.top import Arms, Ranking, TopM

__all__ = [
    "ActionSet",
    "Arms",
    "Ball",
    "Constraints",
    "Matching",
    "Oracle",
    "Program",
    "Ranking",
    "ShortestPath",
    "Solver",
    "SpanningTree",
    "Subsets",
    "TopM",
]
