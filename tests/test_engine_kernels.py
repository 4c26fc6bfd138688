"""The leaf kernels against NumPy, SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from fastcs import Gaussian, Logistic, Multinomial, Poisson
from fastcs._loss.coordinates import Coordinates, WhitenedCoordinates
from fastcs._loss.enclosure import Enclosure
from fastcs._loss.history import RECENT, History
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._math import elementary, linalg, triangular
from fastcs._math import self_concordance as curvature
from fastcs._math.envelope import Envelope, enter_point, nearest
from fastcs._math.orthonormal import split
from fastcs._numba import Matrix, Vector, kernel
from fastcs._numba.lanes import WIDTH, load, store, zeros
from fastcs._sets.recession import Cone
from fastcs._solvers import certificate
from fastcs._solvers.problem import Problem
from fastcs._solvers.solver import Solver
from fastcs.components import Observation
from fastcs.policies._parts.cholesky import cholesky
from tests.cases import fitted, outcomes, pad, parameter, sample, twin_family
from tests.twins import sets

pytestmark = pytest.mark.filterwarnings("error")
sizes = pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 17])
LINKS = [Logistic(), Poisson(), Poisson(2.0), Gaussian(0.7), Multinomial(2), Multinomial(4)]


def matrix(A):
    result = zeros(*np.shape(A))
    result[:, : np.shape(A)[1]] = A
    return result


def history_of(X, y):
    history = History(X.shape[1])
    for x, outcome in zip(X, y, strict=True):
        history.add(Observation(pad(x), float(outcome)))
    return history


@kernel
def elementary_functions(x: Matrix, out: Matrix) -> None:
    for s in range(0, x.shape[1], WIDTH):
        store(out, 0, s, elementary.exp(load(x, 0, s)))
        store(out, 1, s, elementary.expm1(load(x, 1, s)))
        store(out, 2, s, elementary.log(load(x, 2, s)))
        store(out, 3, s, elementary.log1p(load(x, 3, s)))


@kernel
def exponentials(x: Vector) -> None:
    store(x, 0, elementary.exp(load(x, 0)))


def test_elementary_functions():
    rng = np.random.default_rng(0)
    small = 10 ** rng.uniform(-rng.choice([1, 20, 300], 40000), 0)
    signed = np.append(small * rng.choice([-1, 1], 40000), rng.uniform(-600, 600, 40000))
    x = np.array([signed, signed, np.exp(signed), np.append(small, rng.random(40000))])
    elementary_functions(x, out := np.empty_like(x))
    np.testing.assert_allclose(out, [np.exp(x[0]), np.expm1(x[1]), np.log(x[2]), np.log1p(x[3])], rtol=1e-15)
    exponentials(extreme := pad([-np.inf, -1e300, 1e300, np.inf]))
    np.testing.assert_allclose(extreme[:5], np.exp([-600, -600, 600, 600, 0]), rtol=1e-15)


@sizes
def test_products(size):
    rng = np.random.default_rng(size)
    A, (a, b), out = rng.normal(size=(size, size)), rng.normal(size=(2, size)), zeros(size)
    assert linalg.dot(pad(a), pad(b)) == pytest.approx(a @ b)
    assert linalg.form(matrix(A), pad(a)) == pytest.approx(a @ A @ a)
    linalg.apply(out, matrix(A), a)
    np.testing.assert_allclose(out, pad(a @ A))
    linalg.add_outer(updated := matrix(A), 0.3, pad(a))
    np.testing.assert_allclose(updated, matrix(A + 0.3 * np.outer(a, a)))
    U, V = rng.normal(size=(2, size, 32))
    for lower, keep in (False, np.asarray), (True, np.tril):
        linalg.add_products(C := zeros(size + 1, size) + 1, U, size, V, size, 24, lower)
        np.testing.assert_allclose(keep(C[:size, :size]), keep(1 + U[:, :24] @ V[:, :24].T))


@sizes
def test_inverse_of_a_badly_scaled_matrix(size):
    rng = np.random.default_rng(size)
    scales, B, x = 10 ** rng.uniform(-8, 8, size), rng.normal(size=(size + 2, size)), rng.normal(size=size)
    A, root, white, solved = B.T @ B * np.outer(scales, scales), zeros(2, size, size), zeros(size), zeros(size)
    inverse = np.linalg.inv(B.T @ B + 0.5 * np.eye(size)) / np.outer(scales, scales)
    assert linalg.invert(root, matrix(A), 0.5, pad(scales**2))
    linalg.to_white(white, root, pad(x * scales))
    linalg.from_white(solved, root, white)
    np.testing.assert_allclose(solved, pad(inverse @ (x * scales)), rtol=1e-10)
    assert linalg.inverse_form(root, pad(x)) == pytest.approx(x @ inverse @ x, rel=1e-10, abs=0)
    assert linalg.inverse_trace(root) == pytest.approx(np.trace(inverse), rel=1e-10, abs=0)
    assert not linalg.invert(root, matrix(-A), 0.0, pad(scales))


@pytest.mark.parametrize("size", [1, 7, 8, 9, 10, 11, 12, 63, 64, 65, 70, 131])
def test_factors_against_lapack(size):
    """The sizes fall on each side of a lane, a tile and a panel. Earlier contents and A's padding must not matter."""
    rng = np.random.default_rng(size)
    B, diagonal, root, R = rng.normal(size=(2 * size, size)), rng.random(size), zeros(2, size, size), zeros(size, size)
    A = matrix(B.T @ B)
    linalg.invert(root, A * np.nan, 0.5, pad(diagonal))
    A[:, size:] = 7.0
    assert linalg.invert(root, A, 0.5, pad(diagonal))
    C = np.linalg.inv(np.linalg.cholesky(B.T @ B + 0.5 * np.diag(diagonal)))
    np.testing.assert_allclose(root, [matrix(C), matrix(C.T)], atol=1e-12)
    assert not np.triu(root[0], 1).any() and not np.tril(root[1], -1).any()
    cholesky(R, A)
    np.testing.assert_allclose(R, matrix(np.linalg.cholesky(B.T @ B).T), atol=1e-11)
    A[-1, size - 1] = -1.0
    assert not linalg.invert(root, A, 0.5, pad(diagonal))


