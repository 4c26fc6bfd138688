"""What a Newton step proves by duality, allowing for its model's error bars. docs/proofs.md has the argument."""

import math

from fastcs._loss.quadratic import Quadratic
from fastcs._math.linalg import (
    apply,
    combine,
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
)
from fastcs._math.self_concordance import aimed_descent, descent, near_descent
from fastcs._math.tolerances import FLATNESS, LAST_DIGITS, MOST_DOUBT, TINY
from fastcs._numba import Matrix, State, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, Lanes, load, maximum, row, splat, sqrt, total, where, zeros
from fastcs._solvers.newton import NewtonStep
from fastcs._solvers.problem import Problem


@inline
def dual_weight(square: Lanes, room: Lanes, width: Lanes) -> Lanes:
    """The best tau if the loss is quadratic, from the squared norms of its slope and of x in the inverse Hessian."""
    return sqrt((square + 2.0 * room) / width)


@inline
def dual_bound(centre: Lanes, room: Lanes, fall: Lanes, tau: Lanes) -> Lanes:
    """An upper bound on x.theta over the set, for any tau > 0.

    At some point, x.theta is `centre` and the loss with the ball's term is at least `room` below the level. From there,
    that function less tau x.theta can `fall` by at most this much.
    """
    return centre + (room + fall) / tau


@inline
def inward_share(floor: Lanes, level: Lanes, top: Lanes) -> Lanes:
    """By convexity, this share of the way from a loss of at most `floor` to one of at most `top` is in the set."""
    return where(top <= level, 1.0, maximum(level - floor, 0.0) / (top - floor))


@inline
def newton_fall(decrement: float, moved: float, error: float, shrink: float, leverage: float, far: float) -> float:
    """That fall, for a Newton step that moves no logit by more than `moved`; the rest are a certificate's."""
    return aimed_descent(shrink * (decrement + error), leverage, far, shrink * (shrink * moved + leverage * error))


@inline
def ball_fall(problem: Problem, slope: Vector, nu: float, plain_error: float) -> float:
    """That fall, if all the curvature is the ball's. Far from the data this is the smaller bound."""
    sums = splat(0.0)
    for j in range(0, len(slope), WIDTH):
        sums += load(slope, j) * load(slope, j) / (load(problem.metric, j) + TINY)
    return (math.sqrt(total(sums)) + plain_error) ** 2 / (2 * nu)


class Certificate(State):
    model: Quadratic
    step: NewtonStep
    valid: bool  # whether the next six hold
    bottom: float  # a lower bound on loss + nu (|theta|^2 - ball^2) / 2 at the model's point
    fall: float  # how far that, less tau x.theta, might fall from there
    error: float  # of the gradient, in the norm of the step's inverse
    shrink: float  # norms in the true inverse are at most this many times those in the step's,
    leverage: float  # and a row's at most this
    blur: float  # the relative error of a product through the inverse
    white: Vector
    spare: Vector

    def __init__(self, model: Quadratic, step: NewtonStep) -> None:
        self.model, self.step, (self.white, self.spare) = model, step, zeros(2, len(model.hessian))

    @method
    def certify(self, x: Vector) -> None:
        """For the step just proposed, with a finite tau. It is not `valid` if the model's errors swamp the step."""
        model, step, problem = self.model, self.step, self.step.problem
        self.valid = _gauge(self, False)
        if not self.valid:
            return
        moved = problem.reach * math.sqrt(dot(step.change, step.change))
        # With no ball, `far` is trusted once no slope is left that would count beyond it.
        flat = FLATNESS * max(moved, 1.0) * max(step.tau * math.sqrt(dot(x, x)) / problem.reach, 1.0)
        far = problem.far if problem.ball < math.inf or step.decrement**2 <= flat else math.inf
        self.bottom = model.value - model.error - step.room - model.rounding
        self.fall = newton_fall(step.decrement, moved, self.error, self.shrink, self.leverage, far)
        if stride(self) > 1 and problem.ball < math.inf:
            combine(self.spare, step.tau, x, -1.0, step.slope)
            self.fall = min(self.fall, ball_fall(problem, self.spare, step.multiplier, plain_error(self)))

    @method
    def tangent(self) -> float:
        """The height at 0 of a plane with the model's gradient that is nowhere above the loss in the ball.

        It spends the certificate.
        """
        model, step, problem, dip, self.valid = self.model, self.step, self.step.problem, 0.0, False
        if model.error > 0:
            dip = 2 * problem.ball * plain_error(self)
            if dip > model.error and invert(step.inverse, model.hessian, 0.0, step.ones) and _gauge(self, True):
                dip = min(dip, descent(self.shrink * self.error, self.leverage, problem.far))
        return model.value - model.error - model.rounding - dip - dot(model.gradient, model.point)


