"""Dense algebra on small arrays whose last axis is padded with zeros to whole lanes (`lanes.zeros`)."""

import math

import numpy as np

from fastcs._math.factorisation import factorise, lifted, mended, raised
from fastcs._math.tolerances import ROUNDING, SUM_ROUNDING
from fastcs._numba import Matrix, Tensor, Vector, inline, kernel
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, add_tile, iota, load, row, splat, store, total, where

_SQUARINGS = 7
_LEAST_PIVOT = 1e-200  # squared


@inline
def dot(a: Vector, b: Vector) -> float:
    sums = load(a, 0) * load(b, 0)
    for j in range(WIDTH, len(a), WIDTH):
        sums += load(a, j) * load(b, j)
    return total(sums)


@inline
def _column_sums(A: Matrix, x: Vector, j: int, start: int, stop: int) -> Lanes:
    """x[start:stop] times those rows of A, in the columns from j on."""
    sums = splat(0.0)
    for i in range(start, stop):
        sums += x[np.uint64(i)] * load(A, i, j)
    return sums


@inline
def dots(x: Vector, columns: Matrix, s: int) -> Lanes:
    """x times each of the columns from s on."""
    return _column_sums(columns, x, s, 0, len(columns))


@inline
def weighted(metric: Vector, a: Vector, b: Vector) -> float:
    """sum metric a b."""
    sums = splat(0.0)
    for j in range(0, len(a), WIDTH):
        sums += load(metric, j) * load(a, j) * load(b, j)
    return total(sums)


@inline
def distance(a: Vector, b: Vector) -> float:
    sums = splat(0.0)
    for j in range(0, len(a), WIDTH):
        sums += (load(a, j) - load(b, j)) * (load(a, j) - load(b, j))
    return math.sqrt(total(sums))


@inline
def trace(A: Matrix) -> float:
    result = 0.0
    for i in range(len(A)):
        result += A[i, i]
    return result


@inline
def fill(out: Vector, value: float) -> None:
    """Set every entry, the padding too."""
    for j in range(0, len(out), WIDTH):
        store(out, j, splat(value))


@inline
def copy(out: Vector, a: Vector) -> None:
    for j in range(0, len(out), WIDTH):
        store(out, j, load(a, j))


@inline
def combine(out: Vector, s: float, a: Vector, t: float, b: Vector) -> None:
    """out = s a + t b. `out` may be `a` or `b`."""
    for j in range(0, len(out), WIDTH):
        store(out, j, s * load(a, j) + t * load(b, j))


@inline
def add_weighted(out: Vector, a: Vector, t: float, metric: Vector, b: Vector) -> None:
    """out = a + t metric b: the gradient a, with that of a ridge t at the point b."""
    for j in range(0, len(out), WIDTH):
        store(out, j, load(a, j) + t * load(metric, j) * load(b, j))


@inline
def apply(out: Vector, A: Matrix, x: Vector) -> None:
    """out = A^T x, which is A x for a symmetric A. `x` needs no padding, and must not be `out`."""
    for j in range(0, len(out), WIDTH):
        sums = splat(0.0)
        for i in range(len(A)):
            sums += x[i] * load(A, i, j)
        store(out, j, sums)


@inline
def form(A: Matrix, x: Vector) -> float:
    """x^T A x."""
    result = splat(0.0)
    for j in range(0, len(x), WIDTH):
        sums = splat(0.0)
        for i in range(len(A)):
            sums += x[i] * load(A, i, j)
        result += sums * load(x, j)
    return total(result)


@inline
def add_outer(A: Matrix, weight: float, x: Vector) -> None:
    """A += weight x x^T: the rank-one update of a Gram matrix."""
    for j in range(0, len(x), WIDTH):
        scaled = weight * load(x, j)
        for i in range(len(A)):
            store(A, i, j, load(A, i, j) + x[i] * scaled)


@kernel
def invert(root: Tensor, A: Matrix, shift: float, diagonal: Vector) -> bool:
    """Invert M = A + shift diag(diagonal) as C^T C, where C is the inverse of its Cholesky factor: root = [C, C^T].

    Unlike a product with the inverse itself, one with C keeps the rounding of a nearly flat direction out of the
    others. The diagonal is raised by its rounding error, so that a singular A stays definite. Returns False if
    a pivot is clearly negative.
    """
    C, R, size = row(root, 0), row(root, 1), root.shape[1]
    if size <= WIDTH:
        return _invert_narrow(C, R, A, shift, diagonal)
    definite, work = factorise(R, C, A, shift, diagonal, _LEAST_PIVOT), 0
    for first in range(0, size, WIDTH):
        work = poll(work + 64 * size)
        for k in range(first, size):
            for j in range(first, min(first + WIDTH, k + 1)):
                R[np.uint64(j), np.uint64(k)] = C[np.uint64(k), np.uint64(j)]
    return definite


