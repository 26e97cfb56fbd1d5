"""Choose the Gaussian variables in which all means are affine, given the other variables."""

import math
from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.tensor.random.basic import MvNormalRV

from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import (
    Standardised,
    is_gaussian,
    is_lognormal,
    unnamed_draws,
)
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec


class Latent(Standardised):
    """A covariance that follows ψ is factorised at every point, so Cholesky's method is used."""

    def _standardise(self, variable: Variable) -> Variable:
        spec = self._spec
        if type(variable.owner.op) is not MvNormalRV or not spec.parents(parameters(variable)[1:]):
            return super()._standardise(variable)
        mean, covariance = map(self, parameters(variable))
        noise = pt.tensor(shape=spec.shape_of(variable), dtype="float64")
        self.spreads[noise] = covariance
        self.joint.add(noise)
        if all(covariance.broadcastable[:-2]):  # one root for the whole batch
            root = pt.linalg.cholesky(covariance[(0,) * (covariance.ndim - 2)])
            return mean + noise @ root.T
        return mean + (pt.linalg.cholesky(covariance) @ noise[..., None])[..., 0]


def choose_latent(spec: ModelSpec) -> Latent:
    """Take all the Gaussians, or else add them one by one, the largest first."""
    gaussians = [variable for variable in spec.theta.variables if is_gaussian(variable)]
    try:
        return _checked(spec, gaussians)
    except NotConjugate as refusal:
        cause = refusal
    found, waiting = None, sorted(gaussians, key=lambda v: -math.prod(spec.shapes[v.name]))
    while True:
        chosen: list[Variable] = [] if found is None else list(found.values)
        for candidate in waiting:
            try:
                found = _checked(spec, [v for v in gaussians if v in (*chosen, candidate)])
            except NotConjugate:
                continue
            waiting.remove(candidate)
            break
        else:
            if found is None:
                raise cause
            return found


def _checked(spec: ModelSpec, variables: Sequence[Variable]) -> Latent:
    outcomes, free = spec.outcomes.variables, spec.model.free_RVs
    direct = Forms(variables, free)
    readers = [(v, "prior", v.owner.inputs) for v in spec.theta.variables if v not in variables]
    for reader, part, expressions in [
        *readers,
        *((v, "noise", parameters(v)[1:]) for v in outcomes),
    ]:
        if not all(map(direct.constant, expressions)):
            names = ", ".join(v.name for v in spec.parents(expressions) if v in variables)
            raise NotConjugate(f"the {part} of {reader.name} depends on {names}")
    latent = Latent(spec, variables)
    forms = Forms(latent.noises, free)
    for variable, value in latent.values.items():
        if unnamed_draws(spec, [value]):
            raise NotConjugate(f"{variable.name} is not Gaussian")
        _require_affine(forms, variable, value.owner.inputs[0] if is_lognormal(variable) else value)
    for outcome in outcomes:
        _require_affine(forms, outcome, latent(parameters(outcome)[0]))
    return latent


def _require_affine(forms: Forms, variable: Variable, expression: Variable) -> None:
    if not (form := forms(expression)).within(Reach.AFFINE):
        raise NotConjugate(f"{variable.name} depends on Gaussian variables through {form.cause}")
