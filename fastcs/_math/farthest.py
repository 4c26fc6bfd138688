"""An ellipsoid's farthest point from the origin. Its direction is the optimistic arm of the unit sphere."""

import math

from fastcs._math.linalg import combine, copy, dot, fill, orthogonalise
from fastcs._math.tolerances import CANCELLATION, ROUNDING, TINY_ROOT
from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.lanes import row, zeros


class Farthest(State):
    """The ellipsoid is centre + radius F^T (unit ball). Fill in `factor` = F, then call `find`."""

    factor: Matrix  # `find` turns its rows into the principal semi-axes for a radius of 1
    spare: Matrix
    squares: Vector  # of the semi-axes' lengths
    offsets: Vector  # of the centre along each
    longest: int

    def __init__(self, dim: int) -> None:
        self.factor, self.spare = zeros(dim, dim), zeros(dim, 1)
        self.squares, self.offsets = zeros(2, dim)

    @method
    def find(self, out: Vector, centre: Vector, radius: float) -> None:
        """The point is centre + sum_i offsets_i squares_i / (mu - squares_i) axis_i, for the one mu above every square
        that puts it on the boundary."""
        axes, squares, offsets, top = self.factor, self.squares, self.offsets, 0
        orthogonalise(axes, self.spare)
        for i in range(len(axes)):
            length = math.sqrt(dot(row(axes, i), row(axes, i))) + TINY_ROOT
            squares[i], offsets[i] = (radius * length) ** 2, dot(row(axes, i), centre) / length
            top = i if squares[i] > squares[top] else top
        self.longest, size = top, math.sqrt(squares[top])
        offsets[top] = math.copysign(
            max(abs(offsets[top]), CANCELLATION * size), offsets[top]
        )  # or no such mu need exist
        t = abs(offsets[top]) * size  # mu - squares[top]; from below, Newton's method on 1/norm never overshoots
        for _ in range(100):
            square = rate = 0.0
            for i in range(len(axes)):
                gap = t + (squares[top] - squares[i])
                term = (offsets[i] / gap) ** 2 * squares[i]
                square, rate = square + term, rate + term / gap
            if not square > 1 + ROUNDING:
                break
            t += square * (math.sqrt(square) - 1) / rate
        copy(out, centre)
        for i in range(len(axes)):
            weight = radius * math.sqrt(squares[i]) * offsets[i] / (t + (squares[top] - squares[i]))
            combine(out, 1.0, out, weight if size > 0 else 0.0, row(axes, i))

    @method
    def arm(self, out: Vector, centre: Vector, radius: float) -> None:
        """As `find`, but give the point's direction."""
        self.find(out, centre, min(radius, 1e50))
        if not dot(out, out) > 0:
            fill(out, 0.0)
            out[0] = 1.0
        combine(out, 1 / math.sqrt(dot(out, out)), out, 0.0, out)
