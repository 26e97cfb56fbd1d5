"""Know the user's own oracle, action set and feedback function, by their code and their answers."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from ppbandits.actions import Oracle
from ppbandits.actions.gate import is_built_in
from ppbandits.actions.protocol import Constraints
from ppbandits.io.fingerprint.contents import describe, same, sha256
from ppbandits.io.fingerprint.problem import quietly
from ppbandits.jit import Stream
from ppbandits.problem.problem import Problem

_QUESTIONS = 48


def code(problem: Problem, *, lenient: bool = False) -> dict[str, Any] | None:
    """Describe the problem's own functions, or return None if it has none."""
    own = [_own_actions(problem), _own_feedback(problem)]
    if own == [None, None]:
        return None
    return describe(own, {id(problem): "the problem"}, lenient=lenient)


def answers(problem: Problem) -> str | None:
    """Digest what they say to fixed questions. None if one, lacking a context, answers none."""
    asked = [(_own_actions, _ask_oracle), (_own_feedback, _ask_feedback)]
    with quietly():
        found = [_answers(problem, ask) for own, ask in asked if own(problem) is not None]
    return sha256(json.dumps(found)) if all(found) else None


def take(problem: Problem) -> dict[str, Any]:
    described = code(problem, lenient=True)
    return {"code": described, "answers": _answers_of(problem, json.dumps(described))}


@functools.lru_cache(maxsize=8)
def _answers_of(problem: Problem, code: str) -> str | None:
    """An oracle may be slow, so it is asked again only when its `code` has changed."""
    return answers(problem)


def fit(problem: Problem, stored: dict[str, Any]) -> bool:
    """Whether the functions are the same code, or else a respelling with the same answers."""
    ours = take(problem)
    if ours["code"] and stored["code"] and same(ours["code"], stored["code"]):
        return True
    return ours["answers"] is not None and ours["answers"] == stored["answers"]


def _own_actions(problem: Problem) -> Any:
    own = problem.actions
    if type(own) is Oracle:
        return own.function
    return None if is_built_in(own) else own


def _own_feedback(problem: Problem) -> Any:
    return problem.feedback._function if problem.feedback.kind == "function" else None


def _answers(problem: Problem, ask: Callable[..., Any]) -> list[Any] | None:
    rng, found = np.random.RandomState(0), []  # the one generator whose stream NumPy has frozen
    for question in range(_QUESTIONS):
        try:
            found.append(ask(problem, rng, question).tolist())
        except Exception:  # a made-up question can break a function in any way
            found.append(None)
    return found if any(answer is not None for answer in found) else None


def _ask_oracle(problem: Problem, rng: np.random.RandomState, question: int) -> Any:
    size = len(problem.labels)
    scores = (rng.rand(size) - (question % 3 == 2) / 2) * (1, 1, 5, 100)[question % 4]
    mask = rng.permutation(size) >= (size + 3) // 4
    constraints = Constraints({}, mask if question % 5 == 4 else None)
    return np.round(problem.solver.solve(scores, Stream.seeded(0), constraints), 5) + 0


def _ask_feedback(problem: Problem, rng: np.random.RandomState, question: int) -> Any:
    support, solver, size = problem.feedback.support, problem.solver, len(problem.labels)
    chosen = np.roll(np.arange(size), question)[: rng.randint(solver.width) + 1]
    choice = (
        np.bincount(chosen, minlength=size).astype(float) if solver.structure.points else chosen
    )
    outcomes = (rng.rand(len(support.low)) - (question % 3 == 2) / 2) * (1, 1, 5, 100)[question % 4]
    outcomes = np.where(support.whole, outcomes.round(), outcomes)
    return problem.feedback.see(choice, outcomes.clip(support.low, support.high))[0]
