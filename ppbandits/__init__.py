"""Thompson sampling for any PyMC model, on combinatorial action sets."""

from ppbandits.actions import Arms, Ranking, ShortestPath, TopM
from ppbandits.agent import Agent
from ppbandits.belief import Belief
from ppbandits.decision import Decision
from ppbandits.environment import Environment
from ppbandits.errors import (
    ActionError,
    BanditError,
    DataError,
    InferenceError,
    ModelError,
    StorageError,
)
from ppbandits.information import Estimate
from ppbandits.policies import KLUCB, UCB, ExploreThenCommit, Policy, Thompson
from ppbandits.problem import Problem
from ppbandits.simulation import replay, simulate, summary

__all__ = [
    "KLUCB",
    "UCB",
    "ActionError",
    "Agent",
    "Arms",
    "BanditError",
    "Belief",
    "DataError",
    "Decision",
    "Environment",
    "Estimate",
    "ExploreThenCommit",
    "InferenceError",
    "ModelError",
    "Policy",
    "Problem",
    "Ranking",
    "ShortestPath",
    "StorageError",
    "Thompson",
    "TopM",
    "replay",
    "simulate",
    "summary",
]
