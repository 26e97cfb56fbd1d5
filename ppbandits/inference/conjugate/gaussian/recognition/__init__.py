"""Recognise linear-Gaussian models, also where one unknown precision scales prior and noise."""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.core.arrays import Ints
from ppbandits.core.errors import ModelError
from ppbandits.inference.conjugate.common import Match, NotConjugate, require_known, unpaired
from ppbandits.inference.conjugate.gaussian.posterior import BATCH, LinearGaussian, Noise
from ppbandits.inference.conjugate.gaussian.recognition.arrow import Arrow
from ppbandits.inference.conjugate.gaussian.recognition.precisions import (
    SharedPrecision,
    is_precision,
)
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import (
    NORMAL_OPS,
    Standardised,
    is_gaussian,
    is_lognormal,
    unnamed_draws,
)
from ppbandits.model.analysis.tables import evaluate, tabulate
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec


def recognise(spec: ModelSpec) -> Match | None:
    normals = [variable for variable in spec.theta.variables if is_gaussian(variable)]
    scales = [variable for variable in spec.theta.variables if is_precision(variable)]
    if not normals or len(normals) + len(scales) < len(spec.theta.variables):
        return None
    outcomes = spec.outcomes.variables
    for outcome in outcomes:
        if type(outcome.owner.op) not in NORMAL_OPS:
            raise unpaired(outcome, spec)
    standard = Standardised(spec, normals)
    _check_affine(spec, normals, scales, standard)
    theta = [
        (spec.shapes[v.name], _on_gaussian_scale(v, standard.values[v]) if v in normals else 0.0)
        for v in spec.theta.variables
    ]
    means = [(spec.shapes[v.name], standard(parameters(v)[0])) for v in outcomes]
    correlated = any(type(outcome.owner.op) is MvNormalRV for outcome in outcomes)
    arrow = Arrow(spec, standard, theta, means, allow_locals=not correlated)
    precision = SharedPrecision(spec, scales, standard, arrow)

    def build() -> LinearGaussian:
        to_theta = evaluate(spec, arrow.to_theta)
        spreads = [evaluate(spec, spread) for spread in arrow.univariate_spreads]
        if not np.isfinite(to_theta).all() or not all(np.all(sd > 0) for sd in spreads):
            raise ModelError(
                f"the prior of {', '.join(v.name for v in normals)} is improper: means must be "
                "finite, scales positive and finite, and covariances positive semi-definite"
            )
        locals_, shared, groups = arrow.local_count, arrow.shared_count, len(precision.found.prior)
        return LinearGaussian(
            diagonal=np.ones(locals_),
            rest=np.zeros((locals_, shared + 1)),
            root=np.eye(shared, shared + 1),
            seen=np.zeros((groups, 2)),
            to_theta=np.ascontiguousarray(to_theta),
            exponentiated=_lognormal_flags(spec, spec.theta.variables),
            to_means=tabulate(spec, arrow.to_means),
            noise=_noise(spec, precision.outcome_groups, correlated),
            precisions=precision.found,
            point=np.empty(locals_ + shared),
            rows=np.empty((BATCH, shared + 1)),
            work=np.empty(max(shared + 1, groups)),
        )

    family = "Normal-inverse-gamma" if scales else "linear-Gaussian"
    return Match(f"{family} ({arrow.local_count:,} local, {arrow.shared_count:,} shared)", build)


def _on_gaussian_scale(variable: Variable, value: Variable) -> Variable:
    return value.owner.inputs[0] if is_lognormal(variable) else value


def _check_affine(
    spec: ModelSpec, normals: list[Variable], scales: list[Variable], standard: Standardised
) -> None:
    lognormals = [variable for variable in normals if is_lognormal(variable)]
    forms = Forms(normals, spec.model.free_RVs, exponentiated=lognormals)
    others = Forms([*scales, *spec.outcomes.variables], spec.model.free_RVs)
    for variable in (*normals, *spec.outcomes.variables):
        if type(variable.owner.op) not in NORMAL_OPS:
            _check_composite(spec, variable, standard)
            continue
        mean, spread = parameters(variable)
        if not scales or not forms.constant(spread):
            require_known(spec, variable, [spread], "scale")
        if not others.constant(mean):
            require_known(spec, variable, [mean], "mean")
        if not forms(mean).within(Reach.AFFINE):
            names = ", ".join(parent.name for parent in spec.parents([mean]))
            raise NotConjugate(f"{variable.name} depends on {names} through {forms(mean).cause}")


def _check_composite(spec: ModelSpec, variable: Variable, standard: Standardised) -> None:
    value = standard.values[variable]
    fixed = Forms(spec.model.free_RVs).constant(value) and not unnamed_draws(spec, [value])
    if not fixed or not Forms(standard.noises)(value).within(Reach.AFFINE):
        raise NotConjugate(f"{variable.name} is not Gaussian with a known covariance")


def _lognormal_flags(spec: ModelSpec, variables: Sequence[Variable]) -> Ints:
    sizes = [math.prod(spec.shapes[variable.name]) for variable in variables]
    return np.repeat(np.array([is_lognormal(v) for v in variables], dtype=np.int64), sizes)


def _noise(spec: ModelSpec, groups: Ints, correlated: bool) -> Noise:
    covariances, widths = [pt.zeros(0)], [np.zeros(0, dtype=np.int64)]
    first = [np.zeros(0, dtype=np.int64)]
    for outcome in spec.outcomes.variables:
        shape, spread = spec.shapes[outcome.name], parameters(outcome)[1].astype("float64")
        joint = type(outcome.owner.op) is MvNormalRV
        width, size = (shape[-1] if joint else 1), math.prod(shape)
        blocks = spread if joint else pt.switch(spread > 0, spread**2, np.nan)
        covariances.append(pt.broadcast_to(blocks, (*shape, width) if joint else shape).ravel())
        widths.append(np.full(size, width))
        first.append(spec.outcomes.slices[outcome.name].start + np.arange(size) // width * width)
    row_lengths = np.concatenate(widths)
    return Noise(
        table=tabulate(spec, pt.concatenate(covariances)[:, None]),
        first=np.concatenate(first),
        start=row_lengths.cumsum() - row_lengths,
        logged=_lognormal_flags(spec, spec.outcomes.variables),
        group=groups,
        correlated=correlated,
    )
