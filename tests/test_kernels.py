"""The public kernels on plain arrays, from compiled code and from Python."""

import functools
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys

from fastcs import Gaussian, Logistic, Multinomial, Poisson, kernels
from tests.cases import sample
from tests.twins import sets

CALLERS = {
    "gram_update": njit(lambda G, x, weight: kernels.gram_update(G, x, weight)),
    "cholesky_update": njit(lambda R, x, weight: kernels.cholesky_update(R, x, weight=weight)),
    "log_det": njit(lambda R: kernels.log_det(R)),
    "cholesky_solve": njit(lambda R, b: kernels.cholesky_solve(R, b)),
    "maximize_ellipsoid": njit(lambda R, centre, radius, x: kernels.maximize_ellipsoid(R, centre, radius, x)),
    "mle": njit(lambda work, X, y: kernels.mle(work, X, y), nogil=True),
    "maximize_likelihood_set": njit(lambda work, X, y, r, x: kernels.maximize_likelihood_set(work, X, y, r, x)),
}
TWINS = [(Logistic(), sets.Logistic()), (Poisson(), sets.Poisson()), (Gaussian(0.7), sets.Gaussian(0.7))]
TWINS += [(Multinomial(3), sets.Multinomial(3))]


@pytest.fixture(params=["compiled", "python"])
def run(request):
    return lambda name, *args: (CALLERS[name] if request.param == "compiled" else getattr(kernels, name))(*args)


@pytest.mark.parametrize("dim", [1, 5, 8, 19])
@pytest.mark.parametrize("strided", [False, True])
def test_updates_match_a_fresh_factorisation(run, dim, strided):
    rng = np.random.default_rng(dim)
    X, weights = rng.normal(size=(60, dim)), rng.random(60)
    X.flags.writeable = False
    G, R = np.zeros((2, 2 * dim, dim))[:, ::2].transpose(0, 2, 1) if strided else np.zeros((2, dim, dim))
    R[np.tril_indices(dim, -1)] = np.nan
    for x, weight in zip(X, weights, strict=True):
        run("gram_update", G, x, weight)
        run("cholesky_update", R, x, weight)
    assert np.array_equal(G, G.T) and np.isnan(R[np.tril_indices(dim, -1)]).all()
    np.testing.assert_allclose(G, X.T @ (weights[:, None] * X), atol=1e-12)
    np.testing.assert_allclose(np.triu(R), np.linalg.cholesky(G).T, atol=1e-12)
    assert run("log_det", R) == run("log_det", -R) == pytest.approx(np.linalg.slogdet(G)[1], rel=1e-12)
    np.testing.assert_allclose(run("cholesky_solve", R, X[0]), np.linalg.solve(G, X[0]), atol=1e-12)


def test_an_update_returns_the_change_in_log_det(run):
    rng, R, G = np.random.default_rng(0), np.zeros((5, 5)), np.zeros((5, 5))
    rows = np.vstack([rng.normal(size=(8, 3)) @ rng.normal(size=(3, 5)), rng.normal(size=(8, 5))])
    for x in rows:
        rank, after = np.linalg.matrix_rank(G), G + 0.5 * np.outer(x, x)
        change = np.log(np.linalg.eigvalsh(after)[5 - rank :] / np.linalg.eigvalsh(G)[5 - rank :]).sum()
        expected = np.inf if np.linalg.matrix_rank(after) > rank else change
        assert run("cholesky_update", R, x, 0.5) == pytest.approx(expected, rel=1e-9)
        R[1], G = -R[1], after
    assert run("cholesky_update", R, x, 0.0) == pytest.approx(0, abs=1e-14)


def test_a_row_of_the_matrix_itself_may_be_added(run):
    for name in "gram_update", "cholesky_update":
        one, other = np.triu(np.ones((2, 3, 3)) + np.eye(3))
        run(name, one, one[0], 1.0)
        run(name, other, other[0].copy(), 1.0)
        assert np.array_equal(one, other)


@njit
def churn(G, R, X, rows):
    for i in range(rows):
        kernels.gram_update(G, X[i])
        kernels.cholesky_update(R, X[i])
        kernels.log_det(R)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda A: np.repeat(A, 2, 1)[:, ::2]])
def test_updates_and_the_log_det_allocate_nothing(layout):
    def allocations(dtype):
        G, R, X = layout(np.eye(5)), layout(np.eye(5)), layout(np.ones((100, 5), dtype))
        counts = []
        for rows in 0, 0, 100:
            churn(G, R, X, rows)
            counts.append(rtsys.get_allocation_stats().alloc)
        return np.diff(counts, 2).item()  # less those that wrap the arguments

    _nrt_python.memsys_enable_stats()
    try:
        assert allocations(np.float64) == 0 and allocations(np.float32) >= 200
    finally:
        _nrt_python.memsys_disable_stats()


