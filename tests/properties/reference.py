"""Small random bandit problems, and their answers by brute force. Nothing here uses ppbandits.

An action is a dict from label to amount, in the action's order. θ is a dict too: an entry for each
component's label and, with a context, one for each of `FEATURES`.
"""

import math
from dataclasses import dataclass, field
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np

SETS = (
    "arms", "top", "ranking", "route", "knapsack", "at most", "subsets", "tree", "matching",
    "oracle",
)  # fmt: skip
EDGES = ("s", "u"), ("u", "t"), ("s", "v"), ("v", "t"), ("u", "v")
FEATURES = "age", "visits"
BUDGET = 4


@dataclass
class Round:
    """`seen` goes by label, or by None for a sum. Each value is the total of `count` draws."""

    number: int
    action: dict
    context: dict
    seen: dict = field(default_factory=dict)
    count: int = 1


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng([seed, 0])
        self.set = SETS[seed % len(SETS)]
        self.family = pick(rng, ["normal", "normal", "lognormal", "bernoulli", "poisson"])
        sums = ["sum"] * 2 * (self.family == "normal" and self.set != "arms")
        self.feedback = pick(rng, ["semi", "semi", "full", "function", *sums])
        if self.set == "ranking" and rng.random() < 0.5:
            self.family, self.feedback = "bernoulli", "cascade"
        self.gaussian, free = self.family.endswith("normal"), self.feedback != "cascade"
        self.contextual = self.family != "bernoulli" and rng.random() < 0.6
        self.shocked = self.gaussian and rng.random() < 0.5
        self.minimize = free and rng.random() < 0.4
        self.priced = free and rng.random() < 0.4
        # Whole numbers that are not their own places show any mix-up of labels and indices.
        self.labels = pick(rng, [tuple("abcde"), (3, 0, 4, 1, 2), (0.5, 2.5, 1.0, 10.0, 0.1)])
        if self.set in ("route", "tree", "matching"):
            self.labels = EDGES

        def each(low, high, names=self.labels):
            return dict(zip(names, rng.uniform(low, high, len(names)).round(2), strict=True))

        # A prior's two parameters: Beta(a, b), Gamma(a, b) or Normal(a - 1.5, b / 2).
        self.a, self.b = (each(0.7, 2.3, self.labels + FEATURES) for _ in range(2))
        self.noise, self.gain, self.exposure = each(0.3, 0.9), each(-0.5, 0.5), each(-0.6, 0.6)
        self.price = each(0.5, 3) if self.priced else dict.fromkeys(self.labels, 1.0)
        self.size = dict(zip(self.labels, (1, 2, 2, 3, 4), strict=True))
        self.subsets = [
            tuple(self.labels[at] for at in s) for s in ((2, 0), (1,), (4, 1, 3), (0, 3))
        ]
        self.neighbour = dict(zip(self.labels, self.labels[1:] + self.labels[:1], strict=True))
        self.unknowns = self.labels + FEATURES * (self.gaussian and self.contextual)

    @property
    def traits(self):
        flags = "contextual", "shocked", "minimize", "priced"
        return [self.set, self.family, self.feedback, *(f for f in flags if getattr(self, f))]

    def actions(self, available=None):
        labels = [label for label in self.labels if available is None or label in available]
        if self.set == "knapsack":
            points = (
                dict(zip(labels, n, strict=True)) for n in product(range(3), repeat=len(labels))
            )
            return [
                {label: amount for label, amount in point.items() if amount}
                for point in points
                if sum(self.size[label] * point[label] for label in point) <= BUDGET
            ]
        groups = [group for size in range(6) for group in combinations(labels, size)]
        match self.set:
            case "arms":
                groups = combinations(labels, 1)
            case "top" | "oracle":
                groups = combinations(labels, 2)
            case "ranking":
                groups = permutations(labels, 3)
            case "at most":
                groups = [group for group in groups if len(group) <= 2]
            case "subsets":
                groups = [group for group in self.subsets if set(group) <= set(labels)]
            case "route":
                paths = nx.all_simple_edge_paths(nx.DiGraph(EDGES), "s", "t")
                groups = [path for path in paths if set(path) <= set(labels)]
            case "tree":
                groups = [g for g in groups if len(g) == 3 and len(nx.Graph(g)) == 4]
            case "matching":
                groups = [group for group in groups if len(nx.Graph(group)) == 2 * len(group)]
                largest = max(map(len, groups))
                groups = [group for group in groups if len(group) == largest or not self.minimize]
        return [dict.fromkeys(group, 1) for group in groups]

    def action_value(self, action, scores):
        if self.feedback == "cascade":
            return 1 - math.prod(1 - scores[label] for label in action)
        total = sum(amount * scores[label] for label, amount in action.items())
        return -total if self.minimize else total

    def regret(self, action, scores, available=None):
        best = max(self.action_value(other, scores) for other in self.actions(available))
        return best - self.action_value(action, scores)

    def design(self, label, context):
        """Return the coefficients of the unknowns in a Gaussian outcome's mean."""
        row = [float(label == other) for other in self.labels]
        if self.contextual:
            row += [self.gain[label] * context["x"][feature] for feature in FEATURES]
        return np.array(row)

    def scores(self, theta, context):
        scores = {}
        for label in self.labels:
            if self.gaussian:
                mean = self.design(label, context) @ [theta[name] for name in self.unknowns]
            else:
                mean = theta[label] * context.get("hours", 1)
            if self.family == "lognormal":
                variance = self.noise[label] ** 2 + self.shocked * self.exposure[label] ** 2
                mean = math.exp(mean + variance / 2)
            scores[label] = self.price[label] * mean
        return scores

    def random_context(self, rng):
        if not self.contextual:
            return {}
        if self.gaussian:
            return {"x": {feature: round(rng.normal(), 2) for feature in FEATURES}}
        return {"hours": round(rng.uniform(0.5, 3), 2)}

    def random_sight(self, action, rng):
        """Return all that a round could show. Any values will do for an identity."""
        shown = list(self.labels if self.feedback == "full" else action)
        if self.feedback == "function":
            shown = list(dict.fromkeys(shown + [self.neighbour[label] for label in action]))
        if self.feedback == "sum":
            shown = [None] * bool(action)
        seen = {}
        for label in shown:
            draws = {"bernoulli": int(rng.random() < 0.4), "poisson": rng.poisson(2)}
            draws |= {"normal": rng.normal(), "lognormal": rng.lognormal()}
            seen[label] = float(draws[self.family])
            if self.feedback == "cascade" and seen[label]:
                break
        return seen

    def posterior(self, rounds, discount, now):
        """Return the unknowns' mean and covariance, when round `now` is the newest."""
        a, b = (np.array([prior[name] for name in self.unknowns]) for prior in (self.a, self.b))
        weighted = [(discount ** (now - each.number), each) for each in rounds if each.seen]
        if self.gaussian:
            return self._gaussian_posterior(a - 1.5, b / 2, weighted)
        for weight, each in weighted:
            for label, total in each.seen.items():
                at, trials = self.labels.index(label), each.count * each.context.get("hours", 1)
                a[at] += weight * total
                b[at] += weight * (trials - total if self.family == "bernoulli" else trials)
        if self.family == "poisson":
            return a / b, np.diag(a / b**2)
        return a / (a + b), np.diag(a * b / (a + b) ** 2 / (a + b + 1))

    def _gaussian_posterior(self, mean, deviation, weighted):
        precision, shift = np.diag(deviation**-2), mean / deviation**2
        exposure = self.shocked * np.array([self.exposure[label] for label in self.labels])
        noise = np.diag([self.noise[label] ** 2 for label in self.labels])
        noise = noise + np.outer(exposure, exposure)
        for weight, each in weighted:
            parts = [each.action if key is None else {key: 1} for key in each.seen]
            mix = np.array([[part.get(label, 0) for label in self.labels] for part in parts])
            design = mix @ [self.design(label, each.context) for label in self.labels]
            values = np.array(list(each.seen.values()))
            values = np.log(values) if self.family == "lognormal" else values
            gain = weight * design.T @ np.linalg.inv(mix @ noise @ mix.T)
            precision, shift = precision + each.count * gain @ design, shift + gain @ values
        covariance = np.linalg.inv(precision)
        return covariance @ shift, covariance


def pick(rng, options):
    return options[rng.integers(len(options))]


def shuffled(rng, items):
    items = list(items)
    return [items[at] for at in rng.permutation(len(items))]
