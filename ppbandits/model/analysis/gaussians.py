"""Write Gaussian variables as affine functions of independent standard normals."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.gradient import pushforward
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import LogNormalRV, MvNormalRV, NormalRV

from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.functions import Variable, is_random, parameters
from ppbandits.model.spec import ModelSpec, substitute

NORMAL_OPS = (NormalRV, LogNormalRV, MvNormalRV)
_BUILT_FROM_NORMALS = (RandomWalkRV, ZeroSumNormalRV)


def is_gaussian(variable: Variable) -> bool:
    """Whether `variable`, or for a LogNormal its log, can be Gaussian given its parameters."""
    return type(variable.owner.op) in NORMAL_OPS + _BUILT_FROM_NORMALS


def is_lognormal(variable: Variable) -> bool:
    return type(variable.owner.op) is LogNormalRV


def forward_graph(variable: Variable) -> Variable:
    """Return the expression in simpler draws by which PyMC draws a composite distribution."""
    return inline_ofg_node(variable.owner)[variable.index]


def unnamed_draws(spec: ModelSpec, expressions: Sequence[Variable]) -> list[Variable]:
    """Return the draws inside `expressions` that are not variables of the model."""
    named = set(spec.model.basic_RVs)
    reached = ancestors(expressions, blockers=named)
    return [v for v in reached if is_random(v) and v not in named and hasattr(v, "dtype")]


class Standardised:
    """Gaussian variables, parents first, as expressions in placeholders for standard normals.

    Attributes
    ----------
    values
        Each variable's expression. A LogNormal's ends in exp().
    spreads
        For each placeholder, the sd that scales it, or the covariance for an MvNormal.
    """

    def __init__(self, spec: ModelSpec, variables: Sequence[Variable]) -> None:
        self._spec = spec
        self.values: dict[Variable, Variable] = {}
        self.spreads: dict[Variable, Variable] = {}
        self.joint: set[Variable] = set()
        for variable in variables:
            self.values[variable] = self._standardise(variable)

    @property
    def noises(self) -> list[Variable]:
        return list(self.spreads)

    def __call__(self, expression: Variable) -> Variable:
        return substitute([expression], self.values)[0]

    def _standardise(self, variable: Variable) -> Variable:
        op = type(variable.owner.op)
        if op in _BUILT_FROM_NORMALS:
            inner = forward_graph(variable)
            draws = unnamed_draws(self._spec, [inner])
            parts = {draw: self._standardise(draw) for draw in draws if is_gaussian(draw)}
            return substitute([inner], self.values | parts)[0]
        mean, spread = map(self, parameters(variable))
        noise = pt.tensor(shape=self._spec.shape_of(variable), dtype="float64")
        self.spreads[noise] = spread
        if op is MvNormalRV:
            self.joint.add(noise)
            return mean + (_root(spread) @ noise[..., None])[..., 0]
        return pt.exp(mean + spread * noise) if op is LogNormalRV else mean + spread * noise


def _root(covariance: Variable) -> Variable:
    """A square root that exists also where Cholesky fails, as on a nearly singular GP prior."""
    identity = pt.eye(covariance.shape[-1])
    scales = pt.sqrt((covariance * identity).sum(-1))
    # Going through the correlations keeps small variances accurate beside large ones.
    values, vectors = pt.linalg.eigh(covariance / (scales[..., None] * scales[..., None, :]))
    rounding = pt.switch(values > -1e-8, 0.0, np.nan)
    # The symmetric root, since eigenvectors alone can change completely with a rounding error.
    halves = vectors * pt.sqrt(pt.maximum(values, rounding))[..., None, :]
    return scales[..., None] * (halves @ vectors.mT)


def linear_part(expression: Variable, noises: Sequence[Variable], noise: Variable) -> Callable:
    """Return the map from stacked values of `noise` to what each adds to an affine expression."""
    tangent = noise.type()
    change = pushforward(expression, noise, tangent, disconnected_outputs="ignore")
    (change,) = substitute([change], {other: pt.zeros(other.type.shape) for other in noises})
    return lambda stacked: vectorize_graph(change, {tangent: pt.as_tensor(stacked)})


def unit_vectors(noise: Variable) -> Variable:
    size = int(np.prod(noise.type.shape))
    return pt.eye(size).reshape((size, *noise.type.shape))


def moments(expression: Variable, noises: Sequence[Variable]) -> tuple[Variable, Variable]:
    """Return the mean and variance of each entry of an expression that is affine in `noises`."""
    (mean,) = substitute([expression], {noise: pt.zeros(noise.type.shape) for noise in noises})
    variance = pt.zeros((), dtype="float64")
    for noise in noises:
        reach = Forms([noise])(expression).reach
        if reach != Reach.CONSTANT:
            # Where each entry reads one normal, one direction finds every coefficient.
            ones = pt.ones((1, *noise.type.shape))
            directions = ones if reach <= Reach.SHIFTED else unit_vectors(noise)
            variance += (linear_part(expression, noises, noise)(directions) ** 2).sum(0)
    return mean, variance