@pytest.mark.parametrize("size", [5, 20, 70])
def test_a_singular_matrix_stays_definite(size):
    B, root = np.random.default_rng(size).normal(size=(3, size)), zeros(2, size, size)
    assert linalg.invert(root, matrix(B.T @ B), 0.0, zeros(size))
    assert [linalg.inverse_form(root, pad(x)) for x in B] == pytest.approx([1, 1, 1], abs=1e-6)


@pytest.mark.parametrize("rank", [0, 1, 6])
def test_split(rank):
    rng = np.random.default_rng(rank)
    Q, parts = np.linalg.qr(rng.normal(size=(11, 7))).Q.T, zeros(7)
    for length in 2.0, 1e-9:
        given = rng.normal(size=rank)
        x = pad(given @ Q[:rank] + length * Q[6])
        assert split(parts, matrix(Q), rank, x) == pytest.approx(length, 1e-5)
        np.testing.assert_allclose(parts[:rank], given, atol=1e-14)
        np.testing.assert_allclose(Q @ x[:11], np.eye(7)[6], atol=1e-5)
        assert abs(Q[:rank] @ x[:11]).max(initial=0) < 1e-15
    x = pad(np.eye(11)[1])
    assert split(parts, matrix(np.eye(7, 11)), 2, x) == 0 and not x.any()


@sizes
def test_orthogonalise(size):
    A = np.random.default_rng(size).normal(size=(size, size))
    linalg.orthogonalise(rotated := matrix(A), V := matrix(np.eye(size)))
    np.testing.assert_allclose(V @ V.T, np.eye(size), atol=1e-13)
    np.testing.assert_allclose(rotated[:, :size], V[:, :size] @ A, atol=1e-12)
    np.testing.assert_allclose(np.sort(np.linalg.norm(rotated, axis=1))[::-1], np.linalg.svd(A).S, rtol=1e-10)


@sizes
@pytest.mark.parametrize("missing", [0, 1, 5])
def test_triangular_factor(size, missing):
    rng, rank = np.random.default_rng(size), max(size - missing, 1)
    X, R, white = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, size)), zeros(size, size), zeros(size)
    for x in X:
        triangular.insert(R, pad(x))
    np.testing.assert_allclose(R.T @ R, matrix(X).T @ matrix(X), atol=1e-10)
    assert np.count_nonzero(np.diag(R)) == rank and not np.tril(R, -1).any()
    assert triangular.whiten(white, R, pad(rng.normal(size=size))) == (rank == size)
    assert triangular.whiten(white, R, pad(X[0]))
    assert white @ white == pytest.approx(X[0] @ np.linalg.pinv(X, 1e-12)[:, 0])
    triangular.unwhiten(solved := zeros(size), R, white)
    np.testing.assert_allclose(R @ solved, white[:size], atol=1e-12)
    if rank == size:
        assert triangular.log_determinant(R) == pytest.approx(np.linalg.slogdet(X.T @ X)[1])


@given(st.floats(1e-9, 0.2) | st.floats(0.2, 600))
def test_stiffness_errs_on_its_outer_side(U):
    with mpmath.workdps(60):
        up, down = (float(2 * (mpmath.expm1(u) - u) / u**2) for u in (mpmath.mpf(U), -mpmath.mpf(U)))
    assert up * (1 - 1e-13) <= curvature.stiffness(U) <= up * 1.001
    assert down * 0.999 <= curvature.stiffness(-U) <= down * (1 + 1e-13)


