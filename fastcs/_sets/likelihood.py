"""Queries about a logistic, Poisson or multinomial set."""

import math

from fastcs._loss.coordinates import Coordinates
from fastcs._loss.enclosure import Enclosure
from fastcs._loss.history import BLOCK, LikelihoodStream
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._math.linalg import copy, copy_root, dot, fill, inverse_trace, trace
from fastcs._math.tolerances import SWEEP_TOLERANCE
from fastcs._numba import Matrix, State, Tensor, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, row, zeros
from fastcs._sets.level_set import LevelSet
from fastcs._sets.region import Region
from fastcs._solvers.prover import confined
from fastcs._solvers.solver import COARSE, EXACT, Solver
from fastcs._solvers.sweep import Sweep

_ROUGH_GAP = 0.08  # in a radius 125 times this, the centre is off by at most 9% of the set's width
_DEAR = 25.0  # the cost of a model, in passes over the rows


class Fit(State):
    """Minimises a solver's loss by a route that depends on the rows alone.

    It starts from the anchor: a rough minimiser over the first 2^k blocks, for the largest k that the history allows.
    The Taylor models are centred there. While rows are still merging there is no fixed prefix, and it starts from 0.
    """

    solver: Solver
    rows: int  # the anchor's
    reach: float
    far: float
    anchor: Vector
    n: int  # the rows and tolerance of the last fit
    tol: float
    settled: bool

    def __init__(self, solver: Solver) -> None:
        self.solver, self.anchor, self.n = solver, zeros(len(solver.inner)), -1

    @method
    def run(self, gap: float) -> bool:
        """Returns whether it had anything to do. A gap of 0 asks for all possible accuracy."""
        solver, history = self.solver, self.solver.record.history
        if self.n == history.n and self.tol == gap:
            return False
        self.n = -1  # until the fit is done, as `rows` is until the anchor is
        kept, rows = solver.prepare(), 0 if history.merging else BLOCK
        while 0 < 2 * rows <= history.size:
            rows *= 2
        # The anchor is found with these bounds rounded up, so that few later rows can change it.
        reach, far, rough = solver.reach, solver.far, math.ldexp(1.0, math.frexp(solver.reach)[1])
        rough_far = math.ldexp(1.0, math.frexp(far)[1]) if solver.ball < math.inf else 0.0
        if rows != self.rows or rough != self.reach or rough_far != self.far or not kept:
            self.rows, solver.centred = -1, False
            self.reach, self.far = solver.reach, solver.far = rough, rough_far
            fill(self.anchor, 0.0)
            for shift in (12, 8, 4, 0):  # most iterations then fall on short prefixes
                if rows >> shift >= BLOCK * (4 if shift else 1):
                    solver.rows = rows >> shift
                    self.restart(1e-2)
                    if confined(solver) or not shift:
                        copy(self.anchor, solver.inner)
            self.rows, solver.rows, solver.reach, solver.far = rows, history.size, reach, far
            if rows:
                solver.centre(self.anchor)
        self.settled = self.restart(gap)
        self.n, self.tol = history.n, gap
        return True

    @method
    def restart(self, gap: float) -> bool:
        solver = self.solver
        solver.floor_low, solver.floor_high = 0.0, math.inf
        # For the estimate alone, a few passes cost far less than a model of high order in many dimensions.
        solver.tier = EXACT if gap == 0 and solver.modelled and solver.fine.cost > _DEAR else COARSE
        solver.multiplier, solver.bounded = 0.0, False
        copy(solver.model.point, self.anchor)
        copy(solver.inner, self.anchor)
        return solver.minimise(max(gap, 1e-9), gap == 0)


