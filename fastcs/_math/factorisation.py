"""Cholesky's factorisation, and the factor's inverse, in tiles that stay in registers.

It is about as fast as LAPACK on one thread. Unlike that it can be interrupted, mends a pivot that rounding has made
negative, and rounds alike whatever threads there are.
"""

import math

import numpy as np

from fastcs._math.tolerances import EPSILON, LAST_DIGITS
from fastcs._numba import Matrix, Vector, inline, kernel
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, iota, load, row, store, where

_TILE = 4  # rows that are eliminated together, so that no sum waits
_PANEL = 64  # rows that are taken out of all later ones together, while they are in the processor's cache


@inline
def lifted(size: int) -> float:
    """The share of itself by which a diagonal entry is raised, so that a singular matrix stays definite."""
    return LAST_DIGITS + EPSILON * size


@inline
def raised(A: Matrix, shift: float, diagonal: Vector, size: int, i: int, j: int) -> Lanes:
    """Lanes of row i of the matrix to factorise: A + shift diag(diagonal), with its diagonal `lifted`."""
    extra = where(abs(iota() + (j - i)) < 0.5, shift * diagonal[i] + lifted(size) * A[i, i], 0.0)
    return where(iota() < size - j, load(A, i, j), 0.0) + extra


@inline
def mended(square: float, scale: float, least: float) -> tuple[float, bool]:
    """A positive squared pivot for a diagonal entry of this scale, and False if it was clearly negative."""
    return max(square, 0.1 * LAST_DIGITS * scale + least), square >= -1e-6 * scale


@kernel
def factorise(R: Matrix, C: Matrix, A: Matrix, shift: float, diagonal: Vector, least: float) -> bool:
    """R^T R = the `raised` matrix, and C = R^-T unless C has no rows. Both must be triangular already.

    This is elimination on [A, I]. No squared pivot is below `least`. Returns False if one was clearly negative.
    """
    (size, width), inverting, definite, work = R.shape, len(C) > 0, True, 0
    for i in range(size):
        for j in range(i & -WIDTH, width, WIDTH):
            store(R, i, j, raised(A, shift, diagonal, size, i, j))
        for j in range(0, (i + 1) * inverting, WIDTH):
            store(C, i, j, where(abs(iota() + (j - i)) < 0.5, 1.0, 0.0))
    for start in range(0, size, _PANEL):
        for i in range(start, size, _TILE):
            stop, home = min(i, start + _PANEL), i & -WIDTH
            if stop > start:
                work = poll(work + _TILE * _PANEL * width)
                for j in range(home, width, WIDTH):
                    _eliminate(R, R, i, j, start, stop)
                for j in range(0, stop * inverting, WIDTH):
                    _eliminate(C, R, i, j, max(start, j), stop)
            for k in range(i, min(i + _TILE, size, start + _PANEL)):
                square = row(R, k)[np.uint64(k)]
                for m in range(i, k):
                    square -= row(R, m)[np.uint64(k)] ** 2
                square, positive = mended(square, abs(A[k, k]) + shift * diagonal[k], least)
                pivot, place = math.sqrt(square), iota() + (home - k)
                inverse, definite = pivot * (1 / square), definite & positive  # the root and the quotient overlap
                store(R, k, home, where(place > 0.5, inverse * _rest(R, R, k, home), where(place > -0.5, pivot, 0.0)))
                for j in range(home + WIDTH, width, WIDTH):
                    store(R, k, j, inverse * _rest(R, R, k, j))
                for j in range(0, (k + 1) * inverting, WIDTH):
                    store(C, k, j, inverse * _rest(C, R, k, j))
    return definite


@inline
def _eliminate(B: Matrix, R: Matrix, i: int, j: int, start: int, stop: int) -> None:
    """B[i : i + 4, j : j + WIDTH] -= R[start:stop, i : i + 4]^T B[start:stop, j : j + WIDTH].

    The last row stands in for any that are missing, so the rows are stored backwards.
    """
    i1, i2, i3 = min(i + 1, len(B) - 1), min(i + 2, len(B) - 1), min(i + 3, len(B) - 1)
    a, b, c, d = load(B, i, j), load(B, i1, j), load(B, i2, j), load(B, i3, j)
    for k in range(start, stop):
        u, r = load(B, k, j), row(R, k)
        a, b = a - r[np.uint64(i)] * u, b - r[np.uint64(i + 1)] * u
        c, d = c - r[np.uint64(i + 2)] * u, d - r[np.uint64(i + 3)] * u
    store(B, i3, j, d)
    store(B, i2, j, c)
    store(B, i1, j, b)
    store(B, i, j, a)


@inline
def _rest(B: Matrix, R: Matrix, i: int, j: int) -> Lanes:
    """Lanes of row i of B, once the earlier rows of its own tile are taken out."""
    result = load(B, i, j)
    for k in range(i & -_TILE, i):
        result -= row(R, k)[np.uint64(i)] * load(B, k, j)
    return result
