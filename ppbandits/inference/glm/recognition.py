"""Recognise a generalised linear model with a Gaussian prior, whatever its family and spelling."""

import math

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import VectorFunction
from ppbandits.model.analysis.gaussians import Standardised, is_gaussian, unnamed_draws
from ppbandits.model.analysis.indices import IndexCheck
from ppbandits.model.analysis.modes import roughness
from ppbandits.model.density.design import is_affine, split
from ppbandits.model.density.predictors import NotLinear, Predictors
from ppbandits.model.functions import compile_vector, flatten
from ppbandits.model.spec import ModelSpec, substitute

_MAX_PROBES = 50_000
_MAX_PROBED_NUMBERS = 200_000_000  # about a second's work


class GLM:
    """θ is a function of standard normals, and each row reads one affine function of them.

    Raises `NotLinear` otherwise. Without a context, rows have exact summaries, so that is refused.
    """

    def __init__(self, spec: ModelSpec) -> None:
        variables, outcomes = spec.theta.variables, spec.outcomes.variables
        gaussian = all(map(is_gaussian, variables)) and spec.prior_is_forward
        if not (gaussian and len(outcomes) == 1 and spec.reads_inputs) or roughness(spec):
            raise NotLinear
        self.spec, self.predictors = spec, Predictors(spec, outcomes[0])
        self.term, standard = self.predictors.term, Standardised(spec, variables)
        self._noises, self._theta = standard.noises, [standard.values[v] for v in variables]
        values = {symbol: standard.values[v] for v, symbol in self.predictors.unknowns.items()}
        self._linear = substitute(self.predictors.predictors, values)
        if (
            self.predictors.count > 1
            or unnamed_draws(spec, self._theta)
            or not is_affine(self._linear[0], self._noises)
        ):
            raise NotLinear
        self.indices = math.prod(self.term.batch)
        self.size = sum(math.prod(noise.type.shape) for noise in self._noises)
        self._ranges = self._index_ranges()
        self._contexts = int(self._ranges.max(initial=2))
        probes = self.indices * self._contexts
        if probes > _MAX_PROBES or probes * self.size > _MAX_PROBED_NUMBERS:
            raise NotLinear
        self.design = self.predictors.design(self._linear, self._noises)

    def compile_theta(self) -> VectorFunction:
        point = pt.dvector("standard normals")
        theta = substitute(self._theta, split(point, self._noises))
        return compile_vector(point, pt.dvector(), flatten(theta), self.spec.theta.size)

    def probes(self) -> tuple[Ints, Floats]:
        """Return indices of the outcome, and contexts, that show which weights are read together.

        They only guide the order of the weights, so a poor guess costs time and not correctness.
        """
        rng, count = np.random.default_rng(0), self.indices * self._contexts
        indices, turns = np.divmod(np.arange(count), self._contexts)
        shifts = rng.integers(2**31, size=(self.indices, len(self._ranges)))[indices]
        whole = (turns[:, None] + shifts) % np.maximum(self._ranges, 1)
        inputs = np.where(self._ranges > 0, whole, rng.uniform(0.5, 1, whole.shape))
        return indices, np.ascontiguousarray(inputs[:, self.term.input_places])

    def _index_ranges(self) -> Ints:
        """Return how many values each whole-number input can take, and 0 for the others."""
        spec, check = self.spec, IndexCheck(self.spec)
        ranges = np.zeros(spec.inputs.size, np.int64)
        for name, place in spec.inputs.slices.items():
            if name in check.names:
                inputs, low, high = spec.example_inputs.copy(), 1, _MAX_PROBES + 2
                while high - low > 1:
                    middle = (low + high) // 2
                    inputs[place] = middle - 1
                    low, high = (low, middle) if check.problem_with(inputs) else (middle, high)
                ranges[place] = low
            elif not spec.inputs.dtypes[name].startswith("float"):
                ranges[place] = 2
        return ranges
