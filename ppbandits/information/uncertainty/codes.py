"""Use an action set's structure to say how improbable an action is that was drawn only once.

Each code gives the actions of some `Optima` a length in nats, twice. The first row is a best
guess. The second leaves the action's own draw out of the counts, so its mean is a cross-entropy,
and cannot fall short of the entropy however wrong the code's assumptions are.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import special

from ppbandits.actions.graphs.edges import GraphSolver
from ppbandits.actions.graphs.paths import PathSolver
from ppbandits.actions.protocol import Solver
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats, Ints
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima
from ppbandits.information.uncertainty import fitted_codes

_LONGEST_RANKING = 50
_MOST_FITTED, _MOST_NODES = 4_000_000, 400
_GRAPH_CODES = {Kind.MATCHING: fitted_codes.matchings, Kind.TREE: fitted_codes.trees}


def code_lengths(belief: Belief, optima: Optima) -> Floats:
    """Return lengths as `(2, distinct action)`."""
    solver, rows, counts = belief.problem.solver, optima.distinct, optima.counts
    if solver.structure.kind is Kind.ROUTE:
        paths = cast(PathSolver, solver)
        return _routes(paths, paths.endpoints(belief.context.constraints)[0], rows, counts)
    if solver.structure.points:
        return _points(rows, counts)
    codes = [_sets(rows, counts, len(solver.labels)), *_fitted(solver, optima)]
    lengths = min(codes, key=lambda code: code[1] @ (counts == 1))
    in_order = ((np.diff(rows) > 0) | (rows[:, 1:] < 0)).all()
    if solver.structure.is_ranking or (solver.structure.ordered and not in_order):
        lengths += _orders(rows, counts)
    return lengths


def _fitted(solver: Solver, optima: Optima) -> Iterator[Floats]:
    """Fit each code to either half of the draws. The other half's lengths are the safe ones."""
    rows, size = optima.distinct, len(solver.labels)
    if max(len(rows), size) * size > _MOST_FITTED:
        return
    members = np.zeros((len(rows), size + 1), bool)
    np.put_along_axis(members, rows, True, axis=1)  # padding lands in the spare column
    code: Any = fitted_codes.chained
    on_graph, graph = _GRAPH_CODES.get(solver.structure.kind), cast(GraphSolver, solver)
    if on_graph and len(graph.nodes) <= _MOST_NODES:
        code = partial(on_graph, graph)
    halves = [np.bincount(half, None, len(rows)) * 1.0 for half in np.array_split(optima.which, 2)]
    first, second = (code(members[:, :-1], counts) for counts in halves)
    yield np.array([(first + second) / 2, np.where(halves[0] > 0, second, first)])


def _choice(taken: Floats, offered: Floats, options: Floats | float) -> Floats:
    """The length of a choice among `options` that was `taken` so often, this time included."""
    guess = special.digamma(offered) - special.digamma(taken)
    return np.array([guess, np.log((offered - 1 + options / 2) / (taken - 0.5))])