def test_the_log_det_does_not_drift_over_a_million_updates():
    @njit
    def tracked(X):
        R = np.zeros((3, 3))
        for x in X:
            kernels.cholesky_update(R, x)
        return kernels.log_det(R)

    X = np.random.default_rng(0).normal(size=(10**6, 3)) * [1, 1e4, 1e-4]
    assert tracked(X) == pytest.approx(2 * np.log(abs(np.diag(np.linalg.qr(X, "r")))).sum(), rel=1e-11)


def test_the_ellipsoid(run):
    rng = np.random.default_rng(0)
    R, (centre, x) = np.linalg.qr(rng.normal(size=(9, 4)), "r"), rng.normal(size=(2, 4))
    for scale in (1.0, 1e-200):
        value, theta = run("maximize_ellipsoid", R, centre, 2.0, scale * x)
        assert value / scale == pytest.approx(x @ centre + 2 * np.sqrt(x @ np.linalg.solve(R.T @ R, x)))
        assert x @ theta == pytest.approx(value / scale) and np.linalg.norm(R @ (theta - centre)) == pytest.approx(2)
    np.testing.assert_equal(run("maximize_ellipsoid", R, centre, 2.0, 0 * x), (0, centre))
    R[3] = 0
    np.testing.assert_equal(run("maximize_ellipsoid", R, centre, 2.0, x), (np.inf, centre))
    assert run("maximize_ellipsoid", R, centre, 2.0, R[0])[0] == pytest.approx(R[0] @ centre + 2)
    assert run("log_det", R) == -np.inf


@pytest.mark.parametrize(("family", "twin"), TWINS, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("ball", [None, 1.0, 2.5])
def test_the_mle_and_the_likelihood_set_match_their_twin(run, family, twin, ball):
    X, y, truth = sample(family, 300)
    work, problem = kernels.Workspace(family, dim=3, norm_bound=ball), sets.Problem(twin, X, y, ball)
    theta, loss, status = run("mle", work, X, y)
    np.testing.assert_allclose(theta, np.ravel(problem.estimate), atol=1e-6)
    assert loss == pytest.approx(problem.floor, abs=1e-6) and status == kernels.CONVERGED
    x = np.cos(np.arange(truth.size))
    for radius in (0.01, 4.0):
        value, best, status = run("maximize_likelihood_set", work, X, y, radius, x)
        exact = problem.reach(x, radius)[0]
        assert exact - 1e-8 <= value <= exact + 2e-6 * (exact - x @ theta) + 1e-8 and status == kernels.CONVERGED
        assert problem.loss(best) <= loss + radius + 1e-6 and x @ best == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("family", [Logistic(), Gaussian()], ids=str)
def test_a_used_workspace_answers_like_a_new_one(run, family):
    X, y, _ = sample(family, 900)
    new = functools.partial(kernels.Workspace, family, dim=3, norm_bound=5)
    work = new()
    for stop, change in [(0, 0), (2, 0), (300, 0), (900, 0), (900, 1), (900, 2), (400, 0), (400, 0)]:
        X[5, 1] += change == 1  # in place, so that only the contents differ
        y[7] = 1 - y[7] if change == 2 else y[7]
        for name, *rest in [("maximize_likelihood_set", 3.0, X[0]), ("mle",)]:
            np.testing.assert_equal(*(run(name, space, X[:stop], y[:stop], *rest) for space in (work, new())))


@njit(nogil=True)
def ask(work, X, y, x):
    return kernels.mle(work, X, y), kernels.maximize_likelihood_set(work, X, y, 2.0, x)


def python_calls(*args):
    """The package's functions that `ask` runs in Python."""
    frames = []
    sys.setprofile(lambda frame, event, arg: frames.append(frame))
    try:
        ask(*args)
    finally:
        sys.setprofile(None)
    return {frame.f_code.co_name for frame in frames if frame.f_globals.get("__name__", "").startswith("fastcs.")}


def tables(family):
    """Long and short, with repeats, a column on another scale, a copied column, and no rows."""
    X, y, _ = sample(family, 700)
    repeats = np.arange(600) % 9
    stretched, copied = X * [1, 1e3, 1], X[:, [0, 1, 1]] * [1, 1, 2]
    parts = [(X, y), (X[repeats], y[repeats]), (stretched, y), (X[::-1], y[::-1]), (copied, y), (X[:0], y[:0])]
    parts += [(X[5:7], y[5:7]), (stretched[9:400], y[9:400]), (stretched[10:401] * 3, y[10:401]), (X[3:333], y[3:333])]
    return [(np.ascontiguousarray(rows), np.ascontiguousarray(outcomes, float)) for rows, outcomes in parts]


@pytest.mark.parametrize("family", [family for family, _ in TWINS], ids=str)
@pytest.mark.parametrize("ball", [None, 0.5, 5.0])
def test_other_tables_leave_no_trace_and_call_no_python_once_there_is_room(family, ball):
    new = functools.partial(kernels.Workspace, family, dim=3, norm_bound=ball)
    work, x = new(), np.cos(np.arange(3 * family.logits))
    for X, y in tables(family):
        np.testing.assert_equal(ask(work, X, y, x), ask(new(), X, y, x))
    assert "grow" in python_calls(new(), X, y, x)
    for X, y in tables(family):
        assert python_calls(work, X, y, x) <= {"_typeof", "check"}  # Numba types the arguments; `check` hears Ctrl-C


@pytest.mark.parametrize("family", [Gaussian(1.0), Multinomial(3)], ids=str)
@pytest.mark.parametrize(("dim", "rank"), [(2, 1), (7, 5), (8, 1), (19, 6)])
def test_of_many_minimisers_the_mle_is_the_least_after_scaling_the_columns(family, dim, rank):
    rng = np.random.default_rng(dim)
    X = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, dim)) * 10 ** rng.uniform(-1, 1, dim)
    theta = kernels.mle(kernels.Workspace(family, dim=dim), X, rng.integers(3, size=200))[0].reshape(-1, dim)
    scale = np.linalg.norm(X, axis=0)
    np.testing.assert_allclose(theta, np.linalg.lstsq(X / scale, X @ theta.T, rcond=1e-10)[0].T / scale, atol=1e-9)
    assert abs(theta).max() > 1e-4


