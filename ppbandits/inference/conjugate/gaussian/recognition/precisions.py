"""Check that unknown precisions scale a Gaussian model's prior and noise alike."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.core.arrays import Ints
from ppbandits.inference.conjugate.common import NotConjugate, monomial
from ppbandits.inference.conjugate.gaussian.posterior import LOCAL, SHARED, Precisions
from ppbandits.inference.conjugate.gaussian.recognition.arrow import Arrow
from ppbandits.inference.conjugate.scalar.recognition import PRIORS, read_prior
from ppbandits.model.analysis.forms import Reach
from ppbandits.model.analysis.gaussians import Standardised
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.distributions.record import BETA, INVERSE_GAMMA
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.layout import Layout
from ppbandits.model.spec import ModelSpec


def is_precision(variable: Variable) -> bool:
    """Whether `variable` has a prior that suits a precision, or a variance."""
    return PRIORS.get(type(variable.owner.op), (BETA,))[0] != BETA


class SharedPrecision:
    """Which precision scales each outcome entry (`outcome_groups`), and each coordinate."""

    def __init__(
        self, spec: ModelSpec, scales: list[Variable], standard: Standardised, arrow: Arrow
    ) -> None:
        self.outcome_groups = none = np.zeros(0, dtype=np.int64)
        self.found = Precisions(none, none, np.zeros((0, 2)), none)
        if not scales:
            return
        if len(scales) > 1:
            raise NotConjugate(f"{scales[0].name} and {scales[1].name} are separate unknown scales")
        self._spec, self._scale = spec, scales[0]
        self._kind, prior = read_prior(spec, self._scale)
        if len(prior) > 1 and spec.reads_inputs:
            raise NotConjugate(f"{self._scale.name} has several entries and the outcome reads data")
        coordinates = np.concatenate(
            [
                self._groups(standard.spreads[noise], noise.type.shape, noise in standard.joint)
                for noise in (*arrow.local, *arrow.shared)
            ]
        )
        by_outcome = [
            self._groups(parameters(v)[1], spec.shapes[v.name], type(v.owner.op) is MvNormalRV)
            for v in spec.outcomes.variables
        ]
        self.outcome_groups = np.concatenate([none, *by_outcome])
        self._check_apart(arrow, coordinates)
        entries = spec.theta.positions([self._scale.name])
        self.found = Precisions(entries, np.full(len(prior), self._kind), prior, coordinates)

    def _groups(self, spread: Variable, shape: tuple[int, ...], joint: bool) -> Ints:
        spec, scale = self._spec, self._scale
        power = (1.0 if joint else 0.5) * (1 if self._kind == INVERSE_GAMMA else -1)
        unequal = NotConjugate(
            f"the unknown scale {scale.name} does not multiply every prior and noise variance alike"
        )
        try:
            layout = Layout([scale], spec.shapes)
            index, factor = monomial(spec, layout, scale, spread, power, Reach.SCALED)
        except NotConjugate:
            raise unequal from None
        if not is_fixed(spec, index):
            raise NotConjugate(f"the way that {scale.name} scales the noise changes by round")
        index, factor = evaluate(spec, pt.stack([index, factor]))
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
        design = evaluate(self._spec, arrow.to_means)
        local = design[:, LOCAL].astype(int)
        crossed = self.outcome_groups[:, None] != coordinates[arrow.local_count :]
        if np.any((local >= 0) & (coordinates[local] != self.outcome_groups)) or np.any(
            crossed & (design[:, SHARED:] != 0)
        ):
            raise NotConjugate(f"outcomes with different {self._scale.name} share a parameter")
