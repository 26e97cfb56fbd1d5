"""A copy of the live rows, by block and then by column, so that loops over rows vectorise."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.glm.state import Observations
from ppbandits.jit import Struct, call_address, kernel, struct
from ppbandits.jit.vectors import add_multiple, copy, dot

_SPARE = 16  # a block has room for as many rows again as it holds, and for this many more
_UNREAD, _VARIOUS = -2, -1


@struct
class LiveRows(Struct):
    """It follows from the observations alone, so it is neither saved nor undone, but packed anew.

    Block `b` has the places from `starts[b]` to `stops[b]`.
    """

    function: int  # the address of the rows' log likelihood
    rows: Ints
    numbers: Floats  # (column, place)
    coordinates: Ints  # (column, place)
    sites: Floats  # (2, place)
    common: Ints  # (block, column): the one coordinate that the column reads, if there is one
    starts: Ints
    stops: Ints
    packed: Ints  # one number: how much of the list of live rows is here; -1 for none at all
    predictors: Floats  # room to work in
    constants: Floats

    @classmethod
    def with_room(cls, function: int, data: Observations, blocks: int) -> LiveRows:
        room = 4 * int(data.live_count[0]) + 2 * _SPARE * blocks + 1
        width, columns = int(data.ends[1]), data.numbers.shape[1]
        return cls(
            function=function,
            rows=np.empty(room, np.int64),
            numbers=np.empty((columns, room)),
            coordinates=np.empty((width, room), np.int64),
            sites=np.empty((2, room)),
            common=np.empty((blocks, width), np.int64),
            starts=np.zeros(blocks + 1, np.int64),
            stops=np.zeros(blocks, np.int64),
            packed=np.full(1, -1),
            predictors=np.empty(room),
            constants=np.empty((columns - width - 2) * room),
        )

    @kernel
    def catch_up(self, data: Observations) -> bool:
        """Take in the rows that have become live. Return False if there is no room for them."""
        while self.packed[0] < data.live_count[0]:
            if self.packed[0] < 0 and not self._lay_out(data):
                return False
            if self.packed[0] < data.live_count[0]:
                added = self._append(data, data.live[self.packed[0]])
                self.packed[0] = self.packed[0] + 1 if added else -1
        return True

    @kernel
    def _lay_out(self, data: Observations) -> bool:
        for block in range(len(self.stops)):
            self.stops[block] = 0
            for column in range(self.common.shape[1]):
                self.common[block, column] = _UNREAD
        for at in range(data.live_count[0]):
            self.stops[data.blocks[data.live[at]]] += 1
        for block in range(len(self.stops)):
            self.starts[block + 1] = self.starts[block] + 2 * self.stops[block] + _SPARE
            self.stops[block] = self.starts[block]
        self.packed[0] = 0 if self.starts[-1] <= len(self.rows) else -1
        return self.packed[0] == 0

    @kernel
    def _append(self, data: Observations, row: int) -> bool:
        block = data.blocks[row]
        place = self.stops[block]
        if place == self.starts[block + 1]:
            return False
        self.rows[place], self.stops[block] = row, place + 1
        self.sites[0, place], self.sites[1, place] = data.sites[row, 0], data.sites[row, 1]
        for column in range(len(self.numbers)):
            self.numbers[column, place] = data.numbers[row, column]
        for column in range(len(self.coordinates)):
            self.coordinates[column, place] = own = data.places[row, column]
            if data.numbers[row, column] != 0 and self.common[block, column] != own:
                first = self.common[block, column] == _UNREAD
                self.common[block, column] = own if first else _VARIOUS
        return True

    @kernel
    def copy_sites(self, data: Observations, block: int) -> None:
        for place in range(self.starts[block], self.stops[block]):
            row = self.rows[place]
            self.sites[0, place], self.sites[1, place] = data.sites[row, 0], data.sites[row, 1]

    @kernel
    def miss(self, block: int, point: Floats, gradient: Floats) -> float:
        """Return the block's log likelihood less its sites. Add to `gradient`, if not empty."""
        start, stop, width = self.starts[block], self.stops[block], len(self.coordinates)
        count = stop - start
        if not count:
            return 0.0
        predictors, offsets = self.predictors[:count], self.numbers[width][start:stop]
        copy(offsets, predictors)
        for column in range(width):
            coefficients, common = self.numbers[column][start:stop], self.common[block, column]
            if common >= 0:
                add_multiple(predictors, point[common], coefficients)
            elif common == _VARIOUS:
                coordinates = self.coordinates[column][start:stop]
                for at in range(count):
                    predictors[at] += coefficients[at] * point[np.uint64(coordinates[at])]
        constants = self.constants[: (len(self.numbers) - width - 2) * count]
        for column in range(len(self.numbers) - width - 2):
            own = constants[column * count : (column + 1) * count]
            copy(self.numbers[width + 1 + column][start:stop], own)
        found, total = call_address(self.function, (predictors, constants)), 0.0
        slopes, curvatures = self.sites[0][start:stop], self.sites[1][start:stop]
        weights, derivatives = self.numbers[-1][start:stop], found[count:]
        for at in range(count):
            linear = predictors[at] - offsets[at]
            total += weights[at] * (found[at] - linear * (slopes[at] - curvatures[at] * linear / 2))
            predictors[at] = weights[at] * (derivatives[at] - slopes[at] + curvatures[at] * linear)
        for column in range(width if len(gradient) else 0):
            coefficients, common = self.numbers[column][start:stop], self.common[block, column]
            if common >= 0:
                gradient[common] += dot(coefficients, predictors)
            elif common == _VARIOUS:
                coordinates = self.coordinates[column][start:stop]
                for at in range(count):
                    gradient[np.uint64(coordinates[at])] += coefficients[at] * predictors[at]
        return total
