"""Establish the facts about a problem on which the regret bounds rest."""

from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.information.belief import Belief
from ppbandits.information.marginals import IndependentScores
from ppbandits.information.quadrature import NODES
from ppbandits.model.analysis import rewards
from ppbandits.problem.realised import shows_scores

_MOST_LISTED, _LARGEST_MATRIX = 5_000, 2_000


class Facts:
    """Each range or variance is an upper bound, and infinite where none could be proven.

    A variance is the σ² for which a reward is sub-Gaussian, given any history.
    """

    def __init__(self, prior: Belief) -> None:
        self._prior, self._problem = prior, prior.problem
        self._spec, objective = prior.problem.spec, prior.problem.objective
        self._additive = objective.reward is None and not objective.action_value.cascade
        self._payoff = objective.payoff

    @cached_property
    def _realised(self) -> Any:
        """The variable that is the score or reward as realised, if the agent sees it."""
        spec, feedback, payoff = self._spec, self._problem.feedback, self._payoff
        whole = not feedback.shows_components and feedback.kind != "sum"
        if feedback.kind == "function":
            return None
        if self._problem.objective.reward is None:
            visible = not whole
        else:
            visible = whole or feedback.kind == "full"
        variable, (outcome, *others) = spec.model[payoff.name], spec.outcomes.variables
        if self._outcome_is_total:
            return outcome
        by_score = self._problem.objective.reward is None and feedback.kind != "sum"
        seen = shows_scores(self._problem) if by_score else payoff.is_seen
        if visible and seen and (payoff.is_outcome or feedback.kind != "sum"):
            return variable
        # A score such as a Bernoulli's rate is realised by the outcome itself.
        if visible and not others and rewards.same_mean(spec, variable, outcome):
            return outcome
        return None

    @cached_property
    def _outcome_is_total(self) -> bool:
        """Whether the outcome is one number, whose mean is the action times the scores."""
        spec = self._spec
        if not self._additive or spec.inputs.names != ("action",) or spec.outcomes.size != 1:
            return False
        (outcome,), total = spec.outcomes.variables, rewards.total(spec, self._payoff.name)
        return rewards.same_mean(spec, total, outcome)

    @property
    def _by_component(self) -> bool:
        return self._additive and not self._outcome_is_total

    @cached_property
    def _slopes(self) -> Floats | None:
        return None if self._realised is None else rewards.slopes(self._spec, self._realised)

    @cached_property
    def _ranges(self) -> Floats:
        """The range of each entry of the payoff."""
        feedback, size = self._problem.feedback, self._payoff.size
        if self._realised is None or feedback.kind == "sum":
            return np.full(size, np.inf)
        low, high = np.transpose([feedback.support.bounds(s) for s in range(len(feedback.limits))])
        if self._slopes is not None:
            return np.abs(self._slopes) * np.where(self._slopes == 0, 0.0, high - low)
        return np.full(size, rewards.listed_range(self._spec, self._realised, low, high))

    @cached_property
    def _loadings(self) -> Floats | None:
        if self._realised is None or not self._by_component:
            return None
        return rewards.loadings(self._spec, self._realised)

    @cached_property
    def _mean_and_noise(self) -> tuple[Floats, Floats] | None:
        found = None if self._slopes is None else rewards.bounded_mean_and_noise(self._spec)
        if found is None or self._slopes is None or not np.isfinite(found[0]):
            return None
        return np.abs(self._slopes) * found[0], np.abs(self._slopes) * found[1]

    @property
    def component_range(self) -> float:
        return float(self._ranges.max()) if self._by_component else np.inf

    @property
    def component_variance(self) -> float:
        if self._loadings is not None:
            return float((self._loadings**2).sum(axis=0).max())
        if self._mean_and_noise is None or not self._by_component:
            return np.inf
        return float(np.square(self._mean_and_noise).sum(axis=0).max())

    @property
    def reward_range(self) -> float:
        if self._by_component:
            return self._largest_total(self._ranges)
        if self._problem.objective.reward is not None or self._outcome_is_total:
            return float(self._ranges[0])
        return 1.0 if self._realised is self._spec.outcomes.variables[0] else np.inf

    @property
    def reward_variance(self) -> float:
        # A Gaussian posterior only narrows, so the prior's variance holds for good.
        if self._loadings is not None:
            return self._largest_variance(self._loadings)
        if self._realised is not None and not self._by_component and self._spec.reads_inputs:
            return self._variance_of_whole_reward()
        if self._mean_and_noise is None or not self._by_component:
            return np.inf
        spans, noises = self._mean_and_noise
        return self._largest_total(spans) ** 2 + self._largest_total(noises**2, power=2)

    def _variance_of_whole_reward(self) -> float:
        size = len(self._problem.labels)
        basis = np.vstack([np.zeros(size), np.eye(size)]) if size <= 200 else None
        found = None if basis is None else rewards.loadings(self._spec, self._realised, basis)
        if found is None:
            return np.inf
        noise, effects = found[:, 0], found[:, 1:] - found[:, :1]
        cross = 2 * self._largest_total(np.abs(noise @ effects))
        return float(noise @ noise + cross + self._largest_variance(effects))

    @cached_property
    def _vectors(self) -> Floats | None:
        """Every action as a vector over the components, if they are few."""
        solver, size = self._problem.solver, len(self._problem.labels)
        rows = None if size > _LARGEST_MATRIX else solver.enumerate(_MOST_LISTED)
        if rows is None or solver.structure.points:
            return rows
        vectors = np.zeros((len(rows), size + 1))
        np.put_along_axis(vectors, rows, 1.0, axis=1)  # padding lands in the spare column
        return vectors[:, :-1]

    def _largest_total(self, amounts: Floats, power: int = 1) -> float:
        """Bound Σ amount · |entry|^power over all actions."""
        solver = self._problem.solver
        if not np.isfinite(amounts).all():
            return np.inf
        if self._vectors is not None:
            return float((np.abs(self._vectors) ** power @ amounts).max())
        if (radius := solver.structure.radius) is not None:
            return radius**power * float(np.linalg.norm(amounts, 2 if power == 1 else np.inf))
        return np.inf if solver.structure.points else float(np.sort(amounts)[-solver.width :].sum())

    def _largest_variance(self, loadings: Floats) -> float:
        covariance = loadings.T @ loadings
        if self._vectors is not None:
            return float(((self._vectors @ covariance) * self._vectors).sum(axis=1).max())
        variances = covariance.diagonal()
        steepest = np.linalg.eigvalsh(covariance)[-1]
        return min(
            self._largest_total(np.sqrt(variances)) ** 2,
            self._largest_total(np.full(len(variances), steepest), power=2),
        )

    @property
    def dimension(self) -> int | None:
        """A number of parameters in which every action's mean reward is linear."""
        size = self._spec.theta.size
        if not self._additive:
            reward = self._problem.objective.reward
            return size if reward is not None and reward.mean_is_affine else None
        if not self._payoff.mean_is_affine or size > _LARGEST_MATRIX:
            components = self._payoff.size
            return min(components, size) if self._payoff.mean_is_affine else components
        scores = self._prior.scores(np.vstack([np.zeros(size), np.eye(size)]))
        return int(np.linalg.matrix_rank(scores[1:] - scores[0]))

    @property
    def full_information(self) -> bool:
        return self._problem.feedback.kind == "full" and not self._spec.reads_inputs

    @property
    def semi_bandit(self) -> bool:
        problem = self._problem
        seen = problem.feedback.kind == "semi" and problem.feedback.shows_components
        return bool(seen and self._additive and not problem.solver.structure.points)

    @property
    def independent(self) -> bool:
        """Whether the components' outcomes are independent, given any history."""
        apart = not (self._spec.coupled or self._spec.reads_inputs) and self._slopes is not None
        return apart and IndependentScores.of(self._prior, NODES) is not None
