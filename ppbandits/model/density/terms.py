"""The likelihood of one outcome variable: from rows to factors, and on to log densities."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import MvStudentTRV, PrecisionMvNormalRV
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.model.analysis.links import linked_entries
from ppbandits.model.density.factors import UNSEEN, Factors, concatenate
from ppbandits.model.density.gather import Gather
from ppbandits.model.density.logp import given, log_density
from ppbandits.model.density.marginals import distance_and_volume
from ppbandits.model.functions import Variable, depends_on, parameters
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec

# Stands in for an outcome that was not seen, and that no seen entry reads.
_FILLER = 1.0


def stand_ins(layout: Layout) -> dict[Variable, Variable]:
    return {
        variable: pt.tensor(variable.name, shape=layout.shapes[variable.name], dtype=variable.dtype)
        for variable in layout.variables
    }


def ones(symbols: Mapping[Variable, Variable]) -> dict[Variable, Floats]:
    return {symbol: np.ones(symbol.type.shape, symbol.dtype) for symbol in symbols.values()}


def has_marginals(outcome: Variable) -> bool:
    return isinstance(outcome.owner.op, MvNormalRV | PrecisionMvNormalRV | MvStudentTRV)


class Term:
    """One outcome, with `theta` in place of the variables of θ."""

    def __init__(
        self, spec: ModelSpec, outcome: Variable, theta: Mapping[Variable, Variable]
    ) -> None:
        self.spec, self.name = spec, outcome.name
        self.place = spec.outcomes.slices[self.name]
        shape = spec.shapes[self.name]
        self.batch = shape[: len(shape) - outcome.owner.op.ndim_supp]
        self.width = math.prod(shape[len(self.batch) :])
        self.multivariate = outcome.owner.op.ndim_supp > 0
        self.has_marginals = has_marginals(outcome)
        read = spec.parents(outcome.owner.inputs)
        inputs = [data for data in spec.inputs.variables if depends_on([outcome], [data])]
        self.parents = [other for other in spec.outcomes.variables if other in read]
        self.covariates = Layout([*inputs, *self.parents], spec.shapes)
        self.input_places = spec.inputs.positions([data.name for data in inputs])
        self._parent_indices = spec.outcomes.positions([other.name for other in self.parents])
        self._is_alone = len(spec.outcomes.names) == 1
        self.symbols = stand_ins(self.covariates)
        self.distribution = given(outcome, {**theta, **self.symbols})
        self.value = pt.tensor(self.name, shape=shape, dtype="float64")

    @cached_property
    def logp(self) -> Variable:
        """The log density of `value`, shaped like the batch."""
        return log_density(self.distribution, self.value)

    @cached_property
    def nothing(self) -> Factors:
        """The factors of no rows."""
        none, inputs = np.empty(0, np.int64), np.empty((0, self.spec.inputs.size))
        return self.factors(Rows(np.zeros(1, np.int64), none, np.empty(0), inputs, np.empty(0)))[0]

    def gather(self, factors: Factors) -> Gather:
        stacks = {}
        for symbol in self.symbols.values():
            # Even a slice of all the columns would hide that they are contiguous.
            whole = len(self.symbols) == 1
            columns = (
                factors.covariates
                if whole
                else factors.covariates[:, self.covariates.slices[symbol.name]]
            )
            stack = columns.reshape((factors.covariates.shape[0], *symbol.type.shape))
            stacks[symbol] = stack.astype(symbol.dtype)
        return Gather(self.batch, stacks, factors.groups, self.batch_entries(factors))

    def batch_entries(self, factors: Factors) -> Variable:
        return factors.entries[:, 0] // self.width if self.multivariate else factors.entries[:, 0]

    def factor_logp(self, factors: Factors) -> Variable:
        """Return the normalised log density of each symbolic factor."""
        gather = self.gather(factors)
        if self.has_marginals:
            return self._marginal_logp(gather, factors)
        core = self.value.type.shape[len(self.batch) :]
        values = (
            factors.values.reshape((factors.values.shape[0], *core))
            if core
            else factors.values[:, 0]
        )
        logp = gather.density(self.logp, self.value, values)
        if self.distribution.dtype.startswith("int") and not core:
            return pt.switch(pt.eq(values, pt.floor(values)), logp, -np.inf)
        return pt.second(factors.weights, logp)

    def _marginal_logp(self, gather: Gather, factors: Factors) -> Variable:
        """A part of a Normal or Student-t vector has those entries' location and scale."""
        *degrees, mean, scale = parameters(self.distribution)
        if isinstance(self.distribution.owner.op, PrecisionMvNormalRV):
            scale = pt.linalg.inv(scale)
        seen = pt.neq(factors.entries, UNSEEN)
        places = pt.switch(seen, factors.entries % self.width, UNSEEN)

        def each(parameter: Variable, axes: int) -> Variable:
            return gather(pt.atleast_Nd(parameter, n=len(self.batch) + axes))

        means = each(pt.broadcast_to(mean, (*tuple(mean.shape)[:-1], self.width)), 1)
        if means.type.broadcastable[0]:
            means = means[0][places]
        else:
            means = means[pt.arange(means.shape[0])[:, None], places]
        distance, volume = distance_and_volume(each(scale, 2), places, factors.values - means)
        count = seen.sum(axis=-1)
        if not degrees:
            return -(distance + volume + count * math.log(2 * math.pi)) / 2
        nu = each(degrees[0], 0).astype("float64")
        constant = pt.gammaln((nu + count) / 2) - pt.gammaln(nu / 2)
        volume = volume + count * pt.log(nu * np.pi)
        return constant - (volume + (nu + count) * pt.log1p(distance / nu)) / 2

    def factors(self, rows: Rows, known: int = 0) -> tuple[Factors, Ints]:
        """Return this outcome's factors, and the row of each.

        The first `known` values serve only as covariates.
        """
        row_of = np.repeat(np.arange(len(rows.weights)), rows.starts[1:] - rows.starts[:-1])
        mine = (rows.indices >= self.place.start) & (rows.indices < self.place.stop)
        mine[:known] = False
        owners, entries = row_of[mine], rows.indices[mine] - self.place.start
        covariates = rows.inputs[:, self.input_places]
        if self.parents:
            covariates = np.hstack([covariates, self._parent_values(rows, row_of, owners, entries)])
        if self.multivariate:
            owners, entries, values = self._vectors(owners, entries, rows.values[mine])
        else:
            entries, values = entries[:, None], rows.values[mine, None]
        return Factors(covariates, owners, entries, values, rows.weights[owners]), owners

    def factors_of_row(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> Factors:
        """Return what one row adds, if its first `known` entries were added before."""
        if not (known or self.multivariate or self.parents):
            if not self._is_alone:
                mine = (indices >= self.place.start) & (indices < self.place.stop)
                indices, values = indices[mine] - self.place.start, values[mine]
            groups, covariates = np.zeros(len(indices), np.int64), inputs[self.input_places][None]
            return Factors(
                covariates, groups, indices[:, None], values[:, None], groups + float(weight)
            )
        row = Rows(np.array([0, len(indices)]), indices, values, inputs[None], np.array([weight]))
        if not (self.multivariate and known):
            return self.factors(row, known)[0]
        part = Rows(np.array([0, known]), indices[:known], values[:known], row.inputs, -row.weights)
        return concatenate([self.factors(row)[0], self.factors(part)[0]])

    def _vectors(self, owners: Ints, entries: Ints, values: Floats) -> tuple[Ints, Ints, Floats]:
        """Put the entries that were drawn together side by side."""
        order = np.lexsort((entries, owners))
        owners, entries, values = owners[order], entries[order], values[order]
        vectors = owners * math.prod(self.batch) + entries // self.width
        _, first, factor, counts = np.unique(vectors, True, True, True)
        shape = len(first), counts.max(initial=1 if self.has_marginals else self.width)
        places = factor, np.arange(len(factor)) - first[factor]
        padded_entries, padded_values = np.full(shape, UNSEEN), np.zeros(shape)
        padded_entries[places], padded_values[places] = entries, values
        return owners[first], padded_entries, padded_values

    def _parent_values(self, rows: Rows, row_of: Ints, owners: Ints, entries: Ints) -> Floats:
        """Return each row's values of the outcomes that this one reads."""
        columns = np.full(self.spec.outcomes.size, UNSEEN)
        columns[self._parent_indices] = np.arange(len(self._parent_indices))
        columns = columns[rows.indices]
        read = columns != UNSEEN
        values = np.full((len(rows.weights), len(self._parent_indices)), _FILLER)
        values[row_of[read], columns[read]] = rows.values[read]
        parent_parts, own_parts = self._parts
        parts = max(parent_parts.max(), own_parts.max()) + 1
        present = np.sort(row_of[read] * parts + parent_parts[columns[read]])
        needed = own_parts[entries // self.width]
        keys = owners * parts + needed
        found = np.searchsorted(present, keys, "right") - np.searchsorted(present, keys)
        if (found < np.bincount(parent_parts, minlength=parts)[needed]).any():
            names = " and ".join(repr(parent.name) for parent in self.parents)
            raise DataError(
                f"{self.name!r} was seen without the value of {names} that it depends on. "
                "Report them together, or that one first"
            )
        return values

    @cached_property
    def _parts(self) -> tuple[Ints, Ints]:
        """Label the parents' entries and the batch's own, alike where they are linked."""
        theta = stand_ins(self.spec.theta)
        outcome = self.spec.model[self.name]
        logp = log_density(given(outcome, theta | self.symbols), self.value)
        sources = [self.symbols[parent] for parent in self.parents]
        examples = ones(theta | self.symbols | {outcome: self.value})
        *parents, own = linked_entries([logp], sources, examples)
        return np.concatenate([labels.ravel() for labels in parents]), own.ravel()
