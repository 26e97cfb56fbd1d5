"""The groups of a DataTree that hold one entry for each observation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.checks import require_room
from ppbandits.core.errors import DataError
from ppbandits.core.history import join_rounds
from ppbandits.core.rows import Rows
from ppbandits.io.export.datasets import SAMPLE, sampled, storable
from ppbandits.jit import Stream
from ppbandits.problem.problem import Problem


class Observations:
    """The history, with each outcome's seen numbers along a dimension of its own."""

    def __init__(self, problem: Problem, rounds: Ints, rows: Rows, one_by_one: bool) -> None:
        self._problem, self._rounds, self.rows = problem, rounds, rows
        if one_by_one:
            self._rounds, self.rows = self._separate()
        self._row = np.repeat(np.arange(len(self._rounds)), np.diff(self.rows.starts))
        slices = self._problem.spec.outcomes.slices
        self._entries = {
            name: np.flatnonzero(
                (self.rows.indices >= place.start) & (self.rows.indices < place.stop)
            )
            for name, place in slices.items()
        }

    def _separate(self) -> tuple[Ints, Rows]:
        """Return one row for each independent observation."""
        rounds, rows, support = self._rounds, self.rows, self._problem.feedback.support
        if not len(rounds):
            raise DataError("nothing has been observed, so there is nothing to predict or score")
        if self._problem.marginalised.coupled:
            return join_rounds(rounds, rows)
        row = np.repeat(np.arange(len(rounds)), np.diff(rows.starts))
        counts = rows.weights[row].astype(np.int64)
        binary = (support.whole & (support.high == support.low + 1))[rows.indices]
        if np.any((counts > 1) & ~binary):
            raise DataError(
                "posterior_predictive and log_likelihood need each observation, but some were "
                "logged as totals with count="
            )
        require_room(float(counts.sum()), "the observations")
        entry = np.repeat(np.arange(len(counts)), counts)
        seen = rows.indices[entry], rows.values[entry], rows.inputs[row[entry]]
        return rounds[row[entry]], Rows(np.arange(len(entry) + 1), *seen, np.ones(len(entry)))

    def _per_outcome(
        self, values: Any, leading: tuple[str, ...], counts: bool = True
    ) -> dict[str, xr.DataArray]:
        whole, arrays = self._problem.feedback.support.whole, {}
        for name, entries in self._entries.items():
            part, dim = values[..., entries], f"{name}_observation"
            is_count = (
                counts and whole[self.rows.indices[entries]].all() and np.isfinite(part).all()
            )
            part = part.astype(np.int64) if is_count else part
            arrays[name] = xr.DataArray(part, {dim: np.arange(len(entries))}, (*leading, dim))
        return arrays

    def observed(self) -> xr.Dataset:
        return xr.Dataset(self._per_outcome(self.rows.values * self.rows.weights[self._row], ()))

    def conditions(self) -> xr.Dataset:
        """Return each observation's round, count, component and context."""
        problem, variables = self._problem, dict[str, Any]()
        labels = np.append(storable(problem.labels.values).astype(str), "")
        known, coords = problem.spec.model.coords, dict[str, Any]()
        data = problem.spec.inputs.unpack(self.rows.inputs)
        for name, entries in self._entries.items():
            row, dim = self._row[entries], f"{name}_observation"
            owners = problem.feedback.component_of[self.rows.indices[entries]]
            variables[f"{name}_round"] = dim, self._rounds[row]
            variables[f"{name}_count"] = dim, self.rows.weights[row]
            variables[f"{name}_component"] = dim, labels[owners]
            for key in problem.inputs.data_names:
                axes = [own or f"{key}_dim_{at}" for at, own in enumerate(problem.axes(key).dims)]
                coords |= {own: storable(known[own]) for own in axes if known.get(own)}
                taken = f"{name}_{key}" in variables
                variables[f"{name}_{key}{'_' * taken}"] = (dim, *axes), data[key][row]
        return xr.Dataset(variables, coords)

    def predictive(self, thetas: Floats, shape: Sequence[int], stream: Stream) -> xr.Dataset:
        problem, rows = self._problem, self.rows
        values = np.empty((len(thetas), len(rows.indices)))
        for row, inputs in enumerate(rows.inputs):
            part = slice(rows.starts[row], rows.starts[row + 1])
            indices, weights = rows.indices[part], None
            if problem.feedback.kind == "sum":
                weights = inputs[problem.spec.inputs.slices["action"]]
                indices = np.flatnonzero(weights)
            drawn = problem.compiled.outcome_source.draw(thetas, inputs, indices, stream)[
                :, indices
            ]
            values[:, part] = drawn if weights is None else drawn @ weights[indices, None]
        return sampled(self._per_outcome(values.reshape(*shape, -1), SAMPLE), shape)

    def log_likelihood(self, thetas: Floats, shape: Sequence[int]) -> xr.Dataset:
        problem, rows = self._problem, self.rows
        scaled = rows._replace(values=problem.to_marginalised(rows.indices, rows.values))
        values = problem.compiled.likelihood.matrix(thetas, scaled).reshape(*shape, -1)
        if problem.logged is not None:  # the density of the outcome, not of its log
            values = values - np.bincount(self._row, scaled.values * problem.logged[rows.indices])
        if problem.marginalised.coupled:
            name = "_and_".join(self._entries)
            return sampled(
                {name: xr.DataArray(values, {"round": self._rounds}, (*SAMPLE, "round"))}, shape
            )
        return sampled(self._per_outcome(values, SAMPLE, counts=False), shape)
