"""Certified intervals for the arms' mean rewards, from an ellipsoid around the set as of the last refresh."""

import math

from fastcs._loss.history import LikelihoodStream
from fastcs._math.linalg import copy, dot, dots, gather, inverse_forms, poll_arms
from fastcs._math.tolerances import ROUNDING, TOLERANCE
from fastcs._math.triangular import add_ridge, whiten
from fastcs._numba import Matrix, State, Vector, inline, interpret, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, load, row, splat, sqrt, store, where, zeros
from fastcs._sets.gaussian import GaussianRegion, spans
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.solver import radius
from fastcs.components.loss import Sampler
from fastcs.components.stream import Stream
from fastcs.policies._optimism.refits import Refits
from fastcs.policies._optimism.sphere import Ascent, GaussianSphereSearch, SphereSearch

_RIDGE_SHARE = 1 / 16  # of a Gaussian ellipsoid's squared radius, added to it in return for mixing in the ball


class Bounds(State):
    """For one linear predictor, `low` and `high` bound that, and `mean` turns each into a bound on the mean reward."""

    stream: Stream
    sampler: Sampler
    level: float  # the set's, at the last refresh,
    height: float  # and its radius
    enclosed: bool  # whether the ellipsoid's radius is finite
    count: int
    low: Vector  # one per arm; infinite where the ellipsoid and the ball say nothing
    high: Vector
    centres: Vector
    squares: Vector  # the arm's squared norm in the ellipsoid's inverse matrix; inf if no row spans it
    converted: Matrix  # the arms in the solver's coordinates
    z: Vector
    arm: Vector
    other: Vector
    work: int

    def __init__(self, stream: Stream, sampler: Sampler, size: int) -> None:
        self.stream, self.sampler, self.count, self.z = stream, sampler, 1, zeros(1)
        self.arm, self.other = zeros(2, size)
        self.make_room()

    def make_room(self) -> None:
        self.converted = zeros(self.stream.dim, self.count)
        self.low, self.centres, self.squares, self.high = zeros(4, self.count)  # `high` shows the room, so it is last

    def sphere_search(self) -> SphereSearch:
        """What finds the unit vector with the largest `high`."""
        raise ValueError("arms must be a finite set for the multinomial family")

    @method
    def refresh(self) -> None:
        """Enclose the set as it is now."""

    @method
    def survey(self, columns: Matrix, count: int) -> None:
        """Fill in the entries for these arms."""

    @method
    def mean(self, bound: float) -> float:
        self.z[0] = bound
        return self.sampler.reward(self.z)

    @method
    def leverage(self, i: int) -> float:
        """About how much a row of this arm would add to the log-determinant of the ellipsoid's matrix."""
        self.z[0] = min(max(self.centres[i], self.low[i]), self.high[i])
        return self.squares[i] * self.sampler.slope(self.z) if self.squares[i] < math.inf else math.inf


@inline
def reserve(bounds: Bounds, count: int) -> None:
    if count > len(bounds.high):
        bounds.count = count
        interpret(bounds, "make_room")


@inline
def converted(bounds: Bounds, likelihood: Likelihood, columns: Matrix, count: int) -> Matrix:
    """The arms in the solver's coordinates. Starts each arm's `squares` at 0, or at inf if no row spans it."""
    coordinates = likelihood.coordinates
    for s in range(0, count, WIDTH):
        store(bounds.squares, s, splat(0.0))
    for i in range(0 if coordinates.complete else count):
        gather(bounds.arm, columns, len(columns), i)
        if not coordinates.direction(bounds.other, bounds.arm):
            bounds.squares[i] = math.inf
    if not coordinates.whitened:
        return columns
    coordinates.transform(bounds.converted, columns, 0, count)
    return bounds.converted


