"""Real tables, unscaled, against statsmodels and the twin."""

import numpy as np
import pytest
import statsmodels.api as sm

from fastcs import Gaussian, Logistic, ModelWarning, Multinomial, Poisson
from tests.cases import assert_matches_twin, fitted

pytestmark = pytest.mark.filterwarnings("error")


def table(name, outcome, columns=None):
    """The rows are shuffled, since some of the tables are sorted."""
    data = getattr(sm.datasets, name).load_pandas().data.sample(frac=1, random_state=0)
    return sm.add_constant(data[columns] if columns else data.drop(columns=outcome)), data[outcome]


def check(family, X, y, expected):
    cs = fitted(family, X, y)
    np.testing.assert_allclose(cs.estimate, np.transpose(expected), rtol=1e-6)
    assert cs.columns == list(X) and not cs.separated
    assert_matches_twin(cs, X, y, np.eye(expected.size).reshape(-1, *cs.estimate.shape)[[0, 2, -1]])
    return cs


def test_anes96_vote():
    X, y = table("anes96", "vote")
    fit = sm.Logit(y, X).fit(disp=0, tol=1e-12)
    cs = check(Logistic(), X, y, fit.params)
    assert cs.loss(cs.estimate) == pytest.approx(-fit.llf, rel=1e-12)
    low, high = cs.interval()
    assert (low < fit.conf_int()[0]).all() and (high > fit.conf_int()[1]).all()
    assert low[cs.columns.index("PID")] > 0


def test_anes96_party():
    X, y = table("anes96", "PID", ["logpopul", "selfLR", "age", "educ", "income"])
    check(Multinomial(7), X, y, sm.MNLogit(y, X).fit(disp=0, tol=1e-12).params)


def test_randhie_visits_are_overdispersed():
    X, y = table("randhie", "mdvis")
    fit = sm.GLM(y, X, sm.families.Poisson()).fit(tol=1e-13)
    with pytest.warns(ModelWarning, match=f"dispersion={fit.pearson_chi2 / fit.df_resid:.2g}"):
        check(Poisson(1), X, y, fit.params)
    assert check(Poisson(), X, y, fit.params).inflation > fit.pearson_chi2 / fit.df_resid
    check(Poisson(7.0), X, y, fit.params)


@pytest.mark.parametrize("sigma", [None, 400.0])
def test_longley(sigma):
    X, y = table("longley", "TOTEMP")
    check(Gaussian(sigma), X, y, sm.OLS(y, X).fit(method="qr").params)
