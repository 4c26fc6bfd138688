"""Orthonormal bases, by Gram and Schmidt's method."""

import math

from fastcs._math.linalg import combine, dot, fill
from fastcs._math.tolerances import TINY
from fastcs._numba import Matrix, Vector, kernel
from fastcs._numba.lanes import row


@kernel
def split(parts: Vector, basis: Matrix, rank: int, x: Vector) -> float:
    """Write x as basis[:rank]^T parts + length u, for a unit u orthogonal to those rows, or u = 0. Returns the length.

    u replaces x. The projection is repeated for as long as it cancels much, and nothing is dropped as negligible, so a
    small entry keeps its digits beside a vast one.
    """
    fill(parts, 0.0)
    last, square = math.inf, dot(x, x)
    while TINY < square < last / 4:
        for i in range(rank):
            part = dot(row(basis, i), x)
            combine(x, 1.0, x, -part, row(basis, i))
            parts[i] += part
        last, square = square, dot(x, x)
    length = math.sqrt(square) if square > TINY else 0.0
    combine(x, 1 / length if length > 0 else 0.0, x, 0.0, x)
    return length
