"""Recent solves, kept for arms that come again: each gives a starting point, a bound, and a cutting plane."""

import math

import numpy as np

from fastcs._math.envelope import Envelope, clear, enter, highest
from fastcs._math.linalg import apply, combine, copy, dot, gather, project, to_white
from fastcs._math.tolerances import EPSILON
from fastcs._numba import Matrix, State, Tensor, Vector, method
from fastcs._numba.lanes import WIDTH, first, load, row, splat, store, zeros
from fastcs._sets.screen import Screen
from fastcs._solvers.certificate import ball_fall, dual_bound, dual_weight, newton_fall, plain_error
from fastcs._solvers.cutting_planes import CuttingPlanes
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.problem import confine
from fastcs._solvers.solver import Solver
from fastcs.components.observation import Observation

_FIRST_SLOTS, _SLOTS, _MEMORY = 32, 512, 2**26
_SAME = 0.995  # the cosine above which a new solve replaces a cached one


class CertificateCache(State):
    """A solve's certificate stays valid as rows arrive, if its value and slope take them in: curvature only grows."""

    likelihood: Likelihood
    solver: Solver
    screen: Screen
    slots: int  # in use. They double when full, unless arms are too unlike for a larger cache to repay its searches
    next: int
    matches: int  # arms that had a solve near enough to `bound` them, since the slots were last full
    cosine: float  # of the last match
    estimate: float  # what the last `bound` would be if the loss were quadratic
    directions: Envelope  # of the solves, as unit vectors in the screen's norm
    planes: CuttingPlanes  # their slopes are the loss's gradients at `points`
    points: Matrix  # one solve a column
    bottoms: Vector
    multipliers: Vector
    inverses: Tensor  # C^T of `linalg.invert`; one solve a row from here on
    details: Matrix  # a certificate's error, shrink, leverage and plain error
    z: Matrix
    terms: Matrix
    outcomes: Vector
    weights: Vector
    slope: Vector
    along: Vector
    white: Vector
    step: Vector

    def __init__(self, screen: Screen) -> None:
        self.screen, self.likelihood, self.solver = screen, screen.likelihood, screen.solver
        dim = self.likelihood.size
        slots = max(1, min(_SLOTS, _MEMORY // (8 * dim * dim)))
        self.slots = min(_FIRST_SLOTS, slots)
        self.inverses, self.points = zeros(slots, dim, dim), zeros(dim, slots)
        self.directions, self.planes = Envelope(dim, slots), CuttingPlanes(dim, slots)
        self.bottoms, self.multipliers, self.outcomes, self.weights = zeros(4, slots)
        self.details, self.z, self.terms = np.zeros((slots, 4)), zeros(1, slots), zeros(3, slots)
        self.slope, self.along, self.white, self.step = zeros(4, dim)

    @method
    def clear(self) -> None:
        clear(self.directions)
        clear(self.planes.envelope)
        self.next = 0

    @method
    def add(self, seen: Observation) -> None:
        """Take in a row."""
        x, dim, planes = seen.x, len(self.points), self.planes.envelope
        project(row(self.z, 0), self.points, x, 0, dim, planes.filled)
        for s in range(0, planes.filled, WIDTH):
            store(self.z, 0, s, load(self.z, 0, s) + seen.offset)
            store(self.outcomes, s, splat(seen.y))
            store(self.weights, s, splat(seen.weight))
        self.likelihood.stream.link.terms(self.z, self.outcomes, self.weights, planes.filled, self.terms)
        for s in range(0, planes.filled, WIDTH):
            loss, slope = load(self.terms, 0, s), load(self.terms, 1, s)
            bottom, z = load(self.bottoms, s) + loss, load(self.z, 0, s) - seen.offset
            height = load(planes.heights, s) + loss - slope * z
            store(self.bottoms, s, bottom - EPSILON * abs(bottom))
            store(planes.heights, s, height - 2 * EPSILON * (abs(height) + abs(bottom)))
            for j in range(dim):
                store(planes.columns, j, s, load(planes.columns, j, s) + x[j] * slope)

    @method
    def nearest(self, x: Vector) -> int:
        """The solve whose direction is most like x, or -1 if there are none. Sets `cosine`."""
        to_white(self.along, self.screen.inverse, x)
        combine(self.along, 1 / math.sqrt(dot(self.along, self.along)), self.along, 0.0, x)
        slot, self.cosine = highest(self.directions, self.along)
        return slot

    @method
    def keep(self, x: Vector) -> None:
        """Keep the solver's last iteration, which was for direction x and gave a certificate."""
        certificate, step, model, slot = self.solver.certificate, self.solver.step, self.solver.model, self.nearest(x)
        if not self.cosine > _SAME:
            if self.next == self.slots:
                self.slots = min(self.slots * (2 if 16 * self.matches > self.slots else 1), len(self.inverses))
                self.matches = 0
            slot = self.next % self.slots
            self.next = slot + 1
        enter(self.directions, slot, self.along, 0.0)
        for j in range(len(self.points)):
            self.points[j, slot] = model.point[j]
            copy(row(self.inverses, slot, j), row(step.inverse, 1, j))
        details, self.bottoms[slot], self.multipliers[slot] = (
            row(self.details, slot),
            certificate.bottom,
            step.multiplier,
        )
        details[0], details[1] = certificate.error, certificate.shrink
        details[2], details[3] = certificate.leverage, plain_error(certificate)
        enter(self.planes.envelope, slot, model.gradient, certificate.tangent() if self.likelihood.round() else 0.0)

    @method
    def bound(self, x: Vector, slot: int) -> float:
        """An upper bound on max x.theta, by a cached certificate. Sets `estimate` and `step`."""
        likelihood, W, details, nu = (
            self.likelihood,
            row(self.inverses, slot),
            row(self.details, slot),
            self.multipliers[slot],
        )
        error, shrink, leverage, centre = details[0], details[1], details[2], 0.0
        self.matches += 1
        gather(self.slope, self.planes.envelope.columns, len(W), slot)
        for j in range(len(W)):
            self.slope[j] += nu * likelihood.metric[j] * self.points[j, slot]
            centre += x[j] * self.points[j, slot]
        apply(self.along, W, x)
        apply(self.white, W, self.slope)
        room = self.solver.level.high - self.bottoms[slot]
        tau = first(dual_weight(dot(self.white, self.white), room, dot(self.along, self.along)))
        if not 0 < tau < math.inf:
            self.estimate = -math.inf
            return math.inf
        combine(self.white, tau, self.along, -1.0, self.white)
        decrement, square, away = math.sqrt(dot(self.white, self.white)), 0.0, 0.0
        for j in range(len(W)):
            self.step[j] = dot(row(W, j), self.white)
            square, away = square + self.step[j] ** 2, away + (self.points[j, slot] - self.screen.model.point[j]) ** 2
        far = self.screen.extent + likelihood.reach * math.sqrt(away)
        far = min(far, likelihood.far) if likelihood.ball < math.inf else far
        fall = newton_fall(decrement, likelihood.reach * math.sqrt(square), error, shrink, leverage, far)
        if (decrement + error) * leverage > 1 and likelihood.ball < math.inf:
            combine(self.slope, tau, x, -1.0, self.slope)
            fall = min(fall, ball_fall(likelihood, self.slope, nu, details[3]))
        self.estimate = first(dual_bound(centre, room, (decrement + error) ** 2 / 2, tau))
        return first(dual_bound(centre, room, fall, tau))

    @method
    def start(self, out: Vector, slot: int) -> None:
        """After `bound`: the cached point, moved by as much of its Newton step as can be trusted."""
        square = dot(self.step, self.step)
        share = min(1.0, 2 / (self.likelihood.reach * math.sqrt(square)))
        for j in range(len(self.points)):
            out[j] = self.points[j, slot] + (share * self.step[j] if square < math.inf else 0.0)
        confine(self.likelihood, out)
