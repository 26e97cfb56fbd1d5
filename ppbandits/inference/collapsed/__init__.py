"""Integrate a model's conjugate part out, sample the few variables left, draw the rest exactly."""

import functools
import threading

import numpy as np
from scipy import stats

from ppbandits.core.errors import InferenceError, ModelError
from ppbandits.inference.collapsed.engine import Collapsed
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.inference.collapsed.recognition import Collapse, recognise
from ppbandits.inference.protocol import CHAINS, Plan
from ppbandits.jit import Stream
from ppbandits.model.spec import ModelSpec

# The chains are also the sample that a proposal is fitted to, so their number follows ψ's size.
MIN_CHAINS = 64
CHAINS_PER_COORDINATE = 4 * CHAINS
PRIOR_DRAWS = 100  # enough for rough quartiles


def plan(spec: ModelSpec) -> Plan:
    """Raises `NotConjugate`, with the reason, if the model has no such split."""
    collapse = recognise(spec)
    at_prior, lock = functools.cache(lambda: _at_prior(spec, collapse)), threading.Lock()

    def start(stream: Stream) -> Collapsed:
        with lock:
            return at_prior().spawn(stream)

    return Plan("mcmc", collapse.hyperparameters.description, start)


def _at_prior(spec: ModelSpec, collapse: Collapse) -> Collapsed:
    stream, marginal = Stream.seeded(0), collapse.build()
    points = collapse.hyperparameters.prior_points(stream.generator, PRIOR_DRAWS)
    # A vague prior's draws can round to the edge of its support.
    low, middle, high = np.quantile(
        np.nan_to_num(points, posinf=1e3, neginf=-1e3), [0.25, 0.5, 0.75], axis=0
    )
    scales = np.where(high > low, (high - low) / (2 * stats.norm.ppf(0.75)), 1.0)
    prior = Proposal.of(middle, np.diag(scales), np.array([middle, scales]))
    try:
        engine = Collapsed(
            marginal, prior, max(MIN_CHAINS, CHAINS_PER_COORDINATE * len(scales)), stream
        )
    except InferenceError as error:
        raise ModelError(
            f"the prior of {', '.join(spec.theta.names)} is improper: means must be finite, "
            "scales positive and finite, and covariances positive definite"
        ) from error
    # Load every kernel now, so that no later round waits for one.
    spare = engine.spawn(stream)
    spare.update(np.empty(0, dtype=np.int64), np.empty(0), spec.example_inputs, 1.0, 0)
    spare.forget(1.0)
    spare.draw()
    return engine
