"""One iteration of the solver: a step on a quadratic model with error bars, and what that step proves.

The upper bound comes from duality, and the lower one from a feasible point. docs/engine.md has the proofs.
"""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import (
    apply,
    combine,
    copy,
    dot,
    dots,
    form,
    from_white,
    inverse_error,
    inverse_form,
    inverse_forms,
    inverse_trace,
    invert,
    to_white,
    trace,
    weighted,
)
from fastcs._math.self_concordance import aimed_descent, descent, stiffness
from fastcs._math.tolerances import FLATNESS
from fastcs._numba import Matrix, State, Tensor, Vector, inline, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, load, row, splat, sqrt, store, total, where, zeros


class Prover(State):
    """Subclasses supply `evaluate`."""

    # The problem
    metric: Vector  # |theta|^2 = sum metric_j point_j^2
    ball: float  # its radius, or inf
    reach: float  # no logit changes by more than reach |step|
    far: float  # nor by more than this within the ball; with none, the horizon
    level_low: float
    level_high: float
    # What is proven
    inner: Vector  # the best point found in the ball
    floor_low: float  # the least loss in the ball is at least this,
    floor_high: float  # and the loss at `inner` at most this
    bounded: bool  # a minimiser exists
    low: float  # max x.theta
    high: float
    best: Vector  # a point of the set with x.best = low
    # The last iteration
    model: Quadratic
    tier: int  # the least accurate source that `evaluate` may use
    source: int  # the one it did use
    rounding: float  # the allowance for rounding in its value
    multiplier: float  # nu, the ball's
    pull: float  # tau: the step minimises model + nu |theta|^2 / 2 - tau x.theta; inf if the ball alone binds
    inverse: Tensor  # of the Hessian + nu metric
    slope: Vector  # the gradient + nu metric point
    step: Vector
    trial: Vector  # point + step
    bottom: float  # a lower bound on loss + nu (|theta|^2 - ball^2) / 2 at the point
    certified: bool  # whether the next five hold
    vagueness: float  # the gradient's error, in the norm of `inverse`
    shrink: float  # norms in the true inverse are at most this many times those in `inverse`
    leverage: float  # the largest norm of a row in `inverse`
    blur: float  # the relative error of a product through `inverse`
    decrement: float  # the step's length in the matrix inverted
    gain: float  # how much further the Lagrangian might fall
    base: Vector
    along: Vector
    normal: Vector
    ones: Vector
    work: int  # the count for `poll`

    def __init__(self, size: int, ball: float) -> None:
        self.ball, self.far, self.model, self.inverse = ball, math.inf, Quadratic(size), zeros(2, size, size)
        self.metric, self.inner, self.best, self.slope, self.step, self.trial = zeros(6, size)
        self.base, self.along, self.normal, self.ones = zeros(4, size)
        self.metric[:size] = self.ones[:size] = 1

    @method
    def evaluate(self, tolerance: float) -> None:
        """Fill in `model` at its point, with an error below `tolerance`, and set `source` and `rounding`."""

    @method
    def damping(self, model: Quadratic) -> float:
        """With no ball, curvature below this would turn the gradient's rounding into long steps."""
        return 1e-15 * (trace(model.hessian) + self.reach * math.sqrt(dot(model.gradient, model.gradient)))

    @method
    def propose(self, model: Quadratic, x: Vector, level: float, spare: float) -> bool:
        """Set `trial` to the maximiser of x.theta where the model is below `level`, or to its minimiser if there is no
        such point. Returns False if the model is not convex.

        The ball's multiplier is kept large enough to cost a certificate `spare` nats, at most.
        """
        point, metric, step, trial, W = model.point, self.metric, self.step, self.trial, self.inverse
        slope, along, normal, square = self.slope, self.along, self.normal, self.ball**2
        least = nu = room = damping = 0.0
        self.certified, self.vagueness = False, 0.0
        if square < math.inf:
            if level > -math.inf:
                corner(self, trial, x)
                combine(step, 1.0, trial, -1.0, point)
                if model.value + dot(model.gradient, step) + form(model.hessian, step) / 2 <= level:
                    self.pull, self.decrement = math.inf, math.sqrt(abs(form(model.hessian, step)))
                    return True
            # A multiplier too small to matter keeps directions that no row spans invertible.
            least = min(1e-13 * trace(model.hessian) / dot(metric, metric) ** 0.5, 1e-9 / square) + 1e-150
            least = max(least, 2 * spare / square)
            nu, room = max(self.multiplier, least), (square - weighted(metric, point, point)) / 2
        else:
            damping = self.damping(model)
        below, above = 0.0, math.inf
        for _ in range(60):
            self.work = poll(self.work + 1000 + len(model.hessian) * model.hessian.size)
            if not invert(W, model.hessian, nu + damping, metric if square < math.inf else self.ones):
                return False
            for j in range(0, len(point), WIDTH):
                store(slope, j, load(model.gradient, j) + nu * load(metric, j) * load(point, j))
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
            self.decrement = math.sqrt(dot(normal, normal))
            combine(trial, 1.0, point, 1.0, step)
            self.multiplier, self.pull, self.bottom = nu, tau, model.value - model.error - nu * room
            if square == math.inf:
                return True
            norm = weighted(metric, trial, trial)
            excess = (norm - square) / 2
            below, above = (nu, above) if excess > 0 else (below, nu)
            close = abs(excess) <= 0.003 * min(weighted(metric, step, step), square) + 1e-14 * square
            if close or above <= max(below * (1 + 1e-13), least):
                break
            # Newton's method on 1/|trial|, which is nearly linear in nu, within a bracket.
            for j in range(0, len(point), WIDTH):
                store(self.base, j, load(metric, j) * load(trial, j))
            to_white(normal, W, self.base)
            shared = dot(along, normal)
            rate = dot(normal, normal) - (shared * (shared - excess / tau) / width if tau > 0 else 0.0)
            nu = max(nu + norm * (math.sqrt(norm) / self.ball - 1) / rate, least)
            if not below < nu < above:
                nu = math.sqrt(max(below, 1e-6 * above) * above) if above < math.inf else 1e3 * below
        return True

    @method
    def certify(self, x: Vector, aiming: bool) -> bool:
        """Tighten the brackets with the step just proposed. Returns False if the model's errors swamp it."""
        model, step, tau = self.model, self.step, self.pull
        size = abs(trace(model.hessian))
        self.gain = 0.0
        if tau < math.inf:
            if not gauge(self, False):
                return False
            a = self.shrink * (self.decrement + self.vagueness)
            moved = self.reach * math.sqrt(dot(step, step))
            stride = self.shrink * (self.shrink * moved + self.leverage * self.vagueness)
            # With no ball, `far` is only a horizon. It is trusted once no slope is left that would count beyond it.
            flat = FLATNESS * max(moved, 1.0) * max(tau * math.sqrt(dot(x, x)) / self.reach, 1.0)
            far = self.far if self.ball < math.inf or self.decrement**2 <= flat else math.inf
            self.gain, self.certified = aimed_descent(a, self.leverage, far, stride), True
            if a * self.leverage > 1 and self.ball < math.inf:
                combine(self.normal, tau, x, -1.0, self.slope)
                self.gain = min(self.gain, ball_descent(self, self.normal, self.multiplier, plain_vagueness(self)))
            self.bottom -= self.rounding
            if not aiming:
                self.floor_low = max(self.floor_low, self.bottom - self.gain)
                self.bounded |= a * self.leverage < 0.5 and inverse_trace(self.inverse) * size < 1e12
            elif tau > 0:
                self.high = min(self.high, dot(x, model.point) + (self.level_high - self.bottom + self.gain) / tau)
        confine(self, self.trial)
        combine(step, 1.0, self.trial, -1.0, model.point)
        square, vague = dot(step, step), abs(form(model.remainder, step)) if model.error > 0 else 0.0
        curve = abs(form(model.hessian, step)) + vague + 1e-16 * size * square
        top = model.value + model.error + self.rounding
        attain(self, x, model.point, top, aiming)
        top += dot(model.gradient, step) + math.sqrt(model.slope_error * vague)
        attain(self, x, self.trial, top + stiffness(self.reach * math.sqrt(square)) * curve / 2, aiming)
        return True

    @method
    def tangent(self) -> float:
        """The height at 0 of a plane with the model's gradient that is nowhere above the loss in the ball.

        It spends the last certificate.
        """
        model, dip, self.certified = self.model, 0.0, False
        if model.error > 0:
            dip = 2 * self.ball * plain_vagueness(self)
            if dip > model.error and invert(self.inverse, model.hessian, 0.0, self.ones) and gauge(self, True):
                dip = min(dip, descent(self.shrink * self.vagueness, self.leverage, self.far))
        return model.value - model.error - self.rounding - dip - dot(model.gradient, model.point)


