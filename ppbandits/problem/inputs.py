"""A round's context and available components, checked and turned into numbers."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ppbandits.actions.protocol import USUAL, Choice, Constraints, Solver
from ppbandits.core.arrays import FLOAT, Bools, Floats, is_plain_number
from ppbandits.core.axes import Axes
from ppbandits.core.errors import ActionError, DataError
from ppbandits.core.frozen import FrozenDict, frozen
from ppbandits.jit import Struct, kernel, pinned, struct
from ppbandits.model.analysis.indices import IndexCheck
from ppbandits.model.roles import ACTION_DATA
from ppbandits.model.spec import ModelSpec
from ppbandits.problem.decision import DecisionId, refuse_ids
from ppbandits.problem.feedback import first_invalid

_CONTAINERS = {tuple, list, set, frozenset, dict}


class Context(NamedTuple):
    """One round before its action: the model's flat inputs, and what limits the actions."""

    inputs: Floats
    constraints: Constraints


@struct
class ActionData(Struct):
    """Where the flat inputs hold "action" and "position" (-1: nowhere), each of `size` entries."""

    action: int
    position: int
    size: int
    points: bool

    @kernel
    def write(self, choice: Any, inputs: Floats) -> None:
        """`choice` may be padded with -1."""
        for index in range(self.size):
            if self.action >= 0:
                inputs[self.action + index] = choice[index] if self.points else 0.0
            if self.position >= 0:
                inputs[self.position + index] = -1.0
        for place in range(0 if self.points else len(choice)):
            if choice[place] >= 0 and self.action >= 0:
                inputs[self.action + int(choice[place])] = 1.0
            if choice[place] >= 0 and self.position >= 0:
                inputs[self.position + int(choice[place])] = place


def context_dict(context: Any) -> dict[str, Any]:
    """Copy a mapping, or a table's row."""
    if context is not None and not hasattr(context, "items"):
        raise DataError(f"context must be a mapping from name to value, not {context!r}")
    return {} if context is None else dict(context.items())


def _limits(dtype: str) -> tuple[float, float, bool]:
    """Return the least and the greatest float that fit `dtype`, and whether it must be whole."""
    if dtype.startswith("float"):
        return -sys.float_info.max, sys.float_info.max, False
    if dtype == "bool":
        return 0.0, 1.0, True
    whole = np.iinfo(dtype)
    return float(whole.min), math.nextafter(whole.max + 1, 0), True


def same_value(ours: Any, theirs: Any) -> bool:
    """A saved agent holds an array as a list, and as text whatever has no literal."""
    return str(ours) == str(theirs) or np.array_equal(ours, theirs)


