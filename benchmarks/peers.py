"""What a user would otherwise run: other libraries, and loops written for one model.

Each function plays `rounds` rounds. Outcomes come from a table, so that all sides pay the same.
"""

import random
import time

import networkx as nx
import numba
import numpy as np


@numba.njit
def numba_bernoulli(rng, arms, horizon, runs):
    regret, draws = np.empty((runs, horizon)), np.empty(arms)
    for run in range(runs):
        rates, wins, losses = rng.random(arms), np.ones(arms), np.ones(arms)
        best, total = rates.max(), 0.0
        for round_ in range(horizon):
            for arm in range(arms):
                draws[arm] = rng.beta(wins[arm], losses[arm])
            arm = draws.argmax()
            if rng.random() < rates[arm]:
                wins[arm] += 1
            else:
                losses[arm] += 1
            total += best - rates[arm]
            regret[run, round_] = total
    return regret


@numba.njit
def _cross(costs, distance, step):
    """Dynamic programming on a grid. `costs[i, j]` holds the edges down and to the right."""
    last = len(distance) - 1
    for i in range(last, -1, -1):
        for j in range(last, -1, -1):
            down = costs[i, j, 0] + distance[i + 1, j] if i < last else np.inf
            right = costs[i, j, 1] + distance[i, j + 1] if j < last else np.inf
            distance[i, j], step[i, j] = min(down, right), right < down
            if i == j == last:
                distance[i, j] = 0
    return distance[0, 0]


@numba.njit
def numba_bridge(rng, side, horizon, runs):
    regret, costs = np.empty((runs, horizon)), np.empty((side, side, 2))
    distance, step = np.empty((side, side)), np.empty((side, side), np.int64)
    for run in range(runs):
        true_log = rng.normal(-0.5, 1, (side, side, 2))
        true_costs = np.exp(true_log)
        best, total = _cross(true_costs, distance, step), 0.0
        mean, sd = np.full((side, side, 2), -0.5), np.ones((side, side, 2))
        for round_ in range(horizon):
            for i in range(side):
                for j in range(side):
                    for way in range(2):
                        if (j if way else i) < side - 1:
                            noise = sd[i, j, way] * rng.standard_normal()
                            costs[i, j, way] = np.exp(mean[i, j, way] + noise)
            _cross(costs, distance, step)
            i = j = 0
            while i + j < 2 * side - 2:
                edge = i, j, step[i, j]
                precision = 1 / sd[edge] ** 2
                seen = true_log[edge] + rng.standard_normal()
                mean[edge] = (precision * mean[edge] + seen) / (precision + 1)
                sd[edge] = 1 / np.sqrt(precision + 1)
                total += true_costs[edge]
                i, j = i + 1 - edge[2], j + edge[2]
            total -= best
            regret[run, round_] = total
    return regret


def mabwiser_bernoulli(table):
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(len(table[0]))), LearningPolicy.ThompsonSampling(), seed=1)
    bandit.fit([0], [table[0][0]])
    for row in table:
        arm = bandit.predict()
        bandit.partial_fit([arm], [row[arm]])


def bayesianbandits_bernoulli(table):
    from bayesianbandits import Agent, Arm, DirichletClassifier, ThompsonSampling

    arms = [
        Arm(arm, lambda draws: draws[..., 0], DirichletClassifier({1: 1.0, 0: 1.0}))
        for arm in range(len(table[0]))
    ]
    agent = Agent(arms, ThompsonSampling(), random_seed=1)
    for row in table:
        (arm,) = agent.pull()
        agent.update(np.array([row[arm]]))


def bayesianbandits_linear(features, table):
    from bayesianbandits import NormalRegressor

    learner = NormalRegressor(alpha=0.1, beta=1.0, random_state=1)
    for row in table:
        arm = learner.sample(features).argmax()
        learner.partial_fit(features[arm : arm + 1], np.array([row[arm]]))


class NetworkxStreets:
    def __init__(self, routes):
        self._routes, self._graph = routes, routes.graph.copy()
        self._data = [self._graph.edges[edge] for edge in routes.edges]
        self._index = {edge: index for index, edge in enumerate(routes.edges)}
        self._log_length, self._rng = np.log(routes.attribute("length")), np.random.default_rng(1)

    def _route(self, mean, precision):
        costs = np.exp(mean + self._rng.standard_normal(len(mean)) / np.sqrt(precision))
        for data, cost in zip(self._data, costs.tolist(), strict=True):
            data["cost"] = cost
        return nx.shortest_path(self._graph, self._routes.source, self._routes.target, "cost")

    def play(self, table):
        mean, precision = self._log_length.copy(), np.full(len(self._data), 4.0)
        for row in table:
            edges = [
                self._index[
                    u, v, min(self._graph[u][v], key=lambda k: self._graph[u][v][k]["cost"])
                ]
                for u, v in nx.utils.pairwise(self._route(mean, precision))
            ]
            total = precision[edges] * mean[edges] + np.log(row[edges]) / 0.09
            precision[edges] += 1 / 0.09
            mean[edges] = total / precision[edges]

    def count_routes(self, draws):
        return len({tuple(self._route(self._log_length, 4.0)) for _ in range(draws)})


def bayesianbandits_logistic(traits, clicks):
    """Return the CPU seconds of a round for each row of `traits`. `clicks` has a column an arm."""
    import bayesianbandits as bb

    arms = [bb.Arm(arm, learner=bb.BayesianGLM(link="logit")) for arm in range(clicks.shape[1])]
    agent, clicks = bb.ContextualAgent(arms, bb.ThompsonSampling(), random_seed=0), clicks * 1.0
    began = time.process_time()
    for round_, row in enumerate(traits[:, None]):
        (arm,) = agent.pull(row)
        agent.update(row, clicks[round_, arm : arm + 1])
    return time.process_time() - began


def vowpal_wabbit(traits, clicks):
    """The same, with weights for each arm and ε-greedy exploration, through the text interface."""
    import vowpalwabbit

    learner = vowpalwabbit.Workspace("--cb_explore_adf -q ua --quiet")
    arms, luck = [f"|a arm{arm}" for arm in range(clicks.shape[1])], random.Random(0)
    began = time.process_time()
    for round_, row in enumerate(traits.tolist()):
        shared = "shared |u " + " ".join(f"f{place}:{value:g}" for place, value in enumerate(row))
        lines = [shared, *arms]
        chances = learner.predict(lines)
        (arm,) = luck.choices(range(len(arms)), chances)
        lines[1 + arm] = f"0:{-int(clicks[round_, arm])}:{chances[arm]} {arms[arm]}"
        learner.learn(lines)
    return time.process_time() - began
