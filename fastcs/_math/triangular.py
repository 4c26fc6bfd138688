"""A triangular factor R of a Gram matrix, R^T R = sum x x^T, kept by rotations so that no accuracy is squared away.

R is square with padded rows. It may be singular: a column that the earlier ones explain has an all-zero row. Where rows
are few, most are such, so loops down a column stop at `filled`: one past the last pivot so far.
"""

import math

from fastcs._math.linalg import combine, fill, rotate
from fastcs._math.tolerances import LAST_DIGITS, RANK_TOLERANCE, TINY_ROOT
from fastcs._numba import Matrix, Vector, inline, kernel
from fastcs._numba.compiler import AnyMatrix
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, iota, load, row, splat, store, total, where


@kernel
def _blur(R: AnyMatrix, k: int, filled: int, null: Vector) -> float:
    """How far rounding R's columns could move x.n, for |R^-T x| = 1 and the null vector n of the missing pivot k.

    It borrows the first `filled` entries of `null`, and leaves zeros there.
    """
    result = 0.0
    for j in range(filled - 1, -1, -1):
        value, size = R[j, k], 0.0
        for i in range(j + 1, filled):
            value -= R[j, i] * null[i]
        for i in range(j + 1):
            size += R[i, j] * R[i, j]
        null[j] = value / R[j, j] if R[j, j] != 0.0 else 0.0
        result += abs(null[j]) * math.sqrt(size)
    for j in range(filled):
        null[j] = 0.0
    return LAST_DIGITS * result


@kernel
def _explained(R: AnyMatrix, k: int, filled: int, x: Vector) -> bool:
    """Whether what is left of x at the missing pivot k is rounding error."""
    size = 0.0
    for i in range(filled if x[k] != 0 else 0):
        size += abs(R[i, k])
    excess = abs(x[k]) - RANK_TOLERANCE * size - TINY_ROOT  # smaller entries underflow when squared
    return excess <= 0 or excess <= _blur(R, k, filled, x)


@inline
def _rotation(R: AnyMatrix, k: int, filled: int, x: Vector) -> tuple[float, float]:
    """The cosine and sine that fold x[k] into pivot k, or zeros if none is needed. Overwrites x[:k]."""
    pivot, entry = R[k, k], x[k]
    if pivot == 0.0 and _explained(R, k, filled, x):
        return 0.0, 0.0
    inverse = 1 / math.sqrt(pivot * pivot + entry * entry)
    return pivot * inverse, entry * inverse


@kernel
def insert(R: Matrix, x: Vector) -> float:
    """R^T R += x x^T, the rank-one Cholesky update. Overwrites x. Columns past the square are carried along.

    Returns the product of the rotations' cosines. That is (1 + x^T (R^T R)^+ x)^-1/2, or 0 if x raises the rank.
    """
    product, filled = 1.0, 0
    for k in range(len(R)):
        cosine, sine = _rotation(R, k, filled, x)
        if cosine != 0.0 or sine != 0.0:
            rotate(row(R, k), x, k, cosine, sine)
            product, filled = product * cosine, k + 1
        x[k] = 0.0
    return product


@kernel
def insert_strided(R: AnyMatrix, x: Vector) -> float:
    """`insert` for an unpadded R of any layout and signs, which it does not touch below the diagonal."""
    product = 1.0
    for k in range(len(R)):
        cosine, sine = _rotation(R, k, k, x)
        if cosine != 0.0 or sine != 0.0:
            for j in range(k, len(R)):
                R[k, j], x[j] = cosine * R[k, j] + sine * x[j], cosine * x[j] - sine * R[k, j]
            product *= abs(cosine)
    return product


@inline
def log_det_gain(product: float) -> float:
    """The change in log det(R^T R), from what `insert` returned."""
    return 0.0 - 2 * math.log(product)


