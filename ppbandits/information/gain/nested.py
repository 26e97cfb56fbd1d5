"""Bracket the information gain of any model, by weighting draws with imagined feedback.

Grouping the draws by A* gives too much: where optima do not repeat, it gives I(θ; Y). So that is
only the upper end. The lower end is Donsker and Varadhan's bound, which holds for any guess at
p(y | A*) / p(y). The guesses are fitted on one half of the draws and judged on the other.
"""

from typing import Any

import numpy as np
from scipy import sparse, special

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.estimate import REACH, Estimate, most_expected
from ppbandits.information.belief import Belief
from ppbandits.information.gain.trials import Design, Trial, imagine, log_likelihoods
from ppbandits.information.optima import Optima, batches, cells_per_draw, has_one_action, own_values
from ppbandits.information.uncertainty.entropy import entropy_of_optima

_LIKELIHOODS, _AT_ONCE = 6_000_000, 2_000_000
_BINS, _MOST_FEATURES = 16, 400
_DAMPINGS = (1.0, 0.6, 0.3)  # for sums over outcome entries that repeat each other's news
_FEW_UPSETS = 20
_COMMON = 10  # draws of one optimum, from which grouping is nearly unbiased


def regret_and_gain(belief: Belief, draws: int | None) -> tuple[Estimate, Estimate]:
    wanted = draws or int(np.clip(2_000_000 // cells_per_draw(belief), 200, 8_000))
    parts, fresh = zip(*batches(belief, wanted), strict=True)
    thetas = np.concatenate(parts)
    sample = _Sample(belief, thetas[: len(thetas) // 2 * 2], all(fresh))
    if len(sample.optima.counts) == 1:
        if has_one_action(belief):
            return Estimate(0.0, 0.0, 0.0), Estimate(0.0, 0.0, 0.0)
        # Draws that all agree limit the chance of an upset, but say nothing of its cost.
        nats = entropy_of_optima(belief, sample.optima).high
        return Estimate(0.0, 0.0, np.inf), Estimate(0.0, 0.0, nats)
    problem, rows = belief.problem, sample.optima.distinct[:20]
    shown = [problem.feedback.shown(problem.objective.unpadded(row)) for row in rows]
    indices = max(1, *(len(problem.feedback.indices_of(components)) for components in shown))
    indices = 1 if problem.feedback.kind == "sum" else indices
    count = int(
        np.clip(_LIKELIHOODS * max(1, (draws or 0) / 8_000) / len(thetas) / indices, 48, 300)
    )
    design = Design.of(belief, sample.optima, count)
    values = belief.values(sample.thetas, design.actions)
    instant_regrets = own_values(belief, sample.thetas, sample.rows)[:, None] - values
    by_draw = instant_regrets @ np.bincount(design.which, design.weights)
    error = design.error(by_draw, instant_regrets.mean(axis=0)[design.which])
    gain = _gain(belief, sample, design, sample.forecasts(design.actions, values), indices)
    regret = Estimate.around(by_draw.mean(), REACH * error)
    thinned = sample.optima.thinned()
    if (upsets := len(thinned) - int(thinned.counts.max())) < _FEW_UPSETS:
        # So few draws disagree that their own spread says little of the error.
        factor = most_expected(upsets) / max(upsets, 1)
        regret, gain = (part._replace(high=part.high * factor) for part in (regret, gain))
    return regret, gain


class _Sample:
    """Draws of θ with their optima. Guesses are fitted on `fit`, and judged on `judged`."""

    def __init__(self, belief: Belief, thetas: Floats, independent: bool) -> None:
        self._solver, self.thetas = belief.problem.solver, thetas
        self.rows = belief.best_many(thetas)
        self.optima = Optima.group(self.rows, independent)
        self.half = len(thetas) // 2
        self.fit, self.judged = slice(self.half), slice(self.half, None)
        self._features = self._vectors(self.rows).tocsc()
        self._groups = [self._indicators(self.optima.which[h]) for h in (self.fit, self.judged)]

    def _vectors(self, rows: Any) -> Any:
        if self._solver.structure.points:
            return sparse.csr_array(rows)
        places = np.nonzero(rows >= 0)[0], rows[rows >= 0]
        shape = len(rows), len(self._solver.labels)
        return sparse.csr_array((np.ones(len(places[0])), places), shape)

    def _indicators(self, which: Ints) -> Any:
        shape = len(self.optima.counts), len(which)
        return sparse.csr_array((np.ones(len(which)), (which, np.arange(len(which)))), shape)

    def forecasts(self, actions: Any, values: Floats) -> Floats:
        """Predict each action's value from each draw's optimum, as `(draw, action)`."""
        used = self._features[:, np.flatnonzero(np.diff(self._features.indptr))]
        if used.shape[1] > min(_MOST_FEATURES, self.half // 8):
            return (self._features @ self._vectors(actions).T).toarray()
        used = used.toarray()
        used -= used[self.fit].mean(axis=0)
        gram = used[self.fit].T @ used[self.fit]
        gram += (1e-3 * gram.diagonal().mean() + 1e-300) * np.eye(len(gram))
        return used @ np.linalg.solve(gram, used[self.fit].T @ values[self.fit])

    def holds(self, component: int) -> Ints:
        """Return 1 for each draw whose optimum uses the component."""
        start, stop = self._features.indptr[component : component + 2]
        return np.bincount(self._features.indices[start:stop], minlength=len(self.thetas))

    def guess(self, ratios: Floats, bins: Ints, caution: float) -> Floats:
        """Guess log p(y | A*) / p(y) for the judged draws, from the fitted draws' `ratios`.

        An optimum's own mean is shrunk towards that of its bin, as if by `caution` draws.
        """
        fitted, size = bins[self.fit], bins.max() + 1
        by_bin = (np.bincount(fitted, ratios, size) + 1) / (np.bincount(fitted, None, size) + 1)
        groups, own = self._groups[0], self.optima.which[self.judged]
        totals = (groups @ ratios)[own] + caution * by_bin[bins[self.judged]]
        return np.log(totals / (np.diff(groups.indptr)[own] + caution))

    def grouped(self, ratios: Floats) -> Floats:
        """Return the log mean of the judged draws' own `ratios` over each one's group."""
        groups, own = self._groups[1], self.optima.which[self.judged]
        return np.log(((groups @ ratios)[own] / np.diff(groups.indptr)[own]).clip(min=1e-300))


def _gain(
    belief: Belief, sample: _Sample, design: Design, forecasts: Floats, indices: int
) -> Estimate:
    unpadded, judged = belief.problem.objective.unpadded, sample.thetas[sample.judged]
    trials = [
        trial
        for row, count in zip(design.actions, np.bincount(design.which).tolist(), strict=True)
        for trial in imagine(belief, judged, unpadded(row), count)
    ]
    edges = np.quantile(forecasts, np.linspace(0, 1, _BINS + 1)[1:-1], axis=0).T
    # The rows are the grouped draws, and then each guess.
    by_draw = np.zeros((2 + len(_DAMPINGS), sample.half))
    by_trial, crowding = np.zeros((len(by_draw), len(trials))), np.zeros(len(trials))
    step = max(1, _AT_ONCE // len(sample.thetas) // indices)
    for first in range(0, len(trials), step):
        whole, parts = log_likelihoods(belief, sample.thetas, trials[first : first + step])
        columns = None if parts is None else iter(np.ascontiguousarray(parts.T))
        for at, logs in enumerate(np.ascontiguousarray(whole.T), first):
            action = design.which[at]
            bins = np.searchsorted(edges[action], forecasts[:, action])
            ratios = _ratios(logs[sample.judged])
            guesses = np.zeros_like(by_draw)
            guesses[0] = sample.grouped(ratios)
            guesses[1] = sample.guess(_ratios(logs[sample.fit]), bins, 5.0)
            if columns is not None:
                summed = _entry_by_entry(belief, sample, trials[at], columns, bins)
                guesses[2:] = np.outer(_DAMPINGS, summed)
            terms = _bound_terms(ratios, guesses[: 2 if columns is None else None])
            by_draw[: len(terms)] += design.weights[at] * terms
            by_trial[: len(terms), at] = terms.mean(axis=1)
            # A trial's own draw inflates p(y), most where few other draws could explain y.
            crowding[at] = -np.log(max(1 - ratios[trials[at].source] / sample.half, 1e-300))
    return _bracket(belief, sample, design, by_draw, by_trial, crowding)


def _entry_by_entry(
    belief: Belief, sample: _Sample, trial: Trial, columns: Any, bins: Ints
) -> Floats:
    """Add up what each outcome entry alone says, chiefly on whether its own component is in A*."""
    total = np.zeros(sample.half)
    for component in belief.problem.feedback.component_of[trial.indices]:
        own = bins if component < 0 else sample.holds(component)
        total += sample.guess(_ratios(next(columns)[sample.fit]), own, 30.0)
    return total


def _ratios(logs: Floats) -> Floats:
    """Return p(y | θ) / p(y)."""
    logs = np.nan_to_num(logs, neginf=-1e300, posinf=1e300)
    ratios = np.exp(logs - logs.max())
    return ratios / ratios.mean()


def _bound_terms(ratios: Floats, guesses: Floats) -> Floats:
    """Return each draw's part of the bound, in the form whose spread is the bound's error."""
    guesses = guesses - guesses.max(axis=1, keepdims=True)
    factors = np.exp(guesses)
    scale = factors.mean(axis=1, keepdims=True)
    return ratios * (guesses - np.log(scale)) - factors / scale + 1


def _bracket(
    belief: Belief,
    sample: _Sample,
    design: Design,
    by_draw: Floats,
    by_trial: Floats,
    crowding: Floats,
) -> Estimate:
    means = by_draw.mean(axis=1)
    errors = np.array([design.error(*margins) for margins in zip(by_draw, by_trial, strict=True)])
    best = 1 + int(means[1:].argmax())
    high = means[0] + REACH * errors[0] + design.weights @ crowding
    if belief.problem.solver.structure.resolution is None:
        entropy = entropy_of_optima(belief, sample.optima)
        counts = np.bincount(sample.optima.which[sample.judged])
        uncounted = max(entropy.high - special.entr(counts / sample.half).sum(), 0.0)
        high = min(high, means[0] + REACH * errors[0] + uncounted, entropy.high)
    # Over common optima, grouping errs upwards about as far as a fitted guess errs downwards.
    common = sample.optima.counts[sample.optima.which[sample.judged]] >= 2 * _COMMON
    value = means[best] + max((by_draw[0] - by_draw[best]) @ common, 0.0) / sample.half / 2
    low = (means - REACH * errors)[1:].max()
    return Estimate.within(value if value > 0 else high / 4, min(low, high), high)
