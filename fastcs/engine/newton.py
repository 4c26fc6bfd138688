"""The one solver: minimise a convex loss over a ball, or maximise x.theta where the loss is below a level.

Each iteration takes a quadratic model of the loss with error bars, solves the problem exactly on the model, and proves
a bracket on the true answer: an upper bound from duality, and a lower one from a feasible point. The brackets hold at
every iterate, so a solve may stop as soon as its caller's question is answered. docs/engine.md has the proofs.
"""

import math

from fastcs._numba import Matrix, State, Tensor, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, load, row, splat, store, total, zeros
from fastcs.engine.curvature import descent, stiffness
from fastcs.engine.linalg import (
    apply,
    combine,
    copy,
    dot,
    form,
    from_white,
    inverse_error,
    inverse_form,
    inverse_trace,
    invert,
    to_white,
    trace,
    weighted,
)

ROUNDING = 1e-13  # the allowance for rounding in a loss, relative to its size
_ITERATIONS = 400
_PATIENCE = 30  # iterations before the line search turns strict
_BEST_SOURCE = 99


class Quadratic(State):
    """The loss near a point. For any v, the true value, slope and curvature along v differ from these by at most

    error,  sqrt(slope_error v^T remainder v)  and  v^T remainder v.
    """

    point: Vector
    value: float
    gradient: Vector
    hessian: Matrix
    error: float  # if it is 0, so are the other two
    slope_error: float
    remainder: Matrix

    def __init__(self, size: int) -> None:
        self.point, self.gradient = zeros(size), zeros(size)
        self.hessian, self.remainder = zeros(size, size), zeros(size, size)


