"""Thompson sampling for any PyMC model, on combinatorial action sets."""

from ppbandits.actions import (
    ActionSet,
    Arms,
    Ball,
    Matching,
    Oracle,
    Program,
    Ranking,
    ShortestPath,
    Solver,
    SpanningTree,
    Subsets,
    TopM,
)
from ppbandits.agent.agent import Agent
from ppbandits.core.errors import (
    ActionError,
    BanditError,
    DataError,
    InferenceError,
    ModelError,
    StorageError,
)
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.bounds.bayesian import Bound, regret_bound
from ppbandits.information.bounds.classical import (
    explore_then_commit_bound,
    lai_robbins_bound,
    minimax_lower_bound,
    prior_free_bound,
    two_arm_lower_bound,
    ucb_bound,
)
from ppbandits.plots import (
    plot_entropy,
    plot_graph,
    plot_information_ratio,
    plot_probabilities,
    plot_regret,
)
from ppbandits.policies import (
    KLUCB,
    UCB,
    BayesUCB,
    ExploreThenCommit,
    Greedy,
    InformationDirected,
    Policy,
    Thompson,
    TopTwo,
)
from ppbandits.problem.decision import Decision
from ppbandits.problem.problem import Problem
from ppbandits.simulation import replay, simulate, summary
from ppbandits.simulation.environment import Environment

__all__ = [
    "KLUCB",
    "UCB",
    "ActionError",
    "ActionSet",
    "Agent",
    "Arms",
    "Ball",
    "BanditError",
    "BayesUCB",
    "Belief",
    "Bound",
    "DataError",
    "Decision",
    "Environment",
    "Estimate",
    "ExploreThenCommit",
    "Greedy",
    "InferenceError",
    "InformationDirected",
    "Matching",
    "ModelError",
    "Oracle",
    "Policy",
    "Problem",
    "Program",
    "Ranking",
    "ShortestPath",
    "Solver",
    "SpanningTree",
    "StorageError",
    "Subsets",
    "Thompson",
    "TopM",
    "TopTwo",
    "explore_then_commit_bound",
    "lai_robbins_bound",
    "minimax_lower_bound",
    "plot_entropy",
    "plot_graph",
    "plot_information_ratio",
    "plot_probabilities",
    "plot_regret",
    "prior_free_bound",
    "regret_bound",
    "replay",
    "simulate",
    "summary",
    "two_arm_lower_bound",
    "ucb_bound",
]
