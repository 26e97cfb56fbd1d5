"""Imagined rounds of Thompson sampling: which actions are played, and what each might show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.estimate import standard_error
from ppbandits.core.rows import Rows
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima

_CANDIDATES = 16  # simulated outcomes for each one that is kept


class Trial(NamedTuple):
    """One imagined round, whose outcomes came from the draw `source`."""

    source: int
    indices: Ints
    values: Floats
    inputs: Floats


@dataclass(frozen=True)
class Design:
    """Trial `j` plays `actions[which[j]]`, and has `weights[j]` in a mean over Thompson's choice.

    The actions come from `draws` posterior draws.
    """

    actions: Any
    which: Ints
    weights: Floats
    draws: float
    independent: bool

    @classmethod
    def of(cls, belief: Belief, optima: Optima, count: int) -> Design:
        """Favour rare actions, since late in a run they bring most of the regret and the gain."""
        order = np.argsort(optima.counts, kind="stable")
        shares = np.sqrt(optima.counts[order])
        marks = (np.arange(count) + belief.stream.generator.random()) / count * shares.sum()
        picked = np.searchsorted(shares.cumsum(), marks).clip(max=len(order) - 1)
        places, which = np.unique(picked, return_inverse=True)
        weights = shares[picked] / shares[picked].sum()
        draws = len(optima) / (1 if optima.independent else 2)
        return cls(optima.distinct[order[places]], which, weights, draws, optima.independent)

    def error(self, by_draw: Floats, by_trial: Floats) -> float:
        """Return the standard error of a mean over draws and trials, from its two margins."""
        centred = by_trial - self.weights @ by_trial
        # The trials are stratified, so neighbours' differences show their noise.
        of_trials = (np.diff(self.weights * centred) ** 2).sum() / 2
        by_action = (np.bincount(self.which, centred) / np.bincount(self.which))[self.which]
        of_actions = self.weights @ by_action**2 / self.draws
        of_draws = standard_error(by_draw, self.independent) ** 2
        return float(np.sqrt(of_trials + of_actions + of_draws))


def imagine(belief: Belief, thetas: Floats, choice: Any, count: int) -> list[Trial]:
    """Play `choice` under some of the `thetas`, keeping outcomes that span their range evenly."""
    problem, generator = belief.problem, belief.stream.generator
    feedback, inputs = (
        problem.feedback,
        problem.inputs.with_action(belief.context.inputs, choice),
    )
    shown = feedback.indices_of(feedback.shown(choice))
    needed = np.arange(problem.spec.outcomes.size) if feedback.kind == "function" else shown
    tries = _CANDIDATES if count > 1 else 1
    sources = generator.integers(len(thetas), size=count * tries)
    outcomes = problem.compiled.outcome_source.draw(thetas[sources], inputs, needed, belief.stream)
    order = np.argsort(outcomes[:, shown].sum(axis=1), kind="stable")
    trials = []
    for row in order[np.arange(count) * tries + generator.integers(tries, size=count)]:
        indices, values = feedback.see(choice, outcomes[row])
        trials.append(
            Trial(sources[row], indices, problem.to_marginalised(indices, values), inputs)
        )
    return trials


def log_likelihoods(
    belief: Belief, thetas: Floats, trials: list[Trial]
) -> tuple[Floats, Floats | None]:
    """Return each trial's as `(theta, trial)`, and each entry's alone unless it has no density."""
    matrix, sizes = (
        belief.problem.compiled.likelihood.matrix,
        np.array([len(t.indices) for t in trials]),
    )
    _, indices, values, inputs = zip(*trials, strict=True)
    starts, seen = np.r_[0, sizes.cumsum()], (np.concatenate(indices), np.concatenate(values))
    whole = Rows(starts, *seen, np.array(inputs), np.ones(len(trials)))
    if sizes.max() <= 1:
        return matrix(thetas, whole), None
    alone = Rows(np.arange(starts[-1] + 1), *seen, whole.inputs.repeat(sizes, 0), seen[1] * 0 + 1)
    try:
        parts = matrix(thetas, alone)
    except DataError:
        return matrix(thetas, whole), None
    if belief.problem.marginalised.coupled or not sizes.all():
        return matrix(thetas, whole), parts
    return np.add.reduceat(parts, starts[:-1], axis=1), parts
