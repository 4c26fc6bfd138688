"""The engine's numerical steps on plain arrays, for your own `@njit` code or plain Python.

Arrays that are only read may have any real dtype; those changed in place are float64. Any layout will do. A factor R
is upper triangular, and stands for the matrix R^T R; what lies below its diagonal is neither read nor written. Bad
input raises an error and changes nothing. Those that return no array allocate nothing for float64 input.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcs import _checks
from fastcs._math.linalg import dot
from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._math.triangular import insert_strided, log_det_gain, log_determinant, unwhiten, whiten
from fastcs._numba import Matrix, Vector, kernel
from fastcs._numba.compiler import AnyMatrix, AnyVector
from fastcs._numba.handle import Opaque, call, dense, embeddable, shaped, writable
from fastcs._numba.lanes import padded, row
from fastcs._numba.stack import on_stack
from fastcs._queries.embedded import option_table
from fastcs._queries.table import CONVERGED, SEPARATED, UNBOUNDED, UNSETTLED, TableFit
from fastcs.families import Family

__all__ = [
    "CONVERGED",
    "SEPARATED",
    "UNBOUNDED",
    "UNSETTLED",
    "Workspace",
    "cholesky_solve",
    "cholesky_update",
    "gram_update",
    "log_det",
    "maximize_ellipsoid",
    "maximize_likelihood_set",
    "mle",
]

Array = NDArray[np.float64]
embeddable(padded)


@embeddable
def gram_update(G: Array, x: ArrayLike, weight: float = 1.0) -> None:
    """G += weight x x^T, in place.

    Parameters
    ----------
    G : (d, d) float64 array
    x : (d,) array
    weight : float

    Examples
    --------
    >>> kernels.gram_update(G := np.eye(2), [1, 2])
    >>> G.tolist()
    [[2.0, 2.0], [2.0, 5.0]]
    """
    _add_outer(writable("G", G), shaped("x", x, 1), shaped("weight", weight, 0))


@embeddable
def cholesky_update(R: Array, x: ArrayLike, weight: float = 1.0) -> float:
    """R^T R += weight x x^T, in place, by rotations.

    Parameters
    ----------
    R : (d, d) float64 array
        It may be singular, and may start as zeros.
    x : (d,) array
    weight : float
        At least 0.

    Returns
    -------
    float
        The change in log det(R^T R). For a singular R it is inf if x raises the rank, and otherwise the change in
        the log of the product of the nonzero eigenvalues.

    Examples
    --------
    >>> round(kernels.cholesky_update(np.eye(2), [1, 2]), 4)  # log(1 + 5)
    1.7918
    """
    return _insert(writable("R", R), shaped("x", x, 1), shaped("weight", weight, 0))


@embeddable
def log_det(R: ArrayLike) -> float:
    """log det(R^T R), which is -inf for a singular R.

    Parameters
    ----------
    R : (d, d) array

    Returns
    -------
    float

    Examples
    --------
    >>> round(kernels.log_det([[2, 1], [0, 1]]), 4)
    1.3863
    """
    return _log_det(shaped("R", R, 2))


@embeddable
def cholesky_solve(R: ArrayLike, b: ArrayLike) -> Array:
    """A solution of R^T R theta = b. If R is singular, b must lie in the span of its rows.

    Parameters
    ----------
    R : (d, d) array
    b : (d,) array

    Returns
    -------
    theta : (d,) array

    Examples
    --------
    >>> kernels.cholesky_solve(2 * np.eye(2), [4, 8])
    array([1., 2.])
    """
    factor = shaped("R", R, 2)
    out = np.empty(len(factor))
    if _solve(out, factor, shaped("b", b, 1), *_scratch(len(factor))) == math.inf:
        raise ValueError("R is singular, and b is outside the span of its rows")
    return out


@embeddable
def maximize_ellipsoid(R: ArrayLike, centre: ArrayLike, radius: float, x: ArrayLike) -> tuple[float, Array]:
    """The largest x.theta where |R (theta - centre)| <= radius, and the theta that attains it.

    If R is singular and x leaves the span of its rows: inf, and the centre.

    Parameters
    ----------
    R : (d, d) array
    centre : (d,) array
    radius : float
    x : (d,) array

    Returns
    -------
    value : float
    theta : (d,) array

    Examples
    --------
    >>> kernels.maximize_ellipsoid(np.eye(2), [1, 1], 2, [1, 0])
    (3.0, array([3., 1.]))
    """
    factor = shaped("R", R, 2)
    out, (copy, spare) = np.empty(len(factor)), _scratch(len(factor))
    point, direction = shaped("centre", centre, 1), shaped("x", x, 1)
    return _reach(out, factor, point, shaped("radius", radius, 0), direction, copy, spare), out


class Workspace(Opaque):
    """The memory for `mle` and `maximize_likelihood_set`, with their family and ball. Make it in Python, and reuse it.

    Answers never depend on earlier calls. But if X and y begin with the last call's rows, the work on those is reused.

    Parameters
    ----------
    family : Family
    dim : int
        The number of columns.
    norm_bound : float, optional
        The radius of the ball that theta must lie in.

    Examples
    --------
    >>> work = kernels.Workspace(fastcs.Logistic(), dim=2, norm_bound=3)
    """

    def __init__(self, family: Family, *, dim: int, norm_bound: float | None = None) -> None:
        _checks.instance("family", family, Family, "a family such as Logistic()")
        ball = math.inf if norm_bound is None else _checks.scale("norm_bound", norm_bound)
        super().__init__(TableFit(family, _checks.dimension(dim, family.logits), ball))


@embeddable
def mle(
    work: Workspace,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> tuple[Array, float, int]:
    """The most likely parameter within the ball, flat.

    Parameters
    ----------
    work : Workspace
    X : (n, dim) array
    y : (n,) array
    weights, offset, trials, exposure : float or (n,) array, optional
        As for `ConfidenceSequence.update`.

    Returns
    -------
    theta : (parameters,) array
    loss : float
        Its negative log-likelihood.
    status : int
        CONVERGED; SEPARATED if there is no minimiser, and theta is within 1e-6 nats of the infimum; or UNSETTLED
        if the solve did not converge.

    Examples
    --------
    >>> work = kernels.Workspace(fastcs.Gaussian(1.0), dim=1)
    >>> kernels.mle(work, [[1], [1]], [1, 3])[0]
    array([2.])
    """
    out = np.empty(call(work, "parameters", ()))
    options = option_table(np.asarray(dense("y", y)), weights, offset, trials, exposure)
    loss, status = call(work, "least", (dense("X", X), dense("y", y), options, out))
    return out, loss, status


@embeddable
def maximize_likelihood_set(
    work: Workspace,
    X: ArrayLike,
    y: ArrayLike,
    radius: float,
    x: ArrayLike,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> tuple[float, Array, int]:
    """The largest x.theta within the ball and `radius` nats of the least loss there.

    Parameters
    ----------
    work : Workspace
    X : (n, dim) array
    y : (n,) array
    radius : float
    x : (parameters,) array
    weights, offset, trials, exposure : float or (n,) array, optional
        As for `ConfidenceSequence.update`.

    Returns
    -------
    value : float
    theta : (parameters,) array
        A parameter that attains it.
    status : int
        CONVERGED if the value is too large by at most 1e-6 of its distance from x.mle; UNBOUNDED if it is inf, and
        theta is the MLE; or UNSETTLED if a solve did not converge, so that the value is only an upper bound.

    Examples
    --------
    >>> work = kernels.Workspace(fastcs.Gaussian(1.0), dim=1)
    >>> round(kernels.maximize_likelihood_set(work, [[1], [1]], [1, 3], 1.0, [1])[0], 6)
    3.0
    """
    out = np.empty(call(work, "parameters", ()))
    options = option_table(np.asarray(dense("y", y)), weights, offset, trials, exposure)
    given = dense("X", X), dense("y", y), options, dense("radius", radius), dense("x", x), out
    value, status = call(work, "furthest", given)
    return value, out, status


@embeddable
def _scratch(size: int) -> tuple[Array, Array]:
    """Padded room for a factor, and for two vectors."""
    block = np.zeros((size + 2, padded(max(size, 1))))
    return block[:size], block[size:]


@kernel
def _check(A: AnyMatrix, x: AnyVector) -> None:
    if not len(x) == len(A) == A.shape[1]:
        raise ValueError("the matrix must be square, and each vector as long as its side")
    for j in range(len(x)):
        if not abs(x[j]) < LARGEST_ENTRY:
            raise ValueError("each vector must have finite entries, below 1e100 in size")


@kernel
def _check_factor(R: AnyMatrix) -> None:
    if len(R) != R.shape[1]:
        raise ValueError("R must be square")
    for i in range(len(R)):
        for j in range(i, len(R)):
            if not abs(R[i, j]) < 1e150 or (R[i, i] == 0 and R[i, j] != 0):
                raise ValueError("R must have finite entries, below 1e150 in size, and only zeros after a zero pivot")


@kernel
def _add_outer(G: AnyMatrix, x: AnyVector, weight: float) -> None:
    _check(G, x)
    if not abs(weight) < LARGEST_ENTRY:
        raise ValueError("weight must be finite, and below 1e100 in size")
    entry = on_stack(len(x))  # x may be a row of G
    for j in range(len(x)):
        entry[j] = x[j]
    for i in range(len(x)):
        for j in range(len(x)):
            G[i, j] += weight * (entry[i] * entry[j])  # bracketed so that G stays exactly symmetric


@kernel
def _insert(R: AnyMatrix, x: AnyVector, weight: float) -> float:
    _check(R, x)
    _check_factor(R)
    if not 0 <= weight < LARGEST_ENTRY:
        raise ValueError("weight must be at least 0, and below 1e100")
    entry = on_stack(len(x))
    for j in range(len(x)):
        if 0 < abs(R[j, j]) < 1e-153:  # its square would vanish
            raise ValueError("each pivot of R must be 0, or at least 1e-153 in size")
        entry[j] = math.sqrt(weight) * x[j]
    return log_det_gain(insert_strided(R, entry))


@kernel
def _log_det(R: AnyMatrix) -> float:
    _check_factor(R)
    return log_determinant(R)


@kernel
def _solve(out: Vector, R: AnyMatrix, b: AnyVector, copy: Matrix, spare: Matrix) -> float:
    """Solve R^T R out = b, and return the norm of b in the inverse: inf if there is no solution."""
    _check(R, b)
    _check_factor(R)
    for i in range(len(R)):
        for j in range(i, len(R)):
            copy[i, j] = R[i, j]
    entry, white, size = row(spare, 0), row(spare, 1), 1e-300
    for j in range(len(b)):
        size = max(size, abs(b[j]))
    for j in range(len(b)):
        entry[j] = b[j] / size  # or the square of a tiny b would vanish
    if not whiten(white, copy, entry):
        return math.inf
    unwhiten(entry, copy, white)
    for j in range(len(b)):
        out[j] = size * entry[j]
    return size * math.sqrt(dot(white, white))


@kernel
def _reach(
    out: Vector, R: AnyMatrix, centre: AnyVector, radius: float, x: AnyVector, copy: Matrix, spare: Matrix
) -> float:
    _check(R, centre)
    if not 0 <= radius < LARGEST_ENTRY:
        raise ValueError("radius must be at least 0, and below 1e100")
    width, value = _solve(out, R, x, copy, spare), 0.0
    for j in range(len(x)):
        out[j] = centre[j] + (radius * (out[j] / width) if 0 < width < math.inf else 0.0)
        value += x[j] * centre[j]
    return value + radius * width if width < math.inf else math.inf
