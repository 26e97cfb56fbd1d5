"""What is seen of a round's outcomes, and the forms in which users give and get it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits.actions.protocol import Choice, Solver
from ppbandits.arrays import FLOAT, INT, Floats, Ints
from ppbandits.axes import Axes
from ppbandits.compiled import kernel, pinned
from ppbandits.errors import DataError, ModelError
from ppbandits.graph.layout import Layout
from ppbandits.graph.support import Support
from ppbandits.labels import is_labelled

KINDS = ("semi", "full", "sum", "cascade")
_TOTAL = np.zeros(1, dtype=np.int64)


class Feedback:
    """Translates between users' outcomes and an engine's `(slots, values)`.

    `by_component` maps an outcome's name to its slots, components first, or to None if it is
    seen whole. Under "sum", an engine's only slot is the total.
    """

    def __init__(
        self,
        kind: str | Callable[..., Any],
        solver: Solver,
        outcomes: Layout,
        by_component: Mapping[str, Ints | None],
        support: Support,
        axes: Callable[[str], Axes],
    ) -> None:
        self.kind = "function" if callable(kind) else kind
        self.by_component, self.support, self.outcomes = dict(by_component), support, outcomes
        self._function: Any = kind
        self._axes = axes
        self._solver, self._everything = solver, np.arange(len(solver.labels))
        first = next(iter(by_component.values()))
        # One outcome with one number for each component: a slot is then a component.
        self.is_plain = len(by_component) == 1 and first is not None and first.ndim == 1
        self._one_each = self.is_plain and self.kind == "semi" and not solver.points
        self.component_of = np.full(1 if self.kind == "sum" else outcomes.size, -1)
        for slots in by_component.values():
            if slots is not None and self.kind != "sum":
                self.component_of[slots.T] = self._everything
        self.shows_components = bool((self.component_of >= 0).any())
        self.limits = np.column_stack([support.low, support.high, support.whole])
        if self.kind == "cascade" and not (
            self.is_plain and np.all(self.limits == (0, 1, 1)) and not solver.points
        ):
            raise ModelError('feedback="cascade" needs one 0/1 outcome for each component')
        if self.kind == "function" and not any(s is not None for s in by_component.values()):
            raise ModelError("a feedback function needs an outcome for each component")

    @cached_property
    def most_shown(self) -> int:
        """The most slots that one round can show."""
        if self.kind in ("semi", "cascade"):
            return max(len(self.slots_of(self._everything[: self._solver.width])), 1)
        return len(self.component_of)

    def chosen(self, choice: Choice) -> Ints:
        return np.flatnonzero(choice) if self._solver.points else choice

    def shown(self, choice: Choice) -> Ints:
        """Return the components whose outcomes the action can show, in a sequence's order."""
        return self._everything if self.kind == "full" else self.chosen(choice)

    def slots_of(self, components: Ints) -> Ints:
        """Return the components' slots, and those that are seen whole."""
        if self.is_plain:
            return components
        parts = [
            self.outcomes.positions([name]) if slots is None else slots[components].ravel()
            for name, slots in self.by_component.items()
        ]
        return np.concatenate(parts)

    def see(self, choice: Choice, outcomes: Floats) -> tuple[Ints, Floats]:
        """Return what is seen of all of a round's `outcomes`."""
        components = self.shown(choice)
        if self.kind == "sum":
            parts = outcomes[components]
            total = parts @ choice[components] if self._solver.points else parts.sum()
            return _TOTAL[: len(components)], np.array([total])[: len(components)]
        if self.kind == "cascade":
            components = components[: cascade_length(outcomes[components])]
        elif self.kind == "function":
            components = self._ask(components, outcomes)
        slots = self.slots_of(components)
        return slots, outcomes[slots]

    def _ask(self, chosen: Ints, outcomes: Floats) -> Ints:
        named = self.outcomes.unpack(outcomes)
        seen = np.asarray(self._function(chosen.copy(), self._by_name(named))).ravel()
        if seen.size and (
            seen.dtype.kind not in "iu" or seen.min() < 0 or seen.max() >= len(self._everything)
        ):
            raise ModelError(f"the feedback function must return component indices, not {seen}")
        return np.array(list(dict.fromkeys(seen.tolist())), dtype=np.int64)

    def _by_name(self, named: dict[str, Any]) -> Any:
        return next(iter(named.values())) if len(named) == 1 else named

    def is_complete(self, choice: Choice, slots: Ints, values: Floats) -> bool:
        """Whether nothing more of the round can arrive."""
        if self._one_each:
            return len(slots) == len(choice)
        if self.kind in ("sum", "function"):
            return len(slots) > 0 or self.kind == "function" or not len(self.chosen(choice))
        if self.kind == "cascade" and values.any():
            return len(slots) == 1 + choice.tolist().index(slots[values.argmax()])
        return len(slots) == len(self.slots_of(self.shown(choice)))

    def combine(
        self, choice: Choice, slots: Ints, values: Floats, new_slots: Ints, new_values: Floats
    ) -> tuple[Ints, Floats]:
        """Append a late part of a round to what arrived earlier."""
        for slot in np.intersect1d(slots, new_slots).tolist():
            raise DataError(f"{self.describe(slot)} was already observed for this decision")
        if self.kind == "cascade":
            place = {component: at for at, component in enumerate(choice.tolist())}
            old, new = ([place[slot] for slot in part] for part in (slots, new_slots))
            if new_values.any() and new[-1] < max(old):
                raise DataError(
                    "a cascade ends at its first success, but later items were observed"
                )
            kept = np.array(new) < (old[values.argmax()] if values.any() else len(choice))
            new_slots, new_values = new_slots[kept], new_values[kept]
        return np.concatenate([slots, new_slots]), np.concatenate([values, new_values])

    def present(self, choice: Choice, slots: Ints, values: Floats) -> Any:
        """Return what was seen in a form that `read` takes."""
        if self.kind == "sum":
            return float(values.sum())
        outcomes = np.full(self.outcomes.size, np.nan)
        outcomes[slots] = values
        components, named = self.shown(choice), dict[str, Any]()
        if self.kind == "function":
            components = np.array(
                [c for c in dict.fromkeys(self.component_of[slots]) if c >= 0], int
            )
        for name, own in self.by_component.items():
            if own is None:
                value = outcomes[self.outcomes.slices[name]].reshape(self.outcomes.shapes[name])
            elif self.kind == "function":
                labels = [self._solver.labels[index] for index in components]
                named[name] = dict(zip(labels, outcomes[own[components]].tolist(), strict=True))
                continue
            else:
                value = outcomes[own[components]]
                value = value[0] if self._solver.single and self.kind != "full" else value
            named[name] = value if np.ndim(value) else float(value)
        return self._by_name(named)

    def read(self, choice: Choice, outcome: Any) -> tuple[Ints, Floats]:
        """Check a user's outcome, and return the part of it that was seen."""
        if (
            self._one_each
            and type(outcome) in _SCALARS
            and len(choice) == 1
            and abs(outcome) < 1e300
        ):
            # One arm and one number: the commonest call, and the one with the least else to do.
            values = np.array((outcome,), FLOAT)
            if self._first_invalid(self.limits, choice, values) < 0:
                return choice, values
        names = self.outcomes.names
        if self.kind == "sum":
            slots, values = _TOTAL, _numbers(names[0], outcome, (1,), "the total, one number")
            if not len(self.chosen(choice)):
                return slots[:0], values[:0]
        elif len(names) == 1:
            slots, values = self._read_one(names[0], choice, outcome)
        elif not isinstance(outcome, Mapping) or not set(outcome) <= set(names):
            raise DataError(f"the outcome must be a mapping with keys among {list(names)}")
        else:
            parts = [
                self._read_one(name, choice, outcome[name]) for name in names if name in outcome
            ]
            slots = np.concatenate([_TOTAL[:0], *(part[0] for part in parts)])
            values = np.concatenate([np.empty(0), *(part[1] for part in parts)])
        if self.first_invalid(slots, values) >= 0:
            seen = ~np.isnan(values)
            slots, values = slots[seen], values[seen]
            if (position := self.first_invalid(slots, values)) >= 0:
                raise DataError(self.complaint(slots[position], values[position]))
        if self.kind == "cascade":
            order = np.argsort([choice.tolist().index(slot) for slot in slots])
            order = order[: cascade_length(values[order])]
            return slots[order], values[order]
        return slots, values

    @cached_property
    def _first_invalid(self) -> Callable[..., int]:
        return pinned(first_invalid, self.limits, _TOTAL, np.empty(0))

    def first_invalid(self, slots: Ints, values: Floats) -> int:
        slots, values = np.ascontiguousarray(slots, INT), np.ascontiguousarray(values, FLOAT)
        return self._first_invalid(self.limits, slots, values)

    def complaint(self, slot: int, value: float) -> str:
        return (
            f"{self.describe(slot)} cannot be {value:g}: it must be {self.support.describe(slot)}"
        )

    def describe(self, slot: int) -> str:
        name = self.outcomes.name_at(slot)
        component = self.component_of[slot]
        where = f" of {self._solver.labels[component]!r}" if component >= 0 else ""
        return f"the outcome {name!r}{where}"

    def _read_one(self, name: str, choice: Choice, outcome: Any) -> tuple[Ints, Floats]:
        own = self.by_component[name]
        if own is None:
            shape = self.outcomes.shapes[name]
            wanted = f"an array of shape {shape}" if shape else "one number"
            outcome = self._axes(name).align(outcome)
            return self.outcomes.positions([name]), _numbers(name, outcome, shape, wanted)
        components = self.shown(choice)
        if type(outcome) not in _NEVER_LABELLED:
            outcome = self._by_component(name, components, outcome)
        if type(outcome) not in _NEVER_LABELLED and is_labelled(
            outcome, map(self._solver.labels.__getitem__, components)
        ):
            components, outcome = self._read_mapping(components, outcome)
        elif self.kind == "cascade" and np.ndim(outcome) == 1 and list(outcome)[-1:] == [1]:
            components = components[: len(outcome)]  # nothing follows a success
        slots = components if self.is_plain else own[components]
        scope = "the problem" if self.kind == "full" else "the action"
        return slots.ravel(), _numbers(name, outcome, slots.shape, scope)

    def _by_component(self, name: str, components: Ints, outcome: Any) -> Any:
        """Order a labelled outcome's other axes. The components' labels are left to the caller."""
        axes = self._axes(name)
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
        for label, value in outcome.items():
            component = labels.find(label)
            if component in found:
                raise DataError(f"the outcome names {labels[component]!r} twice")
            if component not in allowed and self.kind != "function":
                raise DataError(f"{label!r} is not part of the action, so it has no outcome")
            found[component] = value
        return np.array(list(found), dtype=np.int64), list(found.values())


