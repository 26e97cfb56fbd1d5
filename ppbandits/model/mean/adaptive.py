"""The mean of a function of one number, refined until its error estimate is small, or else NaN.

An integrand maps points and parameters to rows, end to end: the function, the log density, and
then any "gaps", which change sign wherever those two may jump, bend or peak. The line is cut at
the gaps' roots. Each piece is integrated in the log of the distance from its nearer end, where
poles and heavy tails are smooth, by Clenshaw-Curtis rules on panels that are halved as needed.
"""

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.jit import kernel
from ppbandits.jit.addresses import call_address

# Errors, as shares of the mean absolute value: refinement aims at one, and must reach the other.
AIM, TOLERANCE = 1e-6, 1e-4
MAX_PANELS = 4_000
MAX_TERMS = 1 << 21
_BLOCK = 16
# A function that still counts where the density is this small outgrows it, and has no mean.
_REMOTE = 1e-200

_NODES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
_SIZES = np.exp(np.linspace(-40, 40, 33))
_SCAN = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 100, 1e4, 1e8, 1e16])
# The first panels' edges, as logs of a distance over the density's width.
_OUTWARD = np.array([-4.0, -1, 0.5, 2, 4, 8, 16, 32, 64, 100, 150])
_INWARD = np.array([12.0, 16, 32, 64, 100])  # widths


def _weights(nodes: Floats) -> Floats:
    integrals = np.eye(len(nodes))[0]  # of the Legendre polynomials
    return np.linalg.solve(
        np.polynomial.legendre.legvander(2 * nodes - 1, len(nodes) - 1).T, integrals
    )


_FINE = _weights(_NODES)
_EXCESS = _FINE.copy()  # over the rule on every other node
_EXCESS[::2] -= _weights(_NODES[::2])

# The columns of a panel: where it lies, then its sums. TOTAL to REMOTE also index a grand total.
ORIGIN, SIDE, START, STOP, TOTAL, MASS, SIZE, ERROR, MASS_ERROR, REMOTE = range(10)


