"""A slow but sure way to move the solver's point, for when Newton's steps zigzag.

Where linear predictors reach millions, the loss is nearly piecewise linear, and a quadratic model sees only the kinks
that it stands on. Following the central path from inside the set meets each kink with room to spare. It proves nothing.
"""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import combine, copy, dot, from_white, lifted, to_white, weighted
from fastcs._math.tolerances import SUM_ROUNDING
from fastcs._numba import State, Vector, inline, method
from fastcs._numba.lanes import WIDTH, load, store, zeros
from fastcs._solvers.newton import NewtonStep, factorise
from fastcs._solvers.problem import EXACT, Problem


class Barrier(State):
    """Minimises -x.theta / weight - log(level - loss) - log(ball^2 - |theta|^2), for a falling weight."""

    problem: Problem
    model: Quadratic
    newton: NewtonStep  # lends its inverse, and is left with the ball's multiplier
    level: float
    weight: float
    step: Vector
    start: Vector
    gradient: Vector  # whitened, as are the next two
    outward: Vector
    residual: Vector
    spare: Vector

    def __init__(self, model: Quadratic, newton: NewtonStep) -> None:
        self.problem, self.model, self.newton = newton.problem, model, newton
        self.step, self.start, self.gradient, self.outward, self.residual, self.spare = zeros(6, self.problem.size)

    @method
    def enter(self, x: Vector, level: float, inner: Vector, outer: Vector, goal: float) -> None:
        """Go to a point strictly inside the set, between two of its points. x.theta may rise to about `goal`."""
        model, shrink, self.level = self.model, 0.5 * (self.problem.ball < math.inf), level
        for _ in range(30):
            combine(model.point, (1 - shrink) / 2, outer, (1 - shrink) / 2, inner)
            self.problem.evaluate(model, EXACT, level, 0.0)
            if model.value < level:
                break
            shrink /= 4
        self.weight = goal - dot(x, model.point)

    @method
    def follow(self, x: Vector) -> None:
        """Take a Newton step along the path."""
        model, step, spare, W, metric = self.model, self.step, self.spare, self.newton.inverse, self.problem.metric
        g, p, r, slack, square = (
            self.gradient,
            self.outward,
            self.residual,
            self.level - model.value,
            self.problem.ball**2,
        )
        nu = 2 * slack / (square - weighted(metric, model.point, model.point))
        factorise(self.newton, model, nu)
        for j in range(0, len(step), WIDTH):
            store(spare, j, nu * load(metric, j) * load(model.point, j))
        to_white(g, W, model.gradient)
        to_white(p, W, spare)
        gg, gp, pp = dot(g, g) + slack, dot(g, p), dot(p, p) + slack
        for _ in range(2):
            # The Hessian is I + (g g^T + p p^T) / slack here, and the step solves it against slack x / weight - g - p.
            to_white(r, W, x)
            combine(r, slack / self.weight, r, -1.0, g)
            combine(r, 1.0, r, -1.0, p)
            a, b = dot(g, r), dot(p, r)
            combine(spare, 1.0, r, (b * gp - a * pp) / (gg * pp - gp * gp), g)
            combine(spare, 1.0, spare, (a * gp - b * gg) / (gg * pp - gp * gp), p)
            # On an exponential tail, a step that gains next to nothing can still be followed by a long way down.
            if dot(spare, r) > 0.01 * model.rounding + (SUM_ROUNDING * nu * square if nu > 0 else 0.0):
                break
            self.weight /= 8
        from_white(step, W, spare)
        for j in range(len(model.hessian)):
            spare[j] = lifted(len(model.hessian)) * model.hessian[j, j] * step[j]
        if not self.search(x):
            self.weight /= 8
        # The part of the step that only the raised diagonal held back may have to go very much further.
        to_white(r, W, spare)
        from_white(spare, W, r)
        if dot(spare, spare) > 1e-4 * dot(step, step):
            copy(step, spare)
            self.search(x)

    @method
    def search(self, x: Vector) -> bool:
        """Move to the minimum along `step`. Returns False if it cannot move."""
        problem, model, step = self.problem, self.model, self.step
        copy(self.start, model.point)
        # With no ball, rounding alone could draw the point so far along a flat direction that the loss is lost in it.
        most = math.inf if problem.ball < math.inf else 30 / (problem.reach * math.sqrt(dot(step, step)))
        start, short, long, t = _incline(self, x), 0.0, math.inf, min(1.0, most)
        if not start < 0:
            return False
        for _ in range(100):
            _move(self, t)
            slope = _incline(self, x)
            if abs(slope) < -0.1 * start or (slope < 0 and t == most):
                return True
            short, long = (t, long) if slope < 0 else (short, t)
            t = min(2 * t, (short + long) / 2, most)
        _move(self, short)
        return short > 0


@inline
def _move(barrier: Barrier, t: float) -> None:
    combine(barrier.model.point, 1.0, barrier.start, t, barrier.step)
    barrier.problem.evaluate(barrier.model, EXACT, barrier.level, 0.0)


@inline
def _incline(barrier: Barrier, x: Vector) -> float:
    """The barrier's slope along the step, or inf outside the set."""
    model, step, metric = barrier.model, barrier.step, barrier.problem.metric
    slack, room = barrier.level - model.value, barrier.problem.ball**2 - weighted(metric, model.point, model.point)
    slope = dot(model.gradient, step) / slack + 2 * weighted(metric, model.point, step) / room
    return slope - dot(x, step) / barrier.weight if slack > 0 and room > 0 else math.inf
