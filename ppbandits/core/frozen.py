"""Read-only copies of what a decision holds. They still compare, print and pickle as usual."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

_TABLES = pd.Series, pd.DataFrame, xr.DataArray


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("a decision cannot be changed; work on a copy of the value")


class FrozenDict(dict[Any, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return frozen, (dict(self),)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return frozen, (list(self),)


class FrozenSet(frozenset[Any]):
    __slots__ = ()

    def __repr__(self) -> str:
        return repr(set(self))  # a saved agent holds a context as a literal


def frozen(value: Any) -> Any:
    """Copy containers and arrays. Any other object is the user's own, and is kept as it is."""
    kind = type(value)
    if kind is dict:
        return FrozenDict({key: frozen(part) for key, part in value.items()})
    if kind is list:
        return FrozenList(map(frozen, value))
    if kind is tuple:
        return tuple(map(frozen, value))
    if kind is set:
        return FrozenSet(value)
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.setflags(write=False)
    return value.copy() if isinstance(value, _TABLES) else value


NOTHING = FrozenDict()
