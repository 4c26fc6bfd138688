"""The queries about a set, as `ConfidenceSequence`, `fastcs.jit` and `fastcs.kernels` all ask them."""

import math

from fastcs._math.linalg import copy, in_ball
from fastcs._math.tolerances import LARGEST_ENTRY, ROUNDING, TOLERANCE
from fastcs._numba import Matrix, State, Vector, inline, interpret, method
from fastcs._numba.lanes import row, zeros
from fastcs._queries import diagnostics
from fastcs._queries.faults import DIRECTION, PARAMETER, InputError, refusal
from fastcs._queries.least_norm import LeastNorm
from fastcs._sets.region import Region
from fastcs.families import Family

_LENGTH = "{name} must be flat, with {} numbers, not {}"
_INFINITE = "{name} must be finite, but has {} in row {}, column {}"
_VAST = "{name} must be finite, and below 1e100 in size, but has {:g} at index {}"


class Queries(State):
    """Parameters and directions are flat, and need no padding. The caller holds the lock, and ends with `review`."""

    region: Region
    size: int  # parameters
    confidence: float
    tol: float  # of the fit that bounds start from
    point: Vector  # the last parameter, padded
    fitted: int  # the rows for which the next two hold
    exact: Vector
    separated: bool
    least_norm: LeastNorm  # made when an estimate is first undetermined
    has_least_norm: bool
    checked: int  # the rows at the last search for doubts,
    suspect: bool  # and whether it found one

    def __init__(self, region: Region, family: Family, tol: float = TOLERANCE) -> None:
        self.region, self.family, self.tol, self.confidence = region, family, tol, region.stream.confidence
        self.size, self.fitted = family.logits * region.stream.dim, -1
        self.point, self.exact = zeros(2, self.size)
        self._overdispersed: str | None = None

    def make_least_norm(self) -> None:
        self.least_norm, self.has_least_norm = LeastNorm(self.region, self.family.logits), True

    def warn(self, contradicted: bool = False) -> None:
        """Warn of any doubts about the fitted region. `contradicted` tells of an earlier look."""
        region, contradicted = self.region, contradicted or self.region.contradicted
        if (n := region.stream.n) > diagnostics.RECHECK * self.checked:
            self.checked, self._overdispersed = n, diagnostics.overdispersion(self.family, region)
            self.suspect = bool(self._overdispersed)
        if region.unsettled:
            region.unsettled = 0
            diagnostics.warn(diagnostics.UNSETTLED, RuntimeWarning)
        if contradicted or diagnostics.is_sorted(self.family, region):
            diagnostics.warn(diagnostics.CONTRADICTED if contradicted else diagnostics.SORTED)
        if self._overdispersed:
            diagnostics.warn(self._overdispersed)

    @method
    def review(self, repeat: bool) -> None:
        """`warn`, if there may be cause. Sorted rows and overdispersion are looked for as the rows grow; to `repeat`
        their warnings in between, as Python's methods do, would hold up a compiled loop."""
        region, stream = self.region, self.region.stream
        due = region.unsettled > 0 or region.contradicted or stream.n > diagnostics.RECHECK * self.checked
        if due or (repeat and (self.suspect or diagnostics.one_way(stream))):
            interpret(self, "warn")

    @refusal
    def refuse(self, name: int, x: Vector, index: int, j: int) -> None:
        if len(x) != self.size:
            raise InputError(_LENGTH, name, self.size, len(x))
        if name == PARAMETER:
            raise InputError(_VAST, name, x[j], j)
        raise InputError(_INFINITE, name, x[j], index, j)

    @method
    def take(self, theta: Vector) -> None:
        """Check a parameter, and put it in `point`."""
        _check(self, PARAMETER, theta, 0)
        for j in range(self.size):
            self.point[j] = theta[j]

    @method
    def contains(self, theta: Vector) -> bool:
        self.take(theta)
        region, point = self.region, self.point
        region.fit(self.confidence, self.tol)
        return in_ball(point, region.stream.ball) and region.loss(point) <= region.level + ROUNDING * abs(region.level)

    @method
    def interval(self, x: Vector) -> tuple[float, float]:
        _check(self, DIRECTION, x, 0)
        self.region.fit(self.confidence, self.tol)
        return 0.0 - self.region.bound(x, -1.0, TOLERANCE), self.region.bound(x, 1.0, TOLERANCE)

    @method
    def intervals(self, x: Matrix, low: Vector, high: Vector) -> None:
        for i in range(len(x)):
            _check(self, DIRECTION, row(x, i), i)
        self.region.fit(self.confidence, self.tol)
        self.region.intervals(x, TOLERANCE, low, high)

    @method
    def maximize(self, x: Vector, out: Vector) -> float:
        """The largest x.theta. `out` attains it, or is the estimate if it is inf."""
        _check(self, DIRECTION, x, 0)
        self.region.fit(self.confidence, self.tol)
        value = self.region.bound(x, 1.0, TOLERANCE)
        for j in range(self.size):
            out[j] = self.region.reached[j]
        if value == math.inf:
            self.estimate(out)
        return value

    @method
    def estimate(self, out: Vector) -> bool:
        """Returns whether the data are separated. Bounds need less accuracy than these do."""
        region = self.region
        if self.fitted != region.stream.n:
            region.fit(self.confidence, 0.0)
            copy(self.exact, region.estimate)
            if region.flat and region.stream.n:
                if not self.has_least_norm:
                    interpret(self, "make_least_norm")
                self.least_norm.shorten(self.exact)
            self.fitted, self.separated = region.stream.n, region.separated
        for j in range(self.size):
            out[j] = self.exact[j]
        return self.separated


@inline
def _check(queries: Queries, name: int, x: Vector, index: int) -> None:
    """A direction may have any finite size, since bounds rescale it."""
    for j in range(len(x)):
        if not abs(x[j]) < (LARGEST_ENTRY if name == PARAMETER else math.inf):
            queries.refuse(name, x, index, j)
    if len(x) != queries.size:
        queries.refuse(name, x, index, 0)
