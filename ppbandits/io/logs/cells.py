"""Read a table's cells as people type them, and name the row and column of a bad one."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import BanditError, DataError

_TRUTH_WORDS = {"true": 1.0, "false": 0.0}


def _folded(name: Any) -> str:
    return "".join(str(name).split()).casefold()


def entry_names(name: str, axes: Sequence[Sequence[Any]]) -> list[str]:
    """Return the columns that hold an array with these coords, as `x[age]` or `x[0,1]`."""
    names = [f"{name}[{','.join(map(str, at))}]" if at else name for at in product(*axes)]
    return names if len(set(names)) == len(names) else entry_names(name, _numbered(axes))


def _numbered(axes: Sequence[Sequence[Any]]) -> list[range]:
    return [range(len(axis)) for axis in axes]


class Cells:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.used = frame, set[Any]()
        self._columns: dict[str, list[Any]] = {}
        for column in frame.columns:
            self._columns.setdefault(_folded(column), []).append(column)

    def find(self, name: Any) -> Any | None:
        """Return the column `name`, ignoring spaces and letter case if only one then fits."""
        fits = self._columns.get(_folded(name), [])
        fits = [column for column in fits if column == name] or fits
        if len(fits) > 1:
            raise DataError(f"the table has {len(fits)} columns called {name!r}; keep one")
        return fits[0] if fits else None

    def require(self, name: Any, hint: str = "") -> Any:
        if (column := self.find(name)) is None:
            shown = list(self.frame.columns[:12])
            raise DataError(f"the table has no column {name!r}{hint}. Its columns are {shown}")
        return column

    def refuse(self, row: int, column: Any, reason: str) -> NoReturn:
        where = "" if column is None else f", column {column!r}"
        raise DataError(f"row {self.frame.index[row]}{where}: {reason}")

    def refuse_any(self, wrong: Bools, column: Any, reason: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cell = self.frame[column].iloc[row]
            shown = "the cell is empty" if _is_empty(cell) else f"the cell holds {_plain(cell)!r}"
            self.refuse(row, column, f"{shown}, but {reason}")

    def convert(self, column: Any, read: Callable[[Any], Any]) -> tuple[Ints, list[Any]]:
        """Apply `read` to each distinct cell. Return each row's place in the results, or -1."""
        self.used.add(column)
        series = self.frame[column]
        if series.dtype == object:
            series = series.map(_hashable)
        codes, distinct = pd.factorize(series)
        results: list[Any] = []
        places = np.full(len(distinct) + 1, -1)
        for code, cell in enumerate(distinct.tolist()):
            if not _is_empty(cell):
                try:
                    results.append(read(cell))
                except BanditError as error:
                    self.refuse(int((codes == code).argmax()), column, str(error))
                places[code] = len(results) - 1
        return places[codes], results

    def numbers(self, column: Any) -> Floats:
        """Return a column as floats, with NaN for an empty cell."""
        self.used.add(column)
        series = self.frame[column]
        if pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_complex_dtype(series):
            return series.to_numpy(dtype=float, na_value=np.nan)
        places, values = self.convert(column, _number)
        return np.array([*values, np.nan])[places]

    def filled(self) -> Bools:
        """Return which rows hold anything."""
        return self.frame.notna().any(axis=1).to_numpy()

    def entries_of(self, name: str) -> list[Any]:
        """Return all columns of the form `name[...]`."""
        return [c for c in self.frame.columns if _folded(c).startswith(f"{_folded(name)}[")]

    def array_columns(self, name: str, axes: Sequence[Sequence[Any]]) -> list[Any] | None:
        """Return the columns of an array's entries, by their coords or else by their numbers."""
        spellings = [entry_names(name, axes), entry_names(name, _numbered(axes))]
        if len(axes) == 1 and not isinstance(axes[0], range):
            spellings.append(list(axes[0]))
        found = [sum(self.find(entry) is not None for entry in names) for names in spellings]
        if not any(found):
            return None
        names = spellings[found.index(max(found))]
        return [self.require(entry, f", which {name!r} needs") for entry in names]

    def array(self, name: str, axes: Sequence[Sequence[Any]]) -> tuple[Floats, list[Any]]:
        """Return one flat array for each row, and the column that each entry came from."""
        size = math.prod(map(len, axes))
        columns = None if self.find(name) is not None else self.array_columns(name, axes)
        if columns is not None:
            return np.column_stack([self.numbers(column) for column in columns]), columns
        first, *others = entry_names(name, axes)
        column = self.require(name, f" (or {first!r} to {others[-1]!r})" if others else "")
        if size == 1:
            return self.numbers(column)[:, None], [column]
        places, values = self.convert(column, lambda cell: _vector(cell, size))
        return np.array([*values, np.full(size, np.nan)])[places], [column] * size


def _plain(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.number | np.bool_) else cell


def _hashable(cell: Any) -> Any:
    if isinstance(cell, set):
        return frozenset(cell)
    return tuple(map(_hashable, cell)) if isinstance(cell, list | tuple | np.ndarray) else cell


def _is_empty(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _number(cell: Any) -> float:
    try:
        if isinstance(cell, str) and cell.strip().lower() in _TRUTH_WORDS:
            return _TRUTH_WORDS[cell.strip().lower()]
        return float(cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell)
    except TypeError, ValueError:
        hint = " (see pandas.read_csv's decimal= and thousands=)" if "," in str(cell) else ""
        raise DataError(f"{cell!r} is not a number{hint}; leave it empty if not seen") from None


def _vector(cell: Any, size: int) -> Floats:
    try:
        return np.array(cell, dtype=float).reshape(size)
    except TypeError, ValueError:
        raise DataError(f"{cell!r} is not an array of {size} numbers") from None