@kernel
def _reflect(out: Matrix, R: Matrix, k: int, rows: Matrix, count: int, column: Vector) -> None:
    """Fold column k of some rows into row k of R, which is written to `out`, and leave the rest in those rows.

    A reflection treats each column alike whatever its scale.
    """
    pivot, square = R[k, k], 0.0
    for i in range(count):
        column[i] = rows[i, k]
        square += column[i] * column[i]
    length = math.sqrt(pivot * pivot + square)
    inverse, mirror = 1 / length, 1 / (pivot + length)
    for j in range(k - k % WIDTH, R.shape[1] if length != 0 else 0, WIDTH):
        place = iota() + (j - k)
        even, odd = pivot * load(R, k, j), splat(0.0)  # two sums, so that neither waits for the other
        for i in range(0, count - 1, 2):
            even, odd = even + column[i] * load(rows, i, j), odd + column[i + 1] * load(rows, i + 1, j)
        if count % 2:
            even += column[count - 1] * load(rows, count - 1, j)
        new = where(place > 0.5, inverse * (even + odd), where(place > -0.5, length, 0.0))
        step = where(place > 0.5, mirror * (load(R, k, j) + new), 0.0)
        store(out, k, j, new)
        for i in range(count):
            store(rows, i, j, load(rows, i, j) - column[i] * step)


@kernel
def insert_rows(R: Matrix, rows: Matrix, count: int, column: Vector) -> None:
    """`insert` the first rows of a matrix, which it overwrites. It is faster, but does not keep track of the rank."""
    for k in range(len(R) if count else 0):
        _reflect(R, R, k, rows, count, column)


@kernel
def add_ridge(out: Matrix, R: Matrix, ridge: float, spare: Matrix) -> None:
    """out^T out = R^T R + ridge I, for a ridge above 0. Columns past the square are carried along, with no ridge.

    It takes 2/3 size^3 operations, or with a low rank 2 rank size^2. `out` must be triangular already; `spare` is one
    row taller than R.
    """
    work = count = 0  # the rows of `spare` in use: a missing pivot's place is taken by the ridge's own row
    for k in range(len(R)):
        work, missing = poll(work + (count + 1) * R.shape[1]), R[k, k] == 0
        ridged = row(out, k) if missing else row(spare, count)
        fill(ridged, 0.0)
        ridged[k], count = math.sqrt(ridge), count + (not missing)
        _reflect(out, out if missing else R, k, spare, count, row(spare, len(R)))


@kernel
def whiten(out: Vector, R: Matrix, x: Vector) -> bool:
    """Solve R^T out = x, with zeros at missing pivots. Returns whether x lies in the span of R's rows.

    Then |out| is the norm of x in the pseudo-inverse of R^T R. `out` must not be `x`.
    """
    combine(out, 1.0, x, 0.0, x)
    spanned, filled = True, 0
    for k in range(len(R)):
        if R[k, k] != 0.0:
            value = out[k] / R[k, k]
            for j in range(k & -WIDTH, len(out), WIDTH):
                store(out, j, load(out, j) - value * load(R, k, j))
            out[k], filled = value, k + 1
        elif spanned and out[k] != 0.0:
            length = size = 0.0
            for i in range(filled):
                length, size = length + out[i] * out[i], size + R[i, k] * R[i, k]
            excess = abs(out[k]) - RANK_TOLERANCE * (abs(x[k]) + math.sqrt(length) * math.sqrt(size))
            spanned = excess <= 0 or excess <= math.sqrt(length) * _blur(R, k, filled, row(R, k))
            out[k] = 0.0
        else:
            out[k] = 0.0
    return spanned


@kernel
def unwhiten(out: Vector, R: Matrix, z: Vector) -> None:
    """Solve R out = z, with zeros at missing pivots. `out` may be `z`."""
    size = len(R)
    whole = size - size % WIDTH
    for k in range(size - 1, -1, -1):
        value, edge = z[k], k - k % WIDTH + WIDTH
        if edge < size:  # what lies beyond k's own lanes
            sums = splat(0.0)
            for j in range(edge, whole, WIDTH):
                sums += load(R, k, j) * load(out, j)
            for j in range(whole, size):
                value -= R[k, j] * out[j]
            value -= total(sums)
        for j in range(min(edge, size) - 1, k, -1):  # the newest entry last, so that the rest need not wait for it
            value -= R[k, j] * out[j]
        out[k] = value / R[k, k] if R[k, k] != 0.0 else 0.0


@kernel
def log_determinant(R: AnyMatrix) -> float:
    """log det(R^T R)."""
    result = 0.0
    for k in range(len(R)):
        result += 2 * math.log(abs(R[k, k]))
    return result
