"""OFULog, whose set bounds the gradient of Z."""

import math

from fastcs._loss.history import BLOCK
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan, poll_block
from fastcs._math.linalg import (
    add_outer,
    add_products,
    combine,
    copy,
    dot,
    fill,
    from_white,
    gather,
    in_ball,
    inverse_forms,
    invert,
    poll_arms,
    project,
    to_white,
)
from fastcs._math.tolerances import FINEST, TOLERANCE
from fastcs._numba import Matrix, Schema, State, Tensor, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, load, row, sqrt, store, zeros
from fastcs._solvers.newton import NewtonStep
from fastcs._solvers.problem import Problem, confine
from fastcs.components.agent import Agent, best, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies._parts.fits import Mode
from fastcs.policies.base import Policy
from fastcs.policies.ofulog.radius import gamma, ridge


class OFULog(Policy):
    """OFULog (Abeille, Faury and Calauzenes): optimism over the parameters where the ridged loss has a small gradient.

    Assumes |x| <= 1. The set is not convex, and each arm's value is only a local maximum, so it is not proven.
    **Every round makes passes over all the rows, so the cost is quadratic in the rounds.**

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance that the set ever excludes the true parameter.
    radius_scale : float
        Multiplies the bound on the gradient's squared norm in the inverse Hessian.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.OFULog(dim=2, norm_bound=3)
    >>> policy.select([[0.5, 0], [0, 1]])  # at first, the longest arm
    1
    """

    proven = False

    def __init__(self, *, dim: int, norm_bound: float, delta: float = 0.05, radius_scale: float = 1.0) -> None:
        settings = common(Logistic(), dim, norm_bound, delta)
        settings["radius_scale"] = multiplier(radius_scale)
        super().__init__(Logistic(), _Agent(**settings), settings)


