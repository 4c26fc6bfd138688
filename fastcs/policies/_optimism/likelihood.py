"""Optimism over a logistic or Poisson set: bracket every arm's value, and refine until one arm clears the rest."""

import math

from fastcs._math.linalg import dot, gather
from fastcs._numba import Matrix, Vector, method
from fastcs._numba.lanes import zeros
from fastcs._solvers.prover import confined
from fastcs.components.agent import best, first_copy
from fastcs.policies._optimism.agents import steer
from fastcs.policies._optimism.elimination import Contest
from fastcs.policies._optimism.refits import radius
from fastcs.policies._optimism.sphere import ACCURACY, Ascent


class Optimist(Contest):
    """Plays an arm whose optimistic value is within `tol` of the best, or if not `exact`, by the outer ellipsoid."""

    converted: Matrix

    def make_room(self) -> None:
        super().make_room()
        self.converted = zeros(self.dim, len(self.scores))

    @method
    def select(self) -> int:
        self.catch_up()
        solver, screen, coordinates, count, high = (
            self.solver,
            self.screen,
            self.solver.coordinates,
            self.count,
            self.scores,
        )
        endless = -1 if coordinates.complete and confined(solver) else self.unbounded()
        if endless >= 0:
            return endless
        arms = self.converted if coordinates.whitened else self.columns
        if coordinates.whitened:
            coordinates.transform(arms, self.columns, 0, count)
        if not self.exact and screen.radius == math.inf:  # every index is infinite: play the least known arm
            screen.radius = 1e100
        screen.upper(high, arms, count, self.exact)
        leader = best(high, count, -1)[0]
        if not self.exact:
            return leader
        gather(self.arm, arms, self.dim, leader)
        low, threat = dot(self.arm, solver.inner), best(high, count, leader)[1]
        if low < threat or solver.floor_high > solver.level_low:  # else the inner point is in the set, and decides
            low = screen.lower(self.arm)
        decided = low + self.slack >= threat
        self.refined, self.torn = False, True
        choice = leader if decided else first_copy(arms, self.dim, self.resolve(arms, leader, low))
        self.torn = False
        self.pressure += 0.02 * (self.refined - self.pressure)
        if self.pressure < 0.5:
            self.kept.clear()
        return choice

    @method
    def unbounded(self) -> int:
        """The first arm that no row spans, or else the first that separated data leave unbounded, or -1."""
        for separated in range(2):
            for i in range(self.count):
                gather(self.other, self.columns, self.dim, i)
                if not self.solver.coordinates.direction(self.arm, self.other):
                    return i
                if separated and self.exact and self.set.unbounded(self.arm):
                    return i
            if confined(self.solver):
                break
        return -1

    def make_sphere(self) -> None:
        self.sphere, self.has_sphere = Ascent(self.set, self.screen), True

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.catch_up()
        self.torn = True
        if self.exact:
            self.tighten(0.1 * ACCURACY * radius(self.solver))
        steer(self, out, self.exact)
        self.torn = False
