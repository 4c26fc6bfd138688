"""One step of an online estimator, held within the ball."""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import add_outer, apply, combine, copy, dot
from fastcs._math.tolerances import FIT_GAP, ROUNDING
from fastcs._numba import Matrix, Vector, inline, method
from fastcs._numba.lanes import row, zeros
from fastcs._solvers.problem import EXACT, Problem
from fastcs._solvers.solver import UNSETTLED, Solver


class Proximal(Problem):
    """The loss, with D = theta - origin and |x| <= 1,

    linear.D + D^T matrix D / 2 + times log(1 + exp(x.theta)) - label x.theta.
    """

    origin: Vector
    linear: Vector
    matrix: Matrix
    x: Vector
    times: float
    label: float
    offset: Vector

    def __init__(self, size: int, ball: float) -> None:
        super().__init__(size, ball)
        self.origin, self.linear, self.x, self.offset = zeros(4, size)
        self.matrix, self.reach, self.far, self.least = zeros(size, size), 1.0, 2 * ball, -math.inf

    @method
    def evaluate(self, model: Quadratic, source: int, level: float, tolerance: float) -> None:
        D, z = self.offset, dot(self.x, model.point)
        combine(D, 1.0, model.point, -1.0, self.origin)
        apply(model.gradient, self.matrix, D)
        odds, bend, slope = math.exp(-abs(z)), dot(model.gradient, D) / 2, dot(self.linear, D)
        model.value = bend + slope + self.times * (max(z, 0.0) + math.log1p(odds)) - self.label * z
        combine(model.gradient, 1.0, model.gradient, 1.0, self.linear)
        residual = self.times * (1.0 if z > 0 else odds) / (1 + odds) - self.label
        combine(model.gradient, 1.0, model.gradient, residual, self.x)
        for i in range(len(self.matrix)):
            copy(row(model.hessian, i), row(self.matrix, i))
        add_outer(model.hessian, self.times * odds / (1 + odds) ** 2, self.x)
        pull = math.sqrt(dot(model.gradient, model.gradient)) * self.ball  # the size of the ball's term
        model.rounding = ROUNDING * (1 + bend + abs(slope) + abs(z) + pull)


@inline
def take_step(solver: Solver, step: Proximal) -> bool:
    """Leave the minimiser in the solver's `inner`. Returns whether it converged."""
    solver.restart(step.origin)
    return solver.minimise(solver.inner, EXACT, FIT_GAP, True) != UNSETTLED
