"""Recognise Normal or LogNormal outcomes whose means are affine in Gaussians, given ψ."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import LogNormalRV, NormalRV

from ppbandits.inference.collapsed.gaussian import GaussianMarginal, Loadings, eliminate, order_of
from ppbandits.inference.collapsed.recognition.hyperparameters import Collapse, Hyperparameters
from ppbandits.inference.collapsed.recognition.latent import Latent, choose_latent
from ppbandits.inference.collapsed.recognition.loadings import Jacobian
from ppbandits.inference.collapsed.recognition.means import Means
from ppbandits.inference.collapsed.recognition.noise import read_noise
from ppbandits.inference.collapsed.recognition.probes import probe, require_agreement
from ppbandits.inference.collapsed.rows import Reader
from ppbandits.inference.collapsed.strata import Strata
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.gaussians import is_gaussian
from ppbandits.model.analysis.scales import is_nonnegative
from ppbandits.model.analysis.tables import tabulate
from ppbandits.model.spec import ModelSpec

# In multiplications for one density, of which a round takes about ten.
SMALL_WORK = 100_000  # the general sampler's round is no quicker, whatever the model
MAX_WORK = 30_000_000
# Between those, in gradients of the whole model. A round of HMC takes some hundred.
MAX_GRADIENTS = 200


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
    probes = probe(spec, reader, means.size)
    pattern = (probes.coefficients != 0).astype(float)
    strata = Strata.holding(pattern, probes.groups, noise.groups, means.owners)
    starts, normals = (
        np.array(x, np.int64) for x in (jacobian.pattern.indptr, jacobian.pattern.indices)
    )
    arrow = order_of(strata, starts, normals, jacobian.owners, jacobian.colours).arrow
    linked = arrow.width + arrow.hubs
    work = len(strata.roots) * linked**2 + jacobian.evaluation_size
    if work > SMALL_WORK and work > min(
        MAX_WORK, MAX_GRADIENTS * _gradient_work(spec, jacobian, pattern)
    ):
        raise NotConjugate(f"{linked:,} Gaussian entries are linked, which is too many to pay")
    require_agreement(spec, latent, noise.scales, jacobian, probes)

    def build() -> GaussianMarginal:
        first = 1 + noise.groups
        parts = [hyperparameters.log_prior + _log_validity(spec, latent), noise.scales]
        loadings = Loadings(
            function=hyperparameters.compile(
                [*parts, jacobian.evaluations()], first + jacobian.evaluation_size
            ),
            step=jacobian.step,
            starts=starts,
            normals=normals,
            sources=first + jacobian.sources(),
            feature_owners=means.owners,
            normal_owners=jacobian.owners,
            ranks=jacobian.column_counts(),
        )
        place = hyperparameters.compile_theta(latent.values, latent.noises)
        return GaussianMarginal(loadings, place, reader, strata, eliminate(strata, loadings))

    return Collapse(hyperparameters, build)


def _gradient_work(spec: ModelSpec, jacobian: Jacobian, pattern: Any) -> int:
    """Count the numbers that a gradient reads: θ, functions of ψ, and the rows' Gram matrix."""
    return spec.theta.size + jacobian.coefficient_count + (pattern.T @ pattern).nnz


def _log_validity(spec: ModelSpec, latent: Latent) -> Any:
    """PyMC gives no density to a negative sd, which `sd * z` would take for its opposite."""
    doubtful = [
        sd
        for noise, sd in latent.spreads.items()
        if noise not in latent.joint and not is_nonnegative(spec, sd)
    ]
    return sum(pt.switch((sd >= 0).all(), 0.0, -np.inf) for sd in doubtful)
