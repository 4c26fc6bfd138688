"""The defaults for an unknown spread: the factor against its twin, and its effect on every kind of answer."""

import numpy as np
import pytest
from scipy import stats

from bench import misspecified
from fastcs import ConfidenceSequence, Environment, Gaussian, Logistic, Poisson, arms, jit, policies, rules, simulate
from fastcs._math.linalg import top_singular_square
from fastcs._math.triangular import insert_rows
from fastcs._numba.lanes import zeros
from fastcs.rules import ewa
from tests.cases import assert_bound, assert_exact, fitted, sample, twin, unit_ball
from tests.twins import rules as formulas

UNKNOWN = pytest.mark.parametrize("family", [Gaussian(), Poisson()], ids=repr)


def uneven(family, n, dim=3, seed=0):
    """Rows whose outcomes have the family's mean, and far more spread where the first column is large."""
    rng = np.random.default_rng(seed)
    X, theta = unit_ball(rng, n, dim), np.full(dim, dim**-0.5)
    spread = np.where(X[:, 0] > 0.4, 3.0, 0.3)
    if family == Gaussian():
        return X, rng.normal(X @ theta, spread), theta
    return X, 1.0 * rng.poisson(np.exp(X @ theta) * rng.gamma(spread**-2, spread**2)), theta


@pytest.mark.parametrize("size", [1, 2, 7, 20])
@pytest.mark.parametrize("scale", [0.0, 1e-60, 1.0, 1e60])
def test_the_bound_on_the_largest_eigenvalue(size, scale):
    for matrix in np.random.default_rng(size).normal(size=(size, size)), np.eye(size):
        A, spare = zeros(2, size + size % 2, size)
        A[:size, :size], exact = scale * matrix, np.linalg.norm(scale * matrix, 2) ** 2
        assert exact * (1 - 1e-13) <= top_singular_square(A, size, spare) <= exact * size ** (1 / 128) * (1 + 1e-13)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 0), (5, 2), (9, 31), (20, 32)])
def test_rows_enter_a_factor_together(size, count):
    X = np.random.default_rng(0).normal(size=(2, 32, size)) * 10.0 ** np.linspace(-8, 8, size)
    X[..., 1:2] = 0
    R, rows = zeros(size, size), zeros(32, size)
    for rows[:, :size] in X:
        insert_rows(R, rows, count, zeros(32))
    taken, lengths = X[:, :count].reshape(-1, size), np.linalg.norm(X, axis=(0, 1))
    assert np.all(abs((R.T @ R)[:size, :size] - taken.T @ taken) <= 1e-14 * np.outer(lengths, lengths))


@UNKNOWN
@pytest.mark.parametrize("dim", [1, 3, 8])
def test_the_factor_errs_upwards_and_is_close_when_refreshed(family, dim):
    X, y, _ = uneven(family, 30 * dim, dim)
    if family == Gaussian() and dim > 1:
        X[:, 1], X[:10, -1] = 2 * X[:, 0], 0
    cs = ConfidenceSequence(family, dim=dim, norm_bound=2.0)
    for n in range(1, len(y) + 1):
        cs.update(X[n - 1], y[n - 1])
        if n > dim + 1 and (n < 20 or n % dim == 0):
            if family == Gaussian():
                exact = formulas.gaussian_inflation(X[:n], y[:n])
            else:
                exact = formulas.poisson_inflation(X[:n], y[:n], 2 / np.sqrt(dim + 2))
            assert cs.inflation >= exact * (1 - 1e-3)
            assert n % (6 * dim) or cs.inflation <= exact * 1.02


@pytest.mark.parametrize("S", [None, 1.0, 3.0])
def test_the_radius_of_counts_is_a_bayesian_one_times_the_factor(S):
    X, y, _ = uneven(Poisson(), 600)
    cs, exact = fitted(Poisson(), X, y, norm_bound=S), fitted(Poisson(1), X, y, norm_bound=S)
    with pytest.warns(match="overdispersed"):
        assert cs.radius > exact.radius
    assert cs.inflation > 5 and exact.inflation == 1
    if S:
        information = np.eye(3) + S**2 / 5 * (X.T * np.exp(X @ cs.estimate)) @ X
        assert cs.radius / cs.inflation == pytest.approx(np.log(20) + np.linalg.slogdet(information)[1] / 2, rel=0.05)


@pytest.mark.parametrize("name", ["negative binomial, shape 0.5, mean 20", "2000 trials, rates scatter by 30%"])
def test_lucky_forecasts_do_not_narrow_a_widened_set(name):
    """Under overdispersion the forecasts' regret is mostly noise, and is often negative."""
    case = (misspecified.FITTED | misspecified.TOTALS)[name]
    for rng in map(np.random.default_rng, range(20)):
        X, y, *options = case.draw(rng, 600)
        cs = ConfidenceSequence(case.family, dim=2)
        cs.update(X, y, **dict(zip(("weights", "offset"), options, strict=False)))
        assert cs.radius > 10 * cs.inflation


