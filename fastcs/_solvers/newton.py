"""One Newton step: the problem solved exactly on a quadratic model of its loss. It proves nothing by itself."""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import add_weighted, combine, dot, form, from_white, invert, to_white, trace, weighted
from fastcs._math.tolerances import FIT_GAP, LAST_DIGITS, ROUNDING, SUM_ROUNDING, TINY_ROOT
from fastcs._numba import State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, store, zeros
from fastcs._solvers.problem import Problem, corner


class NewtonStep(State):
    """The step minimises model + nu |theta|^2 / 2 - tau x.theta."""

    problem: Problem
    multiplier: float  # nu, the ball's; the next search for it starts here
    tau: float  # inf if the ball alone binds
    inverse: Tensor  # of the Hessian + shift metric
    shift: float  # nu; or at most nu, while the model's Hessian and this inverse are kept
    slope: Vector  # the gradient + nu metric point
    change: Vector  # the step itself,
    decrement: float  # its length in the matrix inverted,
    trial: Vector  # and where it ends
    room: float  # nu (ball^2 - |point|^2) / 2
    along: Vector
    normal: Vector
    outward: Vector
    ones: Vector
    work: int

    def __init__(self, problem: Problem) -> None:
        self.problem, self.inverse = problem, zeros(2, problem.size, problem.size)
        self.slope, self.change, self.trial, self.along, self.normal, self.outward, self.ones = zeros(7, problem.size)
        self.ones[: problem.size] = 1

    @method
    def propose(self, model: Quadratic, x: Vector, level: float, spare: float) -> bool:
        """Set `trial` to the maximiser of x.theta where the model is below `level`, or to its minimiser if there is no
        such point. Returns False if the model is not convex.

        The ball's multiplier is kept large enough to cost a certificate `spare` nats, at most.
        """
        multiplier = self.multiplier
        if model.keep and self.solve(model, x, level, spare, True):
            return True
        self.multiplier = multiplier
        return self.solve(model, x, level, spare, False)

    @method
    def solve(self, model: Quadratic, x: Vector, level: float, spare: float, kept: bool) -> bool:
        """`propose`. With the `kept` inverse, returns False if its shift is too far from the multiplier wanted."""
        problem, point, step, trial, W = self.problem, model.point, self.change, self.trial, self.inverse
        slope, along, normal, metric, square = self.slope, self.along, self.normal, problem.metric, problem.ball**2
        least = nu = room = 0.0
        if square < math.inf:
            if level > -math.inf:
                corner(problem, trial, x)
                combine(step, 1.0, trial, -1.0, point)
                if model.value + dot(model.gradient, step) + form(model.hessian, step) / 2 <= level:
                    self.tau, self.decrement = math.inf, math.sqrt(abs(form(model.hessian, step)))
                    return True
            # A multiplier too small to matter keeps directions that no row spans invertible.
            least = min(ROUNDING * trace(model.hessian) / dot(metric, metric) ** 0.5, FIT_GAP / square) + TINY_ROOT
            least = max(least, 2 * spare / square, self.shift if kept else 0.0)
            nu, room = max(self.multiplier, least), (square - weighted(metric, point, point)) / 2
        below, above = 0.0, math.inf
        for _ in range(8 if kept else 60):
            self.multiplier, self.work = nu, poll(self.work + 1000 + 4 * model.hessian.size)
            if not (kept or factorise(self, model, nu)):
                return False
            add_weighted(slope, model.gradient, nu, metric, point)
            to_white(normal, W, slope)
            to_white(along, W, x)
            # Split off the slope's part along x, twice over: it can be vast, and nearly all of it cancels.
            width = dot(along, along)
            lean = dot(normal, along) / width if level > -math.inf else 0.0
            combine(normal, lean, along, -1.0, normal)
            combine(normal, 1.0, normal, -dot(normal, along) / width if level > -math.inf else 0.0, along)
            rise = (dot(normal, normal) + 2 * (level - model.value + nu * room)) / width
            tau = math.sqrt(lean * lean + rise) if lean * lean + rise > 0 else 0.0
            combine(normal, rise / (tau + lean) if tau > 0 and lean > 0 else tau - lean, along, 1.0, normal)
            from_white(step, W, normal)
            combine(trial, 1.0, point, 1.0, step)
            self.tau, self.room, self.decrement = tau, nu * room, math.sqrt(dot(normal, normal))
            if square == math.inf:
                return not kept or self.shift <= 0
            norm = weighted(metric, trial, trial)
            excess = (norm - square) / 2
            below, above = (nu, above) if excess > 0 else (below, nu)
            close = abs(excess) <= 0.003 * min(weighted(metric, step, step), square) + LAST_DIGITS * square
            misfit = (nu - self.shift) * weighted(metric, step, step) - 0.3 * self.decrement**2
            if close or above <= max(below * (1 + ROUNDING), least) or (kept and misfit > 0):
                return not kept or misfit + nu * abs(excess) <= 0
            # Newton's method on 1/|trial|, which is nearly linear in nu, within a bracket.
            for j in range(0, len(point), WIDTH):
                store(self.outward, j, load(metric, j) * load(trial, j))
            to_white(normal, W, self.outward)
            shared = dot(along, normal)
            rate = dot(normal, normal) - (shared * (shared - excess / tau) / width if tau > 0 else 0.0)
            nu = safeguarded(max(nu + norm * (math.sqrt(norm) / problem.ball - 1) / rate, least), below, above)
            nu = max(nu, least) if kept else nu  # a certificate needs the shift to be at most nu
        return not kept


@inline
def factorise(step: NewtonStep, model: Quadratic, nu: float) -> bool:
    """Invert the Hessian with this multiplier. With no ball, damp it, or the gradient's rounding gives long steps."""
    problem, H = step.problem, model.hessian
    step.multiplier, step.shift, step.work = nu, nu, poll(step.work + 1000 + len(H) * H.size)
    if problem.ball < math.inf:
        return invert(step.inverse, H, nu, problem.metric)
    damping = SUM_ROUNDING * (trace(H) + problem.reach * math.sqrt(dot(model.gradient, model.gradient)))
    return invert(step.inverse, H, damping, step.ones)


@inline
def safeguarded(multiplier: float, below: float, above: float) -> float:
    """A proposed multiplier if it is within its bracket, and otherwise a geometric bisection."""
    if below < multiplier < above:
        return multiplier
    return math.sqrt(max(below, 1e-6 * above) * above) if above < math.inf else 1e3 * below
