"""Posteriors by dense algebra on PyMC's own density, and rows to condition on."""

import itertools

import numpy as np
import pytensor.tensor as pt
from scipy import stats

from ppbandits.core.rows import Rows
from ppbandits.jit import Stream
from ppbandits.model.analysis.gaussians import is_lognormal
from ppbandits.model.functions import flatten, interpret, parameters
from ppbandits.model.spec import substitute


def start(problem, seed=0):
    return problem.plan().start(Stream.seeded(seed))


def single_rows(indices, values, inputs=None, weights=None):
    count = len(indices)
    inputs = np.empty((count, 0)) if inputs is None else np.array(inputs, dtype=float)
    weights = np.ones(count) if weights is None else weights
    return Rows(np.arange(count + 1), np.array(indices), np.array(values, float), inputs, weights)


def random_rows(problem, context, count, rng):
    """Weighted rows with small whole outcomes, which share a few contexts."""
    spec = problem.marginalised
    contexts = np.array([spec.inputs.pack(context(rng) or {}) for _ in range(6)])
    indices, values = rng.integers(spec.outcomes.size, size=count), rng.integers(1, 6, size=count)
    return single_rows(indices, values, rng.choice(contexts, count), rng.uniform(0.2, 2, count))


def feed(engine, rows):
    for index, value, inputs, weight in zip(*rows[1:], strict=True):
        engine.draw()
        engine.update(np.array([index]), np.array([value]), inputs, weight, 0)


def _value_shape(spec, variable):
    transform = spec.model.rvs_to_transforms[variable]
    value = transform.forward(variable, *variable.owner.inputs) if transform else variable
    return spec.shape_of(value)


class DenseGaussian:
    """The log density is quadratic in the Gaussians' values, so differences give it exactly."""

    def __init__(self, spec, hyperparameters, rows):
        model, (outcome,) = spec.model, spec.outcomes.variables
        gaussians = [v for v in spec.theta.variables if v not in hyperparameters]
        symbols = [model.rvs_to_values[v] for v in (*hyperparameters, *gaussians)]
        self._shapes = [_value_shape(spec, v) for v in (*hyperparameters, *gaussians)]
        shaped = [pt.broadcast_to(p, spec.shapes[outcome.name]) for p in parameters(outcome)]
        theta, moments = (
            flatten(model.replace_rvs_by_values(part)) for part in (spec.theta.variables, shaped)
        )
        inputs = pt.dvector()
        self._theta = interpret(symbols, theta)
        self._prior = interpret(symbols, model.logp(spec.theta.variables))
        self._moments = interpret(
            [inputs, *symbols], substitute([moments], spec.inputs.symbolic(inputs))[0]
        )
        self._rows = rows._replace(values=np.log(rows.values)) if is_lognormal(outcome) else rows

    def _split(self, flat):
        parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes]))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=False)]

    def theta(self, point, gaussians):
        return self._theta(*self._split(np.r_[point, gaussians]))

    def _joint(self, point, gaussians):
        values, rows = self._split(np.r_[point, gaussians]), self._rows
        contexts, which = np.unique(rows.inputs, axis=0, return_inverse=True)
        moments = np.array([self._moments(inputs, *values).reshape(2, -1) for inputs in contexts])
        likelihood = stats.norm.logpdf(rows.values, *moments[which, :, rows.indices].T)
        return self._prior(*values) + rows.weights @ likelihood

    def given(self, point):
        """Return ψ's log density, and the Gaussians' mean and covariance."""
        units = np.eye(sum(np.prod(shape, dtype=int) for shape in self._shapes) - len(point))
        zero, ones = self._joint(point, 0 * units[0]), [self._joint(point, u) for u in units]
        precision = np.empty_like(units)
        for i, j in itertools.combinations_with_replacement(range(len(units)), 2):
            both = self._joint(point, units[i] + units[j])
            precision[i, j] = precision[j, i] = ones[i] + ones[j] - both - zero
        slope = ones - zero + precision.diagonal() / 2
        mean = np.linalg.solve(precision, slope)
        logdensity = zero + (slope @ mean - np.linalg.slogdet(precision)[1]) / 2
        return logdensity, mean, np.linalg.inv(precision)
