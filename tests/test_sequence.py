"""Estimates, levels and bounds against the twin and against closed forms."""

import numpy as np
import pytest
from scipy import stats

from fastcs import Gaussian, Logistic, Multinomial, Poisson, rules
from tests.cases import (
    FAMILIES,
    PAIRS,
    Case,
    assert_matches_twin,
    fitted,
    outcomes,
    sample,
    twin,
    twin_family,
    unit_ball,
)
from tests.twins import rules as formulas
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error")
DELTA = 0.05
A = np.log(1 / DELTA)


def directions(cs, count=2, seed=1):
    return np.random.default_rng(seed).normal(size=(count, *cs.family.shape(cs.dim)))


@pytest.mark.parametrize("n", [0, 2, 12, 400, 5000])
@pytest.mark.parametrize(("family", "rule"), PAIRS, ids=str)
def test_bounds_within_a_ball(family, rule, n):
    X, y, _ = sample(family, n)
    cs = fitted(family, X, y, norm_bound=3.0, rule=rule)
    assert_matches_twin(cs, X, y, directions(cs))


@pytest.mark.parametrize("n", [0, 2, 6, 12, 400, 5000])
@pytest.mark.parametrize(("family", "rule"), [pair for pair in PAIRS if not pair[1].needs_norm_bound], ids=str)
def test_bounds_without_a_ball(family, rule, n):
    X, y, _ = sample(family, n)
    cs = fitted(family, X, y, rule=rule)
    assert_matches_twin(cs, X, y, np.concatenate([directions(cs), np.resize(X[:1], (1, *family.shape(3)))]))


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize(
    ("n", "S", "loss_binds", "ball_binds"), [(2000, 9.0, True, False), (2000, 2.0, True, True), (8, 0.05, False, True)]
)
def test_each_set_of_active_constraints(family, n, S, loss_binds, ball_binds):
    X, y, theta = sample(family, n)
    cs = fitted(family, X, y, norm_bound=S)
    x = directions(cs)[0] + 0.3 * theta
    (problem, radius), (value, point) = twin(cs, X, y), cs.maximize(x)
    assert (cs.loss(point) > cs.level - 1e-4) == loss_binds
    assert (np.linalg.norm(point) > S * (1 - 1e-6)) == ball_binds
    assert cs.contains(point)
    assert np.vdot(x, point) == pytest.approx(value, abs=1e-6 * (value - np.vdot(x, cs.estimate)))
    assert value == pytest.approx(problem.reach(x, radius)[0], abs=1e-6)
    np.testing.assert_allclose(cs.estimate.ravel(), problem.estimate, rtol=0, atol=1e-7)


@pytest.mark.parametrize("family", [Logistic(), Multinomial(4)], ids=str)
@pytest.mark.parametrize("S", [None, 2.0, 20.0, 500.0])
def test_separable_data(family, S):
    X, _, theta = sample(family, 25, seed=3)
    y = outcomes(np.random.default_rng(0), family, X, 1e9 * theta)
    cs = fitted(family, X, y, norm_bound=S, rule=rules.EWA())
    assert cs.separated == (S is None)
    assert_matches_twin(cs, X, y, np.concatenate([directions(cs), [theta]]))


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Multinomial(3)], ids=str)
def test_a_group_with_no_events_leaves_only_its_own_coefficient_open(family):
    X, y, _ = sample(family, 600)
    X, y = np.column_stack([X, np.arange(600) % 40 == 7]), np.where(np.arange(600) % 40 == 7, 0, y)
    cs = fitted(family, X, y)
    low, high = cs.interval()
    assert cs.separated
    assert np.isfinite(high).all() and np.isfinite(low[..., :3]).all() and (low[..., 3] == -np.inf).all()
    assert_matches_twin(cs, X, y, np.eye(low.size).reshape(-1, *low.shape)[2:4])


@pytest.mark.parametrize(("dim", "n"), [(1, 300), (8, 3000), (9, 3000), (13, 3000), (17, 10), (33, 2000)])
@pytest.mark.parametrize("family", [Logistic(), Poisson(), Gaussian(0.7)], ids=str)
def test_dimensions_either_side_of_each_change_of_method(family, dim, n):
    X, y, _ = sample(family, n, dim)
    cs = fitted(family, X, y, norm_bound=2.5)
    assert_matches_twin(cs, X, y, directions(cs, 1))


