"""A slow but sure way to move the solver's point, for when its own steps zigzag.

Where logits reach millions, the loss is nearly piecewise linear, and a quadratic model sees only the kinks that it
stands on. Following the central path from inside the set meets each kink with room to spare. It proves nothing.
"""

import math

from fastcs._math.linalg import combine, copy, dot, from_white, invert, lifted, to_white, weighted
from fastcs._numba import Vector, inline, method
from fastcs._numba.lanes import WIDTH, load, store, zeros
from fastcs._solvers.prover import Prover


class Barrier(Prover):
    """Minimises -x.theta / weight - log(level - loss) - log(ball^2 - |theta|^2), for a falling weight."""

    weight: float
    outward: Vector

    def __init__(self, size: int, ball: float) -> None:
        super().__init__(size, ball)
        self.outward = zeros(size)

    @method
    def retreat(self, x: Vector) -> None:
        """Go to a point strictly inside the set."""
        model, shrink = self.model, 0.5 * (self.ball < math.inf)
        for _ in range(30):
            combine(model.point, (1 - shrink) / 2, self.best, (1 - shrink) / 2, self.inner)
            self.evaluate(0.0)
            if model.value < self.level_low:
                break
            shrink /= 4
        self.weight = (self.high if self.ball < math.inf else self.low) - dot(x, model.point)

    @method
    def follow(self, x: Vector) -> bool:
        """Take a Newton step. Returns False at the end of the path."""
        model, step, W, g, p, r = self.model, self.step, self.inverse, self.normal, self.outward, self.along
        slack = self.level_low - model.value
        nu = 2 * slack / (self.ball**2 - weighted(self.metric, model.point, model.point))
        self.multiplier = nu
        if self.ball < math.inf:
            invert(W, model.hessian, nu, self.metric)
        else:
            invert(W, model.hessian, self.damping(model), self.ones)
        for j in range(0, len(step), WIDTH):
            store(self.slope, j, nu * load(self.metric, j) * load(model.point, j))
        to_white(g, W, model.gradient)
        to_white(p, W, self.slope)
        gg, gp, pp = dot(g, g) + slack, dot(g, p), dot(p, p) + slack
        for _ in range(2):
            # The Hessian is I + (g g^T + p p^T) / slack here, and the step solves it against slack x / weight - g - p.
            to_white(r, W, x)
            combine(r, slack / self.weight, r, -1.0, g)
            combine(r, 1.0, r, -1.0, p)
            a, b = dot(g, r), dot(p, r)
            combine(self.base, 1.0, r, (b * gp - a * pp) / (gg * pp - gp * gp), g)
            combine(self.base, 1.0, self.base, (a * gp - b * gg) / (gg * pp - gp * gp), p)
            # On an exponential tail, a step that gains next to nothing can still be followed by a long way down.
            if dot(self.base, r) > 0.01 * self.rounding + (1e-15 * nu * self.ball**2 if nu > 0 else 0.0):
                break
            self.weight /= 8
        from_white(step, W, self.base)
        for j in range(len(model.hessian)):
            self.trial[j] = lifted(len(model.hessian)) * model.hessian[j, j] * step[j]
        if not self.search(x):
            self.weight /= 8
        # The part of the step that only the raised diagonal held back may have to go very much further.
        to_white(r, W, self.trial)
        from_white(self.trial, W, r)
        if dot(self.trial, self.trial) > 1e-4 * dot(step, step):
            copy(step, self.trial)
            self.search(x)
        return self.weight > 1e-10 * abs(self.low - dot(x, self.inner))

    @method
    def search(self, x: Vector) -> bool:
        """Move to the minimum along `step`. Returns False if it cannot move."""
        model, step = self.model, self.step
        copy(self.base, model.point)
        # With no ball, rounding alone could draw the point so far along a flat direction that the loss is lost in it.
        most = math.inf if self.ball < math.inf else 30 / (self.reach * math.sqrt(dot(step, step)))
        start, short, long, t = incline(self, x), 0.0, math.inf, min(1.0, most)
        if not start < 0:
            return False
        for _ in range(100):
            combine(model.point, 1.0, self.base, t, step)
            self.evaluate(0.0)
            slope = incline(self, x)
            if abs(slope) < -0.1 * start or (slope < 0 and t == most):
                return True
            short, long = (t, long) if slope < 0 else (short, t)
            t = min(2 * t, (short + long) / 2, most)
        combine(model.point, 1.0, self.base, short, step)
        self.evaluate(0.0)
        return short > 0


@inline
def incline(solver: Barrier, x: Vector) -> float:
    """The barrier's slope along the step, or inf outside the set."""
    model, step = solver.model, solver.step
    slack, room = solver.level_low - model.value, solver.ball**2 - weighted(solver.metric, model.point, model.point)
    slope = dot(model.gradient, step) / slack + 2 * weighted(solver.metric, model.point, step) / room
    return slope - dot(x, step) / solver.weight if slack > 0 and room > 0 else math.inf
