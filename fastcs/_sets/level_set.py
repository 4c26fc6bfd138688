"""A record's confidence set: its level, and the largest x.theta within it."""

import math

from fastcs._loss.history import LikelihoodStream
from fastcs._math.linalg import copy, dot
from fastcs._math.tolerances import ROUNDING
from fastcs._numba import State, Vector, method
from fastcs._numba.lanes import zeros
from fastcs._sets.recession import Cone
from fastcs._solvers.prover import confined, corner
from fastcs._solvers.solver import COARSE, Solver


class LevelSet(State):
    """The solvers that one set needs, and the rule's formula for the level in terms of what they find."""

    record: LikelihoodStream
    solver: Solver
    ridge: Solver  # for a rule whose level rests on a ridge fit
    ridged: bool
    cone: Cone  # without a ball
    own_level: float  # an upper bound on the rule's level, before it is raised to clear the floor
    corner: Vector

    def __init__(self, record: LikelihoodStream, modelled: bool, adaptive: bool = False) -> None:
        self.record, self.solver = record, Solver(record, record.ball, record.ball, modelled, adaptive)
        self.corner, self.ridged = zeros(len(self.solver.inner)), record.threshold.ridge > 0
        if self.ridged:
            self.ridge = Solver(record, math.inf, min(record.ball, record.threshold.ridge**-0.5), modelled)
        if record.ball == math.inf:
            self.cone = Cone(self.solver.scan)

    @method
    def settle(self, confidence: float) -> None:
        """Bring the threshold up to date, and give the solvers its penalties."""
        threshold = self.record.threshold
        threshold.settle(self.record.n, confidence)
        if threshold.penalty > 0:
            self.solver.penalty = threshold.penalty
        if self.ridged:
            self.ridge.penalty = threshold.ridge

    @method
    def bracket(self, scale: float) -> None:
        """Set the solver's bracket on the level, from the threshold and the floors as they stand.

        `scale` multiplies the level's height above the floor.
        """
        solver, threshold = self.solver, self.record.threshold
        low = high = threshold.absolute
        if self.ridged:
            low = max(low, self.ridge.floor_low + threshold.ridged)
            high = max(high, self.ridge.floor_high + threshold.ridged)
        self.own_level, scale = high + threshold.widening * threshold.relative, scale * (1 + threshold.widening)
        if scale != 1:
            ends = solver.floor_low, solver.floor_high
            low = scale * low + (1 - scale) * (ends[0] if scale < 1 else ends[1])
            high = scale * high + (1 - scale) * (ends[1] if scale < 1 else ends[0])
        relative = scale * threshold.relative + 20 * ROUNDING * solver.floor_high  # a radius that rounding cannot hide
        solver.level_low = max(low, solver.floor_low + relative)
        solver.level_high = max(high, solver.floor_high + relative)

    @method
    def unbounded(self, x: Vector) -> bool:
        """For a direction that the rows span, in the coordinates's coordinates. See `Cone.unbounded`."""
        return not confined(self.solver) and self.cone.unbounded(x)

    @method
    def begin(self, x: Vector) -> None:
        """Start a bracket on max x.theta from what the ball and the inner point give."""
        solver = self.solver
        solver.low, solver.high, solver.tier = dot(x, solver.inner), math.inf, COARSE
        copy(solver.best, solver.inner)
        if dot(x, x) == 0:
            solver.high = 0.0
        elif solver.ball < math.inf:
            corner(solver, self.corner, x)
            solver.high = dot(x, self.corner)
