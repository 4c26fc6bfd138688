"""Newton's method on a history, taking each quadratic model from the cheapest source that is accurate enough."""

import math

import numpy as np

from fastcs._numba import Indices, Vector, method
from fastcs._numba.lanes import WIDTH, load, row, store
from fastcs.engine.atlas import Atlas
from fastcs.engine.frame import PLAIN_LOGITS, Frame, Whitener
from fastcs.engine.history import BLOCK, Record
from fastcs.engine.linalg import distance, dot, fill, trace, weighted
from fastcs.engine.newton import Newton
from fastcs.engine.prover import ROUNDING
from fastcs.engine.scan import Scan
from fastcs.engine.taylor import Taylor

# Sources: the central models of order 4 and of the highest order, the nearest other model, and the rows themselves.
COARSE, FINE, NEAREST, EXACT = range(4)
_SIXTH_ORDER_DIM, _FOURTH_ORDER_DIM = 12, 32  # beyond these, the moments cost more than they save
_FEWEST_ROWS = 4 * BLOCK
_HORIZON = 100.0  # with no ball, a loss too flat to certify is followed this many times further than it has been


class Solver(Newton):
    """The loss is the record's, plus penalty |theta|^2 / 2. Points are in the coordinates of `frame`.

    `scale` is the size of a plausible parameter, or inf. Unless the solver is `adaptive`, answers depend only on the
    rows and on where the central models stand. If it is, it adds models where it has to scan, and brings a model up to
    date only once scans have cost as much as that would.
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
    coarse: Taylor
    fine: Taylor
    atlas: Atlas  # if it is adaptive
    near: float  # a model would have to be this near to improve on those last tried; 0 if one was too dear
    evaluations: Indices  # how many came from each source
    scanned: int  # rows, in all

    def __init__(self, record: Record, ball: float, scale: float, modelled: bool, adaptive: bool = False) -> None:
        dim, logits = record.dim, record.link.logits
        super().__init__(dim * logits, ball)
        plain = scale * record.norm_limit < PLAIN_LOGITS / 2
        self.frame = Frame(record.history, logits) if plain else Whitener(record.history, logits, scale)
        self.record, self.scan, self.metric = record, Scan(self.frame, record.link), self.frame.metric
        self.penalty = 1.0 if scale == math.inf else 0.0  # on the idle coordinates alone, which the metric then marks
        self.version, self.evaluations = -1, np.zeros(EXACT + 1, np.int64)
        self.modelled = modelled and logits == 1 and dim <= _FOURTH_ORDER_DIM
        self.adaptive = adaptive and self.modelled
        if self.modelled:
            self.fine = Taylor(self.scan, 6 if dim <= _SIXTH_ORDER_DIM else 4)
            self.coarse = Taylor(self.scan, 4) if dim <= _SIXTH_ORDER_DIM else self.fine
        if self.adaptive:
            self.atlas = Atlas(self.fine)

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
        if self.adaptive:
            self.atlas.clear()
        return False

    @method
    def centre(self, point: Vector) -> None:
        """Move the central models."""
        if self.modelled:
            self.coarse.plant(0, point)
            self.fine.plant(0, point)
            self.centred = True

    @method
    def round(self) -> bool:
        """Whether there is a ball, and it is round in the frame's coordinates."""
        return self.ball < math.inf and not self.frame.whitened

    @method
    def ready(self) -> bool:
        """Whether the Taylor models may be used."""
        return self.centred and self.rows >= _FEWEST_ROWS and not self.record.history.merging

    @method
    def central(self) -> bool:
        """Whether the central model is likely to serve at the model's point."""
        return (
            self.ready() and self.reach * distance(self.model.point, row(self.fine.centres, 0)) < 0.55 * self.fine.order
        )

    @method
    def evaluate(self, tolerance: float) -> None:
        model = self.model
        ready = self.ready()
        self.source = self.approximate(tolerance) if ready else EXACT
        self.evaluations[self.source] += 1
        if self.source == EXACT:
            self.scanned += self.rows
            self.scan.measure(model, 0, self.rows)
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
        if ready and self.source == EXACT and self.adaptive and useful and self.near > 0:
            self.atlas.miss(model.point, self.near)

    @method
    def approximate(self, tolerance: float) -> int:
        """Try the Taylor models in turn. Returns the source used, or EXACT if none would do."""
        model, order = self.model, self.fine.order
        U = self.reach * distance(model.point, row(self.fine.centres, 0))
        self.near = 0.45 * order / self.reach
        if self.tier <= COARSE and U < 0.8 and self.coarse.order < order:
            self.coarse.measure(model, 0)
            if model.error <= tolerance:
                return COARSE
        central = U < (0.7 if self.adaptive else 0.9) * order
        if central and self.tier <= FINE and self.read(self.fine, 0, tolerance):
            return FINE
        if self.adaptive:
            atlas = self.atlas
            slot = atlas.find(model.point)
            gap = distance(model.point, row(atlas.models.centres, slot)) if slot >= 0 else math.inf
            self.near = min(self.near, 0.7 * min(gap, U / self.reach))
            if self.reach * gap < min(0.7 * U, 0.9 * order):  # or it is not worth keeping up
                atlas.used[slot] = self.rows
                if self.tier <= NEAREST and self.read(atlas.models, slot, tolerance):
                    return NEAREST
        return EXACT

    @method
    def read(self, taylor: Taylor, slot: int, tolerance: float) -> bool:
        """Fill in `model` from a Taylor model. Returns False if that is too dear to update, or too inaccurate."""
        if self.adaptive and not taylor.afford(slot // taylor.members):
            self.near = 0.0
            return False
        taylor.measure(self.model, slot)
        return self.model.error <= max(tolerance, 0.5 * abs(self.model.value - self.level_low))
