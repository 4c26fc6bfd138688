"""Queries about a likelihood set of many parameters, in as few dimensions as its rows allow.

The loss sees a parameter only through the rows' span. Outside that, only the direction asked about can raise x.theta,
and all else uses up the ball. So n rows pose the same problem in n + 1 columns.
"""

import math

from fastcs._loss.history import BLOCK, LikelihoodStream, block_offsets
from fastcs._loss.span import OrthonormalSpan, PivotSpan, Span
from fastcs._math.linalg import copy, dot, gather
from fastcs._math.tolerances import LAST_DIGITS
from fastcs._numba import Matrix, Vector, inline, interpret, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs._sets.region import Region
from fastcs.components.observation import Observation

_MANY = 128  # parameters; with fewer, a solve is cheap as it is
_FEWEST = 40  # parameters in a reduced problem: too many for Taylor models, which so few rows would not repay


def likelihood_region(stream: LikelihoodStream) -> Region:
    many = stream.dim * stream.link.logits >= _MANY
    return ReducedRegion(stream) if many else LikelihoodRegion(stream)


class ReducedRegion(Region):
    """Passes each query to `part`, which is made afresh from the stored rows. Once they are many, that is `whole`."""

    record: LikelihoodStream
    whole: LikelihoodRegion
    part: LikelihoodRegion
    reduced: LikelihoodStream  # the rows of `part`,
    span: Span  # in these coordinates
    room: int  # its columns, or 0 if it is `whole`
    wanted: int
    seen: int  # the observations that it holds, or -1
    outside: Matrix  # for each logit, the unit vector that the coordinate after the span's stands for
    x: Vector  # one logit's share of a parameter,
    phi: Vector  # and of a reduced one

    def __init__(self, record: LikelihoodStream) -> None:
        super().__init__(record, record.dim * record.link.logits)
        self.record, self.seen = record, -1
        self.part = self.whole = LikelihoodRegion(record)
        self.outside, self.x = zeros(record.link.logits, record.dim), zeros(record.dim)

    def make_part(self) -> None:
        record, room, self.room = self.record, self.wanted, -1
        self.part = self.whole
        if room:
            self.reduced = LikelihoodStream(record.link, record.threshold, room, (-math.inf, math.inf, False))
            self.reduced.ball, self.reduced.norm_limit = record.ball, record.norm_limit
            self.span = OrthonormalSpan(record.history, room) if record.ball < math.inf else PivotSpan(self.whole.span)
            self.part, self.phi = LikelihoodRegion(self.reduced), zeros(room)
        self.room = room

    def start_tracking(self, directions: Matrix) -> None:
        self.whole.start_tracking(directions)

    @method
    def follow(self) -> None:
        """Bring `part` up to date with the rows."""
        self.wanted = _room(self.record)
        if self.wanted != self.room:
            self.seen = -1
            interpret(self, "make_part")
        if self.room and self.seen != self.record.n:
            _reduce_rows(self)
        self.part.radius_scale = self.radius_scale

    @method
    def fit(self, confidence: float, tol: float) -> None:
        self.follow()
        self.part.fit(confidence, tol)
        _take_fit(self)

    @method
    def look(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        """Only the looks at `whole` can build on one another."""
        self.follow()
        if self.room:
            self.fit(self.stream.confidence, tol)
            self.intervals(directions, tol, low, high)
        else:
            self.whole.look(directions, tol, low, high)
            _take_fit(self)

    @method
    def parameter(self, theta: Vector, point: Vector) -> None:
        """Convert one of `part`."""
        if not self.room:
            copy(theta, point)
            return
        dim, room = self.record.dim, self.room
        for k in range(len(self.outside)):
            for i in range(room):
                self.phi[i] = point[k * room + i]
            self.span.parameter(self.x, self.phi)
            for j in range(dim):
                theta[k * dim + j] = self.x[j] + self.phi[self.span.rank] * self.outside[k, j]

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        part, dim, room = self.part, self.record.dim, self.room
        for k in range(len(self.outside) if room else 0):
            for j in range(dim):
                self.outside[k, j] = x[k * dim + j]
            self.phi[self.span.rank] = length = self.span.direction(self.phi, row(self.outside, k))
            if length == math.inf:
                return math.inf
            for i in range(room):
                part.heading[k * room + i] = self.phi[i]
        value = part.support(part.heading if room else x, tol, part.reached)
        self.parameter(theta, part.reached)
        _take_doubts(self)
        return _outwards(value, x, theta, self.record.ball) if room and self.record.ball < math.inf else value

    @method
    def row_span(self, R: Matrix, squares: Vector) -> None:
        self.whole.row_span(R, squares)

    @method
    def reset(self) -> None:
        self.whole.reset()
        self.seen = -1
        if self.room > 0:
            self.span.reset()

    @method
    def loss(self, theta: Vector) -> float:
        return self.whole.loss(theta)


@inline
def _room(record: LikelihoodStream) -> int:
    """The columns to reduce to, or 0 if that would save little. It grows in steps, since each needs new arrays."""
    room, threshold = -(-_FEWEST // record.link.logits), record.threshold
    while room <= record.history.size:
        room += 1 + room // 4
    penalised = record.ball == math.inf and max(threshold.ridge, threshold.penalty) > 0  # a `PivotSpan` changes norms
    return 0 if 2 * room > record.dim or penalised else room


@inline
def _reduce_rows(region: ReducedRegion) -> None:
    record, reduced, history, dim = region.record, region.reduced, region.record.history, region.record.dim
    region.seen = -1
    region.span.update()
    if reduced.history.size:
        reduced.reset()
    region.part.reset()
    for i in range(history.size):
        region.work, (block, s) = poll(region.work + 8 * region.room * dim), divmod(i, BLOCK)
        gather(region.x, row(history.blocks, block), dim, s)
        region.span.reduce(region.phi, region.x)
        y, weight = history.blocks[block, dim, s], history.blocks[block, dim + 1, s]
        reduced.history.add(Observation(region.phi, y, weight, block_offsets(history, block)[s]))
    reduced.n, reduced.confidence, region.seen = record.n, record.confidence, record.n


@inline
def _outwards(value: float, x: Vector, theta: Vector, ball: float) -> float:
    """Allow for the rounding of x in an `OrthonormalSpan`, as far as the ball's own bound."""
    size = 0.0
    for j in range(len(x)):
        size += abs(x[j] * theta[j])
    return min(value + LAST_DIGITS * size, ball * math.sqrt(dot(x, x)))


@inline
def _take_fit(region: ReducedRegion) -> None:
    part = region.part
    region.parameter(region.estimate, part.estimate)
    region.floor, region.level, region.contradicted = part.floor, part.level, part.contradicted
    region.separated, region.flat = part.separated, part.flat
    _take_doubts(region)


@inline
def _take_doubts(region: ReducedRegion) -> None:
    region.unsettled, region.part.unsettled = region.unsettled + region.part.unsettled, 0
