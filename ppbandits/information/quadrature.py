"""The probability that an arm, a set or a ranking is the best, for independent scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats, Ints
from ppbandits.information.belief import Belief
from ppbandits.information.marginals import IndependentScores

NODES = np.linspace(-6.4, 6.4, 65)
BEYOND_NODES = float(ndtr(NODES[0]))  # a probability that the quadrature cannot tell from 0
_CELLS_AT_ONCE = 1_000_000
_MOST_CELLS = 20_000_000
_WIDEST = 200
_FAR = 30.0  # standard deviations that stand for "never"


@dataclass(frozen=True)
class ProbabilityOfBest:
    """Independent scores, of which the largest `width` win.

    Row `i` of `knots` holds the quantiles at Φ(nodes) of component `entrants[i]`.
    """

    knots: Floats
    nodes: Floats
    entrants: Ints
    width: int
    ordered: bool
    scores: IndependentScores
    grid: Floats  # thresholds, from -inf to inf

    @classmethod
    def of(cls, belief: Belief, nodes: Floats = NODES) -> ProbabilityOfBest | None:
        """Return None unless the action takes the best of independent scores."""
        solver = belief.problem.solver
        structure = solver.structure
        if structure.kind is not Kind.TOP or structure.at_most or solver.width > _WIDEST:
            return None
        entrants = solver.open_components(belief.context.constraints)
        too_large = solver.width > 1 and len(entrants) * _grid_size(solver.width) > _MOST_CELLS
        if too_large or len(entrants) < solver.width:
            return None
        if (found := IndependentScores.of(belief, nodes)) is None:
            return None
        knots = np.sort((-1.0 if solver.minimize else 1.0) * found.scores.T[entrants], axis=1)
        # Tiny noise makes the knots rise strictly, and shares ties as the oracle does.
        noise = 1e-11 * np.abs(knots[:, [len(nodes) // 2]]) + 1e-200
        knots += noise * nodes
        grid = _thresholds(knots, nodes, solver.width)
        return cls(knots, nodes, entrants, solver.width, solver.structure.ordered, found, grid)

    def coarser(self) -> ProbabilityOfBest:
        """Return the same with half the knots and thresholds, to show the size of the error."""
        grid = np.r_[self.grid[:-1:2], np.inf]
        return replace(self, knots=self.knots[:, ::2], nodes=self.nodes[::2], grid=grid)

    def standardised(self, rows: slice = slice(None)) -> Floats:
        """Return Φ⁻¹ of the entrants' distribution functions on the grid."""
        return np.array(
            [np.interp(self.grid, knots, self.nodes, -_FAR, _FAR) for knots in self.knots[rows]]
        )

    def _log_below(self) -> Iterator[Floats]:
        step = _CELLS_AT_ONCE // len(self.grid)
        for first in range(0, len(self.knots), step):
            yield np.log(ndtr(self.standardised(slice(first, first + step))))

    def _wins(self) -> Iterator[Floats]:
        kept = list(self._log_below()) if self.knots.size < _CELLS_AT_ONCE else None
        total = np.sum([part.sum(axis=0) for part in kept or self._log_below()], axis=0)
        # A cell's mass is shared by the rise of each log distribution function, which is exact
        # for proportional ones, and so for equal arms however many there are.
        rates = np.diff(np.exp(total)) / np.diff(total).clip(min=1e-300)
        return ((np.diff(part) * rates).clip(min=0) for part in kept or self._log_below())

    def win_masses(self) -> Floats:
        """Return the probability that the largest score is each entrant's, and in each cell."""
        return np.concatenate(list(self._wins()))

    def win_probabilities(self) -> Floats:
        shares = np.concatenate([part.sum(axis=1) for part in self._wins()])
        return shares / shares.sum()

    def log_probabilities(self, choices: Ints) -> Floats:
        """Return the log probability that each row of components is the optimal action."""
        places = np.searchsorted(self.entrants, choices)
        if self.width == 1:
            return np.log(self.win_probabilities().clip(min=1e-300))[places[:, 0]]
        standard = self.standardised()
        below, above = ndtr(standard), ndtr(-standard)
        log_below, log_above = np.log(below), np.log(above)
        total, results = log_below.sum(axis=0), []
        for part in np.array_split(places, 1 + len(places) * len(total) // 100_000):
            starts = np.arange(0, part.size + 1, self.width)
            members = sparse.csr_array(
                (np.ones(part.size), part.ravel(), starts), (len(part), len(below))
            )
            losers = total - members @ log_below
            results.append(
                _log_ranked(losers, above, part)
                if self.ordered
                else _log_separated(losers, members @ log_above)
            )
        return np.concatenate(results)


def _grid_size(width: int) -> int:
    return 150 + 10 * width


def _thresholds(knots: Floats, nodes: Floats, width: int) -> Floats:
    """Space thresholds evenly in the root of the expected number of scores above them."""
    above = ndtr(-nodes)
    masses = np.broadcast_to(above - np.r_[above[1:], 0.0], knots.shape)
    values, inverse = np.unique(knots.ravel(), return_inverse=True)
    expected = np.bincount(inverse, masses.ravel())[::-1].cumsum()
    most = min(width + 7 * np.sqrt(width) + 12, expected[-1])
    even = np.linspace(0, np.sqrt(most), _grid_size(width))
    # Where nearly every score is higher, the last few that are not still decide a set.
    targets = np.r_[even**2, most - np.geomspace(1e-6, 0.5, 24), np.geomspace(1e-8, 1e-2, 24)]
    inner = np.interp(targets, expected, values[::-1])
    # That number is flat where upsets happen: below the last winner, and above the first loser.
    middle = len(nodes) // 2
    last, *first = knots[np.argsort(-knots[:, middle])[width - 1 : width + 1]]
    steps = np.arange(0, middle, 0.25 if width == 1 else 1)
    tails = [last[: middle + 1], *(row[middle:] for row in first)]
    upsets = [np.interp(steps, np.arange(middle + 1), tail) for tail in tails]
    return np.unique(np.concatenate([[-np.inf, np.inf], inner, *upsets]))


def _log_separated(losers: Floats, winners: Floats) -> Floats:
    """Integrate P(all winners are above t) over the law of the best loser, all in logs."""
    peak = (losers + winners).max(axis=1, keepdims=True)
    rise, fall = np.diff(losers), np.diff(winners)
    # Both logs are taken as straight within a cell.
    larger = np.maximum((losers + winners)[:, 1:], (losers + winners)[:, :-1])
    change = np.abs(rise + fall).clip(min=1e-9)
    cells = np.exp(larger - peak) * rise * -np.expm1(-change) / change
    # With no loser at all, the whole mass lies before the first cell.
    before = np.exp((losers + winners)[:, 0] - peak[:, 0])
    return peak[:, 0] + np.log((before + cells.sum(axis=1)).clip(min=1e-300))


def _log_ranked(losers: Floats, above: Floats, places: Ints) -> Floats:
    """From the last place up, integrate P(all later ones are in order, and below t)."""
    masses, ordered, logs = -np.diff(above), np.exp(losers), np.zeros(len(places))
    for column in places.T[::-1]:
        ordered[:, 1:] = ((ordered[:, 1:] + ordered[:, :-1]) / 2 * masses[column]).cumsum(axis=1)
        ordered[:, 0] = 0
        totals = ordered[:, -1].clip(min=1e-300)
        ordered /= totals[:, None]
        logs += np.log(totals)
    return logs
