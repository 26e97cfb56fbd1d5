"""Codes with fitted parameters. Each is fitted to rows with `counts`, and gives all their lengths.

The rows are 0/1 vectors over the components.
"""

import numpy as np
from scipy import linalg

from ppbandits.actions.graphs.edges import GraphSolver
from ppbandits.core.arrays import Bools, Floats

_ROUNDS = 4
_TREE_ROUNDS = 25


def chained(members: Bools, counts: Floats) -> Floats:
    """Code each component given the earlier one that it is most correlated with."""
    values, total = members.astype(np.float32), counts.sum()
    both = (values.T * counts.astype(np.float32)) @ values
    taken = both.diagonal().astype(float)
    strength = (both * total - np.outer(taken, taken)) ** 2 / (taken * (total - taken) + 1)
    parents = np.tril(strength, -1).argmax(axis=1)
    given, joint = taken[parents], both[np.arange(len(taken)), parents]
    usual = (taken + 0.5) / (total + 1)
    with_parent, without = (
        (joint + usual) / (given + 1),
        (taken - joint + usual) / (total - given + 1),
    )
    with_parent[0] = without[0] = usual[0]
    chances = np.where(members[:, parents], with_parent, without)
    return -np.log(np.where(members, chances, 1 - chances)).sum(axis=1)


def matchings(solver: GraphSolver, members: Bools, counts: Floats) -> Floats:
    """Let each node that is still free take a free partner, or none, by fitted odds."""
    lengths, free = np.zeros(len(members)), np.ones((len(members), len(solver.nodes)), bool)
    for node in range(len(solver.nodes)):
        edges = np.flatnonzero((solver.tails == node) | (solver.heads == node))
        partners = solver.tails[edges] + solver.heads[edges] - node
        rows = np.flatnonzero(free[:, node])
        free[:, node] = False
        offered = np.column_stack([free[np.ix_(rows, partners)], np.ones(len(rows))])
        taken = np.column_stack([members[np.ix_(rows, edges)], np.ones(len(rows))]).argmax(axis=1)
        wins = np.bincount(taken, counts[rows], offered.shape[1]) + 0.5
        # A node left without any partner has no choice, which says nothing of the odds.
        informative = counts[rows] * (offered.sum(axis=1) > 1)
        wins[-1] -= counts[rows].sum() - informative.sum()
        odds = wins
        for _ in range(_ROUNDS):
            odds = wins / ((informative / (offered @ odds)) @ offered + 0.5 / odds.mean())
        lengths[rows] += np.log(offered @ odds / odds[taken])
        paired = taken < len(edges)
        free[rows[paired], partners[taken[paired]]] = False
    return lengths


def trees(solver: GraphSolver, members: Bools, counts: Floats) -> Floats:
    """Make a tree's probability proportional to the product of its edges' fitted weights."""
    wanted, size = (counts @ members + 0.5) / (counts.sum() + 1), len(solver.nodes)
    tails, heads, weights = solver.tails, solver.heads, wanted

    def laplacian() -> Floats:
        links = np.bincount(tails * size + heads, weights, size * size).reshape(size, size)
        links += links.T
        return (np.diag(links.sum(axis=1)) - links)[1:, 1:]

    for _ in range(_TREE_ROUNDS):
        # An edge's chance of being in the tree is its weight times its effective resistance.
        inverse = np.pad(np.linalg.inv(laplacian()), (1, 0))
        resistances = inverse[tails, tails] + inverse[heads, heads] - 2 * inverse[tails, heads]
        weights = (wanted / resistances.clip(min=1e-9)).clip(1e-6, 1e6)
    return 2 * np.log(linalg.cholesky(laplacian()).diagonal()).sum() - members @ np.log(weights)
