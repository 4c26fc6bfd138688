"""One step of an online estimator, held within the ball."""

import math

from fastcs._math.linalg import add_outer, apply, combine, copy, dot
from fastcs._math.tolerances import ROUNDING
from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import row, zeros
from fastcs._solvers.newton import Newton
from fastcs._solvers.prover import confine


class Proximal(Newton):
    """Minimises, with D = theta - origin and |x| <= 1,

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
        self.matrix, self.reach, self.far = zeros(size, size), 1.0, 2 * ball

    @method
    def evaluate(self, tolerance: float) -> None:
        model, D, z = self.model, self.offset, dot(self.x, self.model.point)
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
        self.rounding = ROUNDING * (1 + bend + abs(slope) + abs(z) + self.multiplier * self.ball**2)

    @method
    def solve(self) -> bool:
        """Leave the minimiser in `inner`. Returns whether it converged."""
        self.floor_low, self.floor_high, self.multiplier = -math.inf, math.inf, 0.0
        copy(self.model.point, self.origin)
        confine(self, self.model.point)
        return self.minimise(1e-9, True)
