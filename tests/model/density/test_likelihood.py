"""Row likelihoods equal the model's own density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from ppbandits.core.errors import DataError
from ppbandits.model.density.gather import Gather
from ppbandits.model.density.likelihood import RowLikelihood
from ppbandits.model.density.logp import log_density
from ppbandits.model.functions import interpret
from ppbandits.model.roles import read_model
from ppbandits.model.whole_vectors import WholeVectors
from tests.inference.sampling.support import rows_of

SCALES = np.array([0.5, 1.0, 2.0])
OUTCOMES = {
    "student": lambda m: pm.StudentT.dist(4, mu=m, sigma=SCALES),
    "censored": lambda m: pm.Censored.dist(pm.Normal.dist(m, SCALES), 0, 2),
    "truncated": lambda m: pm.Truncated.dist(pm.Gamma.dist(2, pt.exp(m)), upper=3),
    "inflated": lambda m: pm.ZeroInflatedPoisson.dist(pm.math.sigmoid(m), SCALES),
    "hurdle": lambda m: pm.HurdleGamma.dist(pm.math.sigmoid(m), 2, SCALES),
    "ordinal": lambda m: pm.OrderedLogistic.dist(m, np.array([-1.0, 0.0, 1.0])),
    "mixture": lambda m: pm.NormalMixture.dist([0.3, 0.7], pt.stack([m, -m], axis=1), 1.0),
    "custom": lambda m: pm.CustomDist.dist(m, logp=lambda v, m: -abs(v - m) / SCALES, shape=3),
    "derived": lambda m: pm.CustomDist.dist(
        m, dist=lambda m, size: pm.Normal.dist(m, size=size) * 2
    ),
    "invalid": lambda m: pm.Normal.dist(0, m),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_factors_are_picked_before_the_density_is_taken(name, monkeypatch):
    means, value = pt.dvector("means", shape=(3,)), pt.dvector("value", shape=(3,))
    point, entries, values = np.array([0.3, -0.8, 1.1]), [2, 0, 1, 2], [0.0, 1.0, 2.0, 2.0]
    logp = log_density(OUTCOMES[name](means), value)
    gather = Gather((3,), {}, None, pt.as_tensor(entries))
    slow = gather._whole(logp, value, pt.as_tensor(np.array(values)))
    monkeypatch.delattr(Gather, "_whole")
    quick = gather.density(logp, value, pt.as_tensor(np.array(values)))
    reference = interpret([means, value], pm.logp(OUTCOMES[name](means), value))
    if name == "invalid":
        expected = np.nan_to_num(stats.norm.logpdf(values, 0, point[entries]), nan=-np.inf)
    else:
        expected = [
            reference(point, np.full(3, v))[e] for e, v in zip(entries, values, strict=True)
        ]
    for result in interpret([means], [quick, slow])(point):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_parts_of_vectors_and_dependent_outcomes():
    cov = np.array([[2.0, 0.5, 0.2], [0.5, 1.0, 0.3], [0.2, 0.3, 1.5]])
    with pm.Model() as model:
        x = pm.Data("x", 0.0)
        mu = pm.Normal("mu", shape=3)
        pm.MvNormal("y", mu * x, cov)
        click = pm.Bernoulli("click", logit_p=mu)
        pm.Normal("spend", click * mu + x)
        pm.Multinomial("counts", 4, pm.math.softmax(mu))
    spec = read_model(model, ["y", "click", "spend", "counts"], ["x"])
    likelihood = RowLikelihood(spec)
    mu = np.array([0.3, -0.8, 1.1])
    rows = rows_of(
        {2: 1.0, 0: 0.5}, {1: 0.2}, {4: 1, 7: 0.4}, {9: 1, 10: 0, 11: 3}, {3: 0.5}, {},
        inputs=[[2], [1], [3], [0], [0], [0]],
    )  # fmt: skip
    expected = [
        stats.multivariate_normal.logpdf([0.5, 1.0], 2 * mu[[0, 2]], cov[::2, ::2]),
        stats.norm.logpdf(0.2, mu[1]),
        stats.logistic.logcdf(mu[1]) + stats.norm.logpdf(0.4, mu[1] + 3),
        stats.multinomial.logpmf([1, 0, 3], 4, np.exp(mu) / np.exp(mu).sum()),
        -np.inf,
        0,
    ]
    np.testing.assert_allclose(likelihood.matrix(mu[None], rows)[0], expected)
    alone = likelihood.matrix(mu[None], rows_of({4: 1}, inputs=[[0]]))
    np.testing.assert_allclose(alone, [[stats.logistic.logcdf(mu[1])]])
    with pytest.raises(DataError, match="without the value of 'click'"):
        likelihood.matrix(mu[None], rows_of({3: 1, 7: 0.4}, inputs=[[0]]))
    with pytest.raises(DataError, match="only a part of 'counts'"):
        WholeVectors(spec).require(np.array([9]))
