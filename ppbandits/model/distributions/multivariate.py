"""The distributions of a vector or a matrix."""

from pymc.distributions import multivariate as pm_rv
from pytensor.tensor.random import basic as rv

from ppbandits.model.compat import LKJCholeskyCovRV
from ppbandits.model.distributions.record import Distribution, Unimodal

RECORDS: dict[type, Distribution] = {
    rv.MultinomialRV: Distribution(
        bounds=lambda trials, p: (0, trials[..., None]), has_trials=True, unimodal=Unimodal.ALWAYS
    ),
    rv.MvNormalRV: Distribution(unimodal=Unimodal.ALWAYS),
    pm_rv.MvStudentTRV: Distribution(tail_index=lambda nu, *_: nu),
    rv.DirichletRV: Distribution(unimodal=Unimodal.AS_PRIOR),
    pm_rv.ZeroSumNormalRV: Distribution(unimodal=Unimodal.AS_PRIOR),
    pm_rv.LKJCorrRV: Distribution(unimodal=Unimodal.AS_PRIOR),
    LKJCholeskyCovRV: Distribution(unimodal=Unimodal.AS_PRIOR),
}
