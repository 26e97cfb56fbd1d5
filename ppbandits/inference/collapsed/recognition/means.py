"""Write each entry's mean as known coefficients times features, which read θ but no context."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort

from ppbandits.inference.collapsed.recognition.hyperparameters import placeholder, size_of
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.jit import VectorFunction
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.tables import per_entry
from ppbandits.model.density.design import Design, features_of, is_affine
from ppbandits.model.functions import Variable, flatten, parameters
from ppbandits.model.spec import ModelSpec, substitute

MAX_FEATURES = 200_000


class Means:
    """`features` are expressions in θ, laid out as `collapsed.rows.Reader` reads them."""

    def __init__(self, spec: ModelSpec, latent: Sequence[Variable]) -> None:
        self._spec, theta = spec, spec.theta.variables
        means = [per_entry(spec, v, parameters(v)[0]) for v in spec.outcomes.variables]
        self._mean = flatten(means)
        self._multipliers: list[Variable] = []
        if Forms(spec.inputs.variables, theta).constant(self._mean):
            self._plain = self._behind_tables()
        else:
            self._plain = features_of([self._mean], theta, spec.inputs.variables)
            if not is_affine(self._mean, self._plain):
                self._set_multipliers_apart(latent)
        self._symbols = {v: placeholder(spec, v) for v in (*self._plain, *self._multipliers)}
        self.multipliers = sum(size_of(self._symbols[v]) for v in self._multipliers)
        self.features = flatten(self._plain or means)
        sizes = [size_of(self._symbols[v]) for v in self._plain] or [spec.outcomes.size]
        self.size = (sum(sizes) + 1) * (self.multipliers + 1) - 1
        if self.size > MAX_FEATURES:
            raise NotConjugate(f"the mean has {self.size:,} terms; the limit is {MAX_FEATURES:,}")
        owners = np.repeat(np.arange(len(sizes) + 1), [*sizes, 1])
        self.owners = np.concatenate([owners[:-1], np.tile(owners, self.multipliers)])
        if self.multipliers:
            products = pt.outer(flatten(self._multipliers), flatten([self.features, 1.0]))
            self.features = flatten([self.features, products])

    def _behind_tables(self) -> list[Variable]:
        """Return the weights of a regression on fixed tables, if fewer than the entries."""
        spec = self._spec
        by_theta = Forms(spec.theta.variables)
        tables = [
            part
            for node in toposort([self._mean], blockers=spec.theta.variables)
            for part in node.inputs
            if not by_theta.constant(node.outputs[0])
            and by_theta.constant(part)
            and getattr(part, "broadcastable", ()).count(False) > 1
        ]
        found = features_of([self._mean], spec.theta.variables, tables)
        few = 2 * sum(math.prod(spec.shape_of(v)) for v in found) < spec.outcomes.size
        return found if tables and few and is_affine(self._mean, found) else []

    def _set_multipliers_apart(self, latent: Sequence[Variable]) -> None:
        """Allow `scale * z[group]`, where the context comes between two unknowns."""
        by_latent = Forms(latent, self._spec.theta.variables)
        self._multipliers = [v for v in self._plain if by_latent.constant(v)]
        self._plain = [v for v in self._plain if v not in self._multipliers]
        for own, others in itertools.permutations([self._multipliers, self._plain]):
            form = Forms(own, others)(self._mean)
            real = all(v.dtype.startswith("float") for v in own)
            if not (own and real and form.within(Reach.AFFINE)):
                cause = Forms([*own, *others])(self._mean).cause
                raise NotConjugate(f"the mean joins the context with unknowns through {cause}")

    def compile(self) -> VectorFunction:
        """Return the design, or a function with no address if each mean is a feature."""
        if not self._plain:
            return VectorFunction(0, 0)
        spec = self._spec
        symbols = self._symbols | {v: placeholder(spec, v) for v in spec.inputs.variables}
        plain = [symbols[v] for v in self._plain]
        covariates = [symbols[v] for v in (*spec.inputs.variables, *self._multipliers)]
        means, batch = substitute([self._mean], symbols), (spec.outcomes.size,)
        return Design(means, plain, spec.theta.variables, covariates, batch).function