def test_fractional_outcomes_and_dispersed_counts():
    X, y, _ = sample(Poisson(3.0), 300)
    for family, values in (Poisson(3.0), y), (Logistic(), y / (1 + y)):
        cs = fitted(family, X, values)
        assert_matches_twin(cs, X, values, directions(cs))


@pytest.mark.parametrize("family", [*FAMILIES, Poisson(2.0)], ids=str)
def test_loss_is_the_full_negative_log_likelihood(family):
    X, y, theta = sample(family, 150)
    if isinstance(family, Gaussian):
        sigma = family.sigma or np.sqrt(np.mean((y - X @ theta) ** 2))
        expected = -stats.norm.logpdf(y, X @ theta, sigma).sum()
    elif isinstance(family, Poisson):
        expected = -stats.poisson.logpmf(y / family.phi, np.exp(X @ theta) / family.phi).sum()
    else:
        odds = np.column_stack([np.ones(150), np.exp(X @ theta.T)])
        expected = -np.log(odds[np.arange(150), y.astype(int)] / odds.sum(1)).sum()
    assert fitted(family, X, y).loss(theta) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("S", [1.0, 4.0])
@pytest.mark.parametrize("family", [Logistic(), Multinomial(3)], ids=str)
def test_levels_that_rest_on_a_fit(family, S):
    X, y, _ = sample(family, 700)
    problem, K = sets.Problem(twin_family(family), X, y, S), family.logits
    r2cs = formulas.r2cs_logistic(700, 3, S, DELTA) if K == 1 else formulas.r2cs_multinomial(700, 3, 3, S, DELTA)
    cs = fitted(family, X, y, norm_bound=S, rule=rules.R2CS())
    assert (cs.level, cs.radius) == pytest.approx((problem.floor + r2cs, r2cs), abs=1e-8)
    c = problem.ridge(1 / 4)
    ewa = problem.loss(c) + c @ c / 8 + K * formulas.log_det(X, 4 * family.curvature) / 2 + A
    cs = fitted(family, X, y, norm_bound=4.0, rule=rules.EWA(2.0))
    assert cs.level == pytest.approx(ewa, abs=1e-8)


@pytest.mark.parametrize("n", [1, 300])
@pytest.mark.parametrize("rule", [rules.EWAEllipsoid(2.0), rules.VAW(2.0), rules.OFUL(0.5), rules.EWA(2.0)], ids=str)
def test_gaussian_closed_forms(rule, n):
    sigma, S = 0.7, 3.0
    X, y, _ = sample(Gaussian(sigma), n if rule.needs_norm_bound else n + 3)
    U, v, ridge = X / sigma, y / sigma, 1 / 4
    if isinstance(rule, rules.OFUL):
        square, ridge = (formulas.oful(X, sigma, 0.5, S, DELTA) / sigma) ** 2, 0.5 / sigma**2
    elif isinstance(rule, rules.VAW):
        square = formulas.vaw_ellipsoid(U, v, 2.0, S, DELTA)
    elif isinstance(rule, rules.EWAEllipsoid):
        square = formulas.ewa_ellipsoid(U, 2.0, S, DELTA)
    else:
        floor = sets.Problem(sets.Gaussian(sigma), X, y).floor
        square, ridge, S = 2 * (formulas.normal_prior_loss(X, y, sigma, 2.0) + A - floor), 0.0, None
    inverse = np.linalg.inv(U.T @ U + ridge * np.eye(3))
    centre, half = inverse @ U.T @ v, np.sqrt(square * np.diag(inverse))
    cs = fitted(Gaussian(sigma), X, y, norm_bound=S, rule=rule)
    np.testing.assert_allclose(cs.estimate, centre, rtol=1e-10)
    np.testing.assert_allclose(cs.interval(), [centre - half, centre + half], rtol=1e-9)


