"""Recognise Normal or LogNormal outcomes whose means are affine in Gaussians, given ψ."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import LogNormalRV, NormalRV
from scipy import sparse

from ppbandits.core.arrays import Ints
from ppbandits.inference.collapsed.gaussian import GaussianMarginal, Loadings, eliminate, order_of
from ppbandits.inference.collapsed.recognition.hyperparameters import Collapse, Hyperparameters
from ppbandits.inference.collapsed.recognition.latent import Latent, choose_latent
from ppbandits.inference.collapsed.recognition.loadings import Jacobian
from ppbandits.inference.collapsed.recognition.means import Means, probe_inputs
from ppbandits.inference.collapsed.recognition.noise import read_noise
from ppbandits.inference.collapsed.rows import Reader
from ppbandits.inference.collapsed.strata import Strata
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.gaussians import is_gaussian
from ppbandits.model.analysis.scales import is_nonnegative
from ppbandits.model.analysis.tables import tabulate
from ppbandits.model.spec import ModelSpec

# Multiplications in one density. A round takes about ten, so beyond this HMC is likely quicker.
MAX_WORK = 30_000_000


def recognise(spec: ModelSpec) -> Collapse | None:
    if not any(map(is_gaussian, spec.theta.variables)) or not all(
        type(outcome.owner.op) in (NormalRV, LogNormalRV) for outcome in spec.outcomes.variables
    ):
        return None
    latent = choose_latent(spec)
    hyperparameters = Hyperparameters(spec, list(latent.values))
    noise, means = read_noise(spec), Means(spec, list(latent.values))
    jacobian = Jacobian(spec, latent(means.features), means.size, latent.noises)
    reader = Reader(means.compile(), means.multipliers, tabulate(spec, noise.table))
    strata = Strata.holding(*_probe(spec, reader, means.size), noise.groups, means.owners)
    starts, normals = (
        np.array(x, np.int64) for x in (jacobian.pattern.indptr, jacobian.pattern.indices)
    )
    colours = int(jacobian.colours.max()) + 1
    arrow = order_of(strata, starts, normals, jacobian.owners, jacobian.colours).arrow
    work = len(strata.roots) * (arrow.width + arrow.hubs) ** 2 + means.size * colours
    if work > MAX_WORK:
        raise NotConjugate(
            f"{arrow.width + arrow.hubs:,} Gaussian entries are linked, which is too many"
        )

    def build() -> GaussianMarginal:
        first = 1 + noise.groups
        parts = [hyperparameters.log_prior + _log_validity(spec, latent), noise.scales]
        features = np.repeat(np.arange(means.size), np.diff(starts))
        loadings = Loadings(
            function=hyperparameters.compile(
                [*parts, jacobian.evaluations()], first + (1 + colours) * means.size
            ),
            step=jacobian.step,
            starts=starts,
            normals=normals,
            sources=first + (1 + jacobian.colours[normals]) * means.size + features,
            feature_owners=means.owners,
            normal_owners=jacobian.owners,
            ranks=jacobian.column_counts(),
        )
        place = hyperparameters.compile_theta(latent.values, latent.noises)
        return GaussianMarginal(loadings, place, reader, strata, eliminate(strata, loadings))

    return Collapse(hyperparameters, build)


def _log_validity(spec: ModelSpec, latent: Latent) -> Any:
    """PyMC gives no density to a negative sd, which `sd * z` would take for its opposite."""
    doubtful = [
        sd
        for noise, sd in latent.spreads.items()
        if noise not in latent.joint and not is_nonnegative(spec, sd)
    ]
    return sum(pt.switch((sd >= 0).all(), 0.0, -np.inf) for sd in doubtful)


def _probe(spec: ModelSpec, reader: Reader, size: int) -> tuple[Any, Ints]:
    """Return the features that some likely rows read, and those rows' noise groups."""
    read, found = np.empty(size, dtype=np.int64), np.empty(size)
    groups, patterns = [], []
    for inputs in probe_inputs(spec):
        for index in range(spec.outcomes.size):
            group, count, outcome = reader.row(index, 1.0, inputs, 1.0, read, found)
            if not np.isnan(outcome):
                groups.append(group)
                patterns.append(read[:count].copy())
    starts, columns = np.cumsum([0, *map(len, patterns)]), np.concatenate([read[:0], *patterns])
    pattern = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(groups), size))
    return pattern, np.array(groups, dtype=np.int64)
