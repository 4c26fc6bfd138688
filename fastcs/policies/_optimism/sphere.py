"""Optimism over the unit sphere or ball: the direction of the point of a set that is farthest from the origin.

For an ellipsoid that is exact. For a likelihood set the problem is not convex: `Ascent` takes the best
local maximum that it knows, and keeps looking for more from new starts.
"""

import math

from fastcs._math.farthest import Farthest
from fastcs._math.linalg import combine, copy, dot, fill, from_white
from fastcs._math.tolerances import TINY
from fastcs._math.triangular import unwhiten
from fastcs._numba import State, Vector, interpret, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.level_set import LevelSet
from fastcs._sets.screen import Screen
from fastcs._solvers.solver import confined, radius
from fastcs.policies._optimism.climber import Climber, normalise

# A row changes the peaks' heights by about n^-1/2 of the set's width, and new starts are made at that rate. After
# `_YOUNG` rows, when it is `_STARTS` a row, it falls as 1/n, so that their passes over the rows cost a level amount.
_YOUNG, _STARTS = 4000, 1.4
# Arms that reach the ball's surface tie. One is followed for `_TENURE` n/dim rows, during which the ellipsoid's other
# axes go unexplored. Taking the next from a smaller ellipsoid keeps the regret that of a new choice in every round.
_TENURE, _SHRINK = 0.5, 0.92


class SphereSearch(State):
    """Chooses an arm from the unit sphere, for an agent that has brought its set up to date."""

    unsettled: int
    work: int  # the count for `poll`

    @method
    def choose(self, out: Vector, exact: bool) -> None:
        """Fill in the arm."""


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
    """With no climber, it serves only the screen's outer ellipsoid."""

    set: LevelSet
    screen: Screen
    climber: Climber
    farthest: Farthest
    start: Vector
    centre: Vector
    direction: Vector  # in the solver's coordinates

    def __init__(self, screen: Screen, climber: Climber | None = None) -> None:
        dim = screen.likelihood.size
        self.screen, self.set, self.farthest = screen, screen.set, Farthest(dim)
        self.start, self.centre, self.direction = zeros(3, dim)
        if climber:
            self.climber = climber

    @method
    def choose(self, out: Vector, exact: bool) -> None:
        if self.unbounded(out, exact):
            return
        if not exact:
            self.guess(out, self.screen.centre, self.screen.radius)
            return
        peaks = self.climber.peaks
        if not len(peaks.hessians):
            interpret(peaks, "allocate")
        if not peaks.held or peaks.chosen != self.set.stream.n:
            self.search()
        copy(out, row(peaks.directions, peaks.leader))

    @method
    def search(self) -> None:
        """Follow the known peaks, and climb from as many new starts as the rows since the last search call for."""
        climber, peaks, solver, n = self.climber, self.climber.peaks, self.set.solver, self.set.stream.n
        dim, youth = len(self.farthest.factor), _YOUNG / max(n, 1)
        owed = peaks.owed + (n - peaks.chosen) * _STARTS * min(math.sqrt(youth), youth) if peaks.held else math.inf
        peaks.owed, peaks.chosen = min(owed, 4 * dim + 16), n
        climber.follow()
        if not peaks.held or n >= peaks.due:  # of the arms that reach the ball's surface, this chooses one
            climber.refits.tighten(1e-3 * radius(solver))
            self.guess(self.start, solver.inner, _SHRINK * math.sqrt(2 * (solver.level.low - solver.floor.high)))
            climber.start(self.start)
            peaks.held, peaks.due = 1 << peaks.leader if peaks.reached else peaks.held, n * (1 + _TENURE / dim)
        mirrored = -1
        while peaks.owed >= 1 and not peaks.reached:
            peaks.owed, peaks.starts = peaks.owed - 1, peaks.starts + 1
            if peaks.starts % 3 or mirrored == peaks.leader:
                self.scatter(self.start, peaks.starts)
            else:
                self.opposite(self.start)
                mirrored = peaks.leader
            climber.start(self.start)
        self.unsettled, climber.unsettled = climber.unsettled, 0

    @method
    def opposite(self, out: Vector) -> None:
        """The leader's mirror image in the line through the estimate. Playing one side leaves the other to grow."""
        peaks, centre = self.climber.peaks, self.centre
        self.set.likelihood.coordinates.parameter(centre, self.set.solver.inner)
        x = row(peaks.directions, peaks.leader)
        combine(out, 2 * max(dot(x, centre), 0.0) / (dot(centre, centre) + TINY), centre, -1.0, x)

    @method
    def scatter(self, out: Vector, k: int) -> None:
        """Point k of a sequence that is scattered over the ellipsoid that fits the loss at the estimate."""
        solver = self.set.solver
        for j in range(len(self.farthest.factor)):
            out[j] = k * k * math.sqrt(j + math.pi) % 1 - 0.5
        from_white(self.direction, self.screen.inverse, out)
        combine(self.direction, 1.0, solver.inner, math.sqrt(2 * radius(solver) / dot(out, out)), self.direction)
        self.set.likelihood.coordinates.parameter(out, self.direction)

    @method
    def unbounded(self, out: Vector, exact: bool) -> bool:
        """If the set is unbounded, it is along some axis: find the first."""
        level_set, coordinates = self.set, self.set.likelihood.coordinates
        for i in range(0 if coordinates.complete and confined(level_set.solver) else 2 * len(self.farthest.factor)):
            fill(out, 0.0)
            out[i // 2] = -1.0 if i % 2 else 1.0
            if not coordinates.direction(self.direction, out) or (exact and level_set.unbounded(self.direction)):
                return True
        return False

    @method
    def guess(self, out: Vector, centre: Vector, size: float) -> None:
        """The best arm for an ellipsoid of the screen's shape."""
        coordinates = self.set.likelihood.coordinates
        for i in range(len(self.farthest.factor)):
            coordinates.parameter(row(self.farthest.factor, i), row(self.screen.inverse, 0, i))
        coordinates.parameter(self.centre, centre)
        self.farthest.arm(out, self.centre, size)
