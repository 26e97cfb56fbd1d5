"""What `truth=` can be: a model of the real world, or a table of real outcomes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError, BanditError, DataError, ModelError
from ppbandits.core.labels import is_labelled
from ppbandits.io.logs.cells import Cells
from ppbandits.jit import Stream
from ppbandits.model.copies import intervene
from ppbandits.model.forward import outcome_sampler
from ppbandits.model.roles import require_names
from ppbandits.problem.problem import Problem


@dataclass(frozen=True)
class ModelTruth:
    """The world is `real`, at `theta` or else at a draw from its prior.

    If its components are in another order, `components` and `indices` give the real index of each
    of the agent's. `context_orders` index the agent's contexts to give the real ones.
    """

    real: Problem
    theta: Floats | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    components: Ints | None = None
    indices: Ints | None = None
    context_orders: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TableTruth:
    outcomes: Floats  # (round, component)


Truth = ModelTruth | TableTruth


def read_truth(problem: Problem, truth: Any) -> Truth:
    if truth is None:
        return ModelTruth(problem)
    if isinstance(truth, ModelTruth | TableTruth):
        return truth
    if isinstance(truth, Problem):
        return _other_problem(problem, truth)
    if isinstance(truth, Mapping):
        return _fixed_variables(problem, truth)
    return _table(problem, truth)


def _fixed_variables(problem: Problem, truth: Mapping[str, Any]) -> ModelTruth:
    spec = problem.spec
    allowed = [*spec.theta.names, *(variable.name for variable in spec.model.deterministics)]
    allowed += [v.name for v in spec.model.data_vars if v.name not in spec.inputs.names]
    require_names("truth", list(truth), allowed, "a fixed variable or a Deterministic")
    fixed = {name: _true_value(problem, name, value) for name, value in truth.items()}
    if set(fixed) == set(spec.theta.names):
        found = ModelTruth(problem, spec.theta.pack(fixed))
    else:
        found = ModelTruth(problem.with_model(intervene(spec.model, fixed)), fixed=fixed)
    real, stream = found.real, Stream.seeded(0)
    theta = real.compiled.draw_prior(1, stream) if found.theta is None else found.theta[None]
    try:
        if not real.spec.reads_inputs:
            outcome_sampler(real.spec, compiled=False)(
                stream.generator, theta, real.spec.example_inputs
            )
    except ValueError as error:
        reason = str(error).splitlines()[0]
        raise ModelError(
            f"truth={list(truth)} gives the outcome invalid parameters: {reason}"
        ) from error
    return found


def _true_value(problem: Problem, name: str, value: Any) -> Any:
    variable = problem.spec.model[name]
    axes, shape = problem.axes(name), problem.axes(name).shape
    if shape == (len(problem.labels),) and axes.dims == (None,):
        axes = replace(axes, labels=(problem.labels,))
    value = axes.align(value)
    try:
        array = np.broadcast_to(np.array(value, dtype=float), shape)
    except TypeError, ValueError:
        raise ModelError(f"truth[{name!r}] must be numbers of the shape {shape}") from None
    if not np.isfinite(array).all() or (
        not variable.dtype.startswith("float") and np.any(array % 1 != 0)
    ):
        raise ModelError(f"truth[{name!r}] needs a finite {variable.dtype} for every entry")
    return array.astype(variable.dtype)


def _other_problem(problem: Problem, real: Problem) -> ModelTruth:
    try:
        components = np.array([real.labels.find(label) for label in problem.labels])
    except BanditError as error:
        raise ModelError(f"the truth lacks one of the problem's components: {error}") from None
    if len(set(components)) != len(real.labels):
        raise ModelError("the truth has components that the problem lacks; labels must match")
    kinds = [
        # A graph's description would tell the node 0 from the node "0".
        (type(p.actions), p.solver.minimize, p.solver.structure.on_graph or p.solver.describe())
        for p in (problem, real)
    ]
    if kinds[0] != kinds[1] or not (_allows(real, problem) and _allows(problem, real)):
        raise ModelError("the truth must have the same action set and direction as the problem")
    ours, theirs = problem.spec.outcomes, real.spec.outcomes
    names = theirs.names if len(ours.names) == len(theirs.names) == 1 else ours.names
    indices = np.empty(ours.size, dtype=np.int64)
    for name, real_name in zip(ours.names, names, strict=True):
        own, other = problem.feedback.by_component[name], real.feedback.by_component.get(real_name)
        fits = real_name in theirs.names and math.prod(ours.shapes[name]) == math.prod(
            theirs.shapes[real_name]
        )
        if not fits or (own is None) != (other is None):
            raise ModelError(f"the truth has no outcome of the same shape as {name!r}")
        places = problem.outcome_axes(name).places_in(real.outcome_axes(real_name))
        if own is None or other is None:
            whole = theirs.positions([real_name]).reshape(theirs.shapes[real_name])
            indices[ours.slices[name]] = np.ravel(whole[places])
        else:
            indices[own] = other[components][:, *places]
    orders = {}
    for name in set(problem.inputs.data_names) & set(real.inputs.data_names):
        axes = problem.axes(name)
        unnamed = (None, len(components)) in zip(axes.labels, axes.shape, strict=True)
        if unnamed and (np.diff(components) < 0).any():
            raise ModelError(
                f"the truth has its components in another order, so give the context {name!r} dims="
            )
        if any(axes.labels) and any(real.axes(name).labels):
            orders[name] = real.axes(name).places_in(axes)
    return ModelTruth(real, components=components, indices=indices, context_orders=orders)


def _allows(judge: Problem, problem: Problem) -> bool:
    """Whether some of `problem`'s best actions under its prior are also actions of `judge`."""
    if judge.solver.structure.context_names or problem.solver.structure.reads_context:
        return True
    stream, objective = Stream.seeded(0), problem.objective
    try:
        rows = objective.best_many(
            problem.compiled.draw_prior(8, stream), stream, problem.inputs.blank
        )
    except BanditError:  # the model's own context may be a placeholder that no round has
        return True
    order = [problem.labels.find(label) for label in judge.labels]
    try:
        for row in rows:
            point = problem.solver.structure.points
            judge.solver.parse(
                row[order] if point else problem.solver.name(objective.unpadded(row))
            )
    except ActionError:
        return False
    return True


