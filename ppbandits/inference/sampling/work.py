"""The work of one call: its budget, and a sign of life if it takes long."""

import math
import time
from typing import Any

from tqdm.auto import tqdm

from ppbandits.inference.sampling.table import Table

# In evaluations of a small model's density, which take about a microsecond each.
BUDGET = 4e7
# This many coordinates, or rows, cost as much as one such evaluation.
_COORDINATES, _ROWS = 50, 200
_MOST_ROWS = 20_000  # beyond this the budget grows with the data
_QUIET_TRANSITIONS = 256  # of a small model, between two reports of progress
_PATIENCE = 2.0  # seconds before progress is shown


def _cost(table: Table) -> float:
    return float(1 + table.density.starts[-1] / _COORDINATES + min(table.size, _MOST_ROWS) / _ROWS)


def moves_between_reports(table: Table, transitions: int) -> int:
    return 1 + int(_QUIET_TRANSITIONS / (_cost(table) * transitions))


class Work:
    def __init__(self, patience: float | None = None) -> None:
        self._evaluations = 0
        self._shown_from = time.monotonic() + (_PATIENCE if patience is None else patience)
        self._bar: Any = None

    def add(self, evaluations: int) -> None:
        self._evaluations += evaluations
        if self._bar is None and time.monotonic() > self._shown_from:
            self._bar = tqdm(
                desc="Sampling the posterior", unit=" gradients", unit_scale=True, leave=False,
                initial=self._evaluations, disable=None,
            )  # fmt: skip
        elif self._bar is not None:
            self._bar.update(evaluations)

    def is_over_budget(self, table: Table) -> bool:
        return self._evaluations * _cost(table) > BUDGET

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


IDLE = Work(patience=math.inf)  # between calls
