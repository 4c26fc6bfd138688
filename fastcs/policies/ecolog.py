"""ada-OFU-ECOLog: optimism around an online proximal estimate, for logistic arms."""

import math

import numpy as np

from fastcs import _checks
from fastcs._math.elementary import exp, log1p
from fastcs._math.farthest import Farthest
from fastcs._math.linalg import (
    add_outer,
    apply,
    combine,
    copy,
    dot,
    form,
    from_white,
    inverse_forms,
    inverse_trace,
    invert,
    poll_arms,
    project,
    to_white,
)
from fastcs._math.tolerances import CANCELLATION, FIT_GAP, TOLERANCE
from fastcs._numba import Matrix, Schema, Tensor, Vector, inline, kernel, method
from fastcs._numba.lanes import WIDTH, iota, largest, load, maximum, row, splat, sqrt, store, where, zeros
from fastcs._solvers.newton import safeguarded
from fastcs._solvers.solver import Solver
from fastcs.components.agent import Agent, best
from fastcs.components.lipschitz import radius as likelihood_radius
from fastcs.components.observation import Observation
from fastcs.families import Logistic
from fastcs.families.logistic import logistic_log_lipschitz
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies._parts.fits import Mode, grown
from fastcs.policies._parts.proximal import Proximal, take_step
from fastcs.policies.base import Policy

_ZERO, _ONE, _BAR, _SEEN = range(4)  # the steps for the label 0, the label 1, both at once, and the outcome itself


