"""Check that unknown precisions scale a Gaussian model's prior and noise alike."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.arrays import Ints
from ppbandits.engines.conjugate.gaussian import LOCAL, SHARED, Precisions
from ppbandits.engines.conjugate.scalar import BETA, INVERSE_GAMMA
from ppbandits.graph.conjugacy.arrow import Arrow
from ppbandits.graph.conjugacy.common import NotConjugate, monomial
from ppbandits.graph.conjugacy.scalar import PRIORS, read_prior
from ppbandits.graph.forms import Reach
from ppbandits.graph.functions import Variable, parameters
from ppbandits.graph.gaussians import Standardised
from ppbandits.graph.layout import Layout
from ppbandits.graph.tables import evaluate, is_fixed
from ppbandits.graph.world import World


def is_precision(variable: Variable) -> bool:
    """Whether `variable` has a prior that suits a precision, or a variance."""
    return PRIORS.get(type(variable.owner.op), (BETA,))[0] != BETA


class SharedPrecision:
    """Which entry of the precision scales each slot (`slot_groups`) and each coordinate."""

    def __init__(
        self, world: World, scales: list[Variable], standard: Standardised, arrow: Arrow
    ) -> None:
        self.slot_groups = none = np.zeros(0, dtype=np.int64)
        self.found = Precisions(none, none, np.zeros((0, 2)), none)
        if not scales:
            return
        if len(scales) > 1:
            raise NotConjugate(f"{scales[0].name} and {scales[1].name} are separate unknown scales")
        self._world, self._scale = world, scales[0]
        self._kind, prior = read_prior(world, self._scale)
        if len(prior) > 1 and world.reads_inputs:
            raise NotConjugate(f"{self._scale.name} has several entries and the outcome reads data")
        coordinates = np.concatenate(
            [
                self._groups(standard.spreads[noise], noise.type.shape, noise in standard.joint)
                for noise in (*arrow.local, *arrow.shared)
            ]
        )
        slots = [
            self._groups(parameters(v)[1], world.shapes[v.name], type(v.owner.op) is MvNormalRV)
            for v in world.outcomes.variables
        ]
        self.slot_groups = np.concatenate([none, *slots])
        self._check_apart(arrow, coordinates)
        entries = world.theta.positions([self._scale.name])
        self.found = Precisions(entries, np.full(len(prior), self._kind), prior, coordinates)

    def _groups(self, spread: Variable, shape: tuple[int, ...], joint: bool) -> Ints:
        world, scale = self._world, self._scale
        power = (1.0 if joint else 0.5) * (1 if self._kind == INVERSE_GAMMA else -1)
        unequal = NotConjugate(
            f"the unknown scale {scale.name} does not multiply every prior and noise variance alike"
        )
        try:
            layout = Layout([scale], world.shapes)
            index, factor = monomial(world, layout, scale, spread, power, Reach.SCALED)
        except NotConjugate:
            raise unequal from None
        if not is_fixed(world, index):
            raise NotConjugate(f"the way that {scale.name} scales the noise changes by round")
        index, factor = evaluate(world, pt.stack([index, factor]))
        if joint:
            largest = index.max(axis=(-2, -1), keepdims=True)
            if np.any((index != largest) & (factor != 0)):
                raise unequal
            index = largest[..., 0]
        if np.any(index < 0):
            raise unequal
        return np.broadcast_to(index, shape).astype(np.int64).ravel()

    def _check_apart(self, arrow: Arrow, coordinates: Ints) -> None:
        """Refuse a mean that reads a coordinate which another precision scales."""
        design = evaluate(self._world, arrow.to_means)
        local = design[:, LOCAL].astype(int)
        crossed = self.slot_groups[:, None] != coordinates[arrow.local_count :]
        if np.any((local >= 0) & (coordinates[local] != self.slot_groups)) or np.any(
            crossed & (design[:, SHARED:] != 0)
        ):
            raise NotConjugate(f"outcomes with different {self._scale.name} share a parameter")
