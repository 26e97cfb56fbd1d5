"""The arrays of a regression's posterior, as the kernels read and write them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.glm.gaussian import Gaussian, block_starts
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.jit import Struct, struct

# A block's first refit comes at this many rows. Until then, sites fitted on arrival serve as well.
FIRST_REFIT = 48


@struct
class Observations(Struct):
    """`LinearRows` with room to grow, and each row's site. Only the counts say what is there.

    A row's weight counts times `scale`. Its site is `slope · η - curvature · η² / 2`, for the
    predictor η less its offset. The Gaussian holds every site, and `live` lists the rows whose
    difference from their site is still evaluated.
    """

    ends: Ints
    numbers: Floats
    places: Ints
    sites: Floats  # (row, 2): slope and curvature
    blocks: Ints  # (row,)
    live: Ints
    count: Ints  # one number each
    live_count: Ints
    scale: Floats

    def rows(self) -> LinearRows:
        return LinearRows(self.ends, self.numbers, self.places).take(slice(self.count[0]))


@struct
class Schedule(Struct):
    """For each block, what has happened since its last refit, and what calls for the next."""

    thresholds: Floats  # by index of the outcome: a new row with no more risk than this is folded
    errors: Floats  # the measured error of folding, as a share of what is allowed
    weight: Floats  # of the new rows
    due: Floats  # the weight at which the next refit is due
    age: Floats  # the discount so far
    reference: Floats  # by coordinate: the mean at the refit
    unfactorised: Floats  # how far the root is behind, as information; 0 if it is not


@struct
class Chain(Struct):
    """One Markov chain for each block, in the Gaussian's whitened coordinates."""

    position: Floats  # by coordinate
    point: Floats  # by coordinate: the standard normals that `position` stands for
    log_weight: Floats  # the posterior over the Gaussian, at `position`
    draws: Floats  # one number: how many have been made


@struct
class Settings(Struct):
    """Each block's moves. They change only when its data have, and then by a warm-up."""

    warm_up: Floats  # the extra transitions that are owed; -1 if the data have not changed
    proposals: Floats  # independence proposals for one draw
    trajectories: Floats  # Hamiltonian transitions for one draw
    step_sizes: Floats


@struct
class Diagnostics(Struct):
    """Running means for each block, from which the next settings follow."""

    live_rows: Floats
    risk: Floats  # the live rows' squared risks
    rejection: Floats  # of independence proposals
    radius: Floats  # the squared length of `point`, whose changes are the slowest as a rule
    spread: Floats  # its variance
    jump: Floats  # its squared change in one Hamiltonian transition


@struct
class Posterior(Struct):
    """All that changes in place lies in `memory`, or in rows beyond the counts."""

    memory: Floats
    block_of: Ints  # by coordinate
    gaussian: Gaussian
    observations: Observations
    schedule: Schedule
    chain: Chain
    settings: Settings
    diagnostics: Diagnostics


def new_posterior(
    first: Ints, indices: int, rows: Mapping[str, Any], memory: Floats | None = None
) -> Posterior:
    """Lay a posterior out on `memory`, or start one at the prior. `rows` has the growing arrays."""
    size, starts = len(first), block_starts(first)
    lengths = np.arange(size) + 1 - first
    blocks, entries = len(starts) - 1, int(lengths.sum())
    sizes = dict.fromkeys(("count", "live_count", "scale", "draws"), 1) | {"thresholds": indices}
    sizes |= dict.fromkeys(("precision", "root"), entries)
    sizes |= dict.fromkeys(("shift", "mean", "reference", "position", "point"), size)
    for part in Schedule, Chain, Settings, Diagnostics:
        sizes |= {name: blocks for name in part.__dataclass_fields__ if name not in sizes}
    is_new = memory is None
    memory = np.zeros(sum(sizes.values())) if memory is None else memory
    views = dict(zip(sizes, np.split(memory, np.cumsum(list(sizes.values()))), strict=False))
    views |= {name: views[name].view(np.int64) for name in ("count", "live_count")}
    offsets = lengths.cumsum() - lengths - first
    views |= {"first": first, "starts": starts, "offsets": offsets, **rows}
    if is_new:
        for name in "precision", "root":
            views[name][offsets + np.arange(size)] = 1
        for name, value in _AT_THE_PRIOR.items():
            views[name][:] = value
    parts = Gaussian, Observations, Schedule, Chain, Settings, Diagnostics
    built = [part(*map(views.get, part.__dataclass_fields__)) for part in parts]
    return Posterior(memory, np.repeat(np.arange(blocks), np.diff(starts)), *built)


_AT_THE_PRIOR = {"scale": 1, "due": FIRST_REFIT, "age": 1, "step_sizes": math.pi / 4}


def growing_arrays(
    rows: LinearRows, sites: Floats, blocks: Ints, live: Ints, room: int
) -> dict[str, Any]:
    """Return copies with `room` for that many rows in all."""
    arrays = {
        "numbers": rows.numbers,
        "places": rows.places,
        "sites": sites,
        "blocks": blocks,
        "live": live,
    }
    grown = {
        name: np.empty((room, *array.shape[1:]), array.dtype) for name, array in arrays.items()
    }
    for name, array in arrays.items():
        grown[name][: len(array)] = array
    return grown | {"ends": rows.ends}
