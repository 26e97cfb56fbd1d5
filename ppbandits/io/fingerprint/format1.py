"""Compare a problem with what format 1 kept of one. It knew only the components' labels."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppbandits.io.fingerprint.contents import sha256
from ppbandits.io.fingerprint.probes import even_outcomes
from ppbandits.io.fingerprint.problem import OTHER_VALUES, densities, quietly
from ppbandits.problem.problem import Problem

_QUADRATURE = 1e-3


def difference(problem: Problem, stored: Mapping[str, Any], *, all_means: bool) -> str | None:
    """Format 1 could have a nonlinear payoff's mean far off; `all_means` compares it even so."""
    ours, theirs = json.loads(_outline(problem)), json.loads(stored["outline"])
    for aspect in ours:
        if ours[aspect] != theirs[aspect]:
            return f"it has other {aspect}"
    payoffs = [payoff for payoff in problem.objective.given if payoff]
    thetas, inputs, values = (np.array(stored[key], float) for key in ("theta", "inputs", "values"))
    for theta, own, expected in zip(thetas, inputs, np.split(values, len(thetas)), strict=True):
        with quietly():
            parts = [
                (densities(problem)(theta, own, even_outcomes(problem, shift)).copy(), 1e-7)
                for shift in (0, 1)
            ]
            for payoff in payoffs:
                tolerance = _QUADRATURE if all_means or payoff.is_affine_in_outcomes else np.inf
                exact = payoff.mean_is_affine and payoff.is_affine_in_outcomes
                parts.append((payoff.mean.at(theta, own), 1e-7 if exact else tolerance))
        if sum(len(found) for found, _ in parts) != len(expected):
            return OTHER_VALUES
        for found, tolerance in parts:
            old, expected = np.split(expected, [len(found)])
            if tolerance < np.inf and not np.allclose(
                found, old, tolerance, tolerance / 100, equal_nan=True
            ):
                return OTHER_VALUES
    return None


def _outline(problem: Problem) -> str:
    spec, objective = problem.spec, problem.objective
    layouts = spec.theta, spec.inputs, spec.outcomes, spec.shocks
    return json.dumps(
        {
            "components": sha256("\0".join(map(str, problem.labels))),
            "variables": [list(layout.shapes.items()) for layout in layouts],
            "actions": [sha256(problem.solver.identity()), problem.solver.minimize],
            "feedback": problem.feedback.kind,
            "scores or rewards": [p and p.name for p in objective.given],
        }
    )
