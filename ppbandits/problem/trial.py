"""Try a new problem on draws from its prior, so that a mistake shows at once."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import BanditError, ModelError
from ppbandits.jit import Stream
from ppbandits.model.roles import ACTION_DATA
from ppbandits.problem.agreement import Agreement
from ppbandits.problem.cascade import PricedCascade
from ppbandits.problem.inputs import Context
from ppbandits.problem.realised import shows_score

if TYPE_CHECKING:
    from ppbandits.problem.problem import Problem

_DRAWS = 32


def try_on_prior(problem: Problem) -> None:
    """What must wait for a real context, or for a sampler, is left as `Objective.require`."""
    objective, solver, context = problem.objective, problem.solver, problem.inputs.blank
    score, reward = objective.score, objective.reward
    draw = cache(partial(_prior_draws, problem))
    if (priced := objective.priced) is not None:
        _try_prices(problem, priced, draw)
    elif score is not None and reward is not None:
        objective.require = Agreement(problem, draw)
    if score is not None and score.mean_reads(ACTION_DATA):
        raise ModelError(
            f"the score {score.name!r} depends on the action, so the oracle cannot use it. Name a "
            "variable that does not with score=, or what the whole action pays with reward="
        )
    if solver.structure.fractional and not problem.spec.inputs.dtypes.get("action", "f").startswith(
        "f"
    ):
        raise ModelError(
            'pm.Data("action") holds whole numbers, but this action set has fractions. '
            "Give it floats, such as np.zeros(d)"
        )
    if solver.structure.points and "position" in problem.spec.inputs.names:
        raise ModelError('a point has no order, so pm.Data("position") has no meaning here')
    if "position" in problem.spec.inputs.names:
        last = problem.inputs.with_action(context.inputs, np.arange(solver.width))
        if reason := problem.inputs.indices.problem_with(last, real_context=False):
            raise ModelError(reason)
    needs_context = solver.structure.reads_context
    if objective.searches_all and not needs_context:
        objective.candidates(context)
    if (score is None and objective.require is None) or not problem.spec.prior_is_forward:
        return
    thetas = draw()
    # The example context may be a placeholder, such as zeros, that no real round has.
    payoffs = filter(None, [score, reward, priced and priced.chance])
    if needs_context or any(payoff.mean_reads(problem.inputs.data_names) for payoff in payoffs):
        return
    if score is not None:
        _try_oracle(problem, thetas, context)
    elif objective.require is not None:
        objective.require(context)


def _try_prices(problem: Problem, priced: PricedCascade, draw: Callable[[], Floats]) -> None:
    if priced.mean_reads(ACTION_DATA) or priced.chance.mean_reads(ACTION_DATA):
        raise ModelError(
            f"in this cascade the score {priced.name!r} or the chance of a click depends on the "
            "action. Say what the whole action pays with reward="
        )
    if priced.is_seen and not shows_score(problem, priced):
        raise ModelError(
            f"in a cascade each entry of the score {priced.name!r} may read only that item's own "
            "outcome. Say what the whole action pays with reward="
        )
    if not priced.is_realised:

        def require(context: Context) -> None:
            priced.require_priced_chance(np.ascontiguousarray(draw()), context.inputs)

        problem.objective.require = require


def _try_oracle(problem: Problem, thetas: Floats, context: Context) -> None:
    score = problem.objective.score
    assert score is not None
    scores = score.try_mean(thetas, context.inputs)
    finite = np.isfinite(scores).all(axis=1)
    if not finite.any():
        raise ModelError(
            f"the mean of the score {score.name!r} is NaN or infinite under every draw from the "
            "prior. Check the model's parameters, or name another variable with score=. A "
            'CustomDist needs a support_point near its bulk, and dtype="int64" if it is a count'
        )
    problem.objective.solve_many(scores[finite], Stream.seeded(0), context)


def _prior_draws(problem: Problem) -> Floats:
    count = max(2, min(_DRAWS, 200_000 // max(problem.spec.theta.size, len(problem.labels))))
    try:
        thetas = problem.compiled.draw_prior(count, Stream.seeded(0))
    except BanditError:
        raise
    except ValueError as error:
        reason = str(error).splitlines()[0]
        raise ModelError(
            f"the prior is improper, since it cannot be drawn from: {reason}"
        ) from error
    for name, place in problem.spec.theta.slices.items():
        if not np.isfinite(thetas[:, place]).any(axis=0).all() and count == _DRAWS:
            raise ModelError(f"the prior of {name!r} is improper: its draws are NaN or infinite")
    return thetas
