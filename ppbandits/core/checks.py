"""Checks of plain arguments, and the limits on memory that all parts share."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ppbandits.core.errors import BanditError, ModelError

MAX_NUMBERS = 250_000_000  # in anything that is kept or returned
CELLS_AT_ONCE = 4_000_000  # in one piece of longer work


def require_count(name: str, value: Any, error: type[BanditError] = BanditError) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise error(f"{name} must be a whole number from 1 up, not {value!r}")


def require_positive(name: str, value: Any, *, whole: bool = False) -> None:
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not number or not 0 < value < math.inf or (whole and value % 1):
        raise BanditError(f"{name} must be a positive {'whole ' * whole}number, not {value!r}")


def require_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ModelError(f"{name} must be a number from 0 to 1, not {value!r}")


def require_room(numbers: float, what: str) -> None:
    if numbers > MAX_NUMBERS:
        raise BanditError(f"{what} would take {numbers:,.0f} numbers; the limit is {MAX_NUMBERS:,}")


def generator_of(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise BanditError(
            f"rng must be None, a whole number from 0 up, or a NumPy generator, not {rng!r}"
        ) from None
