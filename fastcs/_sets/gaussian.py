"""Gaussian sets. They are ellipsoids, perhaps cut by the ball, and need only a triangular factor of [X y]."""

import math

from fastcs._loss.gaussian import GaussianStream
from fastcs._math.linalg import copy, dot, poll_arms
from fastcs._math.tolerances import LOOSE_TOLERANCE, RANK_TOLERANCE, ROUNDING, TINY
from fastcs._math.triangular import add_ridge, unwhiten, whiten
from fastcs._numba import Matrix, Vector, inline, interpret, method
from fastcs._numba.lanes import WIDTH, Lanes, load, row, splat, sqrt, store, where, zeros
from fastcs._sets.cut import Cut
from fastcs._sets.region import Region
from fastcs.components.threshold import contradicts, level


class GaussianRegion(Region):
    """The set is RSS(theta) <= squares, that is |R theta - z| <= radius."""

    moments: GaussianStream
    top: Matrix  # [R, z]
    rank: int
    unit: float
    squares: float
    radius: float
    inset: float
    cut: Cut  # made when the ball first matters
    cutting: bool
    cut_rows: int  # the rows it was prepared for
    trimmed: bool  # whether the ball moved the estimate from the ellipsoid's centre
    entry: Vector
    white: Vector
    lanes: Matrix
    ends: Matrix
    ridged: Matrix  # these two only for a rule whose level rests on a ridge fit
    spare: Matrix

    def __init__(self, moments: GaussianStream) -> None:
        super().__init__(moments, moments.dim)
        self.moments, self.top = moments, moments.factor[:-1]
        self.entry, self.white = zeros(2, moments.dim + 1)
        self.lanes, self.ends = zeros(moments.dim, WIDTH), zeros(2, WIDTH)
        if moments.threshold.ridge > 0:
            self.ridged, self.spare = zeros(moments.dim, moments.dim + 1), zeros(moments.dim + 1, moments.dim + 1)

    def make_cut(self) -> None:
        self.cut, self.cut_rows, self.cutting = Cut(self.top, self.moments.ball), -1, True

    @method
    def use_cut(self) -> None:
        if not self.cutting:
            interpret(self, "make_cut")
        if self.cut_rows != self.moments.n:
            self.unsettled += not self.cut.prepare(self.estimate, self.unit)
            self.cut_rows = self.moments.n

    @method
    def from_squares(self, squares: float) -> float:
        """The loss for an RSS; with unknown sigma, at the most likely sigma."""
        moments = self.moments
        if moments.variance > 0:
            return squares / (2 * moments.variance)
        least = RANK_TOLERANCE**2 * moments.size + 1e-200  # RSS is never taken to be below its rounding error
        return moments.n / 2 * math.log(2 * math.pi * math.e * max(squares, least) / max(moments.n, 1))

    @method
    def ridge_loss(self) -> float:
        """min_c [loss(c) + ridge |c|^2 / 2] for the rule's ridge; with unknown sigma, an upper bound."""
        ridge, factor, c = self.moments.threshold.ridge, self.ridged, self.reached
        add_ridge(factor, self.top, ridge * self.unit, self.spare)
        for i in range(len(factor)):
            c[i] = factor[i, len(factor)]
        unwhiten(c, factor, c)
        return self.loss(c) + ridge * dot(c, c) / 2

    @method
    def fit(self, confidence: float, tol: float) -> None:
        moments, top, threshold = self.moments, self.top, self.moments.threshold
        n, dim, residual = moments.n, moments.dim, moments.factor[-1, moments.dim] ** 2
        threshold.settle(n, confidence)
        self.rank, size = 0, moments.size
        for i in range(dim):
            self.estimate[i] = top[i, dim]
            self.rank += top[i, i] != 0
        unwhiten(self.estimate, top, self.estimate)
        self.unit = moments.variance if moments.variance > 0 else (residual + 1e-20 * size + 1e-100) / max(n, 1)
        floor, self.flat = residual, self.rank < dim
        self.trimmed = dot(self.estimate, self.estimate) > moments.ball**2
        if self.trimmed:
            self.use_cut()
            copy(self.estimate, self.cut.inner)
            floor += self.cut.floor
        self.floor = self.from_squares(floor)
        ridge_floor = self.ridge_loss() if threshold.ridge > 0 else 0.0
        self.level = level(threshold, self.radius_scale, self.floor, self.floor, ridge_floor, 0.0)
        self.contradicted = contradicts(threshold, self.floor, ridge_floor)
        if moments.variance > 0:
            self.squares = 2 * moments.variance * self.level
        else:
            self.contradicted &= n > self.rank and floor > 1e4 * RANK_TOLERANCE**2 * size
            self.squares = n / (2 * math.pi * math.e) * math.exp(2 * self.level / n) if n > self.rank else math.inf
            self.squares += threshold.widening * (self.squares - floor) if self.squares < math.inf else 0.0
        # Bounds come from a set that is larger by the rounding in RSS, and points from one that is not.
        self.inset = math.sqrt(max(self.squares - residual, 0.0))
        self.squares += ROUNDING * (self.squares + 0.1 * math.sqrt((size + TINY) * self.squares))
        self.radius = math.sqrt(self.squares - residual)
        self.level = self.from_squares(self.squares) if self.squares < math.inf else math.inf

    @method
    def uncut_support(self, x: Vector, theta: Vector) -> float:
        """`support`, or NaN if the ball may matter."""
        top, white, dim, ball = self.top, self.white, self.moments.dim, self.moments.ball
        if dot(x, x) == 0:
            copy(theta, self.estimate)
            return 0.0
        for j in range(dim):
            self.entry[j] = x[j]
        if whiten(white, top, self.entry) and self.radius < math.inf:
            centre, white[dim] = -white[dim], 0.0  # the column of z has collected -x.estimate
            width = math.sqrt(dot(white, white))
            for j in range(dim):
                theta[j] = top[j, dim] + self.inset * white[j] / width
            unwhiten(theta, top, theta)
            if dot(theta, theta) <= ball * ball:
                return centre + self.radius * width
        return math.inf if ball == math.inf else math.nan

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        value = self.uncut_support(x, theta)
        if not math.isnan(value):
            return value
        self.use_cut()
        # Where many points fit alike, the estimate that users see may be far nearer the bound than this one.
        cut, share = self.cut, tol * (0.9 if self.rank == len(self.top) else 1e-3)
        ended = cut.begin(x, self.radius, share, 0.0)
        while not ended:
            ended = cut.narrow(self.radius, share)
        self.unsettled += not cut.high - cut.low <= cut.wanted
        copy(theta, cut.best)
        return cut.high

    @method
    def intervals(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        """One direction a lane, for `track`. Those that the ball cuts, or that overflow, are left to `support`."""
        lanes, R, dim, last = self.lanes, self.top, len(self.top), len(directions) - 1
        sweeping = tol >= LOOSE_TOLERANCE and self.rank == dim
        for first in range(0, len(directions), WIDTH):
            self.work = poll_arms(self.work, dim)
            for lane in range(WIDTH * sweeping):
                for j in range(dim):
                    lanes[j, lane] = directions[min(first + lane, last), j]
            centre, width = spans(R, lanes, lanes, 0)
            square = cross = splat(0.0)
            for i in range(dim - 1, -1 if self.moments.ball < math.inf else dim - 1, -1):  # the step to the maximiser
                entry = load(lanes, i, 0) * (self.radius / width)
                for j in range(i + 1, dim):
                    entry -= R[i, j] * load(lanes, j, 0)
                entry *= 1 / R[i, i]
                store(lanes, i, 0, entry)
                square, cross = square + entry * entry, cross + entry * self.estimate[i]
            inside = square + 2.0 * abs(cross) <= self.moments.ball**2 - dot(self.estimate, self.estimate)
            store(self.ends, 0, 0, centre)
            store(self.ends, 1, 0, where(inside, where(width > 1e-100, self.radius * width, math.nan), math.nan))
            for i in range(first, min(first + WIDTH, len(directions))):
                middle, half = self.ends[0, i - first], self.ends[1, i - first]
                if sweeping and half < math.inf and not self.trimmed:
                    low[i], high[i] = middle - half, middle + half
                else:
                    low[i] = 0.0 - self.bound(row(directions, i), -1.0, tol)
                    high[i] = self.bound(row(directions, i), 1.0, tol)

    @method
    def row_span(self, R: Matrix, squares: Vector) -> None:
        for j in range(len(R)):
            squares[j] = 0.0
            for i in range(len(R)):
                R[i, j] = self.top[i, j]
                squares[j] += R[i, j] ** 2

    @method
    def reset(self) -> None:
        self.cut_rows = -1

    @method
    def loss(self, theta: Vector) -> float:
        factor, dim, squares = self.moments.factor, self.moments.dim, 0.0
        for i in range(dim + 1):
            residual = factor[i, dim]
            for j in range(i, dim):
                residual -= factor[i, j] * theta[j]
            squares += residual * residual
        return self.from_squares(squares)


@inline
def spans(R: Matrix, white: Matrix, columns: Matrix, s: int) -> tuple[Lanes, Lanes]:
    """For an [R, z] of full rank and the columns x from s on: x.R^-1 z, and |R^-T x|. Leaves R^-T x in `white`."""
    centre, square = splat(0.0), splat(0.0)
    for i in range(len(R)):
        entry = load(columns, i, s)
        for j in range(i):
            entry -= R[j, i] * load(white, j, 0)
        entry *= 1 / R[i, i]
        store(white, i, 0, entry)
        centre, square = centre + R[i, len(R)] * entry, square + entry * entry
    return centre, sqrt(square)
