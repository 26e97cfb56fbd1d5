"""The arrays of a regression's posterior, as the kernels read and write them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.glm.gaussian import Gaussian, block_starts
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.jit import Struct, kernel, struct

# A block's first refit comes at this many rows. Until then, sites fitted on arrival serve as well.
FIRST_REFIT = 48
UNCHANGED = -1
_LEAST_ROOM = 1024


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
    centre: Floats  # by coordinate: the mean at which the old rows' sites were last fitted
    sensitivity: (
        Floats  # the share by which the folded rows' curvatures change in one sd from there
    )
    least_leverage: Floats  # what is added to a row's leverage, in a ratio
    is_drifted: Floats  # whether the sites are to be fitted anew, though no refit is due

    @kernel
    def centre_on(self, gaussian: Gaussian, block: int) -> None:
        self.is_drifted[block] = 0
        for at in range(gaussian.starts[block], gaussian.starts[block + 1]):
            self.centre[at] = gaussian.mean[at]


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

    warm_up: Floats  # the extra transitions that are owed, or `UNCHANGED`
    proposals: Floats  # independence proposals for one draw
    trajectories: Floats  # Hamiltonian transitions for one draw
    step_sizes: Floats

    @kernel
    def note_change(self, block: int) -> None:
        self.warm_up[block] = max(self.warm_up[block], 0.0)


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
    """All that changes in place lies in `memory`, in the sites and the list of live rows, or in
    rows beyond the counts. A draw changes only the start of it, which is `sampler_memory`.
    """

    memory: Floats
    sampler_memory: Floats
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
    sizes = {
        name: blocks
        for part in (Chain, Settings, Diagnostics, Schedule)
        for name in part.__dataclass_fields__
    }
    sizes |= dict.fromkeys(("count", "live_count", "scale", "draws"), 1) | {"thresholds": indices}
    sizes |= dict.fromkeys(("precision", "root"), entries)
    sizes |= dict.fromkeys(("shift", "mean", "reference", "centre", "position", "point"), size)
    is_new = memory is None
    memory = np.zeros(sum(sizes.values())) if memory is None else memory
    stops = np.cumsum(list(sizes.values()))
    views: dict[str, Any] = dict(zip(sizes, np.split(memory, stops), strict=False))
    views |= {name: views[name].view(np.int64) for name in ("count", "live_count")}
    offsets = lengths.cumsum() - lengths - first
    views |= {"first": first, "starts": starts, "offsets": offsets, **rows}
    if is_new:
        for name in "precision", "root":
            views[name][offsets + np.arange(size)] = 1
        for name, value in _AT_THE_PRIOR.items():
            views[name][:] = value
    parts = Gaussian, Observations, Schedule, Chain, Settings, Diagnostics
    built: list[Any] = [
        part(*(views[name] for name in part.__dataclass_fields__)) for part in parts
    ]
    moving = sum(sizes[name] for part in parts[-3:] for name in part.__dataclass_fields__)
    block_of = np.repeat(np.arange(blocks), np.diff(starts))
    return Posterior(memory, memory[:moving], block_of, *built)


_AT_THE_PRIOR = {"scale": 1, "due": FIRST_REFIT, "age": 1, "step_sizes": math.pi / 4}


def growing_arrays(
    rows: LinearRows, sites: Floats, blocks: Ints, live: Ints, count: int = 0
) -> dict[str, Any]:
    """Return copies with room for twice as many rows, or for twice `count`."""
    room = max(2 * rows.size, 2 * count, _LEAST_ROOM)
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
