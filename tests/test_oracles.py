"""Bounds against a conic solver, and on ill-conditioned data against 60-digit arithmetic."""

import cvxpy as cp
import mpmath
import numpy as np
import pytest

from fastcs import Gaussian, Logistic, Multinomial, Poisson, policies
from tests.cases import fitted, outcomes, sample, twin, unit_ball
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error")


def conic_loss(family, X, y, theta):
    """The negative log-likelihood, less its value at zero."""
    z = cp.reshape(theta, (family.logits, X.shape[1]), "C") @ X.T
    if isinstance(family, Gaussian):
        return (cp.sum_squares(z[0] - y) - y @ y) / (2 * family.sigma**2)
    if isinstance(family, Poisson):
        return cp.sum(cp.exp(z) - 1) - z[0] @ y
    z, classes = cp.vstack([np.zeros((1, len(y))), z]), np.eye(family.logits + 1)[:, y.astype(int)]
    return cp.sum(cp.log_sum_exp(z, axis=0) - np.log(len(classes))) - cp.sum(cp.multiply(classes, z))


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Gaussian(0.7), Multinomial(3)], ids=str)
@pytest.mark.parametrize(("n", "S"), [(2, 3.0), (60, None), (60, 2.5), (60, 50.0)])
def test_against_clarabel(family, n, S):
    X, y, truth = sample(family, n)
    cs, theta = fitted(family, X, y, norm_bound=S), cp.Variable(truth.size)
    ball, loss, origin = [cp.norm(theta) <= S] if S else [], conic_loss(family, X, y, theta), cs.loss(0 * truth)
    least = cp.Problem(cp.Minimize(loss), ball).solve(cp.CLARABEL)
    assert cs.loss(cs.estimate) == pytest.approx(origin + least, abs=1e-6)
    problem, radius = twin(cs, X, y)
    for x in truth, -truth:
        value = cp.Problem(cp.Maximize(x.ravel() @ theta), [loss <= cs.level - origin, *ball]).solve(cp.CLARABEL)
        assert cs.maximize(x)[0] == pytest.approx(value, abs=2e-6 * (1 + abs(value - np.vdot(x, cs.estimate))))
        assert problem.reach(x, radius)[0] == pytest.approx(value, abs=1e-6 * (1 + abs(value)))


def precise_support(family, X, y, x, level, start):
    """Newton's method on the optimality conditions: the loss equals the level, and its gradient is a multiple of x."""
    rows, x, theta, dim = [mpmath.matrix(row) for row in X.tolist()], mpmath.matrix(x), mpmath.matrix(start), len(x)
    for _ in range(7):
        loss, gradient, hessian = 0, mpmath.zeros(dim, 1), mpmath.zeros(dim)
        for row, outcome in zip(rows, y.tolist(), strict=True):
            z = mpmath.fdot(row, theta)
            if isinstance(family, Gaussian):
                value, mean, weight = (z - outcome) ** 2 / 2 + mpmath.log(2 * mpmath.pi) / 2, z, 1
            elif isinstance(family, Poisson):
                mean = weight = mpmath.exp(z)
                value = mean - outcome * z + mpmath.loggamma(outcome + 1)
            else:
                mean = mpmath.sigmoid(z)
                value, weight = mpmath.log1p(mpmath.exp(z)) - outcome * z, mean * (1 - mean)
            loss, gradient, hessian = loss + value, gradient + (mean - outcome) * row, hessian + row * row.T * weight
        back, along = mpmath.lu_solve(hessian, gradient), mpmath.lu_solve(hessian, x)
        theta += along * mpmath.sqrt((mpmath.fdot(back, gradient) + 2 * (level - loss)) / mpmath.fdot(along, x)) - back
    assert abs(loss - level) < 1e-25
    return mpmath.fdot(x, theta)


@pytest.mark.parametrize(
    ("family", "intercept"),
    [(Logistic(), 0), (Poisson(), 1), (Poisson(), 25), (Gaussian(1.0), 0), (Gaussian(1.0), 1e6)],
)
@pytest.mark.parametrize("design", ["offset", "collinear", "powers"])
def test_against_mpmath(family, intercept, design):
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 30))
    columns = dict(offset=[1e7 + u, 1e-6 * v], collinear=[u, u + 1e-7 * v], powers=[1e3 + u, (1e3 + u) ** 2])[design]
    X, y = np.column_stack([np.ones(30), *columns]), outcomes(rng, family, np.column_stack([u**0, u]), [intercept, 0.5])
    cs = fitted(family, X, y)
    for x in [0, 1, 0], [0, 0, -1], X[0].tolist():
        found, point = cs.maximize(x)
        with mpmath.workdps(60):
            value = precise_support(family, X, y, x, cs.level, point)
            excess = float((found - value) / (value - mpmath.fdot(x, cs.estimate)))
        # Rounding moves each logit by about 1e-16 of its largest term, and the bound by as many standard errors.
        rounding = 1e-15 * (abs(X) @ abs(point)).max() * np.sqrt(y.max() if family == Poisson() else 1)
        assert -rounding <= excess <= 1e-6 + 100 * rounding


def test_the_published_method_makes_the_same_choices():
    offered = unit_ball(np.random.default_rng(0), 700, 3, 2)
    choices, y = sets.run_published_ofulog_plus(offered, np.array([1.0, 1.0]), 1.5)
    policy = policies.OFULogPlus(dim=2, norm_bound=1.5)
    for arms, choice, outcome in zip(offered, choices, y, strict=True):
        assert policy.select(arms) == choice
        policy.update(arms[choice], outcome)
    assert (choices != np.linalg.norm(offered, axis=2).argmax(axis=1)).sum() > 50  # the data mattered