def test_unknown_sigma_closed_form():
    X, y, _ = sample(Gaussian(), 40)
    centre, (least,), *_ = np.linalg.lstsq(X, y)
    cs = fitted(Gaussian(), X, y)
    squares = 40 / (2 * np.pi * np.e) * np.exp(2 * cs.level / 40)
    half = np.sqrt((squares - least) * np.diag(np.linalg.inv(X.T @ X)))
    np.testing.assert_allclose(cs.interval(), [centre - half, centre + half], rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_of_many_minimisers_the_estimate_is_the_least_after_scaling(family):
    X, y, _ = sample(family, 200, dim=2)
    mixing = np.array([[1.0, 0, 1e3, 0], [0, 1e-2, 1e3, 0]])
    lengths = np.linalg.norm(X @ mixing, axis=0) + np.eye(4)[3]
    expected = fitted(family, X, y).estimate @ np.linalg.pinv(mixing / lengths).T / lengths
    np.testing.assert_allclose(fitted(family, X @ mixing, y).estimate, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("scale", [1e-3, 1e6])
def test_rescaling_a_column_rescales_its_interval_and_nothing_else(family, scale):
    X, y, _ = sample(family, 500)
    scales = np.array([1, scale, 1])
    plain, scaled = np.array(fitted(family, X, y).interval()), np.array(fitted(family, X * scales, y).interval())
    assert np.all(abs(scaled * scales - plain) <= 1e-5 * (plain[1] - plain[0]))


def test_units_and_offset_of_a_gaussian_outcome_cost_a_logarithm():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(500), unit_ball(rng, 500, 2)])
    y = outcomes(rng, Gaussian(), X, np.ones(3))
    plain = fitted(Gaussian(), X, y).radius
    for scale, offset in (1e6, 0), (1e-6, 0), (1, 1e6):
        assert fitted(Gaussian(), X, scale * y + offset).radius < plain + 2 * np.log(1e6)


@pytest.mark.parametrize("log_mean", [10, 15, 20, 30])
@pytest.mark.parametrize("S", [None, 40.0])
def test_huge_counts_beside_small_ones_with_a_redundant_column(log_mean, S):
    rng = np.random.default_rng(0)
    t = 1.0 * (rng.random(200) < 0.5)
    X, y = np.column_stack([t**0, t, 1 - t]), rng.poisson(np.exp(np.where(t, log_mean, 1)))
    assert_matches_twin(fitted(Poisson(), X, y, norm_bound=S), X, y, np.array([[1.0, 0, 0], [0, 1, 0], [1, 0, 1]]))


@pytest.mark.parametrize("scale", [1e2, 1e6])
@pytest.mark.parametrize("S", [None, 50.0])
def test_long_rows_separated_in_an_oblique_direction(scale, S):
    X, y, _ = sample(Logistic(), 400)
    X[:, 2], y[:10] = np.arange(400) < 10, 0
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    X = scale * X @ Q
    cs = fitted(Logistic(), X, y, norm_bound=S, rule=rules.EWA())
    assert_matches_twin(cs, X, y, np.array([Q[2], Q[0], Q[0] + 1e-6 * Q[2]][: 3 if S else 2]))


@pytest.mark.parametrize("family", [Logistic(), Poisson()], ids=str)
@pytest.mark.parametrize("small", [1e-3, 1e-7])
def test_one_short_row_closes_the_set_far_away(family, small):
    cs = fitted(family, [[1], [2], [-small]], [0, 0, 0])
    logit = np.log(np.expm1(cs.level) if family == Logistic() else cs.level)
    assert 1 <= cs.interval([1])[0] / (-logit / small) <= 1 + 1e-6 and not cs.separated


@pytest.mark.parametrize(
    "case",
    [
        Case((Gaussian(0.7), rules.Mixture()), 17, 33, None, DELTA, {"sparse", "dependent", "steep"}, 33),
        Case((Logistic(), rules.Mixture()), 28, 28, None, DELTA, {"offset", "scaled", "repeated"}, 7036),
        Case((Gaussian(0.7), rules.EWA(2.0)), 30, 300, None, 0.05, {"growing", "repeated", "offset"}, 109168),
    ],
    ids=["sparse", "offset", "repeated"],
)
def test_directions_in_the_span_are_bounded(case):
    cs, X, y, more = case.build()
    cs.update(X, y)
    assert_matches_twin(cs, X, y, np.vstack([X[:2], more[:2]]))
