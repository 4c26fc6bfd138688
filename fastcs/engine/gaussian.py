"""Gaussian sets. They are ellipsoids, perhaps cut by the ball, and need only a triangular factor of [X y]."""

import math

import numpy as np

from fastcs._numba import Matrix, Vector, inline, interpret, method
from fastcs._numba.lanes import WIDTH, Lanes, load, row, splat, sqrt, store, where, zeros
from fastcs.engine.interfaces import SWEEP_TOLERANCE, Region, Stream, Threshold, count_row
from fastcs.engine.linalg import apply, combine, copy, dot, fill, orthogonalise
from fastcs.engine.newton import ROUNDING, Newton, corner
from fastcs.engine.triangular import RANK_TOLERANCE, insert, unwhiten, whiten


class Moments(Stream):
    """The stream of a Gaussian sequence. RSS(theta) = |R theta - z|^2 + r^2, where factor = [[R, z], [0, r]]."""

    lasting = (*Stream.lasting, "factor", "size")
    variance: float  # 0 if unknown
    constant: float
    size: float  # sum y^2
    factor: Matrix
    entry: Vector

    def __init__(
        self, sigma: float | None, threshold: Threshold, dim: int, outcomes: tuple[float, float, bool]
    ) -> None:
        super().__init__(dim, outcomes)
        self.threshold, self.factor, self.entry = threshold, zeros(dim + 1, dim + 1), zeros(dim + 1)
        if sigma is not None:
            self.variance, self.constant = sigma**2, math.log(2 * math.pi * sigma**2) / 2
            np.fill_diagonal(self.factor[:dim], sigma * math.sqrt(threshold.penalty))

    @method
    def observe(self, x: Vector, y: float) -> None:
        self.threshold.observe(x, y)
        for j in range(self.dim):
            self.entry[j] = x[j]
        self.entry[self.dim] = y
        insert(self.factor, self.entry)
        self.size += y * y
        count_row(self, y)
        self.offset = self.n * self.constant


class _Cut(Newton):
    """The loss RSS / (2 unit) within the ball, in the coordinates of R's singular vectors."""

    moments: Moments
    n: int  # the rows it was prepared for
    unit: float
    axes: Matrix  # the singular vectors v
    images: Matrix  # R v
    target: Vector  # z
    residual: Vector
    direction: Vector

    def __init__(self, moments: Moments) -> None:
        dim = moments.dim
        super().__init__(dim, moments.ball)
        self.moments, self.n, self.far, self.axes, self.images = moments, -1, 0.0, zeros(dim, dim), zeros(dim, dim)
        self.target, self.residual, self.direction = zeros(3, dim)

    @method
    def prepare(self, unit: float) -> bool:
        """Find the least loss in the ball, unless it is known. Returns False if that fails."""
        factor, dim = self.moments.factor, self.moments.dim
        if self.n == self.moments.n:
            return True
        for j in range(dim):
            self.target[j] = factor[j, dim]
            for i in range(dim):
                self.images[j, i], self.axes[j, i] = factor[i, j], 1.0 * (i == j)
        orthogonalise(self.images, self.axes)
        self.n, self.unit, self.floor_low, self.floor_high, self.multiplier = self.moments.n, unit, 0.0, math.inf, 0.0
        fill(self.model.point, 0.0)
        return self.minimise(1e-9, True)

    @method
    def evaluate(self, tolerance: float) -> None:
        model, residual, dim = self.model, self.residual, self.moments.dim
        apply(residual, self.images, model.point)
        combine(residual, 1.0, residual, -1.0, self.target)
        model.value = (dot(residual, residual) + self.moments.factor[dim, dim] ** 2) / (2 * self.unit)
        for i in range(dim):
            model.gradient[i] = dot(row(self.images, i), residual) / self.unit
            model.hessian[i, i] = dot(row(self.images, i), row(self.images, i)) / self.unit
        # The residual is a difference of numbers as large as z, and the loss inherits its rounding.
        inherited = math.sqrt(dot(self.target, self.target) * dot(residual, residual)) / self.unit
        self.rounding = ROUNDING * (model.value + 0.05 * inherited)

    @method
    def support(self, x: Vector, squares: float, tol: float, theta: Vector) -> float:
        """As `Region.support`, where RSS <= squares. NaN stands for a failure, with the bound in `high`."""
        direction = self.direction
        for i in range(len(self.axes)):
            direction[i] = dot(row(self.axes, i), x)
        self.level_low = self.level_high = min(squares / (2 * self.unit), 1e290)
        corner(self, self.best, direction)
        self.low, self.high = dot(direction, self.inner), dot(direction, self.best)
        self.multiplier = 0.0
        copy(self.best, self.inner)
        copy(self.model.point, self.inner)
        settled = self.maximise(direction, 0.9 * tol, 0.0, -math.inf, math.inf)
        apply(theta, self.axes, self.best)
        return self.high if settled else math.nan


