"""Helpers for driving engines directly."""

import numpy as np

from ppbandits.core.rows import Rows


def rows_of(*rows, inputs=None):
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.array([index for row in rows for index in row], dtype=np.int64)
    values = np.array([value for row in rows for value in row.values()], dtype=float)
    inputs = np.empty((len(rows), 0)) if inputs is None else np.array(inputs, dtype=float)
    return Rows(starts, indices, values, inputs, np.ones(len(rows)))


def feed(engine, rows):
    """Pass rows one by one, with a draw before each, as an agent would."""
    for row in range(len(rows.weights)):
        one = rows.between(row, row + 1)
        engine.draw()
        engine.update(one.indices, one.values, one.inputs[0], one.weights[0], 0)


def errors(draws, expected):
    """Return the largest error of a mean, in standard deviations, and of a standard deviation."""
    found = draws[:, list(expected)]
    means, deviations = np.array(list(expected.values())).T
    shifts, ratios = (found.mean(axis=0) - means) / deviations, found.std(axis=0) / deviations
    return np.abs(shifts).max(), np.abs(ratios - 1).max()
