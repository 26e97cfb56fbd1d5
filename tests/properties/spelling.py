"""A case as a user would write it, with its labels and its variables in a random order."""

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
from scipy.optimize import LinearConstraint

import ppbandits as ppb
from tests.inference.conjugate.closed_forms import gaussian_moments
from tests.properties.reference import BUDGET, EDGES, FEATURES, pick, shuffled


class Spelling:
    def __init__(self, case, rng):
        self.case = case
        self.labels, self.features = shuffled(rng, case.labels), shuffled(rng, FEATURES)
        neighbours = np.array([self.labels.index(case.neighbour[at]) for at in self.labels])

        def with_neighbours(chosen, outcomes):
            return [*chosen, *neighbours[chosen]]

        self.problem = ppb.Problem(
            self._model(rng),
            "y",
            self._action_set(rng),
            feedback=with_neighbours if case.feedback == "function" else case.feedback,
            score="pay" if case.priced else None,
            context=["x" if case.gaussian else "hours"] * case.contextual,
            per_round=["shock"] * case.shocked,
            minimize=case.minimize,
        )

    def _each(self, values, names=None):
        return np.array([values[name] for name in names or self.labels])

    def _model(self, rng):
        case, each = self.case, self._each
        with pm.Model(coords={"part": self.labels, "feature": self.features}) as model:
            if case.gaussian:
                self._gaussian_outcome(rng)
            elif case.family == "poisson":
                rate = pm.Gamma("theta", each(case.a), each(case.b), dims="part")
                pm.Poisson(
                    "y", rate * pm.Data("hours", 1.0) if case.contextual else rate, dims="part"
                )
            else:
                chance = pm.Beta("theta", each(case.a), each(case.b), dims="part")
                pm.Bernoulli("y", chance, dims="part")
            if case.priced:
                pm.Deterministic("pay", each(case.price) * model["y"], dims="part")
        return model

    def _gaussian_outcome(self, rng):
        case, each, mean = self.case, self._each, 0

        def prior(name, dim, names):
            return pm.Normal(name, each(case.a, names) - 1.5, each(case.b, names) / 2, dims=dim)

        for term in shuffled(rng, ["own", "context", "shock"]):
            if term == "own":
                mean += prior("theta", "part", self.labels)
            elif term == "context" and case.contextual:
                x = pm.Data("x", np.zeros(2), dims="feature")
                mean += each(case.gain) * (prior("w", "feature", self.features) @ x)
            elif term == "shock" and case.shocked:
                mean += each(case.exposure) * pm.Normal("shock")
        law = pm.Normal if case.family == "normal" else pm.LogNormal
        law("y", mean, each(case.noise), dims="part")

    def _action_set(self, rng):
        case, edges = self.case, shuffled(rng, EDGES)

        def best_two(scores, available):
            order = np.argsort(scores if case.minimize else -scores)
            if available.sum() < 2:
                raise ppb.ActionError("too few are open")
            return sorted(order[available[order]][:2])

        sizes = LinearConstraint(self._each(case.size), ub=BUDGET)
        return {
            "arms": ppb.Arms,
            "top": lambda: ppb.TopM(2),
            "at most": lambda: ppb.TopM(2, at_most=True),
            "ranking": lambda: ppb.Ranking(3),
            "subsets": lambda: ppb.Subsets(shuffled(rng, case.subsets)),
            "route": lambda: ppb.ShortestPath(nx.DiGraph(edges), "s", "t"),
            "tree": lambda: ppb.SpanningTree(nx.Graph(edges)),
            "matching": lambda: ppb.Matching(nx.Graph(edges)),
            "knapsack": lambda: ppb.Program(sizes, bounds=(0, 2), integrality=1),
            "oracle": lambda: ppb.Oracle(best_two),
        }[case.set]()

    def write_action(self, action):
        if self.case.set == "knapsack":
            return tuple(float(action.get(label, 0)) for label in self.labels)
        return next(iter(action)) if self.case.set == "arms" else tuple(action)

    def read_action(self, action):
        if self.case.set == "knapsack":
            return {label: n for label, n in zip(self.labels, action, strict=True) if n}
        labels = [action] if self.case.set == "arms" else action
        # An undirected edge may come back turned round.
        return {label if label in self.labels else label[::-1]: 1 for label in labels}

    def write_outcome(self, action, seen, rng):
        """Return what was seen as a mapping or, where that is allowed, perhaps as a sequence."""
        feedback = self.case.feedback
        if feedback == "sum":
            return seen.get(None, np.nan)
        if feedback == "function" or rng.random() < 0.5:
            return dict(shuffled(rng, seen.items()))
        return [seen.get(at, np.nan) for at in (self.labels if feedback == "full" else action)]

    def write_log(self, rounds, times, rng):
        """Return the rounds as a table, and the arguments that `observe_log` needs for it."""
        case, blocks = self.case, []
        for each, time in zip(rounds, times, strict=True):
            common = {"when": time, "n": each.count} | each.context.get("x", each.context)
            if None not in each.seen:
                rows = [{"part": label, "y": value} for label, value in each.seen.items()]
            elif case.set == "knapsack":
                rows = [{"part": self.write_action(each.action), "y": each.seen[None]}]
            else:
                rows = [{"part": label, "y": each.seen[None]} for label in each.action]
            rows = rows if case.feedback == "cascade" else shuffled(rng, rows)
            blocks.append([common | row for row in rows])
        columns = {"round": "when"}
        if any(each.count > 1 for each in rounds) or rng.random() < 0.3:
            columns["count"] = "n"
            blocks.append([pick(rng, blocks)[0] | {"y": 0, "n": 0}])
        table = pd.DataFrame([row for block in shuffled(rng, [*blocks, [{}]]) for row in block])
        return table[shuffled(rng, table.columns)], columns

    def write_truth(self, theta):
        truth = {"theta": {label: theta[label] for label in self.case.labels}}
        return truth | ({"w": {name: theta[name] for name in FEATURES}} if "age" in theta else {})

    def moments(self, agent):
        """Return the exact posterior's mean and covariance, in the order of the case's unknowns."""
        family, slices = agent._learner.engine.family, self.problem.spec.theta.slices
        if self.case.gaussian:
            mean, covariance = gaussian_moments(family)
        else:
            a, b = (family.prior + family.seen).T
            mean = a / b if self.case.family == "poisson" else a / (a + b)
            spread = 1 / b if self.case.family == "poisson" else (1 - mean) / (a + b + 1)
            covariance = np.diag(mean * spread)
        order = [
            slices["w"].start + self.features.index(name)
            if name in FEATURES
            else slices["theta"].start + self.labels.index(name)
            for name in self.case.unknowns
        ]
        return mean[order], covariance[np.ix_(order, order)]
