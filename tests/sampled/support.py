"""Helpers for driving engines directly."""

import numpy as np

from ppbandits.engines.protocol import Rows


def rows_of(*rows, inputs=None):
    starts = np.cumsum([0, *map(len, rows)])
    slots = np.array([slot for row in rows for slot in row], dtype=np.int64)
    values = np.array([value for row in rows for value in row.values()], dtype=float)
    inputs = np.empty((len(rows), 0)) if inputs is None else np.array(inputs, dtype=float)
    return Rows(starts, slots, values, inputs, np.ones(len(rows)))
