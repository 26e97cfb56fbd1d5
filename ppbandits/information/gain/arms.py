"""Expected regret and information gain by quadrature, for independent arms with bandit feedback."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.estimate import REACH, Estimate
from ppbandits.core.rows import Rows
from ppbandits.information.belief import Belief
from ppbandits.information.quadrature import ProbabilityOfBest

_NODES = np.linspace(-6.4, 6.4, 129)
_MOST_ARMS = 500
_MOST_LISTED = 128  # values of a whole-number outcome
_SIMULATED, _STRATA = 8_192, 96
_SETTLED = 1e-7


class _Channel(NamedTuple):
    """Values of one arm's outcome: their likelihoods by knot, and weights if they are a sample."""

    likelihoods: Floats
    weights: Floats | None


def regret_and_gain(belief: Belief) -> tuple[Estimate | None, Estimate | None]:
    """The regret needs each score to follow its own entry of θ; the gain, each outcome too."""
    problem, feedback = belief.problem, belief.problem.feedback
    plain = feedback.kind == "semi" and feedback.is_plain and problem.objective.reward is None
    if not plain or problem.solver.width > 1 or problem.inputs.reads_action:
        return None, None
    p_best = ProbabilityOfBest.of(belief, _NODES)
    if p_best is None or len(p_best.entrants) > _MOST_ARMS:
        return None, None
    chances = p_best.win_probabilities()
    if chances.max() > 1 - _SETTLED:
        # Too little doubt is left to integrate, so only upper ends are known.
        rivals = len(chances) - 1
        doubt = _SETTLED if rivals else 0.0
        nats = special.entr([doubt, 1 - doubt]).sum() + doubt * np.log(max(rivals, 1))
        loss = 2 * doubt * np.ptp(p_best.knots)  # the draw may be wrong, or the favourite
        return Estimate(0.0, 0.0, float(loss)), Estimate(0.0, 0.0, float(nats))
    played = np.flatnonzero(chances > _SETTLED * 1e-3)
    found = _channels(belief, p_best, played)
    channels = found or [_Channel(np.ones((len(_NODES), 1)), None)] * len(played)
    fine = _integrate(p_best, played, channels, 1)
    coarse = _integrate(p_best.coarser(), played, channels, 2)
    values = fine + (fine - coarse) / 3
    margins = np.abs(fine - coarse) + 0.003 * fine
    regret = Estimate.around(values[0], margins[0])
    return regret, Estimate.around(values[1], margins[1] + REACH * fine[2]) if found else None


def _channels(belief: Belief, p_best: ProbabilityOfBest, played: Ints) -> list[_Channel] | None:
    problem, table = belief.problem, p_best.scores
    arms = p_best.entrants[played]
    values, weights = _outcomes(belief, arms)
    indices, count = arms.repeat(values.shape[1]), values.size
    inputs = np.tile(belief.context.inputs, (count, 1))
    seen = problem.to_marginalised(indices, values.ravel())
    rows = Rows(np.arange(count + 1), indices, seen, inputs, np.ones(count))
    logs = problem.compiled.likelihood.matrix(
        np.vstack([table.thetas, table.dependence.probes]), rows
    )
    logs, probed = logs[: len(table.thetas)], logs[len(table.thetas) :]
    followed = table.core[table.dependence.followed[:, indices]]
    if not np.allclose(np.take_along_axis(logs, followed, axis=0), probed, rtol=1e-9):
        return None
    # A density's scale cancels, so take it out before it can overflow.
    likelihoods = np.exp(logs if weights is None else logs - logs.max(axis=0))
    if not np.isfinite(likelihoods).all():
        return None
    shares = likelihoods * np.exp(-(_NODES[:, None] ** 2) / 2)
    sharp = shares.max(axis=0) > 0.15 * shares.sum(axis=0)  # narrower than a few knots
    if np.average(sharp, weights=shares.sum(axis=0) if weights is None else None) > 0.02:
        return None
    upward = table.dependence.rising[arms] != problem.solver.minimize
    parts = zip(np.split(likelihoods, len(arms), axis=1), upward, strict=True)
    return [_Channel(part if up else part[::-1], weights) for part, up in parts]


