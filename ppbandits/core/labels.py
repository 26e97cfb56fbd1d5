"""The components' names, and how a name that someone typed is matched to one."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.errors import ActionError, ModelError

_AMBIGUOUS = -1
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")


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

    def find(self, label: Any) -> int:
        """Return the index of `label`.

        An exact match wins. Then stray spaces and the spelling of a number are ignored, and then
        letter case and a fraction's rounding error, as long as only one component fits.
        """
        try:
            return self._exact[label]
        except KeyError, TypeError:
            spelling, folded = _spellings(label)
        by_spelling, by_folded = self._typed
        index = by_spelling.get(spelling, by_folded.get(folded))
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
            for table, key in zip((by_spelling, by_folded), _spellings(value), strict=True):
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


def _spellings(label: Any) -> tuple[str, str]:
    """Return a label's text without what nobody means by it, and a still looser form."""
    label = pd.Timestamp(label) if isinstance(label, np.datetime64) else _plain(label)
    text = " ".join(unicodedata.normalize("NFC", str(label)).split()).removesuffix(" 00:00:00")
    if not _NUMBER.fullmatch(text):
        return text, text.casefold()
    # Decimal, since a float would take two long identifiers for the same number.
    number = Decimal(text).normalize(Context(prec=MAX_PREC))
    rounded = number.normalize(Context(prec=12)) if isinstance(label, float) else number
    return str(number), str(number if number == number.to_integral_value() else rounded)
