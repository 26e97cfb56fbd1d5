"""Try a new problem on draws from its prior, so that a mistake shows at once."""

from typing import TYPE_CHECKING

import numpy as np

from ppbandits.arrays import Floats
from ppbandits.compiled import Stream
from ppbandits.errors import BanditError, ModelError
from ppbandits.graph.roles import ACTION_DATA
from ppbandits.inputs import Setting

if TYPE_CHECKING:
    from ppbandits.problem import Problem

_DRAWS = 32
_RIVALS = 2_000


def try_on_prior(problem: Problem) -> bool:
    """Return false if `try_round` must wait for a real context, or for a sampler."""
    objective, solver, setting = problem.objective, problem.solver, problem.inputs.blank
    score, reward = objective.score, objective.reward
    if score is not None and score.mean_reads(ACTION_DATA):
        raise ModelError(
            f"the score {score.name!r} depends on the action, so the oracle cannot use it. Name a "
            "variable that does not with score=, or what the whole action pays with reward="
        )
    if solver.fractional and not problem.world.inputs.dtypes.get("action", "f").startswith("f"):
        raise ModelError(
            'pm.Data("action") holds whole numbers, but this action set has fractions. '
            "Give it floats, such as np.zeros(d)"
        )
    if solver.points and "position" in problem.world.inputs.names:
        raise ModelError('a point has no order, so pm.Data("position") has no meaning here')
    if "position" in problem.world.inputs.names:
        last = problem.inputs.with_action(setting.inputs, np.arange(solver.width))
        if reason := problem.inputs.indices.problem_with(last):
            raise ModelError(reason)
    needs_context = bool(solver.context_names) or solver.reads_any_context
    if score is None and not needs_context:
        objective.candidates(setting)
    if score is None:
        return True
    # The example context may be a placeholder, such as zeros, that no real round has.
    payoffs = [score] if reward is None else [score, reward]
    reads_context = any(payoff.mean_reads(problem.inputs.data_names) for payoff in payoffs)
    if not problem.world.prior_is_forward:
        return False
    if needs_context or reads_context:
        _prior_draws(problem, Stream.seeded(0))
        return False
    try_round(problem, setting)
    return True


def try_round(problem: Problem, setting: Setting) -> None:
    """Check the scores, the oracle and its agreement with the reward, in one setting."""
    objective, stream = problem.objective, Stream.seeded(0)
    score, reward = objective.score, objective.reward
    assert score is not None
    thetas = _prior_draws(problem, stream)
    scores = score.try_mean(thetas, setting.inputs)
    finite = np.isfinite(scores).all(axis=1)
    if not finite.any():
        raise ModelError(
            f"the mean of the score {score.name!r} is NaN or infinite under every draw from the "
            "prior. Check the model's parameters, or name another variable with score=. A "
            'CustomDist needs a support_point near its bulk, and dtype="int64" if it is a count'
        )
    thetas, scores = thetas[finite], scores[finite]
    if objective.worth.cascade and reward is None and not np.all((scores >= 0) & (scores <= 1)):
        raise ModelError(
            f"in a cascade the score {score.name!r} must be a probability; pass reward="
        )
    choices = objective.solve_many(scores, stream, setting)
    if reward is None:
        return
    rivals = problem.solver.enumerate(_RIVALS, setting.situation)
    if rivals is None:
        shuffled = stream.generator.permuted(np.tile(scores, (4, 1)), axis=1)
        rivals = np.vstack([choices, objective.solve_many(shuffled, stream, setting)])
    own = objective.values(thetas, choices, setting).diagonal()
    values = objective.values(thetas, rivals, setting)
    if np.any(values.max(axis=1) > own + 1e-6 * np.abs(values).max(axis=1)):
        raise ModelError(
            f"the action with the best score {score.name!r} does not maximise the reward "
            f"{reward.name!r}. Drop score= to search all actions, or check minimize="
        )


def _prior_draws(problem: Problem, stream: Stream) -> Floats:
    count = max(2, min(_DRAWS, 200_000 // max(problem.world.theta.size, len(problem.labels))))
    try:
        thetas = problem.draw_prior(count, stream)
    except BanditError:
        raise
    except ValueError as error:
        reason = str(error).splitlines()[0]
        raise ModelError(
            f"the prior is improper, since it cannot be drawn from: {reason}"
        ) from error
    for name, place in problem.world.theta.slices.items():
        if not np.isfinite(thetas[:, place]).any(axis=0).all() and count == _DRAWS:
            raise ModelError(f"the prior of {name!r} is improper: its draws are NaN or infinite")
    return thetas
