"""Newton's method on a history, taking each quadratic model from the cheapest source that is accurate enough."""

import math

import numpy as np

from fastcs._numba import Indices, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, load, row, splat, store, total
from fastcs.engine.frame import PLAIN_LOGITS, Frame, Whitener
from fastcs.engine.history import BLOCK, Record
from fastcs.engine.linalg import dot, fill, nearest, trace, weighted
from fastcs.engine.newton import ROUNDING, Newton
from fastcs.engine.scan import Scan
from fastcs.engine.taylor import Taylor

# Sources: the central models of order 4 and of the highest order, the nearest other model, and the rows themselves.
COARSE, FINE, NEAREST, EXACT = range(4)
_SIXTH_ORDER_DIM, _FOURTH_ORDER_DIM = 12, 32  # beyond these, the moments cost more than they save
_FEWEST_ROWS = 4 * BLOCK
_HORIZON = 100.0  # with no ball, a loss too flat to certify is followed this many times further than it has been


class Solver(Newton):
    """The loss is the record's, plus penalty |theta|^2 / 2. Points are in the coordinates of `frame`.

    `scale` is the size of a plausible parameter, or inf. With one slot, answers depend only on the rows and on where
    the central models stand. With more, the solver is `adaptive`: it adds models where it has to scan, and brings a
    model up to date only once scans have cost as much as that would.
    """

    record: Record
    frame: Frame
    scan: Scan
    penalty: float
    rows: int  # how many stored rows the loss covers
    version: int  # the frame's, when last seen
    modelled: bool  # whether `coarse` and `fine` exist,
    centred: bool  # and have a centre
    adaptive: bool
    recurring: bool  # whether solves like the current one are likely to come again
    coarse: Taylor
    fine: Taylor
    planted: int  # slots of `fine` in use
    used: Indices  # when each was last read
    credit: float  # rows scanned, less what was spent on models
    evaluations: Indices  # how many came from each source, then how many of the scans were for want of credit
    scanned: int  # rows, in all

    def __init__(self, record: Record, ball: float, scale: float, slots: int = 1) -> None:
        dim, logits = record.dim, record.link.logits
        super().__init__(dim * logits, ball)
        plain = scale * record.norm_limit < PLAIN_LOGITS / 2
        self.frame = Frame(record.history, logits) if plain else Whitener(record.history, logits, scale)
        self.record, self.scan, self.metric = record, Scan(self.frame, record.link), self.frame.metric
        self.penalty = 1.0 if scale == math.inf else 0.0  # on the idle coordinates alone, which the metric then marks
        self.version, self.adaptive = -1, slots > 1
        self.modelled = logits == 1 and dim <= _FOURTH_ORDER_DIM and slots > 0
        self.used, self.evaluations = np.zeros(slots, np.int64), np.zeros(EXACT + 2, np.int64)
        if self.modelled:
            self.fine = Taylor(self.scan, 6 if dim <= _SIXTH_ORDER_DIM else 4, slots)
            self.coarse = Taylor(self.scan, 4, 1) if dim <= _SIXTH_ORDER_DIM else self.fine

    @method
    def prepare(self) -> bool:
        """Catch up with the record, and forget the floor. Returns False if the frame changed, losing all points."""
        frame, history, spread = self.frame, self.record.history, self.record.link.spread
        frame.update()
        self.rows, self.reach, self.tier = history.size, max(spread * frame.radius, 1e-100), COARSE
        self.floor_low, self.floor_high = 0.0, math.inf
        if self.ball < math.inf:
            self.far = 2 * self.ball * spread * history.longest
        if self.version == frame.version:
            return True
        self.version, self.centred, self.bounded, self.multiplier = frame.version, False, False, 0.0
        fill(self.inner, 0.0)
        return False

    @method
    def centre(self, point: Vector) -> None:
        """Move the central models."""
        if self.modelled:
            self.coarse.plant(0, point)
            self.fine.plant(0, point)
            self.planted, self.centred = max(self.planted * self.centred, 1), True

    @method
    def ready(self) -> bool:
        """Whether the Taylor models may be used."""
        return self.centred and self.rows >= _FEWEST_ROWS and not self.record.history.merging

    @method
    def evaluate(self, tolerance: float) -> None:
        model = self.model
        ready = self.ready()
        self.source = self.approximate(tolerance) if ready else EXACT
        self.evaluations[self.source] += 1
        if self.source >= EXACT:
            self.scanned += self.rows
            self.scan.measure(model, 0, self.rows)
            self.credit += self.rows * ready
        if self.penalty > 0:
            model.value += self.penalty * weighted(self.metric, model.point, model.point) / 2
            for j in range(0, len(model.point), WIDTH):
                bend = self.penalty * load(self.metric, j)
                store(model.gradient, j, load(model.gradient, j) + bend * load(model.point, j))
            # Idle coordinates stay at 0 under any curvature; a large one keeps them out of the bounds on leverage.
            weight = self.penalty if self.frame.complete else max(trace(model.hessian), 1.0)
            for i in range(len(model.hessian)):
                model.hessian[i, i] += weight * self.metric[i]
        logit = self.reach * math.sqrt(dot(model.point, model.point))
        self.rounding = ROUNDING * (abs(model.value) + 0.1 * logit * math.sqrt(1 + abs(trace(model.hessian))))
        if self.ball == math.inf:
            self.far = _HORIZON * (1 + logit)
        useful = model.value < self.level_low + 2.5 * tolerance  # not a stray point far outside the set
        if ready and self.source == EXACT and self.recurring and useful and self.credit >= self.fine.cost * self.rows:
            self.extend()

    @method
    def approximate(self, tolerance: float) -> int:
        """Try the Taylor models in turn. Returns the source used; else EXACT, or more if one was too dear to update."""
        model, fine, result = self.model, self.fine, EXACT
        U = self.reach * math.sqrt(distance(model.point, row(fine.centres, 0)))
        if self.tier <= COARSE and U < 0.8 and self.coarse.order < fine.order:
            self.coarse.measure(model, 0)
            if model.error <= tolerance:
                return COARSE
        for source in range(max(self.tier, FINE), EXACT):
            slot = 0
            if source == NEAREST:
                other, square = nearest(fine.places, self.planted, model.point)
                if self.reach**2 * square < 0.5 * U * U:  # a model that is not much nearer is not worth keeping up
                    slot, U = other, self.reach * math.sqrt(square)
            central = U < 0.7 * fine.order and slot == 0  # it stays in the processor's cache, so it is worth a try
            if central == (source == FINE) and U < 0.9 * fine.order:
                if not afford(self, slot):
                    result = EXACT + 1
                    continue
                fine.measure(model, slot)
                if model.error <= max(tolerance, 0.5 * abs(model.value - self.level_low)):
                    return source
        return result

    @method
    def extend(self) -> None:
        """Add a model at the current point, in a new slot or in place of the one longest unused."""
        fine, slot = self.fine, self.planted
        if slot < len(fine.centres):
            self.planted += 1
        else:
            slot = 0
            for other in range(1, self.planted):
                slot = other if slot == 0 or self.used[other] < self.used[slot] else slot
            if slot == 0 or self.used[slot] > 0.9 * self.rows:  # all are in use: replacing them would only churn
                self.credit = 0.0
                return
        fine.plant(slot, self.model.point)
        afford(self, slot)
        fine.catch_up(slot)


@inline
def distance(a: Vector, b: Vector) -> float:
    """|a - b|^2."""
    sums = splat(0.0)
    for j in range(0, len(a), WIDTH):
        sums += (load(a, j) - load(b, j)) * (load(a, j) - load(b, j))
    return total(sums)


@kernel
def afford(solver: Solver, slot: int) -> bool:
    """Pay for bringing a model up to date, if the credit allows. What costs less than one scan is free."""
    if solver.adaptive:
        price = (solver.rows // BLOCK - solver.fine.blocks[slot]) * BLOCK * solver.fine.cost - solver.rows
        if price > solver.credit:
            return False
        solver.credit -= max(price, 0.0)
        solver.used[slot] = solver.rows
    return True
