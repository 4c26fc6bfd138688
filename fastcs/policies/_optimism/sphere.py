"""Optimism over the unit sphere or ball: the direction of the point of a set that is farthest from the origin.

For an ellipsoid that is exact. For a likelihood set the problem is not convex, and `Ascent` climbs h(x) = max x.theta
from the best few of several starts.
"""

import math

from fastcs._math.farthest import Farthest
from fastcs._math.linalg import add_outer, combine, copy, dot, fill, from_white, invert, to_white
from fastcs._math.tolerances import FINEST, SPHERE_TOLERANCE
from fastcs._math.triangular import unwhiten
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.level_set import LevelSet
from fastcs._sets.screen import Screen
from fastcs._solvers.solver import UNSETTLED

_CLIMBS = 8


class SphereSearch(State):
    """Chooses an arm from the unit sphere, for an agent that has brought its set up to date."""

    unsettled: int
    work: int  # the count for `poll`

    @method
    def choose(self, out: Vector, exact: bool) -> None:
        """Fill in the arm."""


@inline
def normalise(out: Vector, x: Vector) -> None:
    combine(out, 1 / math.sqrt(dot(x, x)), x, 0.0, x)


class GaussianSphereSearch(SphereSearch):
    region: GaussianRegion
    farthest: Farthest
    centre: Vector
    point: Vector

    def __init__(self, region: GaussianRegion) -> None:
        dim = region.moments.dim
        self.region, self.farthest = region, Farthest(dim)
        self.centre, self.point = zeros(2, dim)

    @method
    def choose(self, out: Vector, exact: bool) -> None:
        region, point, F = self.region, self.point, self.farthest.factor
        R, dim, ball = region.top, len(F), region.moments.ball
        missing = -1
        for i in range(dim - 1, -1, -1):
            self.work = poll(self.work + dim * dim)
            fill(row(F, i), 0.0)
            F[i, i], self.centre[i] = 1.0, R[i, dim]
            unwhiten(row(F, i), R, row(F, i))
            missing = i if R[i, i] == 0 else missing
        if missing >= 0:  # the set is a cylinder, and this is its axis
            for i in range(dim):
                point[i] = R[i, missing]
            unwhiten(point, R, point)
            point[missing] = -1.0
        else:
            unwhiten(self.centre, R, self.centre)
            self.farthest.find(point, self.centre, min(region.radius, 1e50))
            if not (exact and dot(point, point) > ball**2):
                normalise(out, point)
                return
            combine(point, 1.0, point, -1.0, region.estimate)
        if ball < math.inf:  # the set reaches the ball's surface, as it does on the way from the estimate
            square, cross = dot(point, point), dot(point, region.estimate)
            room = max(ball**2 - dot(region.estimate, region.estimate), 0.0)
            combine(point, (math.sqrt(cross**2 + square * room) - cross) / square, point, 1.0, region.estimate)
        normalise(out, point)


