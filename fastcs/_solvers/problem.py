"""What the solver needs to know of a problem: a convex loss, and the ball that the parameter lies in."""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import combine, dot, weighted
from fastcs._math.tolerances import TINY
from fastcs._numba import State, Vector, inline, method
from fastcs._numba.lanes import WIDTH, load, store, zeros

# Sources of a model, cheapest first: the central Taylor models of order 4 and of the highest order, the nearest cached
# one, a pass over the rows that keeps the last Hessian, and one that does not.
COARSE, FINE, NEAREST, SLOPE, EXACT = range(5)


class Problem(State):
    metric: Vector  # |theta|^2 = sum metric_j point_j^2
    ball: float  # its radius, or inf
    reach: float  # no linear predictor changes by more than reach |step|,
    far: float  # nor by more than this within the ball; with no ball, within the trusted range
    least: float  # the loss is nowhere below this
    keeps: bool  # whether it offers SLOPE. It must then clear a model's `keep` when it changes the Hessian

    def __init__(self, size: int, ball: float) -> None:
        self.size, self.ball, self.far, self.metric = size, ball, math.inf, zeros(size)
        self.metric[:size] = 1

    @method
    def update(self) -> bool:
        """Catch up with the data. Returns False if the coordinates have changed, so that old points mean nothing."""
        return True

    @method
    def evaluate(self, model: Quadratic, source: int, level: float, tolerance: float) -> None:
        """Fill in the model at its point, from this source or a better one, for a solve that aims at `level`."""


@inline
def corner(problem: Problem, out: Vector, x: Vector) -> None:
    """The maximiser of x.theta over the ball."""
    for j in range(0, len(x), WIDTH):
        store(out, j, load(x, j) / (load(problem.metric, j) + TINY))
    combine(out, problem.ball / math.sqrt(dot(out, x)), out, 0.0, x)


@inline
def confine(problem: Problem, point: Vector) -> None:
    """Scale a point back into the ball."""
    square = weighted(problem.metric, point, point)
    if square > problem.ball**2:
        combine(point, problem.ball / math.sqrt(square), point, 0.0, point)