class GaussianRegion(Region):
    """The set is RSS(theta) <= squares, that is |R theta - z| <= radius."""

    moments: Moments
    top: Matrix  # [R, z]
    rank: int
    unit: float
    squares: float
    radius: float
    inset: float
    cut: _Cut  # made when the ball first matters
    cutting: bool
    trimmed: bool  # whether the ball moved the estimate from the ellipsoid's centre
    entry: Vector
    white: Vector
    lanes: Matrix
    ends: Matrix

    def __init__(self, moments: Moments) -> None:
        super().__init__(moments, moments.dim)
        self.moments, self.top = moments, moments.factor[:-1]
        self.entry, self.white = zeros(2, moments.dim + 1)
        self.lanes, self.ends = zeros(moments.dim, WIDTH), zeros(2, WIDTH)

    def make_cut(self) -> None:
        self.cut = _Cut(self.moments)
        self.cutting = True

    @method
    def use_cut(self) -> None:
        if not self.cutting:
            interpret(self, "make_cut")
        self.unsettled += not self.cut.prepare(self.unit)

    @method
    def from_squares(self, squares: float) -> float:
        """The loss for an RSS; with unknown sigma, at the most likely sigma."""
        moments = self.moments
        if moments.variance > 0:
            return squares / (2 * moments.variance)
        least = RANK_TOLERANCE**2 * moments.size + 1e-200  # RSS is never taken to be below its rounding error
        return moments.n / 2 * math.log(2 * math.pi * math.e * max(squares, least) / max(moments.n, 1))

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
        floor = residual
        self.trimmed = dot(self.estimate, self.estimate) > moments.ball**2
        if self.trimmed:
            self.use_cut()
            apply(self.estimate, self.cut.axes, self.cut.inner)
            floor = 2 * self.unit * self.cut.floor_high
        self.floor = self.from_squares(floor)
        self.level = self.floor + self.radius_scale * max(threshold.absolute - self.floor, threshold.relative)
        self.contradicted = -math.inf < threshold.absolute < self.floor
        if moments.variance > 0:
            self.squares = 2 * moments.variance * self.level
        else:
            self.contradicted &= n > self.rank and floor > 1e4 * RANK_TOLERANCE**2 * size
            self.squares = n / (2 * math.pi * math.e) * math.exp(2 * self.level / n) if n > self.rank else math.inf
        # Bounds come from a set that is larger by the rounding in RSS, and points from one that is not.
        self.inset = math.sqrt(max(self.squares - residual, 0.0))
        self.squares += ROUNDING * (self.squares + 0.1 * math.sqrt((size + 1e-300) * self.squares))
        self.radius = math.sqrt(self.squares - residual)
        self.level = self.from_squares(self.squares) if self.squares < math.inf else math.inf

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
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
        if ball == math.inf:
            return math.inf
        self.use_cut()
        self.unsettled += math.isnan(self.cut.support(x, self.squares, tol, theta))
        return self.cut.high

    @method
    def intervals(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        """One direction a lane, for `track`. Those that the ball cuts, or that overflow, are left to `support`."""
        lanes, R, dim, last = self.lanes, self.top, len(self.top), len(directions) - 1
        sweeping = tol >= SWEEP_TOLERANCE and self.rank == dim
        for first in range(0, len(directions), WIDTH):
            for lane in range(WIDTH * sweeping):
                for j in range(dim):
                    lanes[j, lane] = directions[min(first + lane, last), j]
            centre, width = spans(self, lanes, 0)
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
    def loss(self, theta: Vector) -> float:
        factor, dim, squares = self.moments.factor, self.moments.dim, 0.0
        for i in range(dim + 1):
            residual = factor[i, dim]
            for j in range(i, dim):
                residual -= factor[i, j] * theta[j]
            squares += residual * residual
        return self.from_squares(squares)


@inline
def spans(region: GaussianRegion, columns: Matrix, s: int) -> tuple[Lanes, Lanes]:
    """For the columns x from s on and a full rank: x.theta at the ellipsoid's centre, and |R^-T x|, left in `lanes`."""
    R, white, centre, square = region.top, region.lanes, splat(0.0), splat(0.0)
    for i in range(len(R)):
        entry = load(columns, i, s)
        for j in range(i):
            entry -= R[j, i] * load(white, j, 0)
        entry *= 1 / R[i, i]
        store(white, i, 0, entry)
        centre, square = centre + R[i, len(R)] * entry, square + entry * entry
    return centre, sqrt(square)