@inline
def stride(certificate: Certificate) -> float:
    """The most that the true Newton step could move a linear predictor. Below 1, a minimiser exists."""
    return certificate.shrink * (certificate.step.decrement + certificate.error) * certificate.leverage


@inline
def ceilings(certificate: Certificate, level: float, columns: Matrix, s: int) -> Lanes:
    """What it proves of max x.theta for each of the columns x from s on; inf if they are not near its own."""
    step, room, white = certificate.step, level - certificate.bottom, certificate.white
    to_white(white, step.inverse, step.slope)
    from_white(certificate.spare, step.inverse, white)
    square, width = dot(white, white), inverse_forms(step.inverse, columns, s)
    tau = dual_weight(square, room, width)
    gap = square - 2.0 * tau * dots(certificate.spare, columns, s) + tau * tau * width
    a = certificate.shrink * (sqrt(abs(gap) + certificate.blur * (square + abs(room))) + certificate.error)
    bound = dual_bound(dots(certificate.model.point, columns, s), room, near_descent(a, certificate.leverage), tau)
    return where(tau > 0.0, bound, math.inf)


@kernel
def _gauge(certificate: Certificate, strict: bool) -> bool:
    """Set `error`, `shrink`, `blur` and `leverage` for the matrix inverted.

    Returns False if the model's errors swamp that matrix or, if `strict`, its rounding does.
    """
    model, step = certificate.model, certificate.step
    doubt = uncertain_share(certificate) if model.error > 0 else 0.0
    blur = inverse_error(step.inverse, model.hessian) / (1 - doubt)
    if not doubt < MOST_DOUBT or (strict and not blur < MOST_DOUBT):
        return False
    certificate.blur, certificate.error = LAST_DIGITS + blur, math.sqrt(model.slope_error * doubt)
    certificate.shrink = 1 / math.sqrt((1 - doubt) * (1 - min(blur, MOST_DOUBT)))
    certificate.shrink *= math.exp(model.drift / 2) if model.drift > 0 else 1.0
    certificate.leverage = certificate.shrink * step.problem.reach * math.sqrt(inverse_trace(step.inverse))
    return True


@kernel
def uncertain_share(certificate: Certificate) -> float:
    """A bound on the model's remainder, as a share of the matrix inverted: the trace of C R C^T, or its norm."""
    R, inverse, result, square = certificate.model.remainder, certificate.step.inverse, 0.0, 0.0
    for i in range(len(R)):
        result += abs(form(R, row(inverse, 0, i)))
    for i in range(len(R) * (result > 0.1)):
        apply(certificate.spare, R, row(inverse, 0, i))
        square += inverse_form(inverse, certificate.spare)
    return math.sqrt(square) if result > 0.1 else result


@kernel
def plain_error(certificate: Certificate) -> float:
    """The error in the model's gradient, in the norm dual to |theta|."""
    model, result = certificate.model, 0.0
    for i in range(len(model.remainder) * (model.error > 0)):
        result += abs(model.remainder[i, i]) / certificate.step.problem.metric[i]
    return math.sqrt(model.slope_error * result)
