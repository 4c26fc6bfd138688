"""The loss near one point, with error bars."""

from fastcs._numba import Matrix, State, Vector
from fastcs._numba.lanes import zeros


class Quadratic(State):
    """The loss near a point. For any v, the true value, slope and curvature along v differ from these by at most

    error,  sqrt(slope_error v^T remainder v)  and  v^T remainder v.

    Or else the value and slope are exact and the Hessian is that of another point. The true curvature is then within a
    factor e^drift of it.
    """

    point: Vector
    value: float
    gradient: Vector
    hessian: Matrix
    error: float  # if it is 0, so are the other two
    slope_error: float
    remainder: Matrix
    drift: float
    origin: Vector  # the point for which `drift` was last worked out
    keep: bool  # whether the Hessian, and the inverse that the solver holds, may serve for another step
    rounding: float  # the allowance for rounding in the value, besides
    source: int  # where it came from: one of the sources in `_solvers.problem`

    def __init__(self, size: int) -> None:
        self.point, self.gradient, self.origin = zeros(3, size)
        self.hessian, self.remainder = zeros(size, size), zeros(size, size)
