"""Tell one experiment from another, for `resume` and `replay`."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppbandits import policies
from ppbandits.actions.components import stable_text
from ppbandits.actions.gate import is_built_in
from ppbandits.io import fingerprint
from ppbandits.io.fingerprint import functions
from ppbandits.io.fingerprint.contents import Digester, describe, same
from ppbandits.problem.inputs import Context, context_dict
from ppbandits.problem.problem import Problem
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.truth import ModelTruth


def take(experiment: Experiment) -> dict[str, Any]:
    """Return all that decides the runs, in a form that JSON can hold."""
    prints = {
        role: fingerprint.take(problem, first_context(experiment, problem).inputs[None])
        for role, problem in problems(experiment).items()
    }
    packed = {role: _pack(taken) for role, taken in prints.items()}
    return {"code": _code(experiment), "settings": _settings(experiment), "problems": packed}


def differences(experiment: Experiment, stored: Mapping[str, Any]) -> list[str]:
    """Name the parts that differ from what `take` returned, or that cannot be shown not to."""
    found, prints = [], stored["problems"]
    for name, ours in _code(experiment).items():
        theirs = stored["code"].get(name, ours)
        if held := ours.get("incomparable") or theirs.get("incomparable"):
            found.append(f"{name} (or may: it holds a {held}, which cannot be compared)")
        elif not same(ours, theirs):
            found.append(name)
    for role, problem in problems(experiment).items():
        if why := fingerprint.difference(problem, _unpack(prints.get(role, prints["problem"]))):
            found.append(f"{role} ({why})")
    settings = _settings(experiment)
    return found + [key for key, value in settings.items() if stored["settings"].get(key) != value]


def brief(experiment: Experiment) -> dict[str, str]:
    """Return what a result keeps, so that `replay` knows a truth that plays out alike by chance."""
    found = {role: fingerprint.brief(problem) for role, problem in problems(experiment).items()}
    table = {name: rows[: experiment.horizon] for name, rows in experiment.context_table.items()}
    return found | {"true values": _true_values(experiment), "contexts": _of_values(table)}


def problems(experiment: Experiment) -> dict[str, Problem]:
    truth, problem = experiment.truth, experiment.problem
    other = isinstance(truth, ModelTruth) and truth.real is not problem
    return {"problem": problem} | ({"truth": truth.real} if other else {})  # type: ignore[union-attr]


def first_context(experiment: Experiment, problem: Problem) -> Context:
    inputs, context = problem.inputs, experiment.measured_context
    if not problem.solver.structure.reads_any_context:
        context = {name: value for name, value in context.items() if name in inputs.names}
    return inputs.read(context)


def known_objects(experiment: Experiment) -> dict[int, str]:
    """A policy may refer to the problem, which is compared by what it computes."""
    return {id(problem): role for role, problem in problems(experiment).items()}


def of_rounds(experiment: Experiment, run: int) -> str:
    """Digest the contexts and open components that one run meets."""
    if experiment.contexts is None and experiment.available is None:
        return ""
    digest, rounds = hashlib.sha256(), experiment.rounds_of(run)
    for _, (context, labels) in zip(range(experiment.horizon), rounds, strict=False):
        digest.update(_of_values(context_dict(context)).encode())
        digest.update(b"all" if labels is None else _of_labels(labels))
    return digest.hexdigest()


def _of_labels(labels: Iterable[Any]) -> bytes:
    return json.dumps(sorted(map(stable_text, labels))).encode()


def _of_values(named: Mapping[str, Any]) -> str:
    """Digest values, whether numbers come as lists or as arrays of any type."""
    plain = dict(named)
    for name, value in plain.items():
        if isinstance(value, list | tuple | int | float | np.ndarray | np.number):
            with contextlib.suppress(ValueError):  # ragged
                # A list of Series has labels, which an array would lose.
                labelled = isinstance(value, list | tuple) and any(map(_has_labels, value))
                if not labelled and (array := np.asarray(value)).dtype.kind in "biuf":
                    plain[name] = array.astype("<f8")
    return Digester({}, lenient=True)(plain)


def _has_labels(value: Any) -> bool:
    return hasattr(value, "items") or hasattr(value, "coords")


def _true_values(experiment: Experiment) -> str:
    truth = experiment.truth
    if not isinstance(truth, ModelTruth):
        return _of_values({"table": truth.outcomes[: experiment.horizon]})
    theta = {} if truth.theta is None else truth.real.spec.theta.unpack(truth.theta)
    return _of_values(theta | dict(truth.fixed))


def _code(experiment: Experiment) -> dict[str, Any]:
    found = {
        f"policy {name}": describe(policy, known_objects(experiment))
        for name, policy in experiment.policies.items()
        if not is_built_in(policy)
    }
    for role, problem in problems(experiment).items():
        if own := functions.code(problem):
            found[f"{role}'s oracle or feedback function"] = own
    return found


def _settings(experiment: Experiment) -> dict[str, Any]:
    reals = problems(experiment).values()
    return experiment.plain_settings | {
        "policies": {
            name: policies.to_text(policy) if is_built_in(policy) else None
            for name, policy in experiment.policies.items()
        },
        "truth": [len(reals), _true_values(experiment)],
        "realised reward": [problem.objective.payoff.is_realised for problem in reals],
        "oracle or feedback function": list(map(functions.answers, reals)),
        "contexts": _of_values(experiment.measured_context),
    }


def _pack(taken: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: part
        if isinstance(part, str)
        else [part.dtype.name, part.shape, part.ravel().tolist()]
        for name, part in taken.items()
    }


def _unpack(packed: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: part if isinstance(part, str) else np.array(part[2], part[0]).reshape(part[1])
        for name, part in packed.items()
    }
