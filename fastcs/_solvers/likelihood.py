"""The loss of the stored rows, as the solver reads it: from the cheapest source that is accurate enough."""

import math

import numpy as np

from fastcs._loss.coordinates import PLAIN_LOGITS, Coordinates, WhitenedCoordinates
from fastcs._loss.history import BLOCK, LikelihoodStream
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._loss.taylor import Taylor
from fastcs._loss.taylor_cache import TaylorCache
from fastcs._math.linalg import add_weighted, distance, dot, trace, weighted
from fastcs._math.tolerances import EPSILON, LARGEST_ENTRY, ROUNDING, TRUSTED_RANGE
from fastcs._numba import Indices, Vector, inline, method
from fastcs._numba.lanes import row
from fastcs._solvers.problem import COARSE, EXACT, FINE, NEAREST, SLOPE, Problem

_SIXTH_ORDER_DIM, _FOURTH_ORDER_DIM = 12, 32  # beyond these, the moments cost more than they save
_FEWEST_ROWS = 4 * BLOCK
_DEAR_HESSIAN = 16  # from this many parameters, several passes without the Hessian cost less than one with it


class Likelihood(Problem):
    """The loss is the stream's, plus penalty |theta|^2 / 2. Points are in its `coordinates`.

    `scale` is the size of a plausible parameter, or inf. Unless it is `adaptive`, answers depend only on the rows and
    on where the central models stand. If it is, it adds models where it has to scan, and brings a model up to date only
    once scans have cost as much as that would.
    """

    stream: LikelihoodStream
    coordinates: Coordinates
    scan: Scan
    penalty: float
    rows: int  # how many stored rows the loss covers
    version: int  # that of the coordinates, when last seen
    modelled: bool  # whether `coarse` and `fine` exist,
    centred: bool  # and have a centre
    adaptive: bool
    coarse: Taylor
    fine: Taylor
    cache: TaylorCache  # if it is adaptive
    near: float  # a model would have to be this near to improve on those last tried; 0 if one was too dear
    evaluations: Indices  # how many came from each source
    scanned: int  # rows, in all

    def __init__(
        self, stream: LikelihoodStream, ball: float, scale: float, modelled: bool, adaptive: bool = False
    ) -> None:
        dim, logits = stream.dim, stream.link.logits
        super().__init__(dim * logits, ball)
        plain = scale * stream.norm_limit < PLAIN_LOGITS / 2
        self.coordinates = (
            Coordinates(stream.history, logits) if plain else WhitenedCoordinates(stream.history, logits, scale)
        )
        self.stream, self.scan, self.metric = stream, Scan(self.coordinates, stream.link), self.coordinates.metric
        self.penalty = 1.0 if scale == math.inf else 0.0  # on the idle coordinates alone, which the metric then marks
        self.version, self.evaluations = -1, np.zeros(EXACT + 1, np.int64)
        expandable = stream.link.has_higher and stream.link.spread >= 1  # or `reach` would understate a Taylor step
        self.modelled = modelled and expandable and logits == 1 and dim <= _FOURTH_ORDER_DIM
        self.adaptive, self.keeps = adaptive and self.modelled, self.size >= _DEAR_HESSIAN
        if self.modelled:
            self.fine = Taylor(self.scan, 6 if dim <= _SIXTH_ORDER_DIM else 4)
            self.coarse = Taylor(self.scan, 4) if dim <= _SIXTH_ORDER_DIM else self.fine
        if self.adaptive:
            self.cache = TaylorCache(self.fine)

    @method
    def update(self) -> bool:
        coordinates, history, spread = self.coordinates, self.stream.history, self.stream.link.spread
        coordinates.update()
        self.rows, self.reach = history.size, max(spread * coordinates.radius, 1 / LARGEST_ENTRY)
        if self.ball < math.inf:
            self.far = 2 * self.ball * spread * history.longest
        if self.version == coordinates.version:
            return True
        self.version, self.centred = coordinates.version, False
        if self.adaptive:
            self.cache.clear()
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
        """Whether there is a ball, and it is round in these coordinates."""
        return self.ball < math.inf and not self.coordinates.whitened

    @method
    def ready(self) -> bool:
        """Whether the Taylor models may be used."""
        return self.centred and self.rows >= _FEWEST_ROWS and not self.stream.history.merging

    @method
    def central(self, point: Vector) -> bool:
        """Whether the central model is likely to serve at a point."""
        return self.ready() and self.reach * distance(point, row(self.fine.centres, 0)) < 0.55 * self.fine.order

    @method
    def evaluate(self, model: Quadratic, source: int, level: float, tolerance: float) -> None:
        keeping = self.keeps and model.keep and model.error == 0 and source <= SLOPE
        # A Taylor model is not worth trying if reading its table takes longer than a pass.
        ready = self.ready() and not (keeping and self.rows * (self.stream.dim + 20) < 4 * self.fine.tables.size)
        model.source = self.approximate(model, source, level, tolerance) if ready else EXACT
        if model.source == EXACT:
            self.scanned += self.rows
            if keeping and model.keep:
                model.source = SLOPE
                self.scan.slope(model, self.rows)
            else:
                self.scan.measure(model, 0, self.rows)
        self.evaluations[model.source] += 1
        if self.penalty > 0:
            model.value += self.penalty * weighted(self.metric, model.point, model.point) / 2
            add_weighted(model.gradient, model.gradient, self.penalty, self.metric, model.point)
            if model.source != SLOPE:
                penalise(self, model)
        model.rounding = _allow(self, model)
        useful = model.value < level + 2.5 * tolerance  # not a stray point far outside the set
        if ready and model.source == EXACT and self.adaptive and useful and self.near > 0:
            self.cache.miss(model.point, self.near)

    @method
    def extend(self, model: Quadratic, rows: int) -> None:
        """Bring up to date a model that was made when there were so many rows. They must not have been merging."""
        self.scan.add(model, rows)
        model.rounding = max(_allow(self, model), model.rounding) + 2 * EPSILON * abs(model.value)

    @method
    def approximate(self, model: Quadratic, source: int, level: float, tolerance: float) -> int:
        """Try the Taylor models in turn. Returns the source used, or EXACT if none would do."""
        order = self.fine.order
        U = self.reach * distance(model.point, row(self.fine.centres, 0))
        self.near = 0.45 * order / self.reach
        if source <= COARSE and U < 0.8 and self.coarse.order < order:
            self.coarse.measure(model, 0)
            if model.error <= tolerance:
                return COARSE
        central = U < (0.7 if self.adaptive else 0.9) * order
        if central and source <= FINE and self.read(model, self.fine, 0, level, tolerance):
            return FINE
        if self.adaptive:
            cache = self.cache
            slot = cache.find(model.point)
            gap = distance(model.point, row(cache.models.centres, slot)) if slot >= 0 else math.inf
            self.near = min(self.near, 0.7 * min(gap, U / self.reach))
            if self.reach * gap < min(0.7 * U, 0.9 * order):  # or it is not worth keeping up
                cache.used[slot] = self.rows
                if source <= NEAREST and self.read(model, cache.models, slot, level, tolerance):
                    return NEAREST
        return EXACT

    @method
    def read(self, model: Quadratic, taylor: Taylor, slot: int, level: float, tolerance: float) -> bool:
        """Fill in the model from a Taylor model. Returns False if that is too dear to update, or too inaccurate."""
        if self.adaptive and not taylor.afford(slot // taylor.members):
            self.near = 0.0
            return False
        taylor.measure(model, slot)
        return model.error <= max(tolerance, 0.5 * abs(model.value - level))


@inline
def penalise(likelihood: Likelihood, model: Quadratic) -> None:
    """Add the penalty's curvature to a model of the rows."""
    # Idle coordinates stay at 0 under any curvature; a large one keeps them out of the bounds on leverage.
    weight = likelihood.penalty if likelihood.coordinates.complete else max(trace(model.hessian), 1.0)
    for i in range(len(model.hessian)):
        model.hessian[i, i] += weight * likelihood.metric[i]


@inline
def _allow(likelihood: Likelihood, model: Quadratic) -> float:
    """The allowance for rounding in a model's value. With no ball, this also sets the trusted range from its point."""
    logit = likelihood.reach * math.sqrt(dot(model.point, model.point))
    if likelihood.ball == math.inf:
        likelihood.far = TRUSTED_RANGE * (1 + logit)
    size = logit + likelihood.stream.link.spread * likelihood.stream.history.largest_offset
    return ROUNDING * (abs(model.value) + 0.1 * size * math.sqrt(1 + abs(trace(model.hessian))))
