"""Regressions with a Gaussian prior: a fitted Gaussian proposes, and the live rows correct it."""

import functools

import numpy as np

from ppbandits.core.errors import DataError
from ppbandits.inference.glm.engine import Compiled, GLMEngine
from ppbandits.inference.glm.gaussian import (
    block_starts,
    dearest_factorisation,
    narrow_order,
    widened,
)
from ppbandits.inference.glm.recognition import GLM
from ppbandits.inference.protocol import Plan
from ppbandits.inference.reductions.linear_rows import LinearRows, evaluate, read_rows
from ppbandits.jit import Stream
from ppbandits.model.density.factors import Factors
from ppbandits.model.density.predictors import NotLinear
from ppbandits.model.spec import ModelSpec
from ppbandits.model.support import read_support

# The multiplications that one block's Cholesky factor may take. Rows that read few weights have
# cheap gradients, so Hamiltonian moves on the whole posterior win from about 230 weights in a
# block. Rows that read them all are worth a Gaussian up to 620.
_MAX_SPARSE, _MAX_DENSE = 2e6, 4e7


def plan(spec: ModelSpec) -> Plan | None:
    """Return a plan if the model is such a regression, and its Gaussian is cheap to keep."""
    try:
        model = GLM(spec)
        rows = _probed(model)
    except NotLinear, DataError:
        return None
    ranks = np.argsort(narrow_order(rows, model.size))
    rows.places[:, :-1] = ranks[rows.places[:, :-1]]
    first = widened(np.arange(model.size), rows)
    if dearest_factorisation(first) > np.clip(rows.width**3, _MAX_SPARSE, _MAX_DENSE):
        return None
    # A predictor that can be out of range, such as a probability without a link, makes hard edges.
    possible = [
        np.isfinite(evaluate(model.predictors.compiled[0], rows, at)) for at in (-5, 0.5, 5)
    ]
    if not np.any(possible) or not np.array_equal(np.all(possible, 0), np.any(possible, 0)):
        return None

    @functools.cache
    def compiled() -> Compiled:
        shared = Compiled(model, ranks, first, rows.ends)
        GLMEngine(shared, Stream.seeded(0)).rehearse(rows.take([np.argmax(possible[0])]))
        return shared

    reason = (
        "Each row reads one linear function of Gaussian weights, so a fitted Gaussian proposes "
        f"them, in {len(block_starts(first)) - 1:,} independent block(s), and the rows correct it."
    )
    return Plan("mcmc", reason, lambda stream: GLMEngine(compiled(), stream))


def _probed(model: GLM) -> LinearRows:
    indices, covariates = model.probes()
    support = read_support(model.spec)
    values = np.clip(1.0, support.low, support.high)[indices, None]
    factors = Factors(
        covariates, np.arange(len(indices)), indices[:, None], values, np.ones(len(indices))
    )
    return read_rows(model.design, factors, LinearRows.empty(model.design))
