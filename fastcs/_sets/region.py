"""What every kind of confidence set can be asked."""

import math

from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs.components.learner import take
from fastcs.components.options import options_of
from fastcs.components.stream import Stream


class Region(State):
    """Answers queries about a stream's set. Answers depend on the rows alone, never on earlier queries.

    Only a `look` may build on the last, within its tolerance.
    """

    stream: Stream
    radius_scale: float  # multiplies level - floor
    estimate: Vector
    floor: float  # the loss at the estimate
    level: float  # an upper bound on the set's level
    separated: bool  # known only after a fit with tol = 0
    flat: bool  # whether there may be directions that no row spans
    contradicted: bool  # the rule's own level fell below inf L, which is evidence at level delta against the model
    unsettled: int  # counts solves that did not converge; their bounds still err outwards
    heading: Vector
    reached: Vector
    work: int  # the count for `poll`

    def __init__(self, stream: Stream, size: int) -> None:
        self.stream, self.radius_scale = stream, 1.0
        self.estimate, self.heading, self.reached = zeros(3, size)

    @method
    def fit(self, confidence: float, tol: float) -> None:
        """Bring the fields up to date with the stream, at confidence = log(1/delta). Call it before the rest.

        It does enough for bounds accurate to `tol`; with 0, the estimate is as exact as rounding allows.
        """

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        """max x.theta over the set, too large by at most tol of its distance from x.estimate.

        If that is finite, theta becomes a point of the set that attains it as closely.
        """
        return math.inf

    @method
    def loss(self, theta: Vector) -> float:
        return 0.0

    @method
    def row_span(self, R: Matrix, squares: Vector) -> None:
        """Fill in a triangular R whose rows span what the data's do, and each column's sum of squares in the data."""

    @method
    def reset(self) -> None:
        """Forget all that came from the rows, after `Stream.reset`."""

    @method
    def bound(self, x: Vector, sign: float, tol: float) -> float:
        """The `support` of sign x, for an unpadded x of any size. Leaves the point in `reached`."""
        size, self.work = 0.0, poll(self.work + 200 + 4 * len(x) * len(x))
        for j in range(len(x)):
            size = max(size, abs(x[j]))
        size = math.ldexp(0.5, math.frexp(size)[1])  # a power of two, so that dividing by it is exact
        for j in range(len(x)):
            self.heading[j] = sign * x[j] / size
        return size * self.support(self.heading, tol, self.reached)

    @method
    def intervals(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        for i in range(len(directions)):
            low[i], high[i] = 0.0 - self.bound(row(directions, i), -1.0, tol), self.bound(row(directions, i), 1.0, tol)

    def start_tracking(self, directions: Matrix) -> None:
        """Call this before `track`."""

    @method
    def look(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        self.fit(self.stream.confidence, tol)
        self.intervals(directions, tol, low, high)

    @method
    def track(
        self, X: Matrix, y: Vector, options: Matrix, directions: Matrix, tol: float, low: Matrix, high: Matrix
    ) -> bool:
        """Take in acceptable rows, with a look after each equal share. Returns whether any look was `contradicted`."""
        contradicted, every = False, len(X) // len(low)
        for look in range(len(low)):
            for i in range(look * every, (look + 1) * every):
                take(self.stream, row(X, i), y[i], options_of(options, i))
            self.look(directions, tol, row(low, look), row(high, look))
            contradicted |= self.contradicted
        return contradicted
