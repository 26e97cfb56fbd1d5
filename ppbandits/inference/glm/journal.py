"""Undo changes that were made to arrays in place."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Journal:
    """Each entry links to the next, so only those after a mark that is held stay in memory."""

    def __init__(self) -> None:
        self._next: list[Any] = []

    def keep(self, array: np.ndarray, places: Any = ...) -> None:
        """Call this before changing `array[places]`."""
        later: list[Any] = []
        self._next[:], self._next = (array, places, array[places].copy(), later), later

    def mark(self) -> Callable[[], None]:
        """Return a function that puts back all that is kept from now on. It works once."""
        first = self._next

        def undo() -> None:
            nonlocal first
            # A traceback may hold this function for long, and with it every later entry.
            entries, entry, first = [], first, []
            while entry:
                entries.append(entry)
                entry = entry[-1]
            for array, places, values, _ in reversed(entries):
                array[places] = values

        return undo