@inline
def _invert_narrow(C: Matrix, transpose: Matrix, A: Matrix, shift: float, diagonal: Vector) -> bool:
    """Where a row is one lane, tiles would double the time. The left of each row holds what I has become in [M, I]."""
    size, definite = len(C), True
    for i in range(size):
        store(C, i, 0, raised(A, shift, diagonal, size, i, 0))
    for k in range(size):
        square, positive = mended(C[k, k], abs(A[k, k]) + shift * diagonal[k], _LEAST_PIVOT)
        inverse, place, definite = 1 / square, iota() - k, definite & positive
        pivot_row = where(abs(place) < 0.5, 1.0, load(C, k, 0))
        for i in range(k + 1, size):
            store(C, i, 0, where(abs(place) < 0.5, 0.0, load(C, i, 0)) - (C[i, k] * inverse) * pivot_row)
        store(C, k, 0, where(place < 0.5, math.sqrt(inverse) * pivot_row, 0.0))
        for j in range(k + 1):
            transpose[j, k] = C[k, j]
    return definite


@inline
def to_white(out: Vector, root: Tensor, x: Vector) -> None:
    """out = C x, whose length is the norm of x in M's inverse."""
    for j in range(0, len(out), WIDTH):
        store(out, j, _column_sums(row(root, 1), x, j, 0, min(root.shape[1], j + WIDTH)))


@inline
def from_white(out: Vector, root: Tensor, z: Vector) -> None:
    """out = C^T z. After `to_white`, that solves M out = x."""
    for j in range(0, len(out), WIDTH):
        store(out, j, _column_sums(row(root, 0), z, j, j, root.shape[1]))


@inline
def inverse_form(root: Tensor, x: Vector) -> float:
    """x^T M^-1 x."""
    result, size = splat(0.0), root.shape[1]
    for j in range(0, len(x), WIDTH):
        sums = _column_sums(row(root, 1), x, j, 0, min(size, j + WIDTH))
        result += sums * sums
    return total(result)


@inline
def inverse_forms(root: Tensor, columns: Matrix, s: int) -> Lanes:
    """x^T M^-1 x for each of the columns x from s on. Four rows of the root go together, so that no sum waits."""
    result, size = splat(0.0), root.shape[1]
    for i in range(0, size - 3, 4):
        a = b = c = d = splat(0.0)
        for j in range(i + 4):  # the root has zeros above its diagonal
            x = load(columns, j, s)
            a, b = a + root[0, i, j] * x, b + root[0, i + 1, j] * x
            c, d = c + root[0, i + 2, j] * x, d + root[0, i + 3, j] * x
        result = result + a * a + b * b + c * c + d * d
    for i in range(size - size % 4, size):
        sums = splat(0.0)
        for j in range(i + 1):
            sums += root[0, i, j] * load(columns, j, s)
        result += sums * sums
    return result


@inline
def poll_arms(work: int, size: int) -> int:
    """`poll`, in a loop that takes lanes of arms through a triangular matrix of this size."""
    return poll(work + WIDTH * size * size)


@inline
def inverse_trace(root: Tensor) -> float:
    result = splat(0.0)
    for i in range(root.shape[1]):
        for j in range(0, i + 1, WIDTH):
            result += load(root, 0, i, j) * load(root, 0, i, j)
    return total(result)


@inline
def inverse_error(root: Tensor, A: Matrix) -> float:
    """A bound on the share of M that comes from raising A's diagonal, or from as much again of damping or rounding."""
    return 2 * lifted(len(A)) * abs(trace(A)) * inverse_trace(root)