@inline
def ceilings(solver: Prover, columns: Matrix, s: int) -> Lanes:
    """What the last certificate proves of max x.theta for each of the columns x from s on; inf if they are not near."""
    room, white = solver.level_high - solver.bottom, solver.normal
    to_white(white, solver.inverse, solver.slope)
    from_white(solver.along, solver.inverse, white)
    size, square = dot(white, white), inverse_forms(solver.inverse, columns, s)
    tau = sqrt((size + 2 * room) / square)
    gap = size - 2.0 * tau * dots(solver.along, columns, s) + tau * tau * square
    a = solver.shrink * (sqrt(abs(gap) + solver.blur * (size + abs(room))) + solver.vagueness)
    bound = dots(solver.model.point, columns, s) + (room + a * a / 2 * (1.0 + a * solver.leverage)) / tau
    return where(a * solver.leverage < 1.0, where(tau > 0.0, bound, math.inf), math.inf)


@kernel
def gauge(solver: Prover, strict: bool) -> bool:
    """Set `vagueness`, `shrink`, `blur` and `leverage` for the matrix inverted.

    Returns False if the model's errors swamp that matrix or, if `strict`, its rounding does.
    """
    model = solver.model
    doubt = uncertain_share(solver) if model.error > 0 else 0.0
    blur = inverse_error(solver.inverse, model.hessian) / (1 - doubt)
    if not doubt < 0.9 or (strict and not blur < 0.9):
        return False
    solver.blur, solver.vagueness = 1e-14 + blur, math.sqrt(model.slope_error * doubt)
    solver.shrink = 1 / math.sqrt((1 - doubt) * (1 - min(blur, 0.9)))
    solver.leverage = solver.shrink * solver.reach * math.sqrt(inverse_trace(solver.inverse))
    return True


