"""A posterior as a DataTree for ArviZ."""

from typing import Any

import numpy as np
import xarray as xr

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.checks import require_room
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import Draws
from ppbandits.io.export.datasets import SAMPLE, sampled, storable, without_slashes
from ppbandits.io.export.observations import Observations
from ppbandits.jit import Stream
from ppbandits.model.density.pointwise import determined_by_theta, evaluate_each
from ppbandits.problem.problem import Problem


class Exporter:
    def __init__(
        self,
        problem: Problem,
        draws: Draws,
        history: tuple[Ints, Rows],
        stream: Stream,
        inputs: Floats | None,
    ) -> None:
        self._problem, self._spec, self._draws = problem, problem.spec, draws
        self._history, self._stream, self._inputs = history, stream, inputs

    def tree(self, prior: bool, predictive: bool, likelihood: bool) -> xr.DataTree:
        draws, shape = self._draws, self._draws.theta.shape[:2]
        groups = {
            "posterior": self._variables(draws.theta),
            "sample_stats": sampled(
                {"diverging": (SAMPLE, np.full(shape, draws.diverging))}, shape
            ),
        }
        if prior:
            thetas = self._problem.compiled.draw_prior(len(draws.flat), self._stream)
            groups["prior"] = self._variables(thetas[None])
        observations = Observations(
            self._problem, *self._history, one_by_one=predictive or likelihood
        )
        groups["observed_data"] = observations.observed()
        groups["constant_data"] = self._constants().merge(observations.conditions())
        if predictive or likelihood:
            require_room(
                len(draws.flat) * len(observations.rows.indices), "draws for each observation"
            )
        if predictive:
            groups["posterior_predictive"] = observations.predictive(
                draws.flat, shape, self._stream
            )
        if likelihood:
            groups["log_likelihood"] = observations.log_likelihood(draws.flat, shape)
        for dataset in groups.values():
            dataset.attrs["inference_library"] = "ppbandits"
        return xr.DataTree.from_dict({name: without_slashes(own) for name, own in groups.items()})

    def _variables(self, theta: Floats) -> xr.Dataset:
        problem, spec, score = self._problem, self._spec, self._problem.objective.score
        shape = theta.shape[:2]
        flat = theta.reshape(shape[0] * shape[1], -1)
        known = () if self._inputs is None else problem.inputs.data_names
        inputs = spec.example_inputs if self._inputs is None else self._inputs
        values = spec.theta.unpack(flat)
        values |= evaluate_each(spec, determined_by_theta(spec, known), flat, inputs)
        variables = {
            name: self._labelled(name, v.reshape(shape + v.shape[1:]), SAMPLE)
            for name, v in values.items()
        }
        if (
            score
            and score.name not in values
            and (known or not score.mean_reads(problem.inputs.data_names))
        ):
            name = "score" if "score" not in values else f"{score.name}_mean"
            means = score.mean.each(flat, inputs).reshape(*shape, -1)
            dim = problem.dim or "component"
            labels = (problem.dim and spec.model.coords[dim]) or problem.labels.values
            variables[name] = xr.DataArray(means, {dim: storable(labels)}, (*SAMPLE, dim))
        return sampled(variables, shape)

    def _constants(self) -> xr.Dataset:
        model = self._spec.model
        fixed = [data for data in model.data_vars if data.name not in self._spec.inputs.names]
        return xr.Dataset({data.name: self._labelled(data.name, data.data, ()) for data in fixed})

    def _labelled(self, name: str, values: Any, leading: tuple[str, ...]) -> xr.DataArray:
        model = self._spec.model
        own = model.named_vars_to_dims.get(name) or [None] * (values.ndim - len(leading))
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(own)]
        coords = {
            dim: storable(model.coords[dim]) if model.coords.get(dim) else np.arange(size)
            for dim, size in zip(dims, values.shape[len(leading) :], strict=True)
        }
        return xr.DataArray(values, coords, (*leading, *dims))