class _Decrement(State):
    """The function g^T H^-1 g / 2, for the gradient g and Hessian H of Z. `inner` is where each climb starts."""

    scan: Scan
    model: Quadratic
    step: NewtonStep
    inner: Vector
    ridge: float
    level: float
    root: Tensor
    u: Vector  # H^-1 g
    along_u: Vector  # one block's x.u
    scaled: Matrix
    sums: Matrix  # rows of T = sum psi''' x.u x x^T, then of Q = sum psi'''' (x.u)^2 x x^T
    start: Vector
    course: Vector
    ray: Vector
    spare: Vector
    work: int

    def __init__(self, scan: Scan, dim: int, ball: float) -> None:
        self.model, self.step = Quadratic(dim), NewtonStep(Problem(dim, ball))
        self.scan, self.root, self.along_u = scan, zeros(2, dim, dim), zeros(BLOCK)
        self.scaled, self.sums = zeros(2 * dim, BLOCK), zeros(2 * dim, dim)
        self.inner, self.u, self.start, self.course, self.ray, self.spare = zeros(6, dim)

    @method
    def measure(self) -> None:
        """The value alone, leaving g and H in the model."""
        model = self.model
        self.scan.measure(model, 0, self.scan.coordinates.history.size)
        combine(model.gradient, 1.0, model.gradient, self.ridge, model.point)
        for i in range(len(model.hessian)):
            model.hessian[i, i] += self.ridge
        invert(self.root, model.hessian, 0.0, self.step.ones)
        to_white(self.spare, self.root, model.gradient)
        from_white(self.u, self.root, self.spare)
        model.value = dot(self.spare, self.spare) / 2

    @method
    def evaluate(self) -> None:
        """The gradient is g - T u / 2, and the Hessian H - T + T H^-1 T - Q / 2: without Q, if that is not convex."""
        self.measure()
        model, scan, sums, history = self.model, self.scan, self.sums, self.scan.coordinates.history
        H, dim = model.hessian, history.dim
        for i in range(2 * dim):
            fill(row(sums, i), 0.0)
        for block in range((history.size + BLOCK - 1) // BLOCK):
            poll_block(scan, sums.size)
            X = row(history.blocks, block)
            scan.block(model.point, block, BLOCK)
            scan.higher(block)
            project(self.along_u, X, self.u, 0, dim, BLOCK)
            for s in range(0, BLOCK, WIDTH):
                t = load(self.along_u, s)
                for j in range(dim):
                    store(self.scaled, j, s, load(scan.terms, 3, s) * t * load(X, j, s))
                    store(self.scaled, dim + j, s, load(scan.terms, 4, s) * t * t * load(X, j, s))
            add_products(sums, self.scaled, 2 * dim, X, dim, BLOCK, False)
        for i in range(dim):
            for j in range(dim, sums.shape[1]):
                sums[i, j] = sums[dim + i, j] = 0.0
            model.gradient[i] -= dot(row(sums, i), self.u) / 2
        for i in range(dim):
            self.work = poll(self.work + 4 * H.size)
            for j in range(dim):
                self.spare[j] = 0.0
                for k in range(i + 1):
                    self.spare[j] += self.root[0, i, k] * sums[k, j]
            add_outer(H, 1.0, self.spare)
            combine(row(H, i), 1.0, row(H, i), -1.0, row(sums, i))
            combine(row(H, i), 1.0, row(H, i), -0.5, row(sums, dim + i))
        if not invert(self.root, H, -0.1 * self.ridge, self.step.ones):
            for i in range(dim):
                combine(row(H, i), 1.0, row(H, i), 0.5, row(sums, dim + i))

    @method
    def retract(self) -> None:
        """Evaluate the model's point. If it is outside the set, draw it towards `inner` as far as the boundary."""
        model, near, far, t = self.model, 0.0, 1.0, 1.0
        combine(self.ray, 1.0, model.point, -1.0, self.inner)
        for _ in range(100):
            self.evaluate()
            miss = 1 - math.sqrt(self.level / model.value)
            if abs(miss) < FINEST or (t == 1 and miss < 0):
                return
            near, far = (near, t) if miss > 0 else (t, far)
            t -= 2 * miss * model.value / dot(model.gradient, self.ray)
            t = t if near < t < far else (near + far) / 2
            combine(model.point, 1.0, self.inner, t, self.ray)

    @method
    def climb(self, x: Vector, rival: float) -> float:
        """A local maximum of x.theta over the set, from the model's point, which ends there.

        It gives up once several times the gain that the model predicts would not reach `rival`.
        """
        model = self.model
        self.step.multiplier = 0.0
        self.retract()
        for iteration in range(200):
            value = dot(x, model.point)
            self.step.propose(model, x, self.level, 0.0)
            confine(self.step.problem, self.step.trial)
            copy(self.start, model.point)
            combine(self.course, 1.0, self.step.trial, -1.0, self.start)
            gain, t = dot(x, self.course), 1.0
            if iteration and value + 4 * abs(gain) < rival:
                return value
            while t * gain > TOLERANCE / 100:
                combine(model.point, 1.0, self.start, t, self.course)
                self.retract()
                if dot(x, model.point) > value + 0.1 * t * gain:
                    break
                t /= 2
            else:
                copy(model.point, self.start)
                return value
        return dot(x, model.point)


class _Agent(Agent):
    norm_bound: float
    confidence: float
    radius_scale: float
    mode: Mode
    climber: _Decrement
    arm: Vector

    def __init__(self, *, dim: int, norm_bound: float, delta: float, radius_scale: float) -> None:
        super().__init__(dim, Logistic().outcomes, 1.0)
        self.norm_bound, self.confidence, self.radius_scale = norm_bound, -math.log(delta), radius_scale
        self.mode, self.arm = Mode(Logistic(), dim, norm_bound, True), zeros(dim)
        self.climber = _Decrement(self.mode.scan, dim, norm_bound)

    def schema(self) -> Schema:
        return super().schema() | {"record/": self.mode.record}

    @method
    def observe(self, seen: Observation) -> None:
        self.mode.record.observe(seen)
        self.n += 1

    @method
    def prepare(self) -> None:
        """Start climbs at the minimiser of Z in the ball. If the set misses that, raise the level to clear it."""
        climber, solver = self.climber, self.mode.solver
        climber.ridge = ridge(self.n, self.dim)
        fill(climber.inner, 0.0)
        solver.restart(climber.inner)  # so that the answer depends on the rows alone
        self.unsettled += not self.mode.fit(climber.ridge)
        copy(climber.inner, self.mode.model.point)
        copy(climber.model.point, climber.inner)
        climber.measure()
        climber.level = max(self.radius() / 2, 1.01 * climber.model.value)

    @method
    def select(self) -> int:
        self.prepare()
        climber, scores, arms, x = self.climber, self.scores, self.columns, self.arm
        project(scores, arms, climber.inner, 0, self.dim, self.count)
        for s in range(0, self.count, WIDTH):  # a guess, so that good arms come first and the rest are cut short
            self.work = poll_arms(self.work, self.dim)
            store(scores, s, load(scores, s) + sqrt(2 * climber.level * inverse_forms(climber.root, arms, s)))
        leader, top = 0, -math.inf
        for _ in range(self.count):
            self.work = poll(self.work + self.count)
            i = best(scores, self.count, -1)[0]
            gather(x, arms, self.dim, i)
            scores[i], value = -math.inf, self.norm_bound * math.sqrt(dot(x, x))
            if value > max(top, 0.0):
                copy(climber.model.point, climber.inner)
                value = climber.climb(x, top)
            if value > top + TOLERANCE / 10:
                leader, top = i, value
        return first_copy(arms, self.dim, leader)

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        """Alternate between an arm and its best parameter, from the estimate's direction and from each axis."""
        self.prepare()
        climber, x, point, top = self.climber, self.arm, self.climber.model.point, -math.inf
        for start in range(dot(climber.inner, climber.inner) < 1e-200, 2 * self.dim + 1):
            copy(x, climber.inner)
            if start:
                fill(x, 0.0)
                x[(start - 1) // 2] = 1.0 if start % 2 else -1.0
            copy(point, climber.inner)
            norm = 0.0
            for _ in range(1000):
                combine(x, 1 / math.sqrt(dot(x, x)), x, 0.0, x)
                climber.climb(x, -math.inf)
                norm, last = math.sqrt(dot(point, point)), norm
                if not norm > last + TOLERANCE / 100:
                    break
                copy(x, point)
            if norm > top + TOLERANCE / 10:
                top = norm
                combine(out, 1 / math.sqrt(dot(x, x)), x, 0.0, x)
            if top + TOLERANCE / 10 >= self.norm_bound:
                break

    @method
    def covers(self) -> bool:
        climber = self.climber
        climber.ridge = ridge(self.n, self.dim)
        copy(climber.model.point, self.truth)
        climber.measure()
        return in_ball(self.truth, self.norm_bound) and 2 * climber.model.value <= self.radius()

    @method
    def radius(self) -> float:
        return self.radius_scale * gamma(self.n, self.dim, self.norm_bound, self.confidence) ** 2