@kernel
def uncertain_share(solver: Prover) -> float:
    """A bound on the model's remainder, as a share of the matrix inverted: the trace of C R C^T, or its norm."""
    R, C, result, square = solver.model.remainder, row(solver.inverse, 0), 0.0, 0.0
    for i in range(len(R)):
        result += abs(form(R, row(C, i)))
    for i in range(len(R) * (result > 0.1)):
        apply(solver.normal, R, row(C, i))
        square += inverse_form(solver.inverse, solver.normal)
    return math.sqrt(square) if result > 0.1 else result


@kernel
def plain_vagueness(solver: Prover) -> float:
    """The error in the model's gradient, in the norm dual to |theta|."""
    model, result = solver.model, 0.0
    for i in range(len(model.remainder) * (model.error > 0)):
        result += abs(model.remainder[i, i]) / solver.metric[i]
    return math.sqrt(model.slope_error * result)


@inline
def ball_descent(solver: Prover, slope: Vector, nu: float, vagueness: float) -> float:
    """How far the Lagrangian can fall, if all the curvature it has is the ball's."""
    sums = splat(0.0)
    for j in range(0, len(slope), WIDTH):
        sums += load(slope, j) * load(slope, j) / (load(solver.metric, j) + 1e-300)
    return (math.sqrt(total(sums)) + vagueness) ** 2 / (2 * nu)


@inline
def corner(solver: Prover, out: Vector, x: Vector) -> None:
    """The maximiser of x.theta over the ball."""
    for j in range(0, len(x), WIDTH):
        store(out, j, load(x, j) / (load(solver.metric, j) + 1e-300))
    combine(out, solver.ball / math.sqrt(dot(out, x)), out, 0.0, x)


@inline
def confined(solver: Prover) -> bool:
    """Whether the set is known to be bounded within the span of the rows."""
    return solver.bounded or solver.ball < math.inf


@inline
def confine(solver: Prover, point: Vector) -> None:
    """Scale a point back into the ball."""
    square = weighted(solver.metric, point, point)
    if square > solver.ball**2:
        combine(point, solver.ball / math.sqrt(square), point, 0.0, point)


@kernel
def attain(solver: Prover, x: Vector, point: Vector, top: float, aiming: bool) -> None:
    """Use a point of the ball whose loss is at most `top`. By convexity, enough of the way to `inner` is in the set."""
    if not aiming:
        if top < solver.floor_high:
            solver.floor_high = top
            copy(solver.inner, point)
    elif top < math.inf:
        share = 1.0 if top <= solver.level_low else (solver.level_low - solver.floor_high) / (top - solver.floor_high)
        value = share * dot(x, point) + (1 - share) * dot(x, solver.inner)
        if value > solver.low:
            solver.low = value
            combine(solver.best, share, point, 1 - share, solver.inner)
