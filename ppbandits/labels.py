"""The components' names, and how a name that someone typed is matched to one."""

import difflib
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.errors import ActionError, ModelError

_AMBIGUOUS = -1


class Labels:
    """Distinct labels in a fixed order. `named` is false for the default, `0..d-1`."""

    def __init__(self, values: Iterable[Hashable], *, named: bool = True) -> None:
        self.values = tuple(_plain(value) for value in values)
        self.named = named
        self._exact: dict[Hashable, int] = {}
        for index, value in enumerate(self.values):
            if self._exact.setdefault(value, index) != index:
                raise ModelError(f"the label {value!r} names two components; labels must differ")

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, index: int) -> Any:
        return self.values[index]

    def alias(self, others: Iterable[tuple[Hashable, int]]) -> "Labels":
        """Return these labels, with further names that `find` accepts for the given indices."""
        labels = Labels(self.values, named=self.named)
        labels._exact = dict(others) | self._exact
        return labels

    def find(self, label: Any) -> int:
        """Return the index of `label`.

        An exact match wins. Then stray spaces and the spelling of a number are ignored, and then
        letter case, as long as only one component fits.
        """
        try:
            return self._exact[label]
        except (KeyError, TypeError):
            spelling = _spelling(label)
        by_spelling, by_folded = self._typed
        index = by_spelling.get(spelling, by_folded.get(spelling.casefold()))
        if index == _AMBIGUOUS:
            raise ActionError(f"{_plain(label)!r} fits several components; spell it exactly")
        if index is None:
            some = [str(value) for value in self.values[:2000]]
            near = difflib.get_close_matches(spelling, some) or some[:5]
            raise ActionError(
                f"unknown component {_plain(label)!r}; the {len(self):,} labels include "
                + ", ".join(map(repr, near))
            )
        return index

    @cached_property
    def _typed(self) -> tuple[dict[str, int], dict[str, int]]:
        by_spelling: dict[str, int] = {}
        by_folded: dict[str, int] = {}
        for value, index in self._exact.items():
            spelling = _spelling(value)
            for table, key in (by_spelling, spelling), (by_folded, spelling.casefold()):
                if table.setdefault(key, index) != index:
                    table[key] = _AMBIGUOUS
        return by_spelling, by_folded


def is_labelled(values: Any, labels: Iterable[Any] = ()) -> bool:
    """Whether `values` go by label. A Series indexed 0, 1, ... does only if those are `labels`."""
    if isinstance(values, pd.Series):
        default = values.index.equals(pd.RangeIndex(len(values)))
        return not default or set(values.index) == set(labels)
    return isinstance(values, Mapping)


def _plain(value: Any) -> Any:
    if isinstance(value, np.number | np.str_ | np.bool_):
        return value.item()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | np.ndarray) else value


def _spelling(label: Any) -> str:
    text = " ".join(unicodedata.normalize("NFC", str(_plain(label))).split())
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    # Decimal, since a float would take two long identifiers for the same number.
    return str(number.normalize(Context(prec=MAX_PREC))) if number.is_finite() else text
