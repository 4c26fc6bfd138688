"""Queries about the set of any family but the Gaussian."""

import math

import numpy as np

from fastcs._loss.coordinates import Coordinates
from fastcs._loss.enclosure import Enclosure
from fastcs._loss.history import BLOCK, LikelihoodStream
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._math.linalg import copy, dot, fill, inverse_trace, trace
from fastcs._math.tolerances import LOOSE_TOLERANCE
from fastcs._numba import Matrix, Tensor, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import flat, zeros
from fastcs._sets.fit import Fit
from fastcs._sets.level_set import LevelSet
from fastcs._sets.region import Region
from fastcs._solvers.bookmarks import Bookmarks
from fastcs._solvers.solver import UNSETTLED, prove_level, width

_ROUGH_GAP = 0.08  # in a radius 125 times this, the centre is off by at most 9% of the set's width


class LikelihoodRegion(Region):
    set: LevelSet
    main: Fit
    ridge: Fit
    stale: bool  # whether `main` has moved since the fields were read from it
    base: Quadratic  # the loss at the estimate, and the inverse of its Hessian: where each bound starts from
    inverse: Tensor
    multiplier: float
    shift: float
    bookmarks: Bookmarks  # of the bounds that are being tracked,
    slot: int  # and the one for the next bound, or -1 outside a look
    direction: Vector
    plain: Scan  # in the user's coordinates
    span: Enclosure

    def __init__(self, record: LikelihoodStream) -> None:
        size = record.dim * record.link.logits
        super().__init__(record, size)
        self.set = LevelSet(record, True)
        self.main = Fit(self.set.likelihood, self.set.solver)
        if self.set.ridged:
            self.ridge = Fit(self.set.penalised, self.set.ridge)
        self.base, self.inverse, self.direction = Quadratic(size), zeros(2, size, size), zeros(size)
        self.plain = Scan(Coordinates(record.history, record.link.logits), record.link)
        self.span = Enclosure(record.history, 0.0)
        self._tracked = np.empty(0)

    def start_tracking(self, directions: Matrix) -> None:
        if not np.array_equal(directions, self._tracked):
            self.bookmarks = Bookmarks(self.set.likelihood, self.set.solver, 2 * len(directions))
            for fit in [self.main, self.ridge] if self.set.ridged else [self.main]:
                fit.bookmark = Bookmarks(fit.likelihood, fit.solver, 1)
            self._tracked = directions.copy()

    @method
    def fit(self, confidence: float, tol: float) -> None:
        self.slot = -1
        self.refit(confidence, tol)

    @method
    def look(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        self.slot = 0
        self.refit(self.stream.confidence, tol)
        self.intervals(directions, tol, low, high)

    @method
    def refit(self, confidence: float, tol: float) -> None:
        likelihood, solver, stream, base = self.set.likelihood, self.set.solver, self.stream, self.base
        self.set.settle(confidence)
        gap = 0.03 * tol * min(stream.confidence, 10.0)  # the radius is at least the confidence
        # A level that does not rest on the floor leaves the fit only to give loose bounds their centre.
        rough = tol >= LOOSE_TOLERANCE and stream.threshold.absolute > -math.inf and self.radius_scale == 1
        rough &= stream.threshold.widening == 0
        self.stale |= _run(self, self.main, _ROUGH_GAP if rough else gap)
        if rough and stream.threshold.absolute < solver.floor.high + max(stream.threshold.relative, 125 * _ROUGH_GAP):
            self.stale |= _run(self, self.main, gap)
        if self.stale:
            self.separated = gap == 0 and self.recedes()
            self.flat = (
                not likelihood.coordinates.complete
                or inverse_trace(solver.step.inverse) * trace(solver.model.hessian) > 1e9
            )
            likelihood.coordinates.parameter(self.estimate, solver.inner)
            base.value, base.error, base.drift = solver.model.value, solver.model.error, solver.model.drift
            base.keep = likelihood.keeps and self.main.settled
            self.multiplier, self.shift = solver.step.multiplier, solver.step.shift
            copy(base.point, solver.model.point)
            copy(base.gradient, solver.model.gradient)
            copy(flat(base.hessian, 0), flat(solver.model.hessian, 0))
            copy(flat(self.inverse, 0), flat(solver.step.inverse, 0))
            self.unsettled, self.stale = self.unsettled + (not self.main.settled), False
        if self.set.ridged and _run(self, self.ridge, gap):
            self.unsettled += not self.ridge.settled
        self.set.bracket(self.radius_scale)
        self.floor, self.level, self.contradicted = solver.floor.high, solver.level.high, self.set.contradicted
        prove_level(solver, self.level, self.level)  # the set is defined by the upper end

    @method
    def recedes(self) -> bool:
        """Whether the set is unbounded within the span of the rows."""
        for i in range(2 * len(self.base.hessian)):
            fill(self.direction, 0.0)
            self.direction[i // 2] = 1.0 if i % 2 else -1.0
            if self.set.likelihood.metric[i // 2] == 0 and self.set.unbounded(self.direction):
                return True
        return False

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        likelihood, solver, direction = self.set.likelihood, self.set.solver, self.direction
        slot, self.slot = self.slot, self.slot + (self.slot >= 0)
        if not likelihood.coordinates.direction(direction, x) or self.set.unbounded(direction):
            return math.inf
        solver.begin(direction, -math.inf, math.inf)
        if width(solver.value) > 0:
            settled = slot >= 0 and self.bookmarks.recall(slot) and _narrow(self, tol)
            if not settled:
                solver.aim(direction, self.base, self.inverse, self.shift, self.multiplier)
                settled = _narrow(self, tol)
            self.unsettled += not settled
            if slot >= 0 and settled:
                self.bookmarks.keep(slot)
        if slot < 0:  # a look wants only the value
            likelihood.coordinates.parameter(theta, solver.best)
        return solver.value.high

    @method
    def row_span(self, R: Matrix, squares: Vector) -> None:
        self.span.update()
        blocks, dim = self.span.history.blocks, len(R)
        for j in range(dim):
            squares[j], self.work = 0.0, poll(self.work + 8 * self.span.history.size)
            for i in range(self.span.history.size):
                squares[j] += blocks[i // BLOCK, dim + 1, i % BLOCK] * blocks[i // BLOCK, j, i % BLOCK] ** 2
            for i in range(dim):
                R[i, j] = self.span.factor[i, j]

    @method
    def reset(self) -> None:
        self.span.reset()
        self.set.likelihood.coordinates.reset()
        self.main.n = -1

    @method
    def loss(self, theta: Vector) -> float:
        return self.plain.loss(theta) + self.stream.threshold.penalty * dot(theta, theta) / 2


@inline
def _run(region: LikelihoodRegion, fit: Fit, gap: float) -> bool:
    """Returns whether the fit has moved."""
    if region.slot < 0:
        return fit.run(gap)
    fit.follow(gap)
    return True


@inline
def _narrow(region: LikelihoodRegion, tol: float) -> bool:
    """Returns whether the solve converged."""
    return region.set.solver.maximise(region.direction, 0.9 * tol, 0.0, -math.inf, math.inf) != UNSETTLED