_SCALARS = {float, int, bool, np.float64, np.int64, np.bool_}
_NEVER_MISSING = {*_SCALARS, np.ndarray}
_NEVER_LABELLED = {*_NEVER_MISSING, list, tuple}


def _numbers(name: str, outcome: Any, shape: tuple[int, ...], wanted: str) -> Floats:
    try:
        if getattr(getattr(outcome, "dtype", None), "kind", "f") in "mM":
            raise TypeError("a time has no unit as a number")
        if type(outcome) not in _NEVER_MISSING:
            outcome = np.array(outcome, dtype=object)
            outcome = np.where(pd.isna(outcome), np.nan, outcome).tolist()
        values = np.array(outcome, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"the outcome {name!r} must be numbers, not {outcome!r}") from None
    if values.shape != shape and np.squeeze(values).shape != tuple(n for n in shape if n != 1):
        if wanted in ("the problem", "the action"):
            wanted = f"one entry for each of the {shape[0]} components of {wanted}"
        raise DataError(
            f"the outcome {name!r} has the wrong length, {' × '.join(map(str, values.shape))}; "
            f"give {wanted}, with NaN for whatever was not seen"
        )
    return values.ravel()


@kernel
def first_invalid(limits: Floats, slots: Ints, values: Floats) -> int:
    """Return the place of the first value that is NaN or outside its slot's support, or -1."""
    for place in range(len(slots)):
        value, slot = values[place], slots[place]
        if not limits[slot, 0] <= value <= limits[slot, 1] or (
            limits[slot, 2] and value != np.floor(value)
        ):
            return place
    return -1


@kernel
def cascade_length(values: Floats) -> int:
    """Count the entries down to the first success."""
    for place in range(len(values)):
        if values[place] > 0:
            return place + 1
    return len(values)
