"""A likelihood set: the solvers that it needs, and its level in terms of what they find."""

import math

from fastcs._loss.history import LikelihoodStream
from fastcs._math.tolerances import ROUNDING
from fastcs._numba import State, Vector, method
from fastcs._sets.recession import Cone
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.solver import Solver, confined, prove_level
from fastcs.components.threshold import contradicts, level, widened


class LevelSet(State):
    stream: LikelihoodStream
    likelihood: Likelihood
    solver: Solver
    ridged: bool  # whether the rule's level rests on a ridge fit, and so whether there are the next two
    penalised: Likelihood
    ridge: Solver
    cone: Cone  # without a ball
    contradicted: bool

    def __init__(self, stream: LikelihoodStream, modelled: bool, adaptive: bool = False) -> None:
        self.stream, self.likelihood = stream, Likelihood(stream, stream.ball, stream.ball, modelled, adaptive)
        self.solver, self.ridged = Solver(self.likelihood), stream.threshold.ridge > 0
        if self.ridged:
            self.penalised = Likelihood(stream, math.inf, min(stream.ball, stream.threshold.ridge**-0.5), modelled)
            self.ridge = Solver(self.penalised)
        if stream.ball == math.inf:
            self.cone = Cone(self.likelihood.scan)

    @method
    def settle(self, confidence: float) -> None:
        """Bring the threshold up to date, and give the losses its penalties."""
        threshold = self.stream.threshold
        threshold.settle(self.stream.n, confidence)
        if threshold.penalty > 0:
            self.likelihood.penalty = threshold.penalty
        if self.ridged:
            self.penalised.penalty = threshold.ridge

    @method
    def bracket(self, scale: float) -> None:
        """Give the solver a bracket on the level, from the floors as they stand. `scale` multiplies the radius."""
        floor, threshold = self.solver.floor, self.stream.threshold
        ridge = self.ridge.floor if self.ridged else floor
        margin = widened(threshold, scale) + 20 * ROUNDING * floor.high  # so that rounding cannot hide the radius
        low = level(threshold, scale, floor.low, floor.high, ridge.low, margin)
        prove_level(self.solver, low, level(threshold, scale, floor.high, floor.low, ridge.high, margin))
        self.contradicted = contradicts(threshold, floor.low, ridge.high)

    @method
    def unbounded(self, x: Vector) -> bool:
        """For a direction that the rows span, in the solver's coordinates. See `Cone.unbounded`."""
        return not confined(self.solver) and self.cone.unbounded(x)
