"""What a model's graph proves about its rewards, for the regret bounds."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from ppbandits.core.arrays import Floats
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import Standardised, linear_part, unit_vectors
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.functions import Variable, flatten, interpret, parameters
from ppbandits.model.mean.expectation import expectation
from ppbandits.model.spec import ModelSpec, substitute
from ppbandits.model.support import bounds

MAX_LOADINGS = 20_000_000  # 160 MB


def _at(spec: ModelSpec, expression: Variable, values: dict[Variable, Any]) -> Floats:
    constants = {v: pt.as_tensor(np.asarray(x, dtype=v.dtype)) for v, x in values.items()}
    found = evaluate(spec, substitute([expression], constants)[0])
    return np.ravel(found).astype(float)


def same_mean(spec: ModelSpec, first: Variable, second: Variable) -> bool:
    """Whether two variables provably have the same mean, under every θ and every action."""
    if spec.shape_of(first) != spec.shape_of(second):
        return False
    means = [expectation(spec, first), expectation(spec, second)]
    *arguments, bound = spec.bind(means)
    if equal_computations(*([mean] for mean in rewrite_graph(bound, clone=True))):
        return True
    theta, inputs = spec.theta.variables, spec.inputs.variables
    forms = Forms(theta, inputs), Forms(inputs, theta)
    if not all(form(mean).within(Reach.AFFINE) for form in forms for mean in means):
        return False
    # Polynomials that agree at a random point agree everywhere.
    rng = np.random.default_rng(0)
    point = [1.0 * rng.integers(2, 100, part.size) for part in (spec.theta, spec.inputs)]
    ours, theirs = np.split(interpret(arguments, flatten(bound))(*point), 2)
    return np.allclose(ours, theirs, rtol=1e-9, atol=0)


def total(spec: ModelSpec, score: str) -> Variable:
    """Return the action times the scores, in the shape of the model's only outcome."""
    (outcome,) = spec.outcomes.variables
    return (spec.model["action"] @ spec.model[score]).reshape(spec.shape_of(outcome))


def slopes(spec: ModelSpec, payoff: Variable) -> Floats | None:
    """Return `s` if the payoff is `s * outcome + constant`, entry by entry."""
    outcome, *others = spec.outcomes.variables
    shape = spec.shape_of(outcome)
    unknown = [*spec.theta.variables, *spec.shocks.variables, *spec.inputs.variables]
    if others or spec.shape_of(payoff) != shape:
        return None
    if payoff is outcome:
        return np.ones(spec.outcomes.size)
    if not Forms([outcome], unknown)(payoff).within(Reach.SHIFTED):
        return None
    if not Forms(unknown, [outcome]).constant(payoff):
        return None
    marks = np.arange(2.0, spec.outcomes.size + 2)
    points = (np.zeros(shape), np.ones(shape), marks.reshape(shape))
    zero, one, marked = (_at(spec, payoff, {outcome: point}) for point in points)
    return one - zero if np.allclose(marked - zero, (one - zero) * marks) else None


def listed_range(spec: ModelSpec, payoff: Variable, low: Floats, high: Floats) -> float:
    """Return the range of a function of one whole-number outcome alone, by trying each value."""
    outcome = spec.outcomes.variables[0]
    unknown = [*spec.theta.variables, *spec.shocks.variables, *spec.inputs.variables]
    few = spec.outcomes.size == 1 and high[0] - low[0] <= 256
    if (
        not few
        or outcome.dtype.startswith("float")
        or not Forms(unknown, [outcome]).constant(payoff)
    ):
        return np.inf
    shape = spec.shape_of(outcome)
    values = np.arange(low[0], high[0] + 1)
    return float(np.ptp([_at(spec, payoff, {outcome: np.full(shape, v)}) for v in values]))


def bounded_mean_and_noise(spec: ModelSpec) -> tuple[float, Floats] | None:
    """Return the range of a Normal outcome's means and its noise, if both are known."""
    outcome, *others = spec.outcomes.variables
    if others or spec.shocks.size or type(outcome.owner.op) is not NormalRV:
        return None
    mean, noise = parameters(outcome)
    parents = spec.parents([mean])
    selected = Forms(parents, spec.inputs.variables)(mean).within(Reach.SELECTED)
    if not (parents and selected and is_fixed(spec, noise)):
        return None
    ends = [bounds(spec, parent) for parent in parents]
    span = max(np.max(high) - np.min(low) for low, high in ends)
    return span, np.broadcast_to(evaluate(spec, noise), spec.shape_of(outcome)).ravel()


def loadings(spec: ModelSpec, payoff: Variable, actions: Floats | None = None) -> Floats | None:
    """Write a payoff as an affine function of standard normals, if the whole model is Gaussian.

    Return its coefficients as `(normal, entry)`, or for a scalar as `(normal, action)`.
    """
    variables = [*spec.theta.variables, *spec.shocks.variables, *spec.outcomes.variables]
    normals = sum(int(np.prod(spec.shapes[variable.name])) for variable in variables)
    if not spec.prior_is_forward or normals**2 > MAX_LOADINGS:
        return None
    forms = Forms(variables)
    for variable in variables:
        if type(variable.owner.op) not in (NormalRV, MvNormalRV):
            return None
        mean, spread = parameters(variable)
        if not (forms(mean).within(Reach.AFFINE) and is_fixed(spec, spread)):
            return None
    if not forms(payoff).within(Reach.AFFINE):
        return None
    standard = Standardised(spec, variables)
    expression = standard(payoff).ravel()
    size = int(np.prod(spec.shape_of(payoff)))
    parts = [
        pt.broadcast_to(
            linear_part(expression, standard.noises, noise)(unit_vectors(noise)),
            (int(np.prod(noise.type.shape)), size),
        )
        for noise in standard.noises
    ]
    matrix = pt.concatenate(parts)
    if actions is None:
        return evaluate(spec, matrix) if is_fixed(spec, matrix) else None
    if spec.inputs.names != ("action",):
        return None
    (data,) = spec.inputs.variables
    if not Forms([data], standard.noises)(expression).within(Reach.AFFINE):
        return None
    return np.column_stack([_at(spec, matrix, {data: action}) for action in actions])
