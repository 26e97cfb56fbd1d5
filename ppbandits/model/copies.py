"""Private copies of a model, mended where PyMC's own copying changes their meaning."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.util import treelist
from pytensor.compile.ops import ViewOp, view_op
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.variable import TensorConstant

from ppbandits.core.errors import ModelError
from ppbandits.model.functions import double_precision
from ppbandits.model.widening import widen_model


@double_precision()
def freeze(model: Any, data: Sequence[str], outcomes: Sequence[str] = ()) -> Any:
    """Return a copy in which all dims, and the named data, are constants."""
    with quiet_copying():
        wide = name_aliases(widen_model(without_initvals(model), outcomes))
        frozen = name_aliases(freeze_dims_and_data(wide, data=data))
    for variable, start in model.rvs_to_initial_values.items():
        # A symbolic one reads the user's own graph. Only `to_pymc` passes these on.
        if not isinstance(start, Variable) or isinstance(start, TensorConstant):
            frozen.set_initval(frozen[variable.name], start)
    # Flat vectors follow this order, so every copy of a copy must keep it.
    members = [*model.basic_RVs, *model.potentials]
    places = {variable.name: place for place, variable in enumerate(members)}
    for variables in frozen.free_RVs, frozen.observed_RVs, frozen.potentials:
        variables.sort(key=lambda variable: places[variable.name])
    _own_arrays(frozen)
    _read_observed_data(frozen)
    return frozen


def rename(copy: Any, old: str, new: str) -> None:
    copy[old].name = new
    for names in copy.named_vars, copy.named_vars_to_dims:
        if old in names:
            names[new] = names.pop(old)


def _own_arrays(frozen: Any) -> None:
    """Copy the arrays in a cloned model's graph, since they may still be the user's own."""
    named = set(frozen.named_vars.values())
    for node in toposort(list(named)):
        for position, leaf in enumerate(node.inputs):
            if isinstance(leaf, TensorConstant | TensorSharedVariable) and leaf not in named:
                data = leaf.data if isinstance(leaf, TensorConstant) else leaf.get_value()
                node.inputs[position] = TensorConstant(leaf.type, data.copy(), name=leaf.name)


def _read_observed_data(frozen: Any) -> None:
    """Whatever reads an observed variable gets its data, and never a new draw of it."""
    data = {
        variable: variable.type.filter_variable(
            frozen.rvs_to_values[variable].astype(variable.dtype)
        )
        for variable in frozen.observed_RVs
    }
    for node in toposort(list(frozen.named_vars.values())):
        node.inputs[:] = [data.get(parent, parent) for parent in node.inputs]


def name_aliases(copy: Any) -> Any:
    """PyMC's copy has one variable for a name and for a Deterministic that only renames it."""
    derived, named = set(copy.deterministics) - set(copy.data_vars), set()
    copy.deterministics = treelist()
    for name, variable in list(copy.named_vars.items()):
        if variable in named:
            variable = copy.named_vars[name] = view_op(variable)
            derived.add(variable)
        named.add(variable)
        variable.name = name
        if variable in derived:
            copy.deterministics.append(variable)
    return copy


@double_precision()
def intervene(model: Any, values: Mapping[str, Any]) -> Any:
    """Return a model in which the named variables are these constants."""
    targets = {_behind_aliases(model, name): value for name, value in values.items()}
    for name, value in values.items():
        if not np.array_equal(value, targets[_behind_aliases(model, name)]):
            raise ModelError(f"{name!r} has another name too, and the truth gives them two values")
    with quiet_copying():
        return name_aliases(
            pm.do(without_initvals(model), targets, make_interventions_shared=False)
        )


def _behind_aliases(model: Any, name: str) -> str:
    """In a copied model, all that read an alias read the variable behind it."""
    node = model[name].owner
    if node and isinstance(node.op, ViewOp) and node.inputs[0] in set(model.named_vars.values()):
        return _behind_aliases(model, node.inputs[0].name)
    return name


def without_initvals(model: Any) -> Any:
    """Return a view of `model` that PyMC agrees to copy."""
    view = object.__new__(type(model))
    vars(view).update(vars(model))
    view.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    return view


@contextlib.contextmanager
def quiet_copying() -> Iterator[None]:
    """PyMC warns against using a GP object with a copy of its model, which never happens here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        yield