class Ascent(SphereSearch):
    set: LevelSet
    screen: Screen
    farthest: Farthest
    starts: Matrix
    values: Vector
    bend: Matrix
    root: Tensor
    x: Vector
    other: Vector
    theta: Vector
    slope: Vector
    direction: Vector  # x in the solver's coordinates
    white: Vector

    def __init__(self, screen: Screen) -> None:
        dim = screen.likelihood.size
        self.set, self.screen, self.farthest = screen.set, screen, Farthest(dim)
        self.starts, self.values = zeros(6 * dim + 1, dim), zeros(6 * dim + 1)
        self.bend, self.root = zeros(dim, dim), zeros(2, dim, dim)
        self.x, self.other, self.theta, self.slope, self.direction, self.white = zeros(6, dim)

    @method
    def choose(self, out: Vector, exact: bool) -> None:
        solver, screen, farthest, starts = self.set.solver, self.screen, self.farthest, self.starts
        likelihood, dim = self.set.likelihood, len(farthest.factor)
        for i in range(2 * dim * (likelihood.ball == math.inf)):  # if the set is unbounded, it is along some axis
            fill(out, 0.0)
            out[i // 2] = -1.0 if i % 2 else 1.0
            if not likelihood.coordinates.direction(self.direction, out) or (
                exact and self.set.unbounded(self.direction)
            ):
                return
        for i in range(dim):
            likelihood.coordinates.parameter(row(farthest.factor, i), row(screen.inverse, 0, i))
        likelihood.coordinates.parameter(self.other, solver.inner if exact else screen.centre)
        radius = math.sqrt(2 * (solver.level.low - solver.floor.high)) if exact else screen.radius
        farthest.arm(out, self.other, radius)
        if not exact:
            return
        copy(row(starts, 0), out)
        count = 1
        wide = screen.extent > 1
        for i in range(6 * dim if wide else 2 * dim):  # the ends of the longer axes; for a wide set, points between too
            axis, sign = i // 2 % dim, -1.0 if i % 2 else 1.0
            if wide or farthest.squares[axis] > 0.25 * farthest.squares[farthest.longest]:
                lean = (0.0, 0.7, -0.7)[i // (2 * dim)] * radius
                combine(self.x, sign * radius, row(farthest.factor, axis), lean, row(farthest.factor, (axis + 1) % dim))
                combine(self.x, 1.0, self.x, 1.0, self.other)
                normalise(row(starts, count), self.x)
                count += dot(self.x, self.x) > 0
        for i in range(count):
            self.value(row(starts, i))
            self.values[i] = math.sqrt(dot(self.theta, self.theta))
            normalise(row(starts, i), self.theta)
            if self.values[i] >= likelihood.ball * (1 - 10 * FINEST):
                copy(out, row(starts, i))
                return
        top = -math.inf
        for _ in range(min(_CLIMBS, count)):
            k = 0
            for i in range(count):
                k = i if self.values[i] > self.values[k] else k
            if not self.values[k] > 0.9 * top:
                break
            copy(self.x, row(starts, k))
            height = self.climb()
            for i in range(count):  # starts this near the path lead to the same place
                if max(dot(row(starts, i), self.x), dot(row(starts, i), row(starts, k))) > 0.998:
                    self.values[i] = -math.inf
            if height > top:
                top = height
                copy(out, self.x)

    @method
    def value(self, x: Vector) -> float:
        """h(x). Leaves its maximiser in `theta`."""
        likelihood, solver = self.set.likelihood, self.set.solver
        likelihood.coordinates.direction(self.direction, x)
        solver.begin(self.direction, -math.inf, math.inf)
        self.screen.aim(self.direction)
        self.unsettled += solver.maximise(self.direction, SPHERE_TOLERANCE, 0.0, -math.inf, math.inf) == UNSETTLED
        likelihood.coordinates.parameter(self.theta, solver.step.trial)
        return solver.value.low

    @method
    def climb(self) -> float:
        """Move `x` to a local maximum of h on the sphere by Newton's method, damped towards x = theta / |theta|."""
        likelihood, solver, x, bend = self.set.likelihood, self.set.solver, self.x, self.bend
        height, damping = self.value(x), 1.0
        for _ in range(50):
            norm, width = math.sqrt(dot(self.theta, self.theta)), height - dot(self.direction, solver.inner)
            if norm >= likelihood.ball * (1 - 10 * FINEST) or not solver.certificate.valid:
                normalise(x, self.theta)
                return norm
            combine(self.slope, 1.0, self.theta, -dot(x, self.theta), x)
            # h's Hessian is tau times the solver's inverse, less its part along x.
            for i in range(len(bend)):
                fill(row(bend, i), 0.0)
            for i in range(len(bend)):
                self.work = poll(self.work + bend.size)
                likelihood.coordinates.parameter(self.other, row(solver.step.inverse, 0, i))
                add_outer(bend, -solver.step.tau, self.other)
            to_white(self.white, solver.step.inverse, self.direction)
            from_white(self.direction, solver.step.inverse, self.white)
            likelihood.coordinates.parameter(self.other, self.direction)
            add_outer(bend, solver.step.tau / dot(self.white, self.white), self.other)
            damping, gain = max(damping / 4, 1e-3), -math.inf
            while gain <= 0 and damping < 20:
                if invert(self.root, bend, norm + damping * width, solver.step.ones):
                    to_white(self.white, self.root, self.slope)
                    if dot(self.white, self.white) < SPHERE_TOLERANCE * width * min(1.0, 0.1 / damping):
                        return height
                    from_white(self.other, self.root, self.white)
                    combine(self.other, 1.0, self.other, 1.0, x)
                    normalise(self.other, self.other)
                    gain = self.value(self.other) - height
                damping *= 1 if gain > 0 else 5
            if gain <= 0:
                break
            copy(x, self.other)
            height += gain
        return height