class Inputs:
    def __init__(self, spec: ModelSpec, solver: Solver, axes: Callable[[str], Axes]) -> None:
        self._layout, self._labels, self._solver = spec.inputs, solver.labels, solver
        self.data_names = tuple(name for name in spec.inputs.names if name not in ACTION_DATA)
        self.names = tuple(dict.fromkeys((*self.data_names, *solver.structure.context_names)))
        self._expected = frozenset(self.names)
        self._fields = {
            name: (spec.inputs.slices[name], spec.inputs.shapes[name]) for name in self.data_names
        }
        self.indices = IndexCheck(spec)
        self.action_is_index = solver.structure.points and "action" in self.indices.names
        self.axes = axes
        self._open_ended = solver.structure.reads_any_context
        self.blank = Context(spec.example_inputs, USUAL)
        places = spec.inputs.slices
        starts = [places[name].start if name in places else -1 for name in ACTION_DATA]
        self.reads_action = max(starts) >= 0
        self.action_data = ActionData(
            starts[0], starts[1], len(solver.labels), solver.structure.points
        )

    def read(self, given: Any = None, available: Any = None) -> Context:
        """Check a user's context and open labels. No later step looks at either again."""
        if given is None and available is None and not self.names:
            return self.blank
        named = given.copy() if type(given) is dict else context_dict(given)
        if named.keys() != self._expected:
            self._require_names(named)
        if not named and available is None:
            return self.blank
        inputs = self.blank.inputs.copy()
        for name, value in named.items():
            if (field := self._fields.get(name)) is None:
                named[name] = frozen(value)
                continue
            place, shape = field
            if not shape and is_plain_number(value):
                inputs[place.start] = value
                continue
            is_ready = type(value) is np.ndarray and value.dtype is FLOAT and value.shape == shape
            numbers = value.copy() if is_ready else self._numbers(name, value)
            numbers.setflags(False)  # type: ignore[call-arg]  # a keyword takes twice as long
            inputs[place] = numbers if numbers.ndim < 2 else numbers.ravel()
            if is_ready or not np.isscalar(value):
                named[name] = numbers
        if (wrong := self._first_invalid(inputs)) >= 0:
            raise self._refusal(self._layout.name_at(wrong), inputs)
        if self.indices.names and (problem := self.indices.problem_with(inputs)):
            raise DataError(f"the context {problem}")
        mask = None if available is None else self._mask(available)
        new = tuple.__new__  # a named tuple's own constructor takes twice as long
        return new(Context, (inputs, new(Constraints, (FrozenDict(named), mask))))

    @cached_property
    def _first_invalid(self) -> Callable[[Floats], int]:
        layout = self._layout
        limits = np.tile([-np.inf, np.inf, 0.0], (layout.size, 1))
        for name in self.data_names:
            limits[layout.slices[name]] = _limits(layout.dtypes[name])
        fixed = limits, np.arange(layout.size)
        return partial(pinned(first_invalid, *fixed, np.empty(0)), *fixed)

    def _refusal(self, name: str, inputs: Floats) -> DataError:
        if not np.isfinite(inputs[self._layout.slices[name]]).all():
            return DataError(f"the context {name!r} holds NaN or infinity")
        return DataError(
            f"the context {name!r} must be whole numbers, since its pm.Data is "
            f"{self._layout.dtypes[name]}. For fractions, give the pm.Data a float value, "
            "such as 0.0"
        )

    def same_extras(self, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
        """Whether two contexts agree in what only the action set reads, such as endpoints."""
        shared = (ours.keys() & theirs.keys()) - set(self.data_names)
        return all(same_value(ours[name], theirs[name]) for name in shared)

    def choice(self, action: Any, constraints: Constraints) -> Choice:
        """Return the choice for a user's action, if it is in the set and open."""
        if (kind := type(action)) is DecisionId or kind in _CONTAINERS:
            refuse_ids([action] if kind is DecisionId else action)
        return self._solver.parse(action, constraints)

    def decided(self, action: Any, constraints: Constraints) -> Choice:
        """Return the choice for a decision's action. Its round may have had less open than now."""
        try:
            return self.choice(action, constraints)
        except ActionError:
            if (
                constraints.available is not None
                or self._solver.structure.points
                or self._solver.structure.single
            ):
                raise
        return self.choice(action, Constraints(constraints.context, self._mask(action)))

    def with_action(self, inputs: Floats, choice: Choice) -> Floats:
        if self.reads_action:
            inputs = inputs.copy()
            self.action_data.write(choice, inputs)
            if self.action_is_index and (problem := self.indices.problem_with(inputs, False)):
                raise ActionError(f"the data {problem}")
        return inputs

    def _require_names(self, given: dict[str, Any]) -> None:
        for name in given:
            if name not in self.names and not self._open_ended:
                raise DataError(
                    f"unknown context {name!r}; this problem takes {list(self.names) or 'none'}. "
                    "To add one, make it a pm.Data and list it in Problem(context=...)"
                )
        for name in self.names:
            if name not in given:
                raise DataError(f"the context {name!r} is missing; pass context={{{name!r}: ...}}")

    def _numbers(self, name: str, value: Any) -> Floats:
        shape = self._layout.shapes[name]
        value = value if type(value) is np.ndarray else self.axes(name).align(value)
        try:
            numbers = np.array(value, dtype=np.float64)
        except TypeError, ValueError, OverflowError:
            raise DataError(f"the context {name!r} must be numbers, not {value!r}") from None
        if numbers.shape != shape and not numbers.size == 1 == math.prod(shape):
            raise DataError(
                f"the context {name!r} has the shape {numbers.shape}, but its pm.Data has {shape}"
            )
        return numbers

    def _mask(self, available: Any) -> Bools:
        if isinstance(available, str) or not isinstance(available, Iterable):
            raise ActionError(f"available must list labels, such as [{available!r}]")
        if isinstance(available, Mapping):
            raise ActionError("available lists the open labels; it is not a mapping")
        mask, available = np.zeros(len(self._labels), dtype=bool), list(available)
        refuse_ids(available)
        for label in available:
            if isinstance(label, bool | np.bool_) and not isinstance(self._labels[0], bool):
                raise ActionError("available lists labels, not a mask of True and False")
            mask[self._labels.find(label)] = True
        if mask.sum() < len(available) == len(mask) and all(at in (0, 1) for at in available):
            raise ActionError("available lists labels, each once, not a mask of 1 and 0")
        if not mask.any():
            raise ActionError("available is empty; list at least one component")
        mask.setflags(write=False)  # a policy or an oracle cannot open what is closed
        return mask