def test_the_squared_widths_of_real_outcomes_are_the_exact_ones_times_the_factor():
    X, y, _ = uneven(Gaussian(), 300)
    cs, (centre, (least,), *_) = fitted(Gaussian(), X, y), np.linalg.lstsq(X, y)
    squares = 300 / (2 * np.pi * np.e) * np.exp(2 * (formulas.flat_prior_loss(X, y) + np.log(20)) / 300)
    exact = (squares - least) * np.diag(np.linalg.inv(X.T @ X))
    np.testing.assert_allclose((cs.interval()[1] - centre) ** 2, cs.inflation * exact, rtol=0.01)
    assert cs.inflation > 2


@UNKNOWN
@pytest.mark.parametrize("S", [None, 1.2])
def test_every_interface_has_the_wider_set(family, S):
    X, y, _ = uneven(family, 700)
    cs, other, x = fitted(family, X, y, norm_bound=S), ConfidenceSequence(family, dim=3, norm_bound=S), np.eye(3)[0]
    problem, radius = twin(cs, X, y)
    assert_bound(high := cs.interval(x)[1], x, problem, radius)
    assert_bound(other.track(X, y, x, every=7)[1][-1, 0], x, problem, radius, tol=1e-3)
    assert other.inflation == cs.inflation and jit.interval(jit.handle(other), x)[1] == high
    assert cs.p_value(x, equals=cs.interval(x)[0]) == pytest.approx(0.05, rel=1e-3)
    policy, offered = policies.Optimistic(cs), unit_ball(np.random.default_rng(1), 10, 3)
    assert_exact(policy, problem, radius, offered, policy.select(offered))


@pytest.mark.filterwarnings("ignore:the counts are overdispersed")
def test_nothing_else_is_widened():
    X, y, _ = uneven(Poisson(), 300)
    assert fitted(Gaussian(1.0), X, y).inflation == fitted(Logistic(), X, y > 0).inflation == 1
    for rule in rules.OFUGLB(), rules.Forecaster(predict=lambda model, x: 1.0):
        default, stated = (fitted(Poisson(given), X, y, norm_bound=2, rule=rule) for given in (None, 1))
        assert default.level == stated.level


@UNKNOWN
def test_a_true_model_pays_little(family):
    factors = [fitted(family, *sample(family, 10**4, 5, seed=seed)[:2]).inflation for seed in range(10)]
    assert 1 <= min(factors) and max(factors) <= 1.08**2


def test_residuals_that_are_zero_by_a_tie_show_nothing_of_the_noise():
    cs = fitted(Gaussian(), [[1, 0], [1, 1], *[[1, 0]] * 30], [0, 5.3, *[0] * 30])
    assert cs.interval([0, 1]) == (-np.inf, np.inf)
    cs.update([1, 0], 4.0)
    assert np.isfinite(cs.interval([0, 1])).all()


@pytest.mark.parametrize("name", [*misspecified.FITTED, "adaptive, with 4 times the noise"])
def test_misses_are_rare_when_only_the_mean_is_right(name):
    """The first rows are the hardest. The bench has longer runs, and more cases."""
    case = (misspecified.FITTED | misspecified.FRESH)[name]
    assert misspecified.misses(case, 200, 300) <= 200 * misspecified.DELTA


def test_the_exact_set_misses_there():
    assert misspecified.misses(misspecified.FITTED["negative binomial, shape 0.5, mean 20"], 40, 300, Poisson(1)) > 20


def test_optimism_covers_overdispersed_counts():
    env = Environment(Poisson(12), [1.5, 1.0], arms.Fresh(5))
    field = [policies.Optimistic(ConfidenceSequence(Poisson(given), dim=2, norm_bound=3)) for given in (None, 1)]
    default, stated = (simulate(policy, env, horizon=300, runs=40).covered.mean() for policy in field)
    assert default >= 0.95 and stated < 0.5


@pytest.mark.parametrize("dispersion", [None, 1.0, 1.9, 2.0, 4.3])
def test_an_environment_draws_its_dispersion(dispersion):
    env, uniform = (
        Environment(Poisson(dispersion), [1.2], arms.Fixed([[1.0]])),
        policies.Uniform(dim=1, family=Poisson()),
    )
    y = simulate(uniform, env, horizon=10**5, record=True).outcomes[0]
    assert abs(y.mean() - np.exp(1.2)) < 4 * stats.sem(y)
    assert y.var() / y.mean() == pytest.approx(dispersion or 1, rel=0.02)


class RidgeEWA(rules.EWA):
    """The form that other families use, whose level rests on a ridge fit."""

    def threshold(self, family, dim, norm_bound):
        state = super().threshold(Logistic(), dim, norm_bound)
        state.fit = ewa.Regression(dim, state.ridge / family.curvature)
        return state


@pytest.mark.parametrize("n", [2, 200])
def test_a_gaussian_set_heeds_a_rules_ridge(n):
    X, y, _ = sample(Gaussian(0.7), n)
    ridged, closed = (fitted(Gaussian(0.7), X, y, rule=rule(0.5)) for rule in (RidgeEWA, rules.EWA))
    assert ridged.level == pytest.approx(closed.level, rel=1e-12)