class Newton(State):
    """Subclasses supply `evaluate`."""

    # The problem
    metric: Vector  # |theta|^2 = sum metric_j point_j^2
    ball: float  # its radius, or inf
    reach: float  # no logit changes by more than reach |step|
    far: float  # nor by more than this over the whole set; inf if unknown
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
    certified: bool  # whether the next three hold
    vagueness: float  # the gradient's error, in the norm of `inverse`
    shrink: float  # norms in the true inverse are at most this many times those in `inverse`
    leverage: float  # the largest norm of a row in `inverse`
    decrement: float  # the step's length in the matrix inverted
    gain: float  # how much further the Lagrangian might fall
    base: Vector
    along: Vector
    normal: Vector
    ones: Vector

    def __init__(self, size: int, ball: float) -> None:
        self.ball, self.far, self.model, self.inverse = ball, math.inf, Quadratic(size), zeros(2, size, size)
        self.metric, self.inner, self.best, self.slope, self.step, self.trial = zeros(6, size)
        self.base, self.along, self.normal, self.ones = zeros(4, size)
        self.metric[:size] = self.ones[:size] = 1

    @method
    def evaluate(self, tolerance: float) -> None:
        """Fill in `model` at its point, with an error below `tolerance`, and set `source` and `rounding`."""

    @method
    def propose(self, model: Quadratic, x: Vector, level: float) -> bool:
        """Set `trial` to the maximiser of x.theta where the model is below `level`, or to its minimiser if there is no
        such point. Returns False if the model is not convex."""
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
            nu, room = max(self.multiplier, least), (square - weighted(metric, point, point)) / 2
        else:  # curvature below the Hessian's rounding would turn the gradient's rounding into long steps
            damping = 1e-15 * (trace(model.hessian) + self.reach * math.sqrt(dot(model.gradient, model.gradient)))
        below, above = 0.0, math.inf
        for _ in range(60):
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
            doubt = uncertain_share(self) if model.error > 0 else 0.0
            if not doubt < 0.9:
                return False
            self.vagueness, self.shrink = math.sqrt(model.slope_error * doubt), 1 / math.sqrt(1 - doubt)
            self.shrink /= math.sqrt(1 - min(inverse_error(self.inverse, model.hessian) / (1 - doubt), 0.9))
            self.leverage = self.shrink * self.reach * math.sqrt(inverse_trace(self.inverse))
            a = self.shrink * (self.decrement + self.vagueness)
            self.gain, self.certified = descent(a, self.leverage, self.far), True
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
    def advance(self, level: float, tolerance: float, strict: bool) -> None:
        """Move the model along the step: all the way, or by bisection to where it was not much too hopeful.

        Far out, the loss is nearly piecewise linear, and steps that cross a kink can zigzag for ever. A `strict` search
        is slower, but cannot: it stays within the set, or with no level to keep to, stops inside the kink.
        """
        model, step = self.model, self.step
        start, slope, curve = model.value, dot(model.gradient, step), abs(form(model.hessian, step))
        change = max(level - start, slope + curve / 2)
        allowed = change + max(0.4 * curve, -0.8 * change)
        noise, most = model.error + 4 * self.rounding, 1.0
        copy(self.base, model.point)
        if self.ball == math.inf:  # a nearly flat loss proposes absurd steps
            most = min(1.0, (30 / self.reach + 2 * math.sqrt(dot(self.base, self.base))) / math.sqrt(dot(step, step)))
        short, long, t = 0.0, most, most
        for _ in range(60):
            combine(model.point, 1.0, self.base, t, step)
            self.evaluate(tolerance)
            bend = (dot(model.gradient, step) - slope) / (allowed - slope)
            if strict and level > -math.inf:
                too_far, too_near = not model.value <= level + noise, long - t > 1e-4 * t
            else:
                too_far = not model.value - start <= t * allowed + noise + model.error
                too_far |= strict and t < most and bend > 0.55
                too_near = t < most and bend < (0.45 if strict else 0.1)
            if not (too_far or too_near):
                return
            short, long = (short, t) if too_far else (t, long)
            t = (short + long) / 2

    @method
    def minimise(self, gap: float, polish: bool) -> bool:
        """From `model.point`, bring floor_high - floor_low below `gap`. Returns whether it did.

        With `polish`, go on until the point itself stops moving, and make that `inner`.
        """
        model, last = self.model, math.inf
        self.evaluate(math.inf)
        for iteration in range(_ITERATIONS):
            usable = self.propose(model, self.inner, -math.inf) and self.certify(self.inner, False)
            escalate(self, usable)
            # On barely separated data the proven fall stays loose long after the loss has stopped changing. A floor
            # that is too high only widens the set.
            spent = model.error == 0 and iteration > _PATIENCE and self.decrement**2 <= 0.1 * self.rounding
            if usable and (spent or self.floor_high - self.floor_low <= gap + 4 * self.rounding):
                if not polish:
                    return True
                moved = self.reach * math.sqrt(dot(self.step, self.step))
                if moved < 1e-5 or not self.decrement < 0.95 * last or iteration > 100:
                    if moved < 0.1:
                        copy(self.inner, self.trial)
                    return True
                last = self.decrement
            if not retry(self, usable, -math.inf, math.inf, iteration):
                break
        return False

    @method
    def maximise(self, x: Vector, share: float, gap: float, below: float, above: float) -> bool:
        """From `model.point`, narrow [low, high] to `gap`, or to `share` of the distance from x.inner, or until it lies
        under `below` or over `above`. Returns whether it did."""
        model, level, centre = self.model, self.level_low, dot(x, self.inner)
        radius = level - self.floor_high
        confine(self, model.point)
        for _ in range(200):  # far outside the set, Newton's method gains only one unit of an exponent a step
            self.evaluate(0.2 * radius)
            if model.value <= level + 3 * radius:
                break
            combine(model.point, 0.5, model.point, 0.5, self.inner)
        for iteration in range(_ITERATIONS):
            usable = self.propose(model, x, level - 2 * self.rounding - 1.2 * model.error) and self.certify(x, True)
            escalate(self, usable)
            wanted = gap + share * (self.low - centre) + 1e-14 * abs(self.low)
            if self.high <= below or self.low >= above or self.high - self.low <= wanted:
                return True
            if usable and model.error <= self.rounding and 0 < self.pull < math.inf and self.gain <= self.rounding:
                blur = self.level_high - level + 8 * self.rounding
                if self.high - self.low <= blur * (1 / self.pull + (self.high - centre) / radius):
                    return True
            if iteration == _PATIENCE:  # start again within the set, with exact models
                self.tier = _BEST_SOURCE
                copy(model.point, self.best)
                self.evaluate(0.0)
            elif not retry(self, usable, level, 0.2 * radius, iteration):
                break
        return False

    @method
    def aim(self, model: Quadratic, inverse: Tensor, x: Vector) -> None:
        """Set the starting point for `maximise`, from a model near `inner` and roughly the inverse of its Hessian."""
        start = self.model.point
        to_white(self.along, inverse, x)
        from_white(start, inverse, self.along)
        length = math.sqrt(2 * (self.level_low - self.floor_high) / dot(self.along, self.along))
        combine(start, length, start, 1.0, self.inner)
        if not weighted(self.metric, start, start) <= min(self.ball**2, 1e200):
            usable = self.ball < math.inf and self.propose(model, x, self.level_low)
            copy(start, self.trial if usable else self.inner)
            confine(self, start)


