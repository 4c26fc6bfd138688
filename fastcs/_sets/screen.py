"""Ellipsoids outside and inside the set, kept current at dim^2 a row. Most decisions need nothing more."""

import math

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import poll_block
from fastcs._math.linalg import (
    add_outer,
    add_weighted,
    combine,
    copy,
    dot,
    dots,
    form,
    from_white,
    inverse_error,
    inverse_form,
    inverse_forms,
    invert,
    poll_arms,
    to_white,
    trace,
    weighted,
)
from fastcs._math.self_concordance import descent, extent, stiffness
from fastcs._math.tolerances import CANCELLATION, LARGEST_ENTRY, ROUNDING, TINY
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.lanes import WIDTH, largest, load, maximum, minimum, splat, sqrt, store, where, zeros
from fastcs._sets.level_set import LevelSet
from fastcs._solvers.likelihood import Likelihood, penalise
from fastcs._solvers.problem import confine
from fastcs._solvers.solver import Solver, prove_floor, prove_point, radius


class Screen(State):
    """Expands the loss about an anchor, and bounds the rest by self-concordance.

    The inverse is that of an earlier Hessian, which serves because the Hessian at a fixed point only grows.
    """

    likelihood: Likelihood
    solver: Solver
    model: Quadratic  # at the anchor, without the penalty; `value` leaves out `added`
    added: float
    rounding: float  # the solver's allowance there, doubled for the rows to come; it covers the rounding of the logits
    multiplier: float  # of the ball, which is mixed in to bound the directions that few rows span
    shift: float  # multiplier + penalty, when last inverted
    inverse: Tensor
    growth: float  # the Hessian is at most 1 + growth times the one inverted
    blur: float  # 1 + the inverse's rounding error
    leverage: float  # the largest squared norm of a row in the inverse
    step: Vector  # Newton's, reversed
    decrement: float  # its length in the Hessian's norm
    value: float  # loss + multiplier |anchor|^2 / 2
    centre: Vector  # the outer ellipsoid is centre + radius inverse^(1/2) (unit ball)
    radius: float
    span: float  # no point of it is further than this from the anchor, in the norm of the matrix inverted
    extent: float  # over the set, no logit is further than this from its value at the anchor
    slope: Vector
    spare: Vector
    along: Vector
    white: Vector

    def __init__(self, level_set: LevelSet) -> None:
        self.set, self.likelihood, self.solver = level_set, level_set.likelihood, level_set.solver
        dim = self.likelihood.size
        self.model, self.inverse = Quadratic(dim), zeros(2, dim, dim)
        self.step, self.centre, self.slope, self.spare, self.along, self.white = zeros(6, dim)

    @method
    def anchor(self, cut: bool) -> None:
        """Start again at the solver's inner point, once it has a level. `cut` says that the ball will cut `upper`."""
        solver, likelihood, multiplier = self.solver, self.likelihood, 0.0
        if likelihood.ball < math.inf:
            # The weight that balances ball against loss, fading as the set shrinks inside the ball. Bounds that the
            # ball cuts need just enough of it to make the Hessian invertible.
            multiplier, H = 2 * min(radius(solver), LARGEST_ENTRY) / likelihood.ball**2, solver.model.hessian
            curvature = trace(H) / math.sqrt(dot(likelihood.metric, likelihood.metric) * len(H))
            multiplier *= max(0.0 if cut else multiplier / (multiplier + curvature), 1e-4)
        copy(self.model.point, solver.inner)
        likelihood.scan.measure(self.model, 0, likelihood.rows)
        self.added, self.multiplier, self.rounding, self.leverage = 0.0, multiplier, 2 * solver.model.rounding, 0.0
        self.model.keep = likelihood.keeps
        self.refresh()
        for start in range(0, likelihood.rows, BLOCK):
            poll_block(likelihood.scan, self.model.hessian.size // 2)
            rows = covariates(likelihood.coordinates, start // BLOCK)
            self.leverage = max(self.leverage, self.largest_leverage(rows, min(BLOCK, likelihood.rows - start)))

    @method
    def largest_leverage(self, rows: Matrix, count: int) -> float:
        """The largest squared norm in the inverse, among rows held as columns."""
        longest = splat(0.0)
        for s in range(0, count, WIDTH):
            longest = maximum(longest, inverse_forms(self.inverse, rows, s))
        return largest(longest)

    @method
    def refresh(self) -> None:
        self.shift, self.growth = self.multiplier + self.likelihood.penalty, 0.0
        invert(self.inverse, self.model.hessian, self.shift, self.likelihood.metric)
        self.blur = 1 + inverse_error(self.inverse, self.model.hessian)

    @method
    def add(self, x: Vector, loss: float, slope: float, weight: float) -> None:
        """Take in a row, given its loss and two derivatives at the anchor."""
        square = inverse_form(self.inverse, x)
        self.added += loss
        self.leverage = max(self.leverage, square)
        self.growth += weight * square
        combine(self.model.gradient, 1.0, self.model.gradient, slope, x)
        add_outer(self.model.hessian, weight, x)

    @method
    def floor(self) -> None:
        """Give the solver a bracket on the least loss, and an inner point."""
        solver, likelihood, model, slope, spare = self.solver, self.likelihood, self.model, self.slope, self.spare
        metric, anchor, nu, penalty = likelihood.metric, model.point, self.multiplier, likelihood.penalty
        add_weighted(slope, model.gradient, nu + penalty, metric, anchor)
        self.decrement = math.sqrt(solve(self, self.step, slope)) * self.blur
        norm = weighted(metric, anchor, anchor)
        loss = model.value + self.added + penalty * norm / 2
        self.value, top = loss + nu * norm / 2, loss * (1 + ROUNDING) + self.rounding
        drop = descent(self.decrement, math.sqrt(self.leverage) * self.blur, likelihood.far if nu > 0 else math.inf)
        prove_floor(solver, bottom(self) - drop)
        prove_point(solver, anchor, top)
        combine(self.centre, 1.0, anchor, -1.0, self.step)
        confine(likelihood, self.centre)
        combine(spare, 1.0, self.centre, -1.0, anchor)
        top += dot(model.gradient, spare) + penalty * (weighted(metric, self.centre, self.centre) - norm) / 2
        top += stiffness(likelihood.reach * math.sqrt(dot(spare, spare))) * abs(form(model.hessian, spare)) / 2
        prove_point(solver, self.centre, top)

    @method
    def enclose(self) -> None:
        """After `floor`, and once the solver's level is known: find the outer ellipsoid."""
        likelihood, a, rho = self.likelihood, self.decrement, math.sqrt(self.leverage) * self.blur
        rise = self.solver.level.high - bottom(self)
        U = extent(a, rho, likelihood.far if self.multiplier > 0 else math.inf, rise)
        self.extent = self.radius = self.span = math.inf
        copy(self.centre, self.model.point)
        if U < 1e6:
            soft = 1.0
            for _ in range(2):
                soft = 1 / stiffness(-U)
                self.radius = math.sqrt(max(soft * (soft * a * a + 2 * rise), 0.0)) * self.blur
                self.span = soft * a + self.radius
                U = min(U, rho * self.span)
            self.extent = U
            combine(self.centre, 1.0, self.centre, -soft, self.step)

    @method
    def upper(self, out: Vector, arms: Matrix, count: int, cut: bool) -> None:
        """Each arm's largest x.theta over the outer ellipsoid; if `cut`, within the ball's tangent plane and its bound.

        Entries past `count` are left as rubbish.
        """
        likelihood, centre, r, normal = self.likelihood, self.centre, self.radius, self.along
        depth, ball = math.inf, likelihood.ball if cut else math.inf
        if ball < math.inf and r < math.inf:
            for j in range(0, len(centre), WIDTH):
                store(self.spare, j, load(likelihood.metric, j) * load(centre, j))
            norm, width = dot(centre, self.spare), math.sqrt(solve(self, normal, self.spare))
            depth = (ball * math.sqrt(norm) - norm) / (r * width)  # of the plane, in units of the ellipsoid
            combine(normal, 1 / width, normal, 0.0, normal)
        work = 0
        for s in range(0, count, WIDTH):
            work = poll_arms(work, len(arms))
            mean, square = dots(centre, arms, s), inverse_forms(self.inverse, arms, s)
            reach = sqrt(square)
            if abs(depth) < 1:
                facing = dots(normal, arms, s)
                rim = sqrt(maximum(square * (1 + CANCELLATION) - facing * facing, 0.0) * (1 - depth * depth))
                reach = where(facing > depth * reach, depth * facing + rim, reach)
            bound = where(square > 0.0, mean + r * reach, mean)
            if ball < math.inf and (self.extent > 0.5 or not depth >= 1):
                plain = splat(0.0)
                for j in range(len(arms)):
                    plain += load(arms, j, s) * load(arms, j, s) * (1 / likelihood.metric[j])
                # A trace more for the less known arms breaks the ties that the ball alone would leave.
                bound = minimum(bound, ball * sqrt(plain) * (1.0 + CANCELLATION * square / (square + plain + TINY)))
            store(out, s, bound)

    @method
    def outer(self, x: Vector) -> float:
        """The largest x.theta over the outer ellipsoid."""
        return dot(x, self.centre) + self.radius * math.sqrt(inverse_form(self.inverse, x))

    @method
    def aim(self, x: Vector) -> None:
        """Set the solver's starting point for a direction."""
        value, self.model.value = self.model.value, self.value
        self.solver.aim(x, self.model, self.inverse, self.shift - self.likelihood.penalty, self.solver.step.multiplier)
        self.model.value = value
        _complete(self)

    @method
    def lend(self) -> None:
        """`Solver.lend`, for a solve that has a starting point already."""
        self.solver.lend(self.model, self.inverse, self.shift - self.likelihood.penalty)
        _complete(self)

    @method
    def lower(self, x: Vector) -> float:
        """x.theta at a point of the set: of the inner ellipsoid, as far towards its maximiser as the ball allows."""
        likelihood, start, along = self.likelihood, self.spare, self.along
        growth = self.growth + (self.multiplier + likelihood.penalty - self.shift) / (self.shift + TINY)
        soft = 1 / (stiffness(self.extent) * (1 + growth) * self.blur**4)
        room = self.solver.level.low - self.value * (1 + ROUNDING) - self.rounding
        combine(start, 1.0, self.model.point, -soft, self.step)
        width, spare = solve(self, along, x), likelihood.ball**2 - weighted(likelihood.metric, start, start)
        t = math.sqrt(soft * (soft * (self.decrement / self.blur) ** 2 + 2 * room) / width)
        if not (0 < t < math.inf and spare >= 0):
            return -math.inf
        if spare < math.inf:
            square, cross = weighted(likelihood.metric, along, along), weighted(likelihood.metric, along, start)
            if t * (t * square + 2 * cross) > spare:
                t = (math.sqrt(cross * cross + square * spare) - cross) / square
        return dot(x, start) + t * width


@inline
def _complete(screen: Screen) -> None:
    """Add the penalty to a Hessian that the solver has borrowed."""
    if screen.solver.model.keep and screen.likelihood.penalty > 0:
        penalise(screen.likelihood, screen.solver.model)


@inline
def solve(screen: Screen, out: Vector, x: Vector) -> float:
    """out = inverse x. Returns x . out."""
    to_white(screen.white, screen.inverse, x)
    from_white(out, screen.inverse, screen.white)
    return dot(screen.white, screen.white)


@inline
def bottom(screen: Screen) -> float:
    """A lower bound on loss + multiplier (|theta|^2 - ball^2) / 2 at the anchor."""
    slack = screen.multiplier * screen.likelihood.ball**2 / 2 if screen.multiplier > 0 else 0.0
    return screen.value * (1 - ROUNDING) - screen.rounding - slack
