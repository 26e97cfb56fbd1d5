"""Observations whose likelihood reads θ through a few sparse linear predictors."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.jit import VectorFunction, call_address, kernel
from ppbandits.model.density.design import Design
from ppbandits.model.density.factors import Factors


class LinearRows(NamedTuple):
    """A row is one value of the outcome. Unused coefficients are 0.

    Attributes
    ----------
    ends
        Predictor `j` has the coefficients from `ends[j]` to `ends[j + 1]`.
    numbers
        For each row: the coefficients, each predictor's offset, the constants (the value and the
        covariates), and the weight.
    places
        For each row: the feature that each coefficient multiplies, and the outcome's index.
    """

    ends: Ints
    numbers: Floats
    places: Ints

    @classmethod
    def empty(cls, design: Design) -> LinearRows:
        numbers = np.empty((0, design.count + design.covariate_count + 2))
        return cls(np.zeros(design.count + 1, np.int64), numbers, np.empty((0, 1), np.int64))

    @property
    def size(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return self.places.shape[1] - 1

    @property
    def weights(self) -> Floats:
        return self.numbers[:, -1]

    @property
    def indices(self) -> Ints:
        return self.places[:, -1]

    def take(self, rows: Any) -> LinearRows:
        return LinearRows(self.ends, self.numbers[rows], self.places[rows])

    def scaled(self, factor: float) -> LinearRows:
        numbers = self.numbers.copy()
        numbers[:, -1] *= factor
        return self._replace(numbers=numbers)

    def widened(self, ends: Ints) -> LinearRows:
        if ends[-1] == self.width:
            return self
        where = np.repeat(self.ends[1:], np.diff(ends) - np.diff(self.ends))
        padding = self.places[:, :1] * bool(self.width)
        numbers = np.insert(self.numbers, where, 0.0, axis=1)
        return LinearRows(ends, numbers, np.insert(self.places, where, padding, axis=1))

    def merged(self) -> LinearRows:
        """Add up the weights of equal rows."""
        first, groups = distinct_rows(np.hstack([self.numbers[:, :-1], self.places]))
        if len(first) == self.size:
            return self
        rows = self.take(first)
        rows.weights[:] = np.bincount(groups, self.weights)
        return rows

    def matrix(self, features: int) -> Any:
        """Return the coefficients as a sparse matrix, with a line for each row's predictors."""
        starts = (self.width * np.arange(self.size)[:, None] + self.ends[:-1]).ravel()
        entries = self.numbers[:, : self.width].ravel(), self.places[:, :-1].ravel()
        starts = np.append(starts, self.width * self.size)
        return sparse.csr_array((*entries, starts), shape=(len(starts) - 1, features))


def concatenate(parts: Sequence[LinearRows]) -> LinearRows:
    if len({part.ends.tobytes() for part in parts}) > 1:
        ends = np.max([np.diff(part.ends, prepend=0) for part in parts], axis=0).cumsum()
        parts = [part.widened(ends) for part in parts]
    _, numbers, places = zip(*parts, strict=True)
    return LinearRows(parts[0].ends, np.concatenate(numbers), np.concatenate(places))


def distinct_rows(matrix: Floats) -> tuple[Ints, Ints]:
    """Return where each distinct row first occurs, and which of them each row is."""
    keys = np.column_stack([np.zeros(len(matrix)), matrix])
    records = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * keys.itemsize}").ravel()
    _, first, inverse = np.unique(records, return_index=True, return_inverse=True)
    return first, inverse


def read_rows(design: Design, factors: Factors, like: LinearRows) -> LinearRows:
    """Return the rows of some observations, laid out `like` others unless they need more room."""
    count, needed = len(factors.weights), np.zeros(design.count, np.int64)
    numbers = np.empty((count, like.numbers.shape[1]))
    rows = LinearRows(like.ends, numbers, np.empty((count, like.width + 1), np.int64))
    contiguous = Factors._make(map(np.ascontiguousarray, factors))
    if fill_rows(design.function, *contiguous, *rows, needed):
        return rows
    widths = np.maximum(needed, [stop - start for start, stop in pairwise(like.ends)])
    return read_rows(design, factors, like.take(slice(0)).widened(np.append(0, widths.cumsum())))


