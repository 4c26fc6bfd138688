"""Estimates that take one projected Newton step a row, and optimism over an ellipsoid about them."""

import math

from fastcs._loss.row import Row
from fastcs._math.farthest import Farthest
from fastcs._math.linalg import add_outer, combine, copy, dot, fill
from fastcs._math.triangular import unwhiten
from fastcs._numba import Matrix, Schema, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import flat, row, zeros
from fastcs._solvers.solver import Solver
from fastcs.components.agent import Agent, best
from fastcs.families import Family
from fastcs.policies._parts.cholesky import solve_transposed
from fastcs.policies._parts.proximal import Proximal, take_step
from fastcs.policies.baselines._design import Design, bounds, squared_distance


class Step(State):
    """From `origin`, with t = x.(theta - origin), to the minimiser within the ball of

    slope t + curvature t^2 / 2 + |theta - origin|^2 / 2,  the last in the norm of V = R^T R.
    """

    end: Vector
    leverage: float  # x^T V^-1 x
    along: Vector  # V^-1 x
    problem: Proximal
    solver: Solver

    def __init__(self, dim: int, ball: float) -> None:
        (self.end, self.along), self.problem = zeros(2, dim), Proximal(dim, ball)
        self.solver = Solver(self.problem)

    @method
    def aim(self, R: Matrix, x: Vector) -> None:
        self.leverage = solve_transposed(self.along, R, x)
        unwhiten(self.along, R, self.along)

    @method
    def take(self, R: Matrix, x: Vector, origin: Vector, slope: float, curvature: float) -> bool:
        """After `aim`, fill in `end`. Returns whether the projection converged."""
        problem, end, work = self.problem, self.end, 0
        combine(end, 1.0, origin, -slope / (1 + curvature * self.leverage), self.along)
        if dot(end, end) <= problem.ball**2:
            return True
        fill(flat(problem.matrix, 0), 0.0)
        for i in range(len(R)):
            work = poll(work + R.size)
            for j in range(len(R)):
                end[j] = R[i, j]
            add_outer(problem.matrix, 1.0, end)
        add_outer(problem.matrix, curvature, x)
        combine(problem.linear, slope, x, 0.0, x)
        copy(problem.origin, origin)
        settled = take_step(self.solver, problem)
        copy(end, self.solver.inner)
        return settled


class OnlineOptimist(Agent):
    """Its set is the points within the root of `radius` of `centre`, in the norm of the design.

    A subclass supplies `observe` and `radius`. It changes nothing before its step, which may be interrupted.
    """

    norm_bound: float
    confidence: float
    radius_scale: float
    centre: Vector
    design: Design
    step: Step
    row: Row
    farthest: Farthest

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float, family: Family, ridge: float, radius_scale: float
    ) -> None:
        super().__init__(dim, family.outcomes, 1.0)
        self.norm_bound, self.confidence, self.radius_scale = norm_bound, -math.log(delta), radius_scale
        self.centre, self.design, self.step = zeros(dim), Design(dim, ridge), Step(dim, norm_bound)
        self.row, self.farthest = Row(family.loss(), dim), Farthest(dim)

    def schema(self) -> Schema:
        return super().schema() | {"centre": self.centre[: self.dim], "design/": self.design}

    @method
    def descend(self, origin: Vector, x: Vector, slope: float, curvature: float) -> None:
        """Move `origin` by a `Step` in the design's norm."""
        self.step.aim(self.design.factor, x)
        self.unsettled += not self.step.take(self.design.factor, x, origin, slope, curvature)
        copy(origin, self.step.end)

    @method
    def select(self) -> int:
        bounds(self.scores, self.design, self.centre, math.sqrt(self.radius()), self.columns, self.count)
        return best(self.scores, self.count, -1)[0]

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        for i in range(self.dim):
            self.work, axis = poll(self.work + self.dim**2), row(self.farthest.factor, i)
            fill(axis, 0.0)
            axis[i] = 1.0
            unwhiten(axis, self.design.factor, axis)
        self.farthest.arm(out, self.centre, math.sqrt(self.radius()))

    @method
    def covers(self) -> bool:
        return squared_distance(self.design, self.truth, self.centre) <= self.radius()
