"""Write each entry's sd as a known factor times one of a few scales that follow ψ alone."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import is_lognormal
from ppbandits.model.analysis.scales import is_nonnegative
from ppbandits.model.analysis.tables import per_entry
from ppbandits.model.functions import Variable, flatten, parameters
from ppbandits.model.spec import ModelSpec, substitute


class Noise(NamedTuple):
    """`table` has a row for each entry, which `collapsed.rows` describes."""

    scales: Variable
    groups: int
    table: Variable


def read_noise(spec: ModelSpec) -> Noise:
    scales, rows, groups = [pt.ones(1)], [], 1  # the first group is that of known noise
    for outcome in spec.outcomes.variables:
        group, factor = 0, parameters(outcome)[1]
        if not Forms(spec.theta.variables).constant(factor):
            source, power = _source(spec, outcome)
            shape = spec.shape_of(source)
            marks = np.arange(2.0, 2 + np.prod(shape, dtype=int)).reshape(shape)
            marked, factor = (
                substitute([factor], {source: pt.as_tensor(probe, dtype=source.dtype)})[0]
                for probe in (marks, np.ones(shape))
            )
            index = pt.round((marked / factor) ** (1 / power)) - 2
            group = pt.switch(index >= 0, groups + index, 0)
            scales.append(source**power)
            groups += marks.size
        columns = group, factor, float(is_lognormal(outcome))
        rows.append(pt.stack([per_entry(spec, outcome, column) for column in columns], axis=1))
    return Noise(flatten(scales), groups, pt.concatenate(rows))


def _source(spec: ModelSpec, outcome: Variable) -> tuple[Variable, float]:
    """Find the deepest expression of which each sd is one entry's power, times a known factor."""
    theta, sd = spec.theta.variables, parameters(outcome)[1]
    by_theta, by_inputs = Forms(theta), Forms(spec.inputs.variables, theta)
    found, waiting, seen = None, [sd], {sd}
    for source in waiting:
        positive = is_nonnegative(spec, source)
        form = Forms([source], theta, positive=positive)(sd)
        if (
            source.dtype.startswith("float")
            and form.reach <= (Reach.SCALED if positive else Reach.SELECTED)
            and form.power
            and not form.exponentiated
            and by_inputs.constant(source)
            and Forms([v for v in theta if v is not source], [source]).constant(sd)
        ):
            found = source, form.power
        if source not in theta:
            parents = [v for v in source.owner.inputs if v not in seen and not by_theta.constant(v)]
            waiting += parents
            seen.update(parents)
    if found is None:
        raise NotConjugate(
            f"the noise of {outcome.name} is no unknown scale times a function of the context"
        )
    return found
