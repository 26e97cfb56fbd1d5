"""What a model's graph proves about its rewards, for the regret bounds."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from ppbandits.arrays import Floats
from ppbandits.graph.expectation import expectation
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import Variable, flatten, interpret, parameters
from ppbandits.graph.gaussians import Standardised, linear_part, unit_vectors
from ppbandits.graph.support import bounds
from ppbandits.graph.tables import evaluate, is_fixed
from ppbandits.graph.world import World, substitute

MAX_GAUSSIAN_CELLS = 20_000_000


def _at(world: World, expression: Variable, values: dict[Variable, Any]) -> Floats:
    constants = {v: pt.as_tensor(np.asarray(x, dtype=v.dtype)) for v, x in values.items()}
    found = evaluate(world, substitute([expression], constants)[0])
    return np.ravel(found).astype(float)


def same_mean(world: World, first: Variable, second: Variable) -> bool:
    """Whether two variables provably have the same mean, under every θ and every action."""
    if world.shape_of(first) != world.shape_of(second):
        return False
    means = [expectation(world, first), expectation(world, second)]
    *arguments, bound = world.bind(means)
    if equal_computations(*([mean] for mean in rewrite_graph(bound, clone=True))):
        return True
    theta, inputs = world.theta.variables, world.inputs.variables
    forms = Forms(theta, inputs), Forms(inputs, theta)
    if not all(form(mean).within(Reach.AFFINE) for form in forms for mean in means):
        return False
    # Polynomials that agree at a random point agree everywhere.
    rng = np.random.default_rng(0)
    point = [1.0 * rng.integers(2, 100, part.size) for part in (world.theta, world.inputs)]
    ours, theirs = np.split(interpret(arguments, flatten(bound))(*point), 2)
    return np.allclose(ours, theirs, rtol=1e-9, atol=0)


def total(world: World, score: str) -> Variable:
    """Return the action times the scores, in the shape of the world's only outcome."""
    (outcome,) = world.outcomes.variables
    return (world.model["action"] @ world.model[score]).reshape(world.shape_of(outcome))


def slopes(world: World, payoff: Variable) -> Floats | None:
    """Return `s` if the payoff is `s * outcome + constant`, entry by entry."""
    outcome, *others = world.outcomes.variables
    shape = world.shape_of(outcome)
    unknown = [*world.theta.variables, *world.shocks.variables, *world.inputs.variables]
    if others or world.shape_of(payoff) != shape:
        return None
    if payoff is outcome:
        return np.ones(world.outcomes.size)
    if not Forms([outcome], unknown)(payoff).within(Reach.SHIFTED):
        return None
    if not Forms(unknown, [outcome]).constant(payoff):
        return None
    marks = np.arange(2.0, world.outcomes.size + 2)
    points = (np.zeros(shape), np.ones(shape), marks.reshape(shape))
    zero, one, marked = (_at(world, payoff, {outcome: point}) for point in points)
    return one - zero if np.allclose(marked - zero, (one - zero) * marks) else None


def listed_range(world: World, payoff: Variable, low: Floats, high: Floats) -> float:
    """Return the range of a function of one whole-number outcome alone, by trying each value."""
    outcome = world.outcomes.variables[0]
    unknown = [*world.theta.variables, *world.shocks.variables, *world.inputs.variables]
    few = world.outcomes.size == 1 and high[0] - low[0] <= 256
    if (
        not few
        or outcome.dtype.startswith("float")
        or not Forms(unknown, [outcome]).constant(payoff)
    ):
        return np.inf
    shape = world.shape_of(outcome)
    values = np.arange(low[0], high[0] + 1)
    return float(np.ptp([_at(world, payoff, {outcome: np.full(shape, v)}) for v in values]))


def bounded_mean_and_noise(world: World) -> tuple[float, Floats] | None:
    """Return the range of a Normal outcome's means and its noise, if both are known."""
    outcome, *others = world.outcomes.variables
    if others or world.shocks.size or type(outcome.owner.op) is not NormalRV:
        return None
    mean, noise = parameters(outcome)
    parents = world.parents([mean])
    selected = Forms(parents, world.inputs.variables)(mean).within(Reach.SELECTED)
    if not (parents and selected and is_fixed(world, noise)):
        return None
    ends = [bounds(world, parent) for parent in parents]
    span = max(np.max(high) - np.min(low) for low, high in ends)
    return span, np.broadcast_to(evaluate(world, noise), world.shape_of(outcome)).ravel()


def loadings(world: World, payoff: Variable, actions: Floats | None = None) -> Floats | None:
    """Write a payoff as an affine function of standard normals, if the whole world is Gaussian.

    Return its coefficients as `(normal, entry)`, or for a scalar as `(normal, action)`.
    """
    variables = [*world.theta.variables, *world.shocks.variables, *world.outcomes.variables]
    normals = sum(int(np.prod(world.shapes[variable.name])) for variable in variables)
    if not world.prior_is_forward or normals**2 > MAX_GAUSSIAN_CELLS:
        return None
    forms = Forms(variables)
    for variable in variables:
        if type(variable.owner.op) not in (NormalRV, MvNormalRV):
            return None
        mean, spread = parameters(variable)
        if not (forms(mean).within(Reach.AFFINE) and is_fixed(world, spread)):
            return None
    if not forms(payoff).within(Reach.AFFINE):
        return None
    standard = Standardised(world, variables)
    expression = standard(payoff).ravel()
    size = int(np.prod(world.shape_of(payoff)))
    parts = [
        pt.broadcast_to(
            linear_part(expression, standard.noises, noise)(unit_vectors(noise)),
            (int(np.prod(noise.type.shape)), size),
        )
        for noise in standard.noises
    ]
    matrix = pt.concatenate(parts)
    if actions is None:
        return evaluate(world, matrix) if is_fixed(world, matrix) else None
    if world.inputs.names != ("action",):
        return None
    (data,) = world.inputs.variables
    if not Forms([data], standard.noises)(expression).within(Reach.AFFINE):
        return None
    return np.column_stack([_at(world, matrix, {data: action}) for action in actions])
