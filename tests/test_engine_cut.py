"""Ellipsoids cut by the ball, against 100-digit arithmetic and the twin."""

import mpmath
import numpy as np
import pytest

from fastcs import Gaussian, policies
from fastcs._math import triangular
from fastcs._numba.lanes import zeros
from tests.cases import assert_exact, assert_matches_twin, fitted, pad, sample, twin, unit_ball

pytestmark = pytest.mark.filterwarnings("error", "ignore::fastcs.ModelWarning")


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 16, 27])
@pytest.mark.parametrize("ridge", [1e-20, 1.0, 1e20])
def test_add_ridge_and_unwhiten(size, ridge):
    rng = np.random.default_rng(size)
    R, out, spare, solution = zeros(size, size + 1), zeros(size, size + 1), zeros(size + 1, size + 1), zeros(size)
    R[:, : size + 1] = np.triu(rng.normal(size=(size, size + 1))) * 10 ** rng.uniform(-6, 6, size + 1)
    R *= np.sign(np.diag(R))[:, None] * (np.arange(size) % 4 != 2)[:, None]  # some pivots are missing
    out[np.triu_indices_from(out[:, :size])] = spare[:] = np.nan
    triangular.add_ridge(out, R, ridge, spare)
    gram = R.T @ R + ridge * np.diag(np.arange(R.shape[1]) < size)
    lengths = np.sqrt(np.diag(gram))
    assert not np.tril(out, -1).any() and (np.diag(out) > 0).all()
    assert (abs(out.T @ out - gram) <= 1e-14 * np.outer(lengths, lengths))[:size].all()
    triangular.unwhiten(solution, out, pad(out[:, size]))
    T, solution = out[:, :size], solution[:size]
    assert (abs(T @ solution - out[:, size]) <= 1e-14 * abs(T) @ abs(solution)).all()


def precise_support(X, y, x, squares, S):
    """max x.theta where RSS <= squares and |theta| <= S, by bisection on the ratio of the two multipliers."""
    X, y, x = (mpmath.matrix(part.tolist()) for part in (X, y, x))
    values, V = mpmath.eigsy(X.T * X)
    pulls, x = V.T * (X.T * y), V.T * x
    low, high = mpmath.mpf(10) ** -40, mpmath.mpf(10) ** 40
    for _ in range(100):
        nu = mpmath.sqrt(low * high)
        centre, along = (mpmath.matrix([a / (s + nu) for a, s in zip(v, values, strict=True)]) for v in (pulls, x))
        slack = squares + nu * S * S - mpmath.fdot(y, y) + mpmath.fdot(pulls, centre)
        theta = centre + along * mpmath.sqrt(slack / mpmath.fdot(x, along))
        low, high = (nu, high) if mpmath.norm(theta) > S else (low, nu)
    return mpmath.fdot(x, theta)


DESIGNS = {
    "plain": lambda X: X,
    "rising": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "falling": lambda X: X * np.logspace(6, -6, X.shape[1]),
    "offset": lambda X: np.column_stack([X[:, 0] ** 0, X[:, 1:] + 1e5]),
    "collinear": lambda X: X[:, :1] + 1e-6 * X,
    "short": lambda X: X[:3],
}


def check_precisely(X, y, S, directions):
    cs = fitted(Gaussian(1.0), X, y, norm_bound=S)
    for x in directions:
        found, point = cs.maximize(x)
        with mpmath.workdps(100):
            squares = 2 * mpmath.mpf(cs.level) - len(y) * mpmath.log(2 * mpmath.pi)
            value = precise_support(X, y, x, squares, mpmath.mpf(S))
            excess, width = float(found - value), float(value - mpmath.fdot(x, cs.estimate))
        # Rounding moves each residual by about 1e-16 of its largest term.
        blur = 1e-16 * (abs(X) @ abs(point) + abs(y)) @ (1 + abs(X @ point - y)) / cs.radius
        rounding = blur * width + 1e-15 * (abs(x) @ abs(point))
        assert -rounding <= excess <= 1e-6 * width + 1e3 * rounding
        assert cs.contains(point) and found - x @ point <= 1e-6 * width + 1e3 * rounding


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("size", [1.0, 1e6])
@pytest.mark.parametrize("share", [0.3, 1.0, 30.0])
def test_against_mpmath(design, size, share):
    rng = np.random.default_rng(0)
    X, theta = DESIGNS[design](rng.normal(size=(30, 5))), size * rng.normal(size=5)
    theta /= np.maximum(abs(X).max(axis=0), 1)
    y = X @ theta + rng.normal(size=len(X))
    check_precisely(X, y, share * np.linalg.norm(theta), [np.eye(5)[0], -np.eye(5)[-1], X[0], rng.normal(size=5)])


@pytest.mark.parametrize(("dim", "n"), [(16, 10), (40, 25), (40, 300)])
def test_many_dimensions(dim, n):
    X, y, _ = sample(Gaussian(1.0), n, dim)
    cs, offered = fitted(Gaussian(1.0), X, y, norm_bound=8.0), unit_ball(np.random.default_rng(1), 12, dim)
    assert_matches_twin(cs, X, y, offered[:2])
    policy = policies.Optimistic(cs)
    choice = policy.select(offered)
    assert_exact(policy, *twin(cs, X, y), offered, choice)
    assert policy.select(np.tile(offered, (3, 1))) == choice
