"""A definite matrix's triangular factor R, and norms in its inverse across lanes of arms."""

import numpy as np

from fastcs._math.factorisation import factorise
from fastcs._math.tolerances import TINY
from fastcs._numba import Matrix, Vector, inline, kernel
from fastcs._numba.lanes import WIDTH, Lanes, iota, load, row, splat, store, where


@kernel
def cholesky(R: Matrix, A: Matrix) -> None:
    """R^T R = A. The diagonal is raised by its rounding error, so that a nearly singular A stays definite."""
    factorise(R, R[:0], A, 0.0, row(A, 0), TINY)


@kernel
def _whiten_lanes(out: Matrix, R: Matrix, columns: Matrix, s: int) -> None:
    """Solve R^T out = x for each of the columns x from s on. Four rows go together, so that no sum waits."""
    size = len(R)
    for i in range(0, size - 3, 4):
        a, b, c, d = load(columns, i, s), load(columns, i + 1, s), load(columns, i + 2, s), load(columns, i + 3, s)
        for j in range(i):
            u = load(out, j, 0)
            a, b, c, d = a - R[j, i] * u, b - R[j, i + 1] * u, c - R[j, i + 2] * u, d - R[j, i + 3] * u
        a = a * (1 / R[i, i])
        b = (b - R[i, i + 1] * a) * (1 / R[i + 1, i + 1])
        c = (c - R[i, i + 2] * a - R[i + 1, i + 2] * b) * (1 / R[i + 2, i + 2])
        d = (d - R[i, i + 3] * a - R[i + 1, i + 3] * b - R[i + 2, i + 3] * c) * (1 / R[i + 3, i + 3])
        store(out, i, 0, a)
        store(out, i + 1, 0, b)
        store(out, i + 2, 0, c)
        store(out, i + 3, 0, d)
    for i in range(size - size % 4, size):
        a = load(columns, i, s)
        for j in range(i):
            a -= R[j, i] * load(out, j, 0)
        store(out, i, 0, a * (1 / R[i, i]))


@inline
def variances(R: Matrix, columns: Matrix, s: int, spare: Matrix) -> Lanes:
    """x^T (R^T R)^-1 x for each of the columns x from s on. `spare` has a lane's width."""
    _whiten_lanes(spare, R, columns, s)
    result = splat(0.0)
    for i in range(len(R)):
        result += load(spare, i, 0) * load(spare, i, 0)
    return result


@kernel
def solve_transposed(out: Vector, R: Matrix, x: Vector) -> float:
    """Solve R^T out = x, and return |out|^2. R may have columns past its square, and `out` may be `x`."""
    size, square = len(R), 0.0
    for j in range(0, size, WIDTH):
        even, odd = load(x, j), splat(0.0)
        for k in range(0, j, 2):
            even, odd = even - out[k] * load(R, k, j), odd - out[k + 1] * load(R, k + 1, j)
        store(out, j, where(iota() < size - j, even + odd, 0.0))
        for k in range(j, min(j + WIDTH, size)):
            value = out[k]
            for i in range(j, k):
                value -= out[np.uint64(i)] * R[np.uint64(i), np.uint64(k)]
            out[k] = value = value * (1 / R[k, k])
            square += value * value
    return square