@given(st.floats(0.001, 3), st.floats(0.01, 3), st.floats(0.1, 100) | st.just(np.inf), st.floats(0, 50))
def test_descent_and_extent_hold_for_the_flattest_loss_that_self_concordance_allows(a, rho, far, rise):
    U = np.geomspace(1e-6, min(far, 1e6), 4000)
    change = (np.expm1(-U) + U) / rho**2 - a * U / rho
    assert -change.min() <= curvature.descent(a, rho, far) * (1 + 1e-9)
    assert U[change <= rise].max(initial=0) <= curvature.extent(a, rho, far, rise) * (1 + 1e-9)
    assert curvature.descent(a, rho, far) <= a * a or a * rho > 0.99


@given(st.floats(0.01, 3), st.floats(0, np.pi), st.floats(1, 30), st.floats(0.1, 1))
def test_the_aimed_descent_holds_in_every_direction(a, angle, stretch, rho):
    """In whitened coordinates, where a step (1, 0) changes a logit by up to rho, and (0, 1) by `stretch` times less."""
    gradient, leverages = a * np.array([np.cos(angle), np.sin(angle)]), np.array([rho, rho / stretch])
    turns, t = np.linspace(0, 2 * np.pi, 400)[:, None], np.geomspace(1e-3, 1e4, 600)
    U = t * np.hypot(leverages[0] * np.cos(turns), leverages[1] * np.sin(turns))
    fall = t * a * np.cos(turns - angle) - t**2 * (np.expm1(-U) + U) / U**2
    bound = curvature.aimed_descent(a, rho, np.inf, np.linalg.norm(leverages * gradient))
    assert fall.max() <= bound * (1 + 1e-6) and bound <= curvature.descent(a, rho, np.inf)