@inline
def _bracket(bounds: Bounds, columns: Matrix, s: int, centre: Lanes, square: Lanes, r: float) -> None:
    """Store the ranges over an ellipsoid of radius r, cut to those over the ball. What is not a number is cut too."""
    plain = splat(0.0)
    for j in range(len(columns)):
        plain += load(columns, j, s) * load(columns, j, s)
    cap = where(plain > 0.0, (bounds.stream.ball * (1 + 20 * ROUNDING)) * sqrt(plain), 0.0)
    reach = r * sqrt(square)
    store(bounds.low, s, where(centre - reach > -cap, centre - reach, -cap))
    store(bounds.high, s, where(centre + reach < cap, centre + reach, cap))
    store(bounds.centres, s, centre)
    store(bounds.squares, s, square)


class LikelihoodBounds(Bounds):
    """From the screen's outer ellipsoid."""

    refits: Refits

    def __init__(self, stream: LikelihoodStream, sampler: Sampler, radius_scale: float) -> None:
        super().__init__(stream, sampler, stream.dim)
        self.refits = Refits(stream, radius_scale, False)

    def sphere_search(self) -> SphereSearch:
        return Ascent(self.refits.screen)

    @method
    def refresh(self) -> None:
        self.refits.catch_up()
        self.level, self.height = self.refits.set.solver.level.high, radius(self.refits.set.solver)
        self.enclosed = self.refits.screen.radius < math.inf

    @method
    def survey(self, columns: Matrix, count: int) -> None:
        reserve(self, count)
        screen = self.refits.screen
        arms = converted(self, screen.likelihood, columns, count)
        for s in range(0, count, WIDTH):
            self.work = poll_arms(self.work, len(arms))
            square = load(self.squares, s) + inverse_forms(screen.inverse, arms, s)
            _bracket(self, columns, s, dots(screen.centre, arms, s), square, screen.radius)


class GaussianBounds(Bounds):
    """From the set's own ellipsoid. A ball is mixed in, so that the directions that few rows span are bounded too."""

    region: GaussianRegion
    outer: GaussianRegion  # never fitted: its `top`, `rank` and `radius` are set here
    spare: Matrix

    def __init__(self, region: GaussianRegion) -> None:
        dim = region.stream.dim
        super().__init__(region.stream, Sampler(), dim + 1)
        self.region, self.outer, self.spare = region, GaussianRegion(region.moments), zeros(dim + 1, dim + 1)
        self.outer.top = zeros(dim, dim + 1)

    def sphere_search(self) -> SphereSearch:
        return GaussianSphereSearch(self.outer)

    @method
    def refresh(self) -> None:
        region, outer, ball = self.region, self.outer, self.stream.ball
        region.fit(self.stream.confidence, TOLERANCE)
        self.level, self.height = region.level, region.level - region.floor
        self.enclosed = region.radius < math.inf
        ridge = _RIDGE_SHARE * (region.radius / ball) ** 2
        if 0 < ridge < math.inf:  # add ridge |theta|^2 <= ridge ball^2 to the ellipsoid's inequality
            add_ridge(outer.top, region.top, ridge, self.spare)
            outer.rank, outer.radius = len(outer.top), region.radius * math.sqrt(1 + _RIDGE_SHARE)
        else:
            for i in range(len(outer.top)):
                copy(row(outer.top, i), row(region.top, i))
            outer.rank, outer.radius = region.rank, region.radius

    @method
    def survey(self, columns: Matrix, count: int) -> None:
        reserve(self, count)
        outer, dim = self.outer, len(columns)
        for i in range(count * (outer.rank < dim)):
            self.work = poll(self.work + dim * dim)
            gather(self.arm, columns, dim, i)
            spanned = whiten(self.other, outer.top, self.arm)
            self.centres[i], self.other[dim] = -self.other[dim], 0.0  # the column of z has collected -x.estimate
            self.squares[i] = dot(self.other, self.other) if spanned else math.inf
        for s in range(0, count, WIDTH):
            centre, square = load(self.centres, s), load(self.squares, s)
            if outer.rank == dim:
                self.work = poll_arms(self.work, dim)
                centre, width = spans(outer.top, outer.lanes, columns, s)
                square = width * width
            _bracket(self, columns, s, centre, square, outer.radius)
