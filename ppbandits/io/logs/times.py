"""Put a log's rounds in time order, however they are spelled, or say why that cannot be done."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Ints

_LEAST_TIME_STAMP = 10**7
_MOST_OWN_ROUNDS = 10**9  # in a history, where large round numbers are likelier than time stamps
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_PACKED_DATE = re.compile(rf"{_YEAR}{_MONTH}{_DAY}")
_PACKED_YEAR_LAST = re.compile(rf"([1-9]|[12]\d|3[01]){_DAY}(199|20[0-4])\d")
# Numbers whose gaps may be a calendar's: from 202412 to 202501 is not 89 rounds.
_CALENDARS = {
    "a spreadsheet's dates": re.compile(r"[345]\d{4}"),
    "months or weeks": re.compile(rf"{_YEAR}(0[1-9]|[1-4]\d|5[0-3])|2[1-9]{_MONTH}"),
    "quarters": re.compile(rf"{_YEAR}[1-4]"),
    "days": re.compile(rf"{_YEAR}([0-2]\d|3[0-6])\d|[1-3]\d{_MONTH}{_DAY}"),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_WEEK = re.compile(r"(\d{4})[- ]?W(\d\d?)(?:-(\d))?", re.IGNORECASE)
_QUARTER = re.compile(r"\d{4}-?Q\d|Q\d[- ]\d{4}", re.IGNORECASE)
_THREE_NUMBERS = re.compile(
    r"(?<![\d:./-])(\d\d?)([./-]| (?=\d\d? \d{4})) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)"
)
# The parser would take "2 Mar", "Monday" and "now" too, and make up the rest.
_HAS_YEAR = re.compile(rf"(?<!\d){_YEAR}(?!\d)|\d\d?[- ][a-z]{{3,}}[- ]\d\d(?![\d:])", re.I)
_NAMED_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)")
_FIELD_ORDERS = "dmy", "mdy", "ymd"
_UTC_OFFSETS = timedelta(hours=-12), timedelta(hours=14)


class Timeline(NamedTuple):
    """Each cell's round, counted from 0.

    With a `doubt`, the rounds still tell which cells are the same, but not their ages, and
    `culprit` is the place of a cell that shows why.
    """

    rounds: Ints
    dated: bool
    doubt: str = ""
    culprit: int = 0


def read_times(cells: Sequence[Any], is_history: bool = False) -> Timeline:
    """Round numbers keep their gaps. Dates and time stamps are one round each."""
    series = pd.Series(cells)
    if series.dtype.kind in "Mm" or isinstance(series.dtype, pd.PeriodDtype):
        return Timeline(_ranks(series), True)
    numbers = pd.to_numeric(series, errors="coerce")
    if np.isfinite(numbers.to_numpy(dtype=float)).all():
        return _from_numbers(numbers, is_history)
    return _from_dates(cells)


def _ranks(times: Any) -> Ints:
    return pd.factorize(pd.Series(times), sort=True)[0]


def _from_numbers(numbers: pd.Series, is_history: bool) -> Timeline:
    ranks = _ranks(numbers)
    if numbers.empty or numbers.dtype.kind == "b":
        return Timeline(ranks, False)

    def all_match(pattern: re.Pattern[str]) -> bool:
        return all(pattern.fullmatch(str(int(number))) for number in numbers)

    least, most = numbers.min(), numbers.max()
    if not is_history and all_match(_PACKED_YEAR_LAST) and least < most:
        doubt = "it may be a date with the day or the month first; write it as 2026-03-02"
        return Timeline(ranks, True, doubt)
    stamped = least >= (_MOST_OWN_ROUNDS if is_history else _LEAST_TIME_STAMP)
    if stamped and most / 50 > least:
        doubt = f"another holds {least}; give all time stamps in one form and unit"
        return Timeline(ranks, True, doubt, int(numbers.argmax()))
    if stamped or all_match(_PACKED_DATE) or (numbers % 1 != 0).any():
        return Timeline(ranks, True)
    rounds = (numbers - least).clip(upper=2**53).to_numpy(dtype=np.int64)
    if is_history:
        return Timeline(rounds, False)
    if least < _LEAST_TIME_STAMP and _PACKED_DATE.fullmatch(str(int(most))) and least > 10_000:
        doubt = f"another holds {least}; give all dates in one form, such as 2026-03-02"
        return Timeline(rounds, True, doubt, int(numbers.argmax()))
    calendar = next((name for name, form in _CALENDARS.items() if all_match(form)), None)
    if calendar is None or (rounds == ranks).all():
        return Timeline(rounds, calendar is not None)
    doubt = (
        f"the column is ambiguous. It may hold {calendar}, which are one round each, or round "
        "numbers, which keep their gaps. For the first, pass the column's rank(method='dense'); "
        "for the second, subtract its least value"
    )
    return Timeline(rounds, True, doubt, int(np.where(rounds > ranks, rounds, np.inf).argmin()))


def _from_dates(cells: Sequence[Any]) -> Timeline:
    """Try each way to read the cells. The order is known if all the ways that work agree."""
    as_written = pd.factorize(pd.Series(cells, dtype=object))[0]
    unclear = [isinstance(cell, str) and bool(_THREE_NUMBERS.search(cell)) for cell in cells]
    readings, culprit = [], 0
    for order in _FIELD_ORDERS if any(unclear) else _FIELD_ORDERS[:1]:
        moments = []
        try:
            for cell in cells:
                moments.append(_moment(cell, order))
            readings.append(moments)
        except ValueError, TypeError, OverflowError:
            culprit = max(culprit, len(moments))
    if not readings:
        doubt = "a discount needs rounds that are all numbers, or dates such as 2026-03-02"
        return Timeline(as_written, False, doubt, culprit)
    naive = [moment.tzinfo is None for moment in readings[0]]
    offsets = _UTC_OFFSETS if any(naive) and not all(naive) else _UTC_OFFSETS[:1]
    first, *others = (_ranks(_in_utc(*reading)) for reading in product(readings, offsets))
    if all(np.array_equal(first, other) for other in others):
        return Timeline(first, True)
    if len(readings) > 1:
        doubt = (
            "the dates are ambiguous: their order depends on whether the day, the month or the "
            "year comes first. Convert them with pandas.to_datetime(..., format=...)"
        )
        return Timeline(as_written, True, doubt, unclear.index(True))
    doubt = "its order is ambiguous among times that have a time zone; give one to all, or none"
    return Timeline(as_written, True, doubt, naive.index(True))


def _in_utc(moments: list[pd.Timestamp], offset: timedelta) -> Any:
    naive = np.array([moment.tzinfo is None for moment in moments])
    return pd.to_datetime(moments, utc=True) - naive * np.timedelta64(offset)


def _moment(cell: Any, order: str) -> pd.Timestamp:
    """Read a date. `order` is that of the fields in one such as 01/02/2026."""
    if isinstance(cell, pd.Period):
        return cell.start_time
    if isinstance(cell, date | np.datetime64):
        return pd.Timestamp(cell)
    # The parser would turn the sign of "GMT+1" round, as POSIX does.
    text = _NAMED_OFFSET.sub("", str(cell).removesuffix(".0"))
    if _ISO_DATE.match(text) or _PACKED_DATE.match(text):
        return pd.Timestamp(text)
    if _QUARTER.fullmatch(text):
        year, quarter = sorted(map(int, re.findall(r"\d+", text)), reverse=True)
        return pd.Timestamp(year, 3 * quarter - 2, 1)
    if week := _ISO_WEEK.fullmatch(text):
        return pd.Timestamp(date.fromisocalendar(*map(int, week.groups("1"))))
    if found := _THREE_NUMBERS.search(text):
        fields = dict(zip(order, found.group(1, 3, 4), strict=True))
        year, month, day = (int(fields[name]) for name in "ymd")
        year += 0 if year > 99 else 2000 if year < 69 else 1900  # as strptime does
        text = text.replace(found.group(), date(year, month, day).isoformat())
    if text.isdigit() or not _HAS_YEAR.search(text):
        raise ValueError(text)
    return pd.Timestamp(text)