@inline
def escalate(solver: Newton, usable: bool) -> None:
    """Ask for a better source from now on, if this one's errors are what holds the bracket open."""
    error = solver.model.error
    if error > 0 and (not usable or solver.decrement <= math.sqrt(error) + solver.vagueness):
        solver.tier = solver.source + 1


@inline
def retry(solver: Newton, usable: bool, level: float, tolerance: float, iteration: int) -> bool:
    """Get the next model. Returns False if there is nothing left to try."""
    error = solver.model.error
    if usable:
        solver.advance(level, tolerance, iteration > _PATIENCE)
    elif error > 0:
        solver.evaluate(tolerance)
    return usable or error > 0


@kernel
def uncertain_share(solver: Newton) -> float:
    """A bound on the model's remainder, as a share of the matrix inverted: the trace of C R C^T, or its norm."""
    R, C, result, square = solver.model.remainder, row(solver.inverse, 0), 0.0, 0.0
    for i in range(len(R)):
        result += abs(form(R, row(C, i)))
    for i in range(len(R) * (result > 0.1)):
        apply(solver.normal, R, row(C, i))
        square += inverse_form(solver.inverse, solver.normal)
    return math.sqrt(square) if result > 0.1 else result


@kernel
def plain_vagueness(solver: Newton) -> float:
    """The error in the model's gradient, in the norm dual to |theta|."""
    model, result = solver.model, 0.0
    for i in range(len(model.remainder) * (model.error > 0)):
        result += abs(model.remainder[i, i]) / solver.metric[i]
    return math.sqrt(model.slope_error * result)


@inline
def ball_descent(solver: Newton, slope: Vector, nu: float, vagueness: float) -> float:
    """How far the Lagrangian can fall, if all the curvature it has is the ball's."""
    sums = splat(0.0)
    for j in range(0, len(slope), WIDTH):
        sums += load(slope, j) * load(slope, j) / (load(solver.metric, j) + 1e-300)
    return (math.sqrt(total(sums)) + vagueness) ** 2 / (2 * nu)


@inline
def corner(solver: Newton, out: Vector, x: Vector) -> None:
    """The maximiser of x.theta over the ball."""
    for j in range(0, len(x), WIDTH):
        store(out, j, load(x, j) / (load(solver.metric, j) + 1e-300))
    combine(out, solver.ball / math.sqrt(dot(out, x)), out, 0.0, x)


@inline
def confine(solver: Newton, point: Vector) -> None:
    """Scale a point back into the ball."""
    square = weighted(solver.metric, point, point)
    if square > solver.ball**2:
        combine(point, solver.ball / math.sqrt(square), point, 0.0, point)


@kernel
def attain(solver: Newton, x: Vector, point: Vector, top: float, aiming: bool) -> None:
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