@kernel
def add_products(C: Matrix, A: Matrix, rows: int, B: Matrix, columns: int, length: int, lower: bool) -> None:
    """C[i, j] += A[i, :length] . B[j, :length] for i < rows and j < columns, or only for j <= i if `lower`.

    It works in tiles of two by four, so entries next to those asked for receive rubbish; C needs an even height.
    """
    for i in range(0, rows, 2):
        a0, a1 = row(A, i), row(A, min(i + 1, rows - 1))
        for j in range(0, min(i + 2, columns) if lower else columns, 4):
            j1, j2, j3 = min(j + 1, columns - 1), min(j + 2, columns - 1), min(j + 3, columns - 1)
            add_tile(C, i, j, length, a0, a1, row(B, j), row(B, j1), row(B, j2), row(B, j3))


@kernel
def top_singular_square(A: Matrix, size: int, spare: Matrix) -> float:
    """An upper bound on the largest eigenvalue of A A^T: the 128th root of the trace of its 128th power.

    That is at most size^(1/128) times too large. Both matrices are overwritten, and need an even height.
    """
    result, power, work = 1.0, 0, 0
    while True:
        square = 0.0
        for i in range(size):
            square += dot(row(A, i), row(A, i))
        root = square
        for _ in range(power):
            root = math.sqrt(root)
        result *= root
        if power == _SQUARINGS or not 0 < square < math.inf:
            return result
        for i in range(size):
            fill(row(spare, i), 0.0)
        for first in range(0, size, 64):
            work = poll(work + 64 * size * size)
            add_products(spare[first:], A[first:], min(64, size - first), A, min(first + 64, size), A.shape[1], False)
        scale, power = 1 / square, power + 1
        for i in range(size):
            for j in range(i + 1):
                A[i, j] = A[j, i] = scale * spare[i, j]


@inline
def gather(out: Vector, columns: Matrix, dim: int, place: int) -> None:
    for j in range(dim):
        out[j] = columns[j, place]


@inline
def rotate(a: Vector, b: Vector, start: int, cosine: float, sine: float) -> None:
    """(a, b) = (cosine a + sine b, cosine b - sine a), for vectors that are 0 before `start`."""
    for j in range(start & -WIDTH, len(a), WIDTH):
        u, v = load(a, j), load(b, j)
        store(a, j, cosine * u + sine * v)
        store(b, j, cosine * v - sine * u)


@kernel
def orthogonalise(A: Matrix, V: Matrix) -> None:
    """Rotate the rows of A until they are orthogonal, and V's rows with them (one-sided Jacobi).

    From V = I, V's rows end as the eigenvectors of A A^T, and the squared norms of A's rows as its eigenvalues. Small
    ones keep their relative accuracy however A's rows are scaled.
    """
    work = 0
    for _ in range(60):
        settled = True
        for i in range(len(A)):
            work = poll(work + 8 * i * A.shape[1])
            for j in range(i):
                a, b = row(A, i), row(A, j)
                aa, bb, ab = dot(a, a), dot(b, b), dot(a, b)
                if ab * ab > SUM_ROUNDING**2 * aa * bb and aa * bb > 1e-280:
                    settled = False
                    ratio = (aa - bb) / (2 * ab)
                    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.hypot(1.0, ratio))
                    cosine = 1 / math.sqrt(1 + tangent * tangent)
                    rotate(a, b, 0, cosine, cosine * tangent)
                    rotate(row(V, i), row(V, j), 0, cosine, cosine * tangent)
        if settled:
            return


@inline
def in_ball(theta: Vector, radius: float) -> bool:
    return math.sqrt(dot(theta, theta)) <= radius * (1 + 10 * ROUNDING)


@inline
def project(out: Vector, columns: Matrix, point: Vector, offset: int, dim: int, length: int) -> None:
    """out[s] = point[offset : offset + dim] . columns[:dim, s]."""
    whole = length & -(4 * WIDTH)
    for s in range(0, whole, 4 * WIDTH):
        a = b = c = d = splat(0.0)
        for j in range(dim):
            entry = splat(point[np.uint64(offset + j)])
            a, b = a + entry * load(columns, j, s), b + entry * load(columns, j, s + WIDTH)
            c, d = c + entry * load(columns, j, s + 2 * WIDTH), d + entry * load(columns, j, s + 3 * WIDTH)
        store(out, s, a)
        store(out, s + WIDTH, b)
        store(out, s + 2 * WIDTH, c)
        store(out, s + 3 * WIDTH, d)
    for s in range(whole, length, WIDTH):
        sums = splat(0.0)
        for j in range(dim):
            sums += point[offset + j] * load(columns, j, s)
        store(out, s, sums)
