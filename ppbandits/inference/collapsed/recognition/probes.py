"""Read some likely rows before any is seen: to lay out the strata, and to check the algebra."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.collapsed.recognition.latent import Latent
from ppbandits.inference.collapsed.recognition.loadings import Jacobian
from ppbandits.inference.collapsed.rows import Reader
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.gaussians import is_lognormal
from ppbandits.model.analysis.indices import IndexCheck
from ppbandits.model.analysis.tables import per_entry
from ppbandits.model.forward import Sampler
from ppbandits.model.functions import Variable, flatten, parameters
from ppbandits.model.spec import ModelSpec, substitute

MAX_CONTEXTS = 20_000
_MAX_ROWS = 2 * MAX_CONTEXTS
_CHECKED_CONTEXTS = 4
_TOLERANCE = 1e-4  # of the terms' sizes; the model's own constants may be in single precision
_OUTCOME = 2.0  # valid for a LogNormal, and unlike its own logarithm


class Probes(NamedTuple):
    """Row `r` is what a `Reader` made of the entry `indices[r]`, under `inputs[contexts[r]]`."""

    inputs: Floats
    contexts: Ints
    indices: Ints
    groups: Ints
    outcomes: Floats
    coefficients: Any  # a sparse matrix, with a column for each feature


def probe(spec: ModelSpec, reader: Reader, size: int) -> Probes:
    """A feature that no probe reads costs time when a row does read it, and nothing else."""
    rng, entries = np.random.default_rng(0), spec.outcomes.size
    inputs = _contexts(spec, rng)
    each = min(entries, _MAX_ROWS // len(inputs)) if len(inputs) > 1 else entries
    read, found = np.empty(size, dtype=np.int64), np.empty(size)
    labels, outcomes, columns, values = [], [], [read[:0]], [found[:0]]
    for context, own in enumerate(inputs):
        for index in rng.choice(entries, each, replace=False).tolist():
            group, count, outcome = reader.row(index, _OUTCOME, own, 1.0, read, found)
            if not math.isnan(outcome):
                labels.append((context, index, group))
                outcomes.append(outcome)
                columns.append(read[:count].copy())
                values.append(found[:count].copy())
    if not labels:
        raise NotConjugate("the mean or the noise is invalid in every context that was tried")
    parts = np.concatenate(values), np.concatenate(columns), np.cumsum(list(map(len, columns)))
    coefficients = sparse.csr_array(parts, (len(labels), size))
    contexts, indices, groups = np.array(labels).T
    return Probes(inputs, contexts, indices, groups, np.array(outcomes), coefficients)


def _contexts(spec: ModelSpec, rng: np.random.Generator) -> Floats:
    """Run through the values of indices, with arbitrary positive numbers elsewhere."""
    check = IndexCheck(spec)
    limits = [_index_limit(spec, check, place) for place in check.places]
    if math.prod(limits) <= MAX_CONTEXTS:
        indices = np.array(list(np.ndindex(*limits)))
    else:
        indices = np.column_stack([rng.permutation(MAX_CONTEXTS) % limit for limit in limits])
    inputs = np.tile(rng.uniform(1, 2, spec.inputs.size), (len(indices), 1))
    inputs[:, check.places] = indices
    return inputs[[check.problem_with(own) is None for own in inputs]]


def _index_limit(spec: ModelSpec, check: IndexCheck, place: int) -> int:
    def is_out_of_range(value: int) -> bool:
        inputs = spec.example_inputs.copy()
        inputs[place] = value
        return check.problem_with(inputs) is not None

    limit = bisect.bisect(range(MAX_CONTEXTS + 1), False, lo=1, key=is_out_of_range)
    return min(limit, MAX_CONTEXTS)


def require_agreement(
    spec: ModelSpec, latent: Latent, scales: Variable, jacobian: Jacobian, probes: Probes
) -> None:
    """Hold the rows' standardised residuals to the model's own, at a few draws from the prior.

    The recogniser proves the model's form. This guards the way from that form to the numbers.
    """
    rng, inputs = np.random.default_rng(0), pt.dvector()
    normals = {z: rng.normal(size=z.type.shape) for z in latent.noises}
    residuals, sizes = [], []
    for outcome in spec.outcomes.variables:
        mean, sd = (per_entry(spec, outcome, latent(part)) for part in parameters(outcome))
        value = math.log(_OUTCOME) if is_lognormal(outcome) else _OUTCOME
        residuals.append((value - mean) / sd)
        sizes.append((value + abs(mean)) / sd)
    bound = spec.inputs.symbolic(inputs) | {z: pt.as_tensor(x) for z, x in normals.items()}
    own = substitute([flatten([*residuals, *sizes])], bound)
    sampler = Sampler([inputs], flatten([*own, jacobian.evaluations(), scales]), compiled=False)
    contexts = rng.choice(probes.contexts, _CHECKED_CONTEXTS)
    every = np.concatenate([normal.ravel() for normal in normals.values()])
    entries = spec.outcomes.size
    ends = np.cumsum([entries, entries, jacobian.evaluation_size])
    for context, drawn in zip(contexts, sampler(rng, probes.inputs[contexts]), strict=True):
        expected, size, evaluations, scale = np.split(drawn, ends)
        (rows,) = (probes.contexts == context).nonzero()
        indices = probes.indices[rows]
        with np.errstate(all="ignore"):
            means = probes.coefficients[rows] @ jacobian.features_at(evaluations, every)
            found = (probes.outcomes[rows] - means) / scale[probes.groups[rows]]
            wrong = abs(found - expected[indices]) > _TOLERANCE * abs(size[indices])
        if (wrong & np.isfinite(found)).any():  # a vague prior's draws can overflow
            raise NotConjugate("its Gaussian form does not give the model's own density")
