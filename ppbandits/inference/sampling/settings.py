"""What all engines of one plan share. It never changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.table import Table
from ppbandits.model.density.posterior import Density

# Each chain must catch up with the rows that came during the others' turns, so few are cheaper.
# Vehtari et al. (2021) ask for this many, to tell whether chains agree.
CHAIN_COUNT = 4
# Particles are resampled at half of their effective size, which leaves one window's worth.
PARTICLE_COUNT = 128
# Beyond this many entries of θ, reweighting every particle each round costs too much.
MAX_WEIGHTED_SIZE = 100

# From rows of θ and one round's inputs to rows of scores.
type Scores = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Settings:
    density: Density
    no_rows: Table
    prior_ranges: Floats  # (coordinate,): about four standard deviations
    multimodal: bool  # whether the model's form allows several modes, edges or discrete values
    count: int  # how many particles to keep while they mix
    weighted: bool  # whether they take in new rows by their weights
    effort: int  # multiplies the transitions of each draw, for checking that they suffice
    scores: Scores | None

    @cached_property
    def is_beyond_weights(self) -> bool:
        """Whether θ is continuous, and has a block that is too large for weighted particles."""
        largest = np.diff(self.density.starts).max()
        return bool(largest > MAX_WEIGHTED_SIZE and not self.density.discrete.any())