@pytest.mark.parametrize("family", LINKS, ids=str)
@pytest.mark.parametrize("spread", [1.0, 30.0])
def test_links(family, spread):
    rng, K, twin = np.random.default_rng(0), family.logits, twin_family(family)
    z, count, y = spread * rng.normal(size=(K, 64)), 1.0 * rng.integers(1, 9, 64), sample(family, 64)[1]
    family.loss().terms(z, y, count, 64, out := zeros(1 + K + K * (K + 1) // 2, 64))
    slopes, roots = twin.derivatives(z.T, y)
    np.testing.assert_allclose(out[0] / count, twin.excess(z.T, y), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(out[1 : 1 + K] / count, slopes.T, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(out[1 + K :] / count, (roots.mT @ roots).T[np.tril_indices(K)], rtol=1e-12, atol=1e-30)
    assert sum(family.loss().constant(outcome, 1.0) for outcome in y) == pytest.approx(twin.constant(y), rel=1e-12)


@pytest.mark.parametrize(
    ("family", "psi"), [(Logistic(), lambda z: mpmath.log1p(mpmath.exp(z))), (Poisson(), mpmath.exp)]
)
def test_higher_derivatives_and_their_bound(family, psi):
    link, z, out = family.loss(), np.linspace(-6, 5, 16)[None], zeros(6, 16)
    link.terms(z, np.ones(16), np.ones(16), 16, out)
    link.higher(np.ones(16), np.ones(16), out)
    with mpmath.workdps(30):
        expected = np.array([list(mpmath.diffs(psi, point, 6))[2:] for point in z[0]], float).T
    np.testing.assert_allclose(out[2:], expected[:4], rtol=1e-11)
    assert (abs(expected) <= expected[0] * (1 + 1e-12)).all()


@sizes
@pytest.mark.parametrize("family", [Logistic(), Poisson(2.0), Multinomial(4)], ids=str)
def test_scan(family, size):
    X, y, theta = sample(family, 150, size)
    X, y = np.vstack([X, X[:30]]), np.append(y, y[:30])
    scan, model = Scan(Coordinates(history_of(X, y), family.logits), family.loss()), Quadratic(theta.size)
    model.point[:] = pad(theta)
    for start, rows in (0, slice(None)), (64, slice(64, 150)):
        scan.measure(model, start, 150)
        problem = sets.Problem(twin_family(family), X[rows], y[rows])
        gradient, root = problem.derivatives(theta.ravel())
        assert model.value == pytest.approx(problem.excess(theta.ravel()), rel=1e-13)
        np.testing.assert_allclose(model.gradient, pad(gradient), atol=1e-12)
        np.testing.assert_allclose(model.hessian, matrix(root.T @ root), atol=1e-12)


@pytest.mark.parametrize(("distinct", "merging"), [(3, True), (150, True), (1000, False), (10**6, False)])
def test_history_keeps_every_observation(distinct, merging):
    rng = np.random.default_rng(0)
    table = np.cos(rng.integers(distinct, size=(4000, 1)) * [1, 2, 3, 0])
    history = history_of(table[:, :3], table[:, 3])
    X, y, counts = history.rows()
    stored = np.column_stack([X, y])
    assert sorted(map(tuple, np.repeat(stored, counts.astype(int), axis=0))) == sorted(map(tuple, table))
    assert history.merging == merging and (history.size == distinct) == merging
    assert history.longest == pytest.approx(np.linalg.norm(X, axis=1).max())
    places = np.array([history.place(i) for i in range(4000)])
    assert (places[-RECENT:] >= 0).all()
    np.testing.assert_array_equal(stored[places[places >= 0]], table[places >= 0])


@pytest.mark.parametrize("rank", [2, 4])
@pytest.mark.parametrize("scale", [np.inf, 3.0])
def test_the_hull_and_the_frame_hold_every_row(rank, scale):
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((500, rank)) @ rng.normal(size=(rank, 4)) * [1e-3, 1, 1e2, 1e5]
    history, phi, theta, x = history_of(X, np.zeros(500)), pad(rng.normal(size=4)), zeros(4), zeros(4)
    (enclosure := Enclosure(history, 1 / scale)).update()
    (coordinates := WhitenedCoordinates(history, 1, scale)).update()
    lengths = np.linalg.norm(X, axis=0)
    assert np.linalg.norm(X / lengths @ np.linalg.pinv(enclosure.factor[:, :4] / lengths, 1e-13), axis=1).max() < 1.1001
    assert enclosure.stretches < 100 and coordinates.complete == (rank == 4 or scale < np.inf)
    coordinates.parameter(theta, phi)
    for row in X:
        assert coordinates.direction(x, pad(row))
        assert np.linalg.norm(x) <= coordinates.radius * (1 + 1e-9) < 1.11
        assert x @ phi == pytest.approx(row @ theta[:4], abs=1e-7)
    assert scale == np.inf or coordinates.metric @ phi**2 == pytest.approx(theta @ theta)


@given(st.sampled_from(LINKS[:2] + LINKS[-1:]), st.integers(1, 4), st.integers(1, 20), st.booleans(), st.integers(0))
def test_the_cone_against_a_linear_programme(family, dim, n, whole, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (n, dim)) if whole else rng.normal(size=(n, dim))
    y = outcomes(rng, family, X, parameter(rng, family, dim, 3.0))
    record = fitted(family, X, y)._stream
    cone, C = Cone(Scan(Coordinates(record.history, family.logits), record.link)), twin_family(family).cone(X, y)
    for x in [*C[:3], *-C[:3], *np.eye(C.shape[1])[:3], rng.normal(size=C.shape[1])]:
        if np.any(x):
            gain = -optimize.linprog(-x, C, np.zeros(len(C)), bounds=(-1, 1)).fun
            assert cone.unbounded(pad(x)) == (gain > 1e-9)


@sizes
@pytest.mark.parametrize("count", [1, 8, 13, 32, 100])
def test_nearest_entry(size, count):
    rng, envelope = np.random.default_rng(size), Envelope(size, 100)
    points, slots = rng.normal(size=(count, size)), rng.permutation(100)[:count]
    assert nearest(envelope, pad(points[0])) == (-1, np.inf)
    for slot, point in zip(slots, points, strict=True):
        enter_point(envelope, slot, pad(point))
    for x in rng.normal(size=(20, size)):
        gaps = np.linalg.norm(points - x, axis=1)
        assert nearest(envelope, pad(x)) == (slots[gaps.argmin()], pytest.approx(gaps.min()))


@sizes
@pytest.mark.parametrize("scale", [1e-4, 1.0])
def test_the_uncertain_share_bounds_the_remainder(size, scale):
    A, B = np.random.default_rng(size).normal(size=(2, 2 * size + 2, size))
    solver, H, R = Solver(Problem(size, 1.0)), A.T @ A, scale * B.T @ B
    solver.model.remainder[:], solver.model.error, solver.model.slope_error = matrix(R), 1.0, 2.0
    linalg.invert(solver.step.inverse, matrix(H), 0.0, solver.step.ones)
    shares = np.linalg.eigvals(np.linalg.solve(H, R)).real
    assert shares.max() * (1 - 1e-12) <= certificate.uncertain_share(solver.certificate) <= shares.sum() * (1 + 1e-12)
    assert certificate.plain_error(solver.certificate) ** 2 >= 2 * np.linalg.norm(R, 2) * (1 - 1e-12)
