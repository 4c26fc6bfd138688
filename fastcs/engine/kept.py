"""Recent solves, kept for arms that come again: each is a starting point, and a bound that costs dim^2 to read."""

import math

import numpy as np

from fastcs._numba import Matrix, State, Tensor, Vector, method
from fastcs._numba.lanes import WIDTH, load, row, store, zeros
from fastcs.engine.curvature import descent
from fastcs.engine.linalg import apply, combine, copy, dot, fill, nearest
from fastcs.engine.newton import ball_descent, confine, plain_vagueness
from fastcs.engine.scan import project
from fastcs.engine.solver import Solver

_SLOTS, _MEMORY = 384, 2**26
_SAME = 0.995  # the cosine above which a new solve replaces a kept one


class Kept(State):
    """A solve's certificate stays valid as rows arrive, if its value and slope take them in: curvature only grows."""

    solver: Solver
    filled: int
    next: int
    cosine: float  # of the last match
    directions: Matrix  # one solve a column
    points: Matrix
    slopes: Matrix
    bottoms: Vector
    inverses: Tensor  # C^T of `linalg.invert`; one solve a row from here on
    details: Matrix  # multiplier, slope error, shrink, leverage, plain slope error
    z: Matrix
    terms: Matrix
    outcomes: Vector
    ones: Vector
    slope: Vector
    along: Vector
    white: Vector

    def __init__(self, solver: Solver) -> None:
        dim = solver.record.dim
        slots = max(1, min(_SLOTS, _MEMORY // (8 * dim * dim)))
        self.solver, self.inverses = solver, zeros(slots, dim, dim)
        self.directions, self.points, self.slopes = zeros(3, dim, slots)
        self.bottoms, self.outcomes, self.ones = zeros(3, slots)
        self.details, self.z, self.terms = np.zeros((slots, 5)), zeros(1, slots), zeros(3, slots)
        self.slope, self.along, self.white = zeros(3, dim)
        self.ones += 1

    @method
    def add(self, x: Vector, y: float) -> None:
        """Take in a row."""
        dim = len(self.points)
        project(row(self.z, 0), self.points, x, 0, dim, self.filled)
        fill(self.outcomes, y)
        self.solver.record.link.terms(self.z, self.outcomes, self.ones, self.filled, self.terms)
        for s in range(0, self.filled, WIDTH):
            bottom = load(self.bottoms, s) + load(self.terms, 0, s)
            store(self.bottoms, s, bottom - 2e-16 * abs(bottom))
            for j in range(dim):
                store(self.slopes, j, s, load(self.slopes, j, s) + x[j] * load(self.terms, 1, s))

    @method
    def nearest(self, x: Vector) -> int:
        """The solve whose direction is most like x, or -1 if there are none. Sets `cosine`."""
        combine(self.along, 1 / math.sqrt(dot(x, x)), x, 0.0, x)
        slot, square = nearest(self.directions, self.filled, self.along)
        self.cosine = 1 - square / 2
        return slot

    @method
    def keep(self, x: Vector) -> None:
        """Keep the solver's last iteration, which was for direction x and gave a certificate."""
        solver, slot = self.solver, self.nearest(x)
        if not self.cosine > _SAME:
            slot = self.next % len(self.inverses)
            self.next, self.filled = slot + 1, max(self.filled, slot + 1)
        scale = 1 / math.sqrt(dot(x, x))
        for j in range(len(self.points)):
            self.directions[j, slot], self.points[j, slot] = scale * x[j], solver.model.point[j]
            self.slopes[j, slot] = solver.slope[j]
            copy(row(self.inverses, slot, j), row(solver.inverse, 1, j))
        details = row(self.details, slot)
        self.bottoms[slot], details[0], details[1] = solver.bottom, solver.multiplier, solver.vagueness
        details[2], details[3], details[4] = solver.shrink, solver.leverage, plain_vagueness(solver)

    @method
    def bound(self, x: Vector, slot: int) -> float:
        """An upper bound on max x.theta, by the argument of `Newton.certify`."""
        W, details, centre = row(self.inverses, slot), row(self.details, slot), 0.0
        for j in range(len(W)):
            self.slope[j] = self.slopes[j, slot]
            centre += x[j] * self.points[j, slot]
        apply(self.along, W, x)
        apply(self.white, W, self.slope)
        room = self.solver.level_high - self.bottoms[slot]
        tau = math.sqrt((dot(self.white, self.white) + 2 * room) / dot(self.along, self.along))
        if not 0 < tau < math.inf:
            return math.inf
        combine(self.white, tau, self.along, -1.0, self.white)
        a = math.sqrt(dot(self.white, self.white)) + details[1]
        gain = descent(a * details[2], details[3], self.solver.far)
        if a * details[3] > 1 and self.solver.ball < math.inf:
            combine(self.slope, tau, x, -1.0, self.slope)
            gain = min(gain, ball_descent(self.solver, self.slope, details[0], details[4]))
        return centre + (room + gain) / tau

    @method
    def start(self, out: Vector, slot: int) -> None:
        """After `bound`: the kept point, moved by as much of its Newton step as can be trusted."""
        W, square = row(self.inverses, slot), 0.0
        for j in range(len(W)):
            out[j] = dot(row(W, j), self.white)
            square += out[j] * out[j]
        share = min(1.0, 2 / (self.solver.reach * math.sqrt(square)))
        for j in range(len(W)):
            out[j] = self.points[j, slot] + (share * out[j] if square < math.inf else 0.0)
        confine(self.solver, out)
