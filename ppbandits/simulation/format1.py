"""Compare an experiment with what format 1 kept of one."""

import contextlib
import hashlib
import inspect
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppbandits import policies
from ppbandits.actions.gate import is_built_in
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats
from ppbandits.io.fingerprint.format1 import difference
from ppbandits.jit import Stream
from ppbandits.problem.inputs import Context
from ppbandits.problem.problem import Problem
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.identity import first_context, problems
from ppbandits.simulation.truth import ModelTruth


def differences(experiment: Experiment, stored: Mapping[str, Any]) -> list[str]:
    settings, prints = _settings(experiment), stored["problems"]
    found = [
        role
        for role, problem in ({"truth": experiment.problem} | problems(experiment)).items()
        if difference(problem, prints[role], all_means=True)  # the kept regret rests on them
    ]
    if not found:
        settings |= _own_code(experiment, np.array(prints["problem"]["theta"]))
    return found + [k for k, value in settings.items() if stored["settings"].get(k, value) != value]


def _own_code(experiment: Experiment, thetas: Floats) -> dict[str, str]:
    """Know the user's oracle and feedback rule by their answers, and policies by their source."""
    problem, found = experiment.problem, {}
    if problem.solver.structure.kind is Kind.BLACK_BOX or problem.feedback.kind == "function":
        first, second = (
            _answers(problem, thetas, first_context(experiment, problem)) for _ in range(2)
        )
        if first == second:  # a function with randomness of its own cannot be known
            found["oracle or feedback function"] = _digest(first)
    for name, policy in experiment.policies.items():
        if not is_built_in(policy):
            with contextlib.suppress(OSError, TypeError):  # typed at a prompt, it has no source
                found[f"policy {name}"] = _digest(inspect.getsource(type(policy)))
    return found


def _answers(problem: Problem, thetas: Floats, context: Context) -> list[Any]:
    stream, support, answers = Stream.seeded(0), problem.feedback.support, []
    for theta in thetas:
        _, choice = problem.objective.best(theta, stream, context)
        answers.append(choice.tolist())
        if problem.feedback.kind == "function":
            outcomes = stream.generator.integers(2, size=len(support.low))
            indices, _ = problem.feedback.see(choice, outcomes.clip(support.low, support.high))
            answers.append(indices.tolist())
    return answers


def _settings(experiment: Experiment) -> dict[str, Any]:
    truth = experiment.truth
    # A function is known by what it returns.
    sampled = callable(experiment.contexts) or experiment.available is not None
    count = (
        min(experiment.horizon, 1000)
        if sampled or experiment.contexts is None
        else experiment.horizon
    )
    rounds = list(itertools.islice(experiment.rounds(experiment.generator(1)), count))
    return experiment.plain_settings | {
        "policies": {
            name: policies.to_text(policy) for name, policy in experiment.policies.items()
        },
        "truth": _digest(
            [truth.theta, truth.fixed] if isinstance(truth, ModelTruth) else truth.outcomes
        ),
        "contexts": _digest([context for context, _ in rounds]),
        "available": _digest(
            [None if labels is None else sorted(map(str, labels)) for _, labels in rounds]
        ),
    }


def _digest(value: Any) -> str:
    text = json.dumps(
        value,
        sort_keys=True,
        default=lambda part: np.asarray(part).tolist() if hasattr(part, "__array__") else str(part),
    )
    return hashlib.sha256(text.encode()).hexdigest()
