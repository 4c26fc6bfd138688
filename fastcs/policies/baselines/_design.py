"""The matrix that shapes a baseline's confidence ellipsoid, and the upper bounds that it gives the arms."""

from fastcs._math.elementary import exp
from fastcs._math.linalg import combine, dot, dots, poll_arms
from fastcs._math.regression import Regression
from fastcs._numba import Matrix, Vector, inline, kernel
from fastcs._numba.lanes import WIDTH, Lanes, row, sqrt, store, zeros
from fastcs.policies._parts.cholesky import variances


class Design(Regression):
    """V = ridge I + sum w x x^T, as its factor. `regress` adds a row."""

    lanes: Matrix
    error: Vector
    polled: int  # the count for `poll`

    def __init__(self, dim: int, ridge: float) -> None:
        super().__init__(dim, ridge)
        self.lanes, self.error = zeros(dim, WIDTH), zeros(dim)


@inline
def widths(design: Design, columns: Matrix, s: int) -> Lanes:
    """The norms in V^-1 of the columns from s on."""
    design.polled = poll_arms(design.polled, len(columns))
    return sqrt(variances(design.factor, columns, s, design.lanes))


@kernel
def bounds(out: Vector, design: Design, centre: Vector, radius: float, columns: Matrix, count: int) -> None:
    """x.centre + radius |x| in V^-1, for each arm x."""
    for s in range(0, count, WIDTH):
        store(out, s, dots(centre, columns, s) + radius * widths(design, columns, s))


@kernel
def squared_distance(design: Design, a: Vector, b: Vector) -> float:
    """|a - b|^2 in V."""
    combine(design.error, 1.0, a, -1.0, b)
    square = 0.0
    for i in range(len(design.factor)):
        square += dot(design.error, row(design.factor, i)) ** 2
    return square


@inline
def logistic(z: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(-z))