def _routes(solver: PathSolver, source: int, rows: Ints, counts: Ints) -> Floats:
    """Code each edge given the node that it leaves."""
    used = rows >= 0
    owner, edges = np.nonzero(used)[0], rows[used]
    nodes = solver.tails[rows]
    if not solver.directed:
        ends, at = (solver.tails + solver.heads)[rows], np.full(len(rows), source)
        for place in range(rows.shape[1]):
            nodes[:, place], at = at, ends[:, place] - at
    nodes = nodes[used]
    arcs = 2 * edges + (nodes != solver.tails[edges])
    taken = np.bincount(arcs, counts[owner])
    seen = np.flatnonzero(taken)
    origins = np.where(seen % 2, solver.heads[seen // 2], solver.tails[seen // 2])
    degrees = np.bincount(solver.tails if solver.directed else np.r_[solver.tails, solver.heads])
    by_arc = np.zeros((2, len(taken)))
    offered = np.bincount(origins, taken[seen])[origins]
    by_arc[:, seen] = _choice(taken[seen], offered, degrees[origins])
    return np.array([np.bincount(owner, lengths[arcs], len(rows)) for lengths in by_arc])


def _points(rows: Floats, counts: Ints) -> Floats:
    """Code each coordinate on its own."""
    lengths = np.zeros((2, len(rows)))
    for column in rows.T:
        values, which = np.unique(column, return_inverse=True)
        taken = np.bincount(which, counts)
        offered = np.full(len(values), taken.sum())
        lengths += _choice(taken, offered, len(values) + 1.0)[:, which]
    return lengths


def _sets(rows: Ints, counts: Ints, components: int) -> Floats:
    """Code the size, and then the members as independent coins that are given that size."""
    used, total = rows >= 0, float(counts.sum())
    owner, members, sizes = np.nonzero(used)[0], rows[used], used.sum(axis=1)
    taken = np.bincount(members, counts[owner], components)
    # The prior counts are those of a typical component, so thousands of unseen ones cost little.
    share = np.clip(taken.mean() / total, 1e-9, 1 - 1e-9)
    prior_in, prior_out = np.array([share, 1 - share]) * 0.5 / max(share, 1 - share)
    prior_in = max(prior_in, 0.5 * np.mean(taken > 0))
    left, safe_total = total - taken, total - 1 + prior_in + prior_out
    inside = [
        special.digamma(total) - special.digamma(taken.clip(min=1)),
        np.log(safe_total / (taken.clip(min=1) - 1 + prior_in)),
    ]
    outside = [
        special.digamma(total) - special.digamma(left.clip(min=1)),
        np.log(safe_total / (left.clip(min=1) - 1 + prior_out)),
    ]
    lengths = np.array(
        [
            absent.sum() + np.bincount(owner, (present - absent)[members], len(rows))
            for present, absent in zip(inside, outside, strict=True)
        ]
    )
    chances = taken / total, (taken + prior_in) / (safe_total + 1)
    lengths += [np.log(_size_law(chance)[sizes].clip(min=1e-12)) for chance in chances]
    same_size = np.bincount(sizes, counts)[sizes]
    return lengths + _choice(same_size, np.full(len(rows), total), rows.shape[1] + 2.0)


def _size_law(chances: Floats) -> Floats:
    """Return the law of the number of heads among independent coins, by halving."""
    laws = np.column_stack([1 - chances, chances])
    while len(laws) > 1:
        if len(laws) % 2:
            laws = np.vstack([laws, np.eye(1, laws.shape[1])])
        length = 2 * laws.shape[1] - 1
        spectra = np.fft.rfft(laws, length + 1)
        laws = np.fft.irfft(spectra[::2] * spectra[1::2])[:, :length]
    return laws[0]


def _orders(rows: Ints, counts: Ints) -> Floats:
    """Code each place's component among the members still to come."""
    sizes = (rows >= 0).sum(axis=1)
    blind = np.tile(special.gammaln(sizes + 1), (2, 1))
    if rows.shape[1] > _LONGEST_RANKING:
        return blind
    lengths, span = np.zeros_like(blind), rows.max() + 1
    for place in range(rows.shape[1] - 1):
        going = sizes > place + 1
        rest, weights = rows[going, place:], counts[going]
        present = rest >= 0
        first = np.bincount(rest[:, 0], weights, span)[rest]
        waiting = np.bincount(rest[present], weights.repeat(present.sum(axis=1)), span)[rest]
        # The odds of coming first, with this draw counted by half and then not at all.
        for row, own in enumerate((0.5, 1.0)):
            wins = first - own * (np.arange(rest.shape[1]) == 0)
            odds = present * (wins + 1 / rest.shape[1]) / (waiting - own - wins + 1).clip(min=1)
            lengths[row, going] += np.log(odds.sum(axis=1) / odds[:, 0])
    return lengths if lengths[1] @ counts < blind[1] @ counts else blind
