"""What is seen of a round's outcomes."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice, Solver
from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.errors import DataError, ModelError
from ppbandits.jit import kernel, pinned
from ppbandits.model.layout import Layout
from ppbandits.model.support import Support

KINDS = ("semi", "full", "sum", "cascade")
TOTAL = np.zeros(1, dtype=np.int64)


class Feedback:
    """Says which of an engine's outcome entries a round shows.

    `by_component` maps an outcome's name to its entries, components first, or to None if it is
    seen whole. Under "sum", an engine's only entry is the total.
    """

    def __init__(
        self,
        kind: str | Callable[..., Any],
        solver: Solver,
        outcomes: Layout,
        by_component: Mapping[str, Ints | None],
        support: Support,
    ) -> None:
        self.kind = "function" if callable(kind) else kind
        self.by_component, self.support, self.outcomes = dict(by_component), support, outcomes
        self._function: Any = kind
        self._solver, self._everything = solver, np.arange(len(solver.labels))
        first = next(iter(by_component.values()))
        # One outcome with one number for each component: an outcome entry is then a component.
        self.is_plain = len(by_component) == 1 and first is not None and first.ndim == 1
        self.one_each = self.is_plain and self.kind == "semi" and not solver.structure.points
        self.component_of = np.full(1 if self.kind == "sum" else outcomes.size, -1)
        for indices in by_component.values():
            if indices is not None and self.kind != "sum":
                self.component_of[indices.T] = self._everything
        self.shows_components = bool((self.component_of >= 0).any())
        self.limits = np.column_stack([support.low, support.high, support.whole])
        if self.kind == "cascade" and not (
            self.is_plain and np.all(self.limits == (0, 1, 1)) and not solver.structure.points
        ):
            raise ModelError('feedback="cascade" needs one 0/1 outcome for each component')
        if self.kind == "function" and not any(s is not None for s in by_component.values()):
            raise ModelError("a feedback function needs an outcome for each component")

    @cached_property
    def most_shown(self) -> int:
        """The most outcome entries that one round can show."""
        if self.kind in ("semi", "cascade"):
            return max(len(self.indices_of(self._everything[: self._solver.width])), 1)
        return len(self.component_of)

    def chosen(self, choice: Choice) -> Ints:
        return np.flatnonzero(choice) if self._solver.structure.points else choice

    def shown(self, choice: Choice) -> Ints:
        """Return the components whose outcomes the action can show, in a sequence's order."""
        return self._everything if self.kind == "full" else self.chosen(choice)

    def indices_of(self, components: Ints) -> Ints:
        """Return the components' outcome entries, and those that are seen whole."""
        if self.is_plain:
            return components
        parts = [
            self.outcomes.positions([name]) if indices is None else indices[components].ravel()
            for name, indices in self.by_component.items()
        ]
        return np.concatenate(parts)

    def see(self, choice: Choice, outcomes: Floats) -> tuple[Ints, Floats]:
        """Return what is seen of all of a round's `outcomes`."""
        components = self.shown(choice)
        if self.kind == "sum":
            parts = outcomes[components]
            total = parts @ choice[components] if self._solver.structure.points else parts.sum()
            return TOTAL[: len(components)], np.array([total])[: len(components)]
        if self.kind == "cascade":
            components = components[: cascade_length(outcomes[components])]
        elif self.kind == "function":
            components = self._ask(components, outcomes)
        indices = self.indices_of(components)
        return indices, outcomes[indices]

    def _ask(self, chosen: Ints, outcomes: Floats) -> Ints:
        named = self.outcomes.unpack(outcomes)
        seen = np.asarray(self._function(chosen.copy(), self.by_name(named))).ravel()
        if seen.size and (
            seen.dtype.kind not in "iu" or seen.min() < 0 or seen.max() >= len(self._everything)
        ):
            raise ModelError(f"the feedback function must return component indices, not {seen}")
        return np.array(list(dict.fromkeys(seen.tolist())), dtype=np.int64)

    def by_name(self, named: dict[str, Any]) -> Any:
        return next(iter(named.values())) if len(named) == 1 else named

    def is_complete(self, choice: Choice, indices: Ints, values: Floats) -> bool:
        """Whether nothing more of the round can arrive."""
        if self.one_each:
            return len(indices) == len(choice)
        if self.kind in ("sum", "function"):
            return len(indices) > 0 or self.kind == "function" or not len(self.chosen(choice))
        if self.kind == "cascade" and values.any():
            return len(indices) == 1 + choice.tolist().index(indices[values.argmax()])
        return len(indices) == len(self.indices_of(self.shown(choice)))

    def combine(
        self, choice: Choice, indices: Ints, values: Floats, new_indices: Ints, new_values: Floats
    ) -> tuple[Ints, Floats]:
        """Append a late part of a round to what arrived earlier."""
        for index in np.intersect1d(indices, new_indices).tolist():
            raise DataError(f"{self.describe(index)} was already observed for this decision")
        if self.kind == "cascade":
            place = {component: at for at, component in enumerate(choice.tolist())}
            old, new = ([place[index] for index in part] for part in (indices, new_indices))
            if new_values.any() and new[-1] < max(old):
                raise DataError(
                    "a cascade ends at its first success, but later items were observed"
                )
            kept = np.array(new) < (old[values.argmax()] if values.any() else len(choice))
            new_indices, new_values = new_indices[kept], new_values[kept]
        return np.concatenate([indices, new_indices]), np.concatenate([values, new_values])

    @cached_property
    def check(self) -> Callable[..., int]:
        """The kernel `first_invalid`, for arrays that are known to have the right types."""
        return pinned(first_invalid, self.limits, TOTAL, np.empty(0))

    def first_invalid(self, indices: Ints, values: Floats) -> int:
        indices, values = np.ascontiguousarray(indices, INT), np.ascontiguousarray(values, FLOAT)
        return self.check(self.limits, indices, values)

    def complaint(self, index: int, value: float) -> str:
        return (
            f"{self.describe(index)} cannot be {value:g}: it must be {self.support.describe(index)}"
        )

    def describe(self, index: int) -> str:
        name = self.outcomes.name_at(index)
        component = self.component_of[index]
        where = f" of {self._solver.labels[component]!r}" if component >= 0 else ""
        return f"the outcome {name!r}{where}"


@kernel
def first_invalid(limits: Floats, indices: Ints, values: Floats) -> int:
    """Return the place of the first value that is NaN or outside its entry's support, or -1."""
    for place in range(len(indices)):
        value, index = values[place], indices[place]
        if not limits[index, 0] <= value <= limits[index, 1] or (
            limits[index, 2] and value != np.floor(value)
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
