"""The forms in which users give and get a round's outcomes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits.actions.protocol import Choice, Solver
from ppbandits.core.arrays import FLOAT, PLAIN_NUMBERS, Floats, Ints, is_plain_number
from ppbandits.core.axes import Axes
from ppbandits.core.errors import DataError
from ppbandits.core.labels import is_labelled
from ppbandits.problem.decision import refuse_ids
from ppbandits.problem.feedback import TOTAL, Feedback, cascade_length

_NEVER_MISSING = {*PLAIN_NUMBERS, int, np.ndarray}
_NEVER_LABELLED = {*_NEVER_MISSING, list, tuple}


class Reports:
    """Translates between users' outcomes and an engine's `(indices, values)`."""

    def __init__(self, feedback: Feedback, solver: Solver, axes: Callable[[str], Axes]) -> None:
        self._feedback, self._solver, self._axes = feedback, solver, axes

    def present(self, choice: Choice, indices: Ints, values: Floats) -> Any:
        """Return what was seen in a form that `read` takes."""
        feedback = self._feedback
        if feedback.kind == "sum":
            return float(values.sum())
        outcomes = np.full(feedback.outcomes.size, np.nan)
        outcomes[indices] = values
        components, named = feedback.shown(choice), dict[str, Any]()
        if feedback.kind == "function":
            components = np.array(
                [c for c in dict.fromkeys(feedback.component_of[indices]) if c >= 0], int
            )
        for name, own in feedback.by_component.items():
            if own is None:
                value = outcomes[feedback.outcomes.slices[name]].reshape(
                    feedback.outcomes.shapes[name]
                )
            elif feedback.kind == "function":
                labels = [self._solver.labels[index] for index in components]
                named[name] = dict(zip(labels, outcomes[own[components]].tolist(), strict=True))
                continue
            else:
                value = outcomes[own[components]]
                value = (
                    value[0] if self._solver.structure.single and feedback.kind != "full" else value
                )
            named[name] = value if np.ndim(value) else float(value)
        return feedback.by_name(named)

    def read(self, choice: Choice, outcome: Any) -> tuple[Ints, Floats]:
        """Check a user's outcome, and return the part of it that was seen."""
        feedback = self._feedback
        if feedback.one_each and len(choice) == 1 and is_plain_number(outcome):
            # One arm and one number: the commonest call, and the one with the least else to do.
            values = np.array((outcome,), FLOAT)
            if feedback.check(feedback.limits, choice, values) < 0:
                return choice, values
        names = feedback.outcomes.names
        if feedback.kind == "sum":
            indices, values = TOTAL, _numbers(names[0], outcome, (1,), "the total, one number")
            if not len(feedback.chosen(choice)):
                return indices[:0], values[:0]
        elif len(names) == 1:
            indices, values = self._read_one(names[0], choice, outcome)
        elif not isinstance(outcome, Mapping) or not set(outcome) <= set(names):
            raise DataError(f"the outcome must be a mapping with keys among {list(names)}")
        else:
            parts = [
                self._read_one(name, choice, outcome[name]) for name in names if name in outcome
            ]
            indices = np.concatenate([TOTAL[:0], *(part[0] for part in parts)])
            values = np.concatenate([np.empty(0), *(part[1] for part in parts)])
        if feedback.first_invalid(indices, values) >= 0:
            seen = ~np.isnan(values)
            indices, values = indices[seen], values[seen]
            if (position := feedback.first_invalid(indices, values)) >= 0:
                raise DataError(feedback.complaint(indices[position], values[position]))
        if feedback.kind == "cascade":
            order = np.argsort([choice.tolist().index(index) for index in indices])
            order = order[: cascade_length(values[order])]
            return indices[order], values[order]
        return indices, values

    def _read_one(self, name: str, choice: Choice, outcome: Any) -> tuple[Ints, Floats]:
        feedback = self._feedback
        own = feedback.by_component[name]
        if own is None:
            shape = feedback.outcomes.shapes[name]
            wanted = f"an array of shape {shape}" if shape else "one number"
            outcome = self._axes(name).align(outcome)
            return feedback.outcomes.positions([name]), _numbers(name, outcome, shape, wanted)
        components = feedback.shown(choice)
        if type(outcome) not in _NEVER_LABELLED:
            outcome = self._by_component(name, components, outcome)
        if type(outcome) not in _NEVER_LABELLED and is_labelled(
            outcome, map(self._solver.labels.__getitem__, components)
        ):
            components, outcome = self._read_mapping(components, outcome)
        elif feedback.kind == "cascade" and np.ndim(outcome) == 1 and list(outcome)[-1:] == [1]:
            components = components[: len(outcome)]  # nothing follows a success
        indices = components if feedback.is_plain else own[components]
        scope = "the problem" if feedback.kind == "full" else "the action"
        return indices.ravel(), _numbers(name, outcome, indices.shape, scope)

    def _by_component(self, name: str, components: Ints, outcome: Any) -> Any:
        """Order a labelled outcome's other axes. The components' labels are left to the caller."""
        axes = self._axes(name)
        if not axes.shape and isinstance(outcome, Mapping):
            return outcome
        if (
            isinstance(outcome, pd.DataFrame)
            and not axes.shape
            and len(outcome) == 1 < outcome.size
        ):
            outcome = outcome.iloc[0]  # a table's row, with a column for each component
        if isinstance(outcome, pd.Series | pd.DataFrame | xr.DataArray):
            if outcome.ndim <= len(axes.shape):  # one component's part
                return axes.align(outcome)
            if isinstance(outcome, xr.DataArray):
                outcome = outcome.transpose(..., *(d for d in axes.dims if d in outcome.dims))
            index = (
                outcome.get_index(outcome.dims[0])
                if isinstance(outcome, xr.DataArray)
                else outcome.index
            )
            outcome = pd.Series(list(axes.align(outcome, 1)), index, dtype=object)
            labels = map(self._solver.labels.__getitem__, components)
            return outcome if is_labelled(outcome, labels) else outcome.tolist()
        if isinstance(outcome, Mapping):
            return {label: axes.align(part) for label, part in outcome.items()}
        return outcome

    def _read_mapping(self, shown: Ints, outcome: Any) -> tuple[Ints, list[Any]]:
        labels, allowed, found = self._solver.labels, set(shown.tolist()), {}
        refuse_ids(outcome.keys())
        for label, value in outcome.items():
            component = labels.find(label)
            if component in found:
                raise DataError(f"the outcome names {labels[component]!r} twice")
            if component not in allowed and self._feedback.kind != "function":
                raise DataError(f"{label!r} is not part of the action, so it has no outcome")
            found[component] = value
        return np.array(list(found), dtype=np.int64), list(found.values())


def _numbers(name: str, outcome: Any, shape: tuple[int, ...], wanted: str) -> Floats:
    try:
        if getattr(getattr(outcome, "dtype", None), "kind", "f") in "mM":
            raise TypeError("a time has no unit as a number")
        if type(outcome) not in _NEVER_MISSING:
            outcome = np.array(outcome, dtype=object)
            outcome = np.where(pd.isna(outcome), np.nan, outcome).tolist()
        values = np.array(outcome, dtype=np.float64, ndmin=1)
    except TypeError, ValueError, OverflowError:
        raise DataError(f"the outcome {name!r} must be numbers, not {outcome!r}") from None
    if values.shape != shape and np.squeeze(values).shape != tuple(n for n in shape if n != 1):
        if wanted in ("the problem", "the action"):
            wanted = f"one entry for each of the {shape[0]} components of {wanted}"
        raise DataError(
            f"the outcome {name!r} has the wrong length, {' × '.join(map(str, values.shape))}; "
            f"give {wanted}, with NaN for whatever was not seen"
        )
    return values.ravel()