def evaluate(function: int, rows: LinearRows, predictor: float) -> Floats:
    """Return each row's log likelihood, with all its predictors at one value."""
    predictors = np.full(rows.size * (len(rows.ends) - 1), float(predictor))
    constants = constants_of(rows.ends, rows.numbers, np.arange(rows.size))
    return VectorFunction(function, rows.size).at(predictors, constants)


@kernel
def fill_rows(
    design: VectorFunction, covariates: Floats, groups: Ints, entries: Ints, values: Floats,
    weights: Floats, ends: Ints, numbers: Floats, places: Ints, needed: Ints,
) -> bool:  # fmt: skip
    """Return whether all coefficients had room. `needed` is the most that each predictor had."""
    count, width, fits = len(needed), ends[-1], True
    knowns = numbers.shape[1] - width - count - 2
    size, index = (design.size - knowns) // count - 1, np.empty(1)
    for row in range(len(weights)):
        index[0] = places[row, width] = entries[row, 0]
        dense = call_address(design.address, (index, covariates[groups[row]]))
        for predictor in range(count):
            start, at = predictor * (size + 1), ends[predictor]
            for feature in range(size):
                if dense[start + feature] != 0:
                    if at < ends[predictor + 1]:
                        numbers[row, at], places[row, at] = dense[start + feature], feature
                    at += 1
            needed[predictor] = max(needed[predictor], at - ends[predictor])
            fits &= at <= ends[predictor + 1]
            for spare in range(at, ends[predictor + 1]):
                numbers[row, spare], places[row, spare] = 0.0, places[row, 0] if spare else 0
            numbers[row, width + predictor] = dense[start + size]
        for column in range(width + count if fits else 0):
            if not np.isfinite(numbers[row, column]):
                raise DataError("the outcome's parameters are NaN or infinite in this context")
        numbers[row, width + count], numbers[row, -1] = values[row, 0], weights[row]
        for column in range(knowns):
            numbers[row, width + count + 1 + column] = dense[count * (size + 1) + column]
    return fits


@kernel
def predict(ends: Ints, numbers: Floats, places: Ints, rows: Ints, features: Floats) -> Floats:
    """Return the predictors of `rows`, one predictor after another."""
    count, width = len(ends) - 1, ends[-1]
    predictors = np.empty(count * len(rows))
    for predictor in range(count):
        # Unsigned indices need no test for counting from the end, which would double the time.
        start, stop = np.uint64(ends[predictor]), np.uint64(ends[predictor + 1])
        offset, result = np.uint64(width + predictor), predictors[predictor * len(rows) :]
        for place in range(len(rows)):
            row = np.uint64(rows[place])
            total = numbers[row, offset]
            for column in range(start, stop):
                total += numbers[row, column] * features[np.uint64(places[row, column])]
            result[place] = total
    return predictors


@kernel
def constants_of(ends: Ints, numbers: Floats, rows: Ints) -> Floats:
    """Return the constants of `rows`, one constant after another."""
    first = ends[-1] + len(ends) - 1
    constants = np.empty((numbers.shape[1] - 1 - first) * len(rows))
    for column in range(first, numbers.shape[1] - 1):
        result = constants[(column - first) * len(rows) :]
        for place in range(len(rows)):
            result[place] = numbers[np.uint64(rows[place]), np.uint64(column)]
    return constants


@kernel
def pull_back(
    ends: Ints, numbers: Floats, places: Ints, rows: Ints, slopes: Floats, gradient: Floats
) -> None:
    """Add the rows' weighted derivatives by their predictors to a gradient by the features."""
    weight = np.uint64(numbers.shape[1] - 1)
    for predictor in range(len(ends) - 1):
        start, stop = np.uint64(ends[predictor]), np.uint64(ends[predictor + 1])
        own = slopes[predictor * len(rows) :]
        for place in range(len(rows)):
            row = np.uint64(rows[place])
            slope = numbers[row, weight] * own[place]
            for column in range(start, stop):
                gradient[np.uint64(places[row, column])] += slope * numbers[row, column]