class LikelihoodRegion(Region):
    set: LevelSet
    main: Fit
    ridge: Fit
    stale: bool  # whether `main` has moved since the fields were read from it
    base: Quadratic  # the loss at the estimate, and the inverse of its Hessian: where each bound starts from
    inverse: Tensor
    multiplier: float
    sweep: Sweep  # if the solver has Taylor models
    sweeping: bool
    direction: Vector
    plain: Scan  # in the user's coordinates
    span: Enclosure

    def __init__(self, record: LikelihoodStream) -> None:
        size = record.dim * record.link.logits
        super().__init__(record, size)
        self.set = LevelSet(record, True)
        self.main = Fit(self.set.solver)
        if self.set.ridged:
            self.ridge = Fit(self.set.ridge)
        self.base, self.inverse, self.direction = Quadratic(size), zeros(2, size, size), zeros(size)
        if self.set.solver.modelled:
            self.sweep = Sweep(self.set.solver, self.base, self.inverse)
        self.plain = Scan(Coordinates(record.history, record.link.logits), record.link)
        self.span = Enclosure(record.history, 0.0)

    @method
    def fit(self, confidence: float, tol: float) -> None:
        solver, stream, base = self.set.solver, self.stream, self.base
        self.set.settle(confidence)
        gap = 0.03 * tol * min(stream.confidence, 10.0)  # the radius is at least the confidence
        # A level that does not rest on the floor leaves the fit only to give loose bounds their centre.
        rough = tol >= SWEEP_TOLERANCE and stream.threshold.absolute > -math.inf and self.radius_scale == 1
        rough &= stream.threshold.widening == 0
        self.stale |= self.main.run(_ROUGH_GAP if rough else gap)
        if rough and stream.threshold.absolute < solver.floor_high + max(stream.threshold.relative, 125 * _ROUGH_GAP):
            self.stale |= self.main.run(gap)
        if self.stale:
            self.separated = gap == 0 and self.recedes()
            self.flat = (
                not solver.coordinates.complete or inverse_trace(solver.inverse) * trace(solver.model.hessian) > 1e9
            )
            solver.coordinates.parameter(self.estimate, solver.inner)
            base.value, self.multiplier = solver.model.value, solver.multiplier
            self.sweeping = solver.ready() and solver.certified and self.main.settled and not stream.threshold.penalty
            if self.sweeping:
                self.sweep.multiplier, self.sweep.rounding = solver.multiplier, solver.rounding
                self.sweep.shrink, self.sweep.leverage = solver.shrink, solver.leverage
            copy(base.point, solver.model.point)
            copy(base.gradient, solver.model.gradient)
            copy_root(self.inverse, 0, solver.inverse)
            for i in range(len(base.hessian)):
                copy(row(base.hessian, i), row(solver.model.hessian, i))
            self.unsettled, self.stale = self.unsettled + (not self.main.settled), False
        if self.set.ridged and self.ridge.run(gap):
            self.unsettled += not self.ridge.settled
        self.set.bracket(self.radius_scale)
        self.floor = solver.floor_high
        self.level = solver.level_low = solver.level_high
        self.contradicted = -math.inf < self.set.own_level < solver.floor_low

    @method
    def recedes(self) -> bool:
        """Whether the set is unbounded within the span of the rows."""
        solver = self.set.solver
        for i in range(2 * len(self.base.hessian)):
            fill(self.direction, 0.0)
            self.direction[i // 2] = 1.0 if i % 2 else -1.0
            if solver.metric[i // 2] == 0 and self.set.unbounded(self.direction):
                return True
        return False

    @method
    def support(self, x: Vector, tol: float, theta: Vector) -> float:
        solver, direction = self.set.solver, self.direction
        if not solver.coordinates.direction(direction, x) or self.set.unbounded(direction):
            return math.inf
        self.set.begin(direction)
        if solver.high > solver.low:
            solver.multiplier = self.multiplier
            solver.aim(self.base, self.inverse, direction)
            self.unsettled += not solver.maximise(direction, 0.9 * tol, 0.0, -math.inf, math.inf)
        solver.coordinates.parameter(theta, solver.best)
        return solver.high

    @method
    def intervals(self, directions: Matrix, tol: float, low: Vector, high: Vector) -> None:
        sweeping, coordinates, last = (
            self.sweeping and tol >= SWEEP_TOLERANCE,
            self.set.solver.coordinates,
            len(directions) - 1,
        )
        for first in range(0, len(directions), WIDTH // 2):
            if sweeping:
                raw = self.sweep.steps if coordinates.whitened else self.sweep.x
                for lane in range(0, WIDTH, 2):
                    for j in range(directions.shape[1]):
                        self.heading[j] = directions[min(first + lane // 2, last), j]
                    sign = (
                        1.0 if coordinates.complete or coordinates.direction(self.direction, self.heading) else math.nan
                    )
                    for j in range(directions.shape[1]):
                        raw[j, lane], raw[j, lane + 1] = -sign * self.heading[j], sign * self.heading[j]
                if coordinates.whitened:
                    coordinates.transform(self.sweep.x, raw, 0, WIDTH)
                self.sweep.run(0.9 * tol)
            for lane in range(min(WIDTH, 2 * (len(directions) - first))):
                i, sign = first + lane // 2, 1.0 if lane % 2 else -1.0
                value = self.sweep.bounds[lane] if sweeping else math.nan
                value = self.bound(row(directions, i), sign, tol) if math.isnan(value) else value
                (high if lane % 2 else low)[i] = 0.0 + sign * value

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
        self.set.solver.coordinates.reset()
        self.main.n = -1

    @method
    def loss(self, theta: Vector) -> float:
        return self.plain.loss(theta) + self.stream.threshold.penalty * dot(theta, theta) / 2