def _table(problem: Problem, table: Any) -> TableTruth:
    feedback, labels, objective = problem.feedback, problem.labels, problem.objective
    if isinstance(table, xr.DataArray) and table.ndim == 2:
        table = table.transpose(..., *{problem.dim} & set(table.dims)).to_pandas()
    if not isinstance(table, pd.DataFrame) and np.array(table, dtype=object).ndim != 2:
        raise ModelError(
            "truth must be None, a mapping from variable to value, a Problem, or a table with a "
            "row for each round and a column for each component"
        )
    payoff = objective.payoff
    if not feedback.is_plain or not payoff.is_seen:
        raise ModelError(
            "a table as truth needs one outcome for each component, and a score or reward that "
            "follows from the outcomes alone"
        )
    cells = Cells(pd.DataFrame(table))
    columns = list(cells.frame.columns)
    if len(columns) != len(labels):
        raise DataError(f"the truth has {len(columns)} columns for {len(labels)} components")
    named = isinstance(table, pd.DataFrame) and is_labelled(pd.Series(0, table.columns), labels)
    order = [labels.find(column) for column in columns] if named else list(range(len(labels)))
    if len(set(order)) < len(labels):
        raise DataError("the truth has two columns for one component")
    outcomes = np.empty(cells.frame.shape)
    for component, column in zip(order, columns, strict=True):
        values = outcomes[:, component] = cells.numbers(column)
        cells.refuse_any(~np.isfinite(values), column, "the truth needs every outcome")
        indices = np.full(len(values), component)
        if feedback.kind != "sum" and (row := feedback.first_invalid(indices, values)) >= 0:
            cells.refuse(row, column, feedback.complaint(component, values[row]))
    return TableTruth(outcomes)