class AdaOFUECOLog(Policy):
    """ada-OFU-ECOLog (Faury, Abeille, Jun and Calauzenes). Assumes |x| <= 1.

    Its radius follows the authors' code and is not proven.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    delta : float
        The chance of failure for which the radius is computed.
    ridge : float, optional
        The matrix W starts as this times the identity. The default, (1 + norm_bound) / log 2, makes every step pass
        the algorithm's test. Below it, rounds that fail the test go to shrink the set in which it steps, and it can
        spend thousands of rounds on one arm.
    radius_scale : float
        Multiplies the set's squared width.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.AdaOFUECOLog(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    proven = False

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float = 0.05, ridge: float | None = None, radius_scale: float = 1.0
    ) -> None:
        settings = common(Logistic(), dim, norm_bound, delta)
        ridge = (1 + settings["norm_bound"]) / math.log(2) if ridge is None else ridge
        settings |= dict(ridge=_checks.number("ridge", ridge, 1e-6, 1e60), radius_scale=multiplier(radius_scale))
        super().__init__(Logistic(), _Agent(**settings), settings)


class _Agent(Agent):
    """Steps stay in a convex set: the ball, cut by |theta - centre|_shape <= 1 once a round has been set aside."""

    norm_bound: float
    confidence: float
    ridge: float
    radius_scale: float
    theta: Vector
    W: Matrix
    excess: float  # E, the sum of l(theta_bar) - l(theta_new)
    side: Mode  # the rounds set aside
    fitted: int  # how many there were when the convex set last changed
    centre: Vector
    shape: Matrix
    diameter: float
    root: Tensor  # inverts W, if `inverted`
    inverted: bool
    step: Proximal
    solver: Solver
    farthest: Farthest
    points: Matrix  # one for each step
    logits: Vector
    values: Vector
    along: Vector
    spare: Vector

    def __init__(self, *, dim: int, norm_bound: float, delta: float, ridge: float, radius_scale: float) -> None:
        super().__init__(dim, Logistic().outcomes, 1.0)
        self.norm_bound, self.confidence, self.diameter = norm_bound, -math.log(delta), 2 * norm_bound
        self.ridge, self.radius_scale = ridge, radius_scale
        self.side, self.step = Mode(Logistic(), dim, norm_bound, True), Proximal(dim, norm_bound)
        (self.W, self.shape), self.root, self.points = zeros(2, dim, dim), zeros(2, dim, dim), zeros(4, dim)
        self.theta, self.centre, self.along, self.spare = zeros(4, dim)
        self.farthest, (self.logits, self.values) = Farthest(dim), zeros(2, WIDTH)
        self.solver = Solver(self.step)
        np.fill_diagonal(self.W, ridge)

    def schema(self) -> Schema:
        d, scalars = self.dim, self.scalars(excess="excess", last_refit="fitted", diameter="diameter")
        arrays = {"theta": self.theta[:d], "W": self.W[:, :d], "centre": self.centre[:d], "shape": self.shape[:, :d]}
        return super().schema() | scalars | arrays | {"set_aside/": self.side.record}

    @method
    def observe(self, seen: Observation) -> None:
        x, y = seen.x, seen.y
        _catch_up(self)
        self.propose(x, y)
        z = load(self.logits, 0)
        odds = exp(-abs(z))
        store(self.values, 0, odds / ((1.0 + odds) * (1.0 + odds)))
        if self.values[_BAR] <= 2 * min(self.values[_ZERO], self.values[_ONE]):
            copy(self.theta, row(self.points, _SEEN))
            add_outer(self.W, self.values[_SEEN], x)
            store(self.values, 0, maximum(z, 0.0) + log1p(odds) - y * z)
            self.excess += self.values[_BAR] - self.values[_SEEN]
            self.inverted, self.n = False, self.n + 1
        else:
            self.side.record.observe(seen)
            self.n += 1
            _catch_up(self)

    @method
    def propose(self, x: Vector, y: float) -> None:
        """Fill in `points` and `logits`. Unless it leaves the convex set, a step is along W^-1 x."""
        _invert(self)
        to_white(self.spare, self.root, x)
        from_white(self.along, self.root, self.spare)
        rate, start = 1 + self.diameter / 2, dot(self.theta, x)
        reach, lane = rate * dot(self.spare, self.spare), iota()
        times = where(abs(lane - _BAR) < 0.5, 2.0, 1.0)
        label = where(lane < _ONE, 0.0, where(lane < _SEEN, 1.0, y))
        # Newton's method on z = start + reach (label - times mu(z)): a contraction if the reach is small, and
        # otherwise monotone from the point of inflection.
        z = pull = splat(start if reach < 1 else 0.0)
        for _ in range(300):
            mean = 1.0 / (1.0 + exp(-z))
            pull, slope = label - times * mean, times * mean * (1.0 - mean)
            move = (start + reach * pull - z) / (1.0 + reach * slope)
            z, pull = z + move, pull - slope * move
            if not largest(abs(move)) > TOLERANCE:
                break
        store(self.logits, 0, z)
        store(self.values, 0, rate * pull)
        for k in range(4):
            point = row(self.points, k)
            if k == _SEEN and (y == 0 or y == 1):
                copy(point, row(self.points, int(y)))
                self.logits[k] = self.logits[int(y)]
                continue
            combine(point, 1.0, self.theta, self.values[k], self.along)
            if not (dot(point, point) <= self.norm_bound**2 and (not self.fitted or _gauge(self, point) <= 1)):
                self.constrain(x, 2.0 if k == _BAR else 1.0, y if k == _SEEN else min(k, 1))
                copy(point, self.solver.inner)
                self.logits[k] = dot(point, x)

    @method
    def constrain(self, x: Vector, times: float, label: float) -> None:
        """Take a step within the convex set, by the secant method on the multiplier of its ellipsoid."""
        self.step.times, self.step.label = times, label
        copy(self.step.x, x)
        copy(self.step.origin, self.theta)
        nu = low = 0.0
        high, last, before = math.inf, 0.0, 0.0
        for iteration in range(200):
            miss = 1 - 1 / _penalised(self, nu)  # nearly linear in nu
            low, high = (nu, high) if miss > 0 else (low, nu)
            if abs(miss) < FIT_GAP or high <= low * (1 + CANCELLATION):
                return
            nu, last, before = nu - miss * (nu - last) / (miss - before) if iteration else 1.0, nu, miss
            nu = safeguarded(nu, low, high)
        self.unsettled += 1

    @method
    def shrink(self) -> None:
        """Make the ellipsoid from the rounds set aside. It holds their OFUGLB set."""
        side, S, n = self.side, self.norm_bound, self.side.record.n
        self.unsettled += not side.fit(1 / S**2)
        square = 2 * likelihood_radius(self.dim, S, logistic_log_lipschitz(n, S), self.confidence) + 1
        copy(self.centre, side.model.point)
        for i in range(self.dim):
            line = row(side.model.hessian, i)
            combine(row(self.shape, i), 1 / ((1 + S) * square), line, 0.0, line)
            self.shape[i, i] += 1 / (S * S * square)
        self.inverted = False
        invert(self.root, self.shape, 0.0, self.step.metric)
        self.diameter, self.fitted = 2 * min(S, math.sqrt(inverse_trace(self.root))), n

    @method
    def select(self) -> int:
        _invert(self)
        scores, width = self.scores, math.sqrt(self.radius())
        project(scores, self.columns, self.theta, 0, self.dim, self.count)
        work = 0
        for s in range(0, self.count, WIDTH):
            work = poll_arms(work, self.dim)
            store(scores, s, load(scores, s) + width * sqrt(inverse_forms(self.root, self.columns, s)))
        return best(scores, self.count, -1)[0]

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        _invert(self)
        for i in range(self.dim):
            copy(row(self.farthest.factor, i), row(self.root, 0, i))
        self.farthest.arm(out, self.theta, math.sqrt(self.radius()))

    @method
    def covers(self) -> bool:
        combine(self.spare, 1.0, self.truth, -1.0, self.theta)
        return form(self.W, self.spare) <= self.radius()

    @method
    def radius(self) -> float:
        S, lam = self.norm_bound, self.ridge
        u = math.log(4 + (self.n + 1) / lam) + 2 * self.confidence
        noise = (1 + S) ** 2 * (lam / 2 + u) / math.sqrt(lam)
        return self.radius_scale * (2 * lam * S * S + noise + 2 * (1 + S) * max(self.excess, 0.0))


@inline
def _catch_up(agent: _Agent) -> None:
    """Shrink the convex set if that is due, as it still is after an attempt that raised."""
    if agent.side.record.n and grown(agent.side.record.n, agent.fitted):
        agent.shrink()


@inline
def _invert(agent: _Agent) -> None:
    if not agent.inverted:
        invert(agent.root, agent.W, 0.0, agent.step.metric)
        agent.inverted = True


@inline
def _gauge(agent: _Agent, point: Vector) -> float:
    """|point - centre|^2 in the norm of `shape`."""
    combine(agent.spare, 1.0, point, -1.0, agent.centre)
    return form(agent.shape, agent.spare)


@kernel
def _penalised(agent: _Agent, nu: float) -> float:
    """Take the step within the ball, with nu/2 times the gauge added to its objective. Returns the gauge's root."""
    step = agent.step
    for i in range(agent.dim):
        combine(row(step.matrix, i), 2 / (2 + agent.diameter), row(agent.W, i), nu, row(agent.shape, i))
    combine(agent.spare, nu, agent.theta, -nu, agent.centre)
    apply(step.linear, agent.shape, agent.spare)
    agent.unsettled += not take_step(agent.solver, step)
    return math.sqrt(abs(_gauge(agent, agent.solver.inner)))