def _outcomes(belief: Belief, arms: Ints) -> tuple[Floats, Floats | None]:
    """Return every value of each arm's outcome, or else a stratified sample and its weights."""
    problem, stream = belief.problem, belief.stream
    low, high, whole = problem.feedback.limits[arms].T
    if whole.all() and high.max() / 2 - low.min() / 2 < _MOST_LISTED / 2:
        return np.tile(np.arange(low.min(), high.max() + 1), (len(arms), 1)), None
    thetas = belief.look(_SIMULATED).flat
    outcomes = problem.compiled.outcome_source.draw(thetas, belief.context.inputs, arms, stream)[
        :, arms
    ]
    # Surprising values teach the most, so the strata are finest in the tails.
    edges = np.unique((np.sin(np.linspace(0, np.pi / 2, _STRATA + 1)) ** 2 * len(thetas)).round())
    middles = ((edges[1:] + edges[:-1]) // 2).astype(int)
    return np.sort(outcomes, axis=0)[middles].T, np.diff(edges) / len(thetas)


def _integrate(
    p_best: ProbabilityOfBest, played: Ints, channels: list[_Channel], step: int
) -> Floats:
    """Return the regret, the gain, and the gain's standard error."""
    wins, grid = p_best.win_masses()[played], p_best.grid
    chances = wins.sum(axis=1)
    means, gains, variances = np.empty((len(played), len(played))), [], []
    for place, (arm, channel) in enumerate(zip(played, channels, strict=True)):
        knots = p_best.knots[arm]
        columns = np.column_stack([knots, channel.likelihoods[::step]])
        below, within = _cell_means(knots, p_best.nodes, columns, grid)
        # Where another arm wins at t, all that is known of this one is that it lies below t.
        joint = wins @ below
        joint[place] = wins[place] @ within
        means[place], joint = joint[:, 0], joint[:, 1:].clip(min=0)
        marginal = joint.sum(axis=0).clip(min=1e-300)
        divergences = special.kl_div(joint / marginal, chances[:, None]).sum(axis=0)
        weights = marginal if channel.weights is None else channel.weights
        gains.append(weights @ divergences)
        spread = weights @ (divergences - gains[-1]) ** 2
        variances.append(0.0 if channel.weights is None else spread / _SIMULATED)
    regrets = (means.diagonal() - means).sum(axis=1)
    return np.array([chances @ regrets, chances @ gains, np.sqrt(chances**2 @ variances)])


def _cell_means(
    knots: Floats, nodes: Floats, columns: Floats, grid: Floats
) -> tuple[Floats, Floats]:
    """Average functions of a score, given that it lies below each cell's middle, or in the cell."""
    edges = grid.clip(knots[0], knots[-1])
    points = np.union1d(knots, edges)
    places = np.interp(points, knots, np.arange(len(knots)))
    lower = np.minimum(places.astype(int), len(knots) - 2)
    values = columns[lower] + (places - lower)[:, None] * (columns[lower + 1] - columns[lower])
    mass = special.ndtr(np.interp(points, knots, nodes))[:, None]
    totals = np.vstack([mass[0] * values[0], np.diff(mass, axis=0) * _midway(values)]).cumsum(0)
    at = np.searchsorted(points, edges)
    mass, totals, values = mass[at], totals[at], values[at]
    rise = np.diff(mass, axis=0)
    within = np.divide(np.diff(totals, axis=0), rise, out=_midway(values), where=rise > 1e-9)
    return _midway(totals) / _midway(mass), within


def _midway(values: Floats) -> Floats:
    return (values[1:] + values[:-1]) / 2
