"""Fits of whichever table is shown, for `kernels.Workspace`."""

import math

import numpy as np

from fastcs._math.tolerances import LARGEST_ENTRY
from fastcs._numba import Matrix, Vector, interpret, method
from fastcs._numba.handle import Port
from fastcs._numba.lanes import row
from fastcs._numba.lock import Mutex
from fastcs._queries.faults import RowChecks
from fastcs._queries.queries import Queries
from fastcs._sets.region import Region
from fastcs.components.learner import take
from fastcs.components.options import NEUTRAL, options_of
from fastcs.components.threshold import Threshold
from fastcs.families import Family

CONVERGED, SEPARATED, UNBOUNDED, UNSETTLED = range(4)


class _Height(Threshold):
    """The set's radius is whatever confidence it is fitted at."""

    options = "weights", "offset"

    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = -math.inf, confidence


class TableFit(Port):
    """A table that extends the last one is not fitted afresh."""

    region: Region
    queries: Queries
    checks: RowChecks
    seen: Matrix  # the rows of the last table, each with its outcome and options
    rows: int
    wanted: int
    doubtful: bool  # the fit of these rows did not converge

    def __init__(self, family: Family, dim: int, ball: float) -> None:
        stream, region = family._confidence_set(_Height(), dim)
        stream.ball = ball
        family._allow(stream)
        self.mutex, self.region, self.seen = Mutex(), region(), np.zeros((0, dim + 1 + len(NEUTRAL)))
        self.queries, self.checks = Queries(self.region, family, 0.0), RowChecks(self.region.stream)

    def grow(self) -> None:
        self.seen = np.pad(self.seen, [(0, max(self.wanted - len(self.seen), len(self.seen))), (0, 0)])

    @method
    def parameters(self) -> int:
        return self.queries.size

    @method
    def follow(self, X: Matrix, y: Vector, options: Matrix, radius: float) -> None:
        self.checks.batch(X, y, options, 0)
        region, stream = self.region, self.region.stream
        dim, same = stream.dim, self.rows <= len(X)
        for i in range(self.rows * same):
            same &= self.seen[i, dim] == y[i]
            for j in range(dim):
                same &= self.seen[i, j] == X[i, j]
            for k, value in enumerate(options_of(options, i)):
                same &= self.seen[i, dim + 1 + k] == value
        if not (same and self.rows == len(X)):
            self.doubtful, region.unsettled, self.queries.fitted = False, 0, -1
        if not same:
            stream.reset()
            region.reset()
            self.rows = 0
        if len(X) > len(self.seen):
            self.wanted = len(X)
            interpret(self, "grow")
        for i in range(self.rows, len(X)):
            self.seen[i, dim] = y[i]
            for j in range(dim):
                self.seen[i, j] = X[i, j]
            for k, value in enumerate(options_of(options, i)):
                self.seen[i, dim + 1 + k] = value
            take(stream, row(X, i), y[i], options_of(options, i))
            self.rows += 1
        self.queries.confidence = radius
        region.fit(radius, 0.0)
        self.doubtful, region.unsettled = self.doubtful or region.unsettled > 0, 0

    @method
    def least(self, X: Matrix, y: Vector, options: Matrix, out: Vector) -> tuple[float, int]:
        self.follow(X, y, options, 1.0)
        separated = self.queries.estimate(out)
        status = UNSETTLED if self.doubtful else SEPARATED if separated else CONVERGED
        return self.region.floor + self.region.stream.constant, status

    @method
    def furthest(
        self, X: Matrix, y: Vector, options: Matrix, radius: float, x: Vector, out: Vector
    ) -> tuple[float, int]:
        if not 0 < radius < LARGEST_ENTRY:
            raise ValueError("radius must be positive, and below 1e100")
        self.follow(X, y, options, radius)
        value = self.queries.maximize(x, out)
        unsettled, self.region.unsettled = self.doubtful or self.region.unsettled > 0, 0
        return value, UNSETTLED if unsettled else UNBOUNDED if value == math.inf else CONVERGED