def test_statuses(run):
    work, X, y = kernels.Workspace(Logistic(), dim=1), np.array([[-2.0], [-1], [1], [2]]), np.array([0.0, 0, 1, 1])
    theta, loss, status = run("mle", work, X, y)
    assert status == kernels.SEPARATED and np.isfinite(theta).all() and loss < 1e-6
    assert run("maximize_likelihood_set", work, X, y, 1.0, np.ones(1))[::2] == (np.inf, kernels.UNBOUNDED)
    assert run("maximize_likelihood_set", work, X, y, 1.0, -np.ones(1))[2] == kernels.CONVERGED
    work._port.region.unsettled = 1
    assert run("mle", work, X, y)[2] == run("mle", work, X, y)[2] == kernels.UNSETTLED
    assert run("mle", work, X, y[[0, 2, 1, 3]])[2] == kernels.CONVERGED


def test_bad_input_changes_nothing(run):
    R, x, y, work = np.eye(3), np.ones(3), np.ones(3), kernels.Workspace(Logistic(), dim=3)
    for message, *request in [
        ("as long as its side", "gram_update", R, np.ones(4), 1.0),
        ("as long as its side", "cholesky_update", R[:2], np.ones(2), 1.0),
        ("finite", "gram_update", R, np.array([1, 1, np.nan]), 1.0),
        ("finite", "cholesky_update", R, np.array([1, 1, np.inf]), 1.0),
        ("weight", "gram_update", R, x, np.nan),
        ("weight", "cholesky_update", R, x, -1.0),
        ("each pivot", "cholesky_update", R * 1e-200, x, 1.0),
        ("square", "log_det", R[:2]),
        ("finite", "log_det", R * np.nan),
        ("zero pivot", "log_det", 1 - R),
        ("span", "cholesky_solve", 0 * R, x),
        ("as long as its side", "maximize_ellipsoid", R, np.ones(2), 1.0, x),
        ("radius", "maximize_ellipsoid", R, x, -1.0, x),
        ("y has 2 in row 0", "mle", work, R, 2 * y),
        ("one outcome for each of the 3 rows", "mle", work, R, y[:2]),
        ("radius", "maximize_likelihood_set", work, R, y, 0.0, x),
        ("with 3 numbers", "maximize_likelihood_set", work, R, y, 1.0, np.ones(4)),
    ]:
        with pytest.raises(ValueError, match=message):
            run(*request)
    for message, *request in [
        ("writable float64", "gram_update", R.astype(np.float32), x, 1.0),
        ("x must be a vector", "cholesky_update", R, R, 1.0),
        ("a Workspace", "mle", R, R, y),
    ]:
        with pytest.raises((TypeError, TypingError), match=message):
            run(*request)
    assert np.array_equal(R, np.eye(3))