@kernel
def mean_of_count(address: int, numbers: Floats) -> float:
    """Sum outwards from `numbers[0]`, until the whole mass is found and the terms have died."""
    if not abs(numbers[0]) < 2.0**53:
        return np.nan
    total = mass = size = 0.0
    points, last, rest = np.empty(_BLOCK), np.zeros((2, 2)), np.full((2, 2), np.inf)
    for first in range(0, MAX_TERMS // 2, _BLOCK):
        for side in range(2):
            if mass > 1 - AIM and rest[side, 0] < 1e-12 and rest[side, 1] <= 1e-10 * size:
                continue
            for at in range(_BLOCK):
                points[at] = np.floor(numbers[0]) + (first + at if side else -1 - first - at)
            rows = call_address(address, (points, numbers))
            own_mass = own_size = 0.0
            for at in range(_BLOCK):
                weight = np.exp(rows[_BLOCK + at])
                if weight > 0 and (weight > 1e-15 or not np.isnan(rows[at])):
                    total += weight * rows[at]
                    own_mass += weight
                    own_size += weight * abs(rows[at])
            mass, size = mass + own_mass, size + own_size
            for kind, own in enumerate((own_mass, own_size)):
                fall = last[side, kind] - own
                rest[side, kind] = own * own / fall if fall > 0 else np.inf if own else 0.0
                last[side, kind] = own
        died = rest[0, 0] + rest[1, 0] < 1e-12 and rest[0, 1] + rest[1, 1] <= 1e-10 * size
        if (died and mass > 1 - AIM) or not size < np.inf or (mass == 0 and first > 1 << 14):
            break
    settled = abs(mass - 1) < TOLERANCE and rest[0, 1] + rest[1, 1] <= TOLERANCE * size < np.inf
    return total / mass if settled else np.nan


@kernel
def mean_of_real(address: int, numbers: Floats) -> float:
    """Integrate round `numbers[0]`, or round the mode if that misses some of the mass."""
    centre = numbers[0]
    for _ in range(2):
        if not abs(centre) < np.inf:
            break
        reach = _reach(address, numbers, centre)
        sums = _integrate(address, numbers, centre, abs(reach))
        if abs(sums[MASS] - 1) < TOLERANCE:
            settled = sums[ERROR] + sums[REMOTE] <= TOLERANCE * sums[SIZE] < np.inf
            return sums[TOTAL] / sums[MASS] if settled else np.nan
        centre = _mode(address, numbers, centre, centre + 13 * reach)
    return np.nan


@kernel
def _reach(address: int, numbers: Floats, centre: float) -> float:
    """Return the step from `centre` at whose order of magnitude most of the mass lies."""
    count = 2 * len(_SIZES)
    points = np.empty(count)
    for at in range(count):
        points[at] = centre + _SIZES[at // 2] * (1 if at % 2 else -1)
    rows = call_address(address, (points, numbers))
    best, reach = -np.inf, 1.0
    for at in range(count):
        share = rows[count + at] + np.log(_SIZES[at // 2])
        if best < share < np.inf and points[at] != centre:
            best, reach = share, points[at] - centre
    return reach


@kernel
def _mode(address: int, numbers: Floats, start: float, stop: float) -> float:
    points = np.empty(17)
    for _ in range(12):
        for at in range(17):
            points[at] = start + (stop - start) * at / 16
        rows = call_address(address, (points, numbers))
        best, logdensity = 0, -np.inf
        for at in range(17):
            if rows[17 + at] > logdensity:
                best, logdensity = at, rows[17 + at]
        start, stop = points[max(best - 1, 0)], points[min(best + 1, 16)]
    return (start + stop) / 2


@kernel
def _insert(ordered: Floats, value: float) -> Floats:
    grown, place = np.empty(len(ordered) + 1), 0
    for at in range(len(ordered)):
        if abs(ordered[at] - value) <= 1e-14 * abs(value):
            return ordered
        place += ordered[at] < value
        grown[at + (ordered[at] > value)] = ordered[at]
    grown[place] = value
    return grown


@kernel
def _cuts(address: int, numbers: Floats, centre: float, width: float) -> Floats:
    """Return the centre and the gaps' roots. Each root helps to bracket those of later gaps."""
    cuts, scan = np.full(1, centre), np.full(2 * len(_SCAN) + 1, centre)
    for at in range(len(_SCAN)):
        scan[len(_SCAN) + 1 + at] += width * _SCAN[at]
        scan[len(_SCAN) - 1 - at] -= width * _SCAN[at]
    scan = _insert(scan, 0.0)
    rows = call_address(address, (scan, numbers))
    for row in range(2, len(rows) // len(scan)):
        points = scan
        for at in range(len(points) - 1):
            left, right = rows[row * len(points) + at], rows[row * len(points) + at + 1]
            if (left > 0) != (right > 0):
                root = _root(address, numbers, row, points[at], points[at + 1], left, right)
                cuts, scan = _insert(cuts, root), _insert(scan, root)
        if len(scan) > len(points):
            rows = call_address(address, (scan, numbers))
    return cuts


@kernel
def _root(
    address: int, numbers: Floats, row: int, low: float, high: float, left: float, right: float
) -> float:
    """Narrow a bracket by even steps and, at the same time, round the secant's root."""
    points = np.empty(11)
    for _ in range(24):
        if high - low <= 2e-15 * max(abs(low), abs(high)) + 2e-300:
            break
        guess = low + (high - low) * (left / (left - right) if left != right else 0.5)
        for at in range(3):
            points[at] = guess + (at - 1) * (9e-16 * abs(guess) + 1e-300)
        for at in range(3, 11):
            points[at] = low + (high - low) * (at - 2) / 9
        rows = call_address(address, (points, numbers))
        for at in range(11):
            if low < points[at] < high:
                if (rows[row * 11 + at] > 0) == (left > 0):
                    low, left = points[at], rows[row * 11 + at]
                else:
                    high, right = points[at], rows[row * 11 + at]
    return high if abs(right) < abs(left) else low


@kernel
def _integrate(address: int, numbers: Floats, centre: float, width: float) -> Floats:
    cuts = _cuts(address, numbers, centre, width)
    panels = np.empty((2 * len(cuts) * (len(_OUTWARD) + len(_INWARD)) + MAX_PANELS, 10))
    sums, terms, count = np.zeros(10), np.empty((3, 17)), 0
    for half in range(2 * len(cuts)):
        origin, side = cuts[half // 2], 1 if half % 2 else -1
        other = half // 2 + side
        end = np.log(abs(cuts[other] - origin) / 2) if 0 <= other < len(cuts) else np.inf
        inner = start = min(np.log(width) + _OUTWARD[0], end - 2)
        for edge in _OUTWARD[1:]:
            stop = min(np.log(width) + edge, end)
            _measure(address, numbers, origin, side, start, stop, panels[count], terms)
            _add(sums, panels[count], 1)
            count, start = count + 1, stop
            if stop == end or (terms[1, 16] == 0 and side * (origin - centre) >= 0):
                break
        if end == np.inf:
            _add(sums, _beyond(terms, 16, -1), 1)
        nearest = np.log(1e-12 * abs(origin) + 1e-300)  # closer in, rounding moves the points
        for step in _INWARD:
            stop, inner = inner, min(max(inner - step, nearest), inner - 1)
            _measure(address, numbers, origin, side, inner, stop, panels[count], terms)
            _add(sums, panels[count], 1)
            count += 1
            rest = _beyond(terms, 0, 1)
            if inner <= nearest or step == _INWARD[-1] or _is_small(rest, sums[SIZE], AIM / 100):
                _add(sums, rest, 1)
                break
    # What lies beyond the panels cannot be refined, so it is left out of the aim.
    own = np.zeros(10)
    for at in range(count):
        _add(own, panels[at], 1)
    _add(sums, own, -1)
    while count < len(panels) and own[SIZE] < np.inf and not _is_small(own, own[SIZE], AIM):
        allowed = AIM / count
        for at in range(min(count, len(panels) - count)):
            if not _is_small(panels[at], own[SIZE], allowed):
                origin, way, start, stop = panels[at, :TOTAL]
                middle = (start + stop) / 2
                _add(own, panels[at], -1)
                for place, low, high in (at, start, middle), (count, middle, stop):
                    _measure(address, numbers, origin, int(way), low, high, panels[place], terms)
                    _add(own, panels[place], 1)
                count += 1
        if allowed == AIM / count:
            break
    _add(sums, own, 1)
    return sums


@kernel
def _is_small(sums: Floats, size: float, share: float) -> bool:
    return sums[ERROR] <= share * size and sums[MASS_ERROR] <= share


@kernel
def _add(sums: Floats, panel: Floats, sign: int) -> None:
    for column in range(TOTAL, len(sums)):
        sums[column] += sign * panel[column]


@kernel
def _measure(
    address: int,
    numbers: Floats,
    origin: float,
    side: int,
    start: float,
    stop: float,
    panel: Floats,
    terms: Floats,
) -> None:
    """Fill in a panel, and leave its nodes' terms, weights and log distances in `terms`."""
    points = np.empty(17)
    for at in range(17):
        terms[2, at] = start + (stop - start) * _NODES[at]
        points[at] = origin + side * np.exp(terms[2, at])
    rows = call_address(address, (points, numbers))
    panel[:] = 0.0
    panel[ORIGIN], panel[SIDE], panel[START], panel[STOP] = origin, side, start, stop
    for at in range(17):
        weight = np.exp(rows[17 + at] + terms[2, at])
        # Far out, a formula may break down in rounding, which is not the same as growing.
        counts = 1e-290 < weight < np.inf and (weight > 1e-15 or not np.isnan(rows[at]))
        term, weight = (weight * rows[at], weight) if counts else (0.0, 0.0)
        terms[0, at], terms[1, at] = term, weight
        fine, excess = (stop - start) * _FINE[at], (stop - start) * _EXCESS[at]
        panel[TOTAL] += fine * term
        panel[MASS] += fine * weight
        panel[SIZE] += fine * abs(term)
        panel[ERROR] += excess * term
        panel[MASS_ERROR] += excess * weight
        panel[REMOTE] += fine * abs(term) if weight < _REMOTE else 0.0
    panel[ERROR], panel[MASS_ERROR] = abs(panel[ERROR]), abs(panel[MASS_ERROR])
    panel[REMOTE] = panel[REMOTE] if panel[REMOTE] > 1e-100 else 0.0  # a mean may be all but 0


@kernel
def _beyond(terms: Floats, end: int, way: int) -> Floats:
    """Continue a panel past one end as a power law, fitted twice to estimate the error."""
    rest = np.zeros(10)
    for row, column, error in (0, TOTAL, ERROR), (1, MASS, MASS_ERROR):
        last = terms[row, end]
        if last == 0:
            continue
        for other in end + 8 * way, end + 5 * way:
            rate = np.log(abs(terms[row, other] / last)) / abs(terms[2, other] - terms[2, end])
            # Terms that do not fall would add up without end, unless they are lost in rounding.
            found = last / rate if rate > 1e-4 else last * 1e4
            rest[error] = abs(found - rest[column]) if rate > 1e-4 else abs(found)
            rest[column] = found
    rest[SIZE] = abs(rest[TOTAL])
    return rest
