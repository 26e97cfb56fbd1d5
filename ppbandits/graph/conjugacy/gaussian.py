"""Recognise linear-Gaussian models, also where one unknown precision scales prior and noise."""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.arrays import Ints
from ppbandits.engines.conjugate.gaussian import BATCH, LinearGaussian, Noise
from ppbandits.errors import ModelError
from ppbandits.graph.conjugacy.arrow import Arrow
from ppbandits.graph.conjugacy.common import Match, NotConjugate, require_known, unpaired
from ppbandits.graph.conjugacy.precisions import SharedPrecision, is_precision
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import Variable, parameters
from ppbandits.graph.gaussians import (
    NORMAL_OPS,
    Standardised,
    is_gaussian,
    is_lognormal,
    unnamed_draws,
)
from ppbandits.graph.tables import evaluate, tabulate
from ppbandits.graph.world import World


def recognise(world: World) -> Match | None:
    normals = [variable for variable in world.theta.variables if is_gaussian(variable)]
    scales = [variable for variable in world.theta.variables if is_precision(variable)]
    if not normals or len(normals) + len(scales) < len(world.theta.variables):
        return None
    outcomes = world.outcomes.variables
    for outcome in outcomes:
        if type(outcome.owner.op) not in NORMAL_OPS:
            raise unpaired(outcome, world)
    standard = Standardised(world, normals)
    _check_affine(world, normals, scales, standard)
    theta = [
        (world.shapes[v.name], _on_gaussian_scale(v, standard.values[v]) if v in normals else 0.0)
        for v in world.theta.variables
    ]
    means = [(world.shapes[v.name], standard(parameters(v)[0])) for v in outcomes]
    correlated = any(type(outcome.owner.op) is MvNormalRV for outcome in outcomes)
    arrow = Arrow(world, standard, theta, means, allow_locals=not correlated)
    precision = SharedPrecision(world, scales, standard, arrow)

    def build() -> LinearGaussian:
        to_theta = evaluate(world, arrow.to_theta)
        spreads = [evaluate(world, spread) for spread in arrow.univariate_spreads]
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
            exponentiated=_lognormal_flags(world, world.theta.variables),
            to_means=tabulate(world, arrow.to_means),
            noise=_noise(world, precision.slot_groups, correlated),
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
    world: World, normals: list[Variable], scales: list[Variable], standard: Standardised
) -> None:
    lognormals = [variable for variable in normals if is_lognormal(variable)]
    forms = Forms(normals, world.model.free_RVs, exponentiated=lognormals)
    others = Forms([*scales, *world.outcomes.variables], world.model.free_RVs)
    for variable in (*normals, *world.outcomes.variables):
        if type(variable.owner.op) not in NORMAL_OPS:
            _check_composite(world, variable, standard)
            continue
        mean, spread = parameters(variable)
        if not scales or not forms.constant(spread):
            require_known(world, variable, [spread], "scale")
        if not others.constant(mean):
            require_known(world, variable, [mean], "mean")
        if not forms(mean).within(Reach.AFFINE):
            names = ", ".join(parent.name for parent in world.parents([mean]))
            raise NotConjugate(f"{variable.name} depends on {names} through {forms(mean).cause}")


def _check_composite(world: World, variable: Variable, standard: Standardised) -> None:
    value = standard.values[variable]
    fixed = Forms(world.model.free_RVs).constant(value) and not unnamed_draws(world, [value])
    if not fixed or not Forms(standard.noises)(value).within(Reach.AFFINE):
        raise NotConjugate(f"{variable.name} is not Gaussian with a known covariance")


def _lognormal_flags(world: World, variables: Sequence[Variable]) -> Ints:
    sizes = [math.prod(world.shapes[variable.name]) for variable in variables]
    return np.repeat(np.array([is_lognormal(v) for v in variables], dtype=np.int64), sizes)


def _noise(world: World, groups: Ints, correlated: bool) -> Noise:
    covariances, widths = [pt.zeros(0)], [np.zeros(0, dtype=np.int64)]
    first = [np.zeros(0, dtype=np.int64)]
    for outcome in world.outcomes.variables:
        shape, spread = world.shapes[outcome.name], parameters(outcome)[1].astype("float64")
        joint = type(outcome.owner.op) is MvNormalRV
        width, size = (shape[-1] if joint else 1), math.prod(shape)
        blocks = spread if joint else pt.switch(spread > 0, spread**2, np.nan)
        covariances.append(pt.broadcast_to(blocks, (*shape, width) if joint else shape).ravel())
        widths.append(np.full(size, width))
        first.append(world.outcomes.slices[outcome.name].start + np.arange(size) // width * width)
    row_lengths = np.concatenate(widths)
    return Noise(
        table=tabulate(world, pt.concatenate(covariances)[:, None]),
        first=np.concatenate(first),
        start=row_lengths.cumsum() - row_lengths,
        logged=_lognormal_flags(world, world.outcomes.variables),
        group=groups,
        correlated=correlated,
    )
