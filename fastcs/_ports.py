"""The compiled side of `fastcs.jit` and of the likelihood kernels: the Python methods' checks, then their calls."""

import math
from dataclasses import dataclass

import numpy as np

from fastcs._diagnostics import least_norm
from fastcs._learner import Updatable
from fastcs._numba import Matrix, Vector, interpret, kernel, method
from fastcs._numba.handle import Port, embeddable
from fastcs._numba.lanes import row, zeros
from fastcs.engine.gaussian import GaussianRegion
from fastcs.engine.interfaces import (
    LARGEST_ENTRY,
    Agent,
    Learner,
    Region,
    Stream,
    Threshold,
    acceptable_row,
)
from fastcs.engine.likelihood import LikelihoodRegion
from fastcs.engine.linalg import dot, fill
from fastcs.families import Family
from fastcs.policies.base import Policy, warn_of_choice
from fastcs.rules.base import Rule
from fastcs.sequence import TOLERANCE, ConfidenceSequence

CONVERGED, SEPARATED, UNBOUNDED, UNSETTLED = range(4)
_CAUSES = (
    "has a NaN or an infinity",
    "is too long: a rule or policy that assumes norms of at most 1 needs rescaled rows, and any needs them below 1e100",
    "has an outcome that the family cannot give",
)


class RowError(ValueError):
    """Its arguments are the array's name and a `_fault`. Compiled code can raise it without formatting any text."""

    def __str__(self) -> str:
        index, cause = divmod(-1 - self.args[1], len(_CAUSES))
        return f"row {index} of {self.args[0]} {_CAUSES[cause]}"


@embeddable
def accepted(name: str, result: int) -> int:
    """The result of a port's method, unless it is a `_fault`."""
    if result < 0:
        raise RowError(name, result)
    return result


@kernel
def _fault(learner: Learner, x: Vector, index: int) -> int:
    """A negative number that tells which row was refused, and why."""
    if len(x) != learner.dim:
        raise ValueError("each row must have dim numbers")
    cause = 2 if acceptable_row(learner, x) else 1
    for j in range(len(x)):
        cause *= math.isfinite(x[j])
    return -1 - (len(_CAUSES) * index + cause)


@kernel
def _batch_fault(learner: Learner, X: Matrix, y: Vector) -> int:
    """The first `_fault` in a batch, or 0."""
    if X.shape[1] != learner.dim or len(y) != len(X):
        raise ValueError("X must have shape (rows, dim), and y one outcome for each row")
    index = learner.first_fault(X, y)
    return 0 if index < 0 else _fault(learner, row(X, index), index)


class _Queries(Port):
    """What can be asked of a sequence. Parameters and directions are flat."""

    size: int  # parameters; 0 where there is no sequence
    stream: Stream
    region: Region  # made on first use, and also known as one of the next two
    likelihood: LikelihoodRegion
    ellipsoid: GaussianRegion
    opened: bool
    gaussian: bool
    point: Vector

    def attach(self, cs: ConfidenceSequence) -> None:
        self.cs, self.size, self.stream, self.point, self.opened = cs, cs._size, cs._stream, zeros(cs._size), False

    def open(self) -> None:
        self.region = region = self.cs._region
        if isinstance(region, LikelihoodRegion):
            self.likelihood = region
        else:
            assert isinstance(region, GaussianRegion)
            self.ellipsoid, self.gaussian = region, True
        self.opened = True

    def shorten(self) -> None:
        theta = self.point[: self.size]
        theta[:] = least_norm(theta.reshape(-1, self.stream.dim), self.region).ravel()

    @method
    def parameters(self) -> int:
        if not self.size:
            raise TypeError("this policy has no confidence sequence to ask")
        return self.size

    @method
    def check_point(self, x: Vector) -> None:
        if len(x) != self.parameters():
            raise ValueError("a direction or parameter must be flat, with dim numbers, or (classes - 1) dim")
        for j in range(len(x)):
            if not abs(x[j]) < LARGEST_ENTRY:
                raise ValueError("a direction or parameter must have finite entries, below 1e100 in size")

    @method
    def fit(self, confidence: float, tol: float) -> None:
        if not self.opened:
            interpret(self, "open")
        self.region.fit(confidence, tol)

    @method
    def copy_estimate(self, confidence: float, out: Vector) -> None:
        self.fit(confidence, 0.0)
        for j in range(self.size):
            self.point[j] = self.region.estimate[j]
        flat = self.ellipsoid.rank < self.size if self.gaussian else self.likelihood.flat
        if flat or not self.stream.n:
            interpret(self, "shorten")
        for j in range(self.size):
            out[j] = self.point[j]

    @method
    def reach(self, confidence: float, x: Vector, out: Vector) -> float:
        """The largest x.theta over the fitted set. `out` attains it, or is the estimate if it is inf."""
        value = self.region.bound(x, 1.0, TOLERANCE)
        for j in range(self.size):
            out[j] = self.region.reached[j]
        if value == math.inf:
            self.copy_estimate(confidence, out)
        return value


class LearnerPort(_Queries):
    """A sequence or a policy."""

    learner: Learner
    agent: Agent
    has_agent: bool
    arm: Vector
    checked: int  # rows at the last call of `warn`

    def __init__(self, owner: Updatable) -> None:
        self.mutex, self.learner, self.arm = owner._lock, owner._learner, zeros(owner.dim)
        if isinstance(owner, Policy):
            self.agent, self.has_agent = owner._agent, True
        cs = getattr(owner, "cs", owner)
        if isinstance(cs, ConfidenceSequence) and cs._lock is owner._lock:
            self.attach(cs)

    def warn(self) -> None:
        self.checked = self.stream.n
        with self.cs._query(None):
            pass  # it warns on the way out

    def warn_of_choice(self) -> None:
        warn_of_choice(self.agent)

    @method
    def dim(self) -> int:
        return self.learner.dim

    @method
    def rows(self) -> int:
        return self.stream.n if self.size else self.learner.n

    @method
    def update(self, x: Vector, y: float) -> int:
        return 0 if self.learner.update(x, y) else _fault(self.learner, x, 0)

    @method
    def extend(self, X: Matrix, y: Vector) -> int:
        return _batch_fault(self.learner, X, y) or self.learner.extend(X, y)

    @method
    def select(self, arms: Matrix) -> int:
        if not self.has_agent:
            raise TypeError("select needs the handle of a policy, not of a confidence sequence")
        if arms.shape[1] != self.agent.dim or not len(arms):
            raise ValueError("arms must have shape (at least 1, dim)")
        choice = self.agent.choose(arms)
        if choice < 0:
            for i in range(len(arms)):
                if not acceptable_row(self.agent, row(arms, i)):
                    return _fault(self.agent, row(arms, i), i)
        if self.agent.unsettled:
            interpret(self, "warn_of_choice")
        return choice

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        if not self.has_agent:
            raise TypeError("select needs the handle of a policy, not of a confidence sequence")
        fill(self.arm, 0.0)
        self.agent.select_vector(solid, self.arm)
        for j in range(len(out)):
            out[j] = self.arm[j]
        if self.agent.unsettled:
            interpret(self, "warn_of_choice")

    @method
    def report(self) -> None:
        """Go to Python for a doubt that is known, and to look for others whenever the rows have grown by a tenth."""
        if self.region.unsettled or self.region.contradicted or self.stream.n > 1.1 * self.checked:
            interpret(self, "warn")

    @method
    def estimate(self, out: Vector) -> None:
        self.copy_estimate(self.stream.confidence, out)
        self.report()

    @method
    def interval(self, x: Vector) -> tuple[float, float]:
        self.check_point(x)
        self.fit(self.stream.confidence, TOLERANCE)
        low, high = 0.0 - self.region.bound(x, -1.0, TOLERANCE), self.region.bound(x, 1.0, TOLERANCE)
        self.report()
        return low, high

    @method
    def intervals(self, x: Matrix, low: Vector, high: Vector) -> None:
        self.parameters()
        for i in range(len(x)):
            self.check_point(row(x, i))
        self.fit(self.stream.confidence, TOLERANCE)
        self.region.intervals(x, TOLERANCE, low, high)
        self.report()

    @method
    def maximize(self, x: Vector, out: Vector) -> float:
        self.check_point(x)
        self.fit(self.stream.confidence, TOLERANCE)
        value = self.reach(self.stream.confidence, x, out)
        self.report()
        return value

    @method
    def contains(self, theta: Vector) -> bool:
        self.check_point(theta)
        self.fit(self.stream.confidence, TOLERANCE)
        point, region = self.point, self.region
        for j in range(self.size):
            point[j] = theta[j]
        in_ball = math.sqrt(dot(point, point)) <= self.stream.ball * (1 + 1e-12)
        result = in_ball and region.loss(point) <= region.level + 1e-13 * abs(region.level)
        self.report()
        return result


class _Height(Threshold):
    @method
    def settle(self, n: int, confidence: float) -> None:
        self.absolute, self.relative = -math.inf, confidence


@dataclass(frozen=True)
class _GivenRadius(Rule):
    """The set's radius is whatever confidence it is fitted at."""

    @classmethod
    def applies_to(cls, family: Family) -> bool:
        return True

    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        return _Height()


class TablePort(_Queries):
    """A sequence that follows whichever table it is shown. A table that extends the last one is not fitted afresh."""

    seen: Matrix  # the stream's rows, each with its outcome
    wanted: int
    doubtful: bool  # the fit of these rows did not converge

    def __init__(self, family: Family, dim: int, norm_bound: float | None) -> None:
        self.attach(ConfidenceSequence(family, dim=dim, norm_bound=norm_bound, rule=_GivenRadius()))
        self.mutex, self.seen = self.cs._lock, np.zeros((0, self.cs.dim + 1))

    def renew(self) -> None:
        self.attach(ConfidenceSequence(**self.cs._settings()))

    def grow(self) -> None:
        self.seen = np.pad(self.seen, [(0, max(self.wanted - len(self.seen), len(self.seen))), (0, 0)])

    @method
    def follow(self, X: Matrix, y: Vector, radius: float) -> int:
        """Fit a table, or return its first `_fault`."""
        fault = _batch_fault(self.stream, X, y)
        if fault:
            return fault
        dim, same = self.stream.dim, self.stream.n <= len(X)
        for i in range(self.stream.n * same):
            same &= self.seen[i, dim] == y[i]
            for j in range(dim):
                same &= self.seen[i, j] == X[i, j]
        self.doubtful &= same and self.stream.n == len(X)
        if not same:
            interpret(self, "renew")
        if len(X) > len(self.seen):
            self.wanted = len(X)
            interpret(self, "grow")
        for i in range(self.stream.n, len(X)):
            self.seen[i, dim] = y[i]
            for j in range(dim):
                self.seen[i, j] = X[i, j]
            self.stream.update(row(X, i), y[i])
        self.fit(radius, 0.0)
        self.doubtful |= self.region.unsettled > 0
        self.region.unsettled = 0
        return 0

    @method
    def least(self, X: Matrix, y: Vector, out: Vector) -> tuple[float, int]:
        fault = self.follow(X, y, 1.0)
        if fault:
            return math.nan, fault
        self.copy_estimate(1.0, out)
        status = UNSETTLED if self.doubtful else SEPARATED if self.region.separated else CONVERGED
        return self.region.floor + self.stream.offset, status

    @method
    def furthest(self, X: Matrix, y: Vector, radius: float, x: Vector, out: Vector) -> tuple[float, int]:
        self.check_point(x)
        if not 0 < radius < LARGEST_ENTRY:
            raise ValueError("radius must be positive, and below 1e100")
        fault = self.follow(X, y, radius)
        if fault:
            return math.nan, fault
        value = self.reach(radius, x, out)
        unsettled, self.region.unsettled = self.doubtful or self.region.unsettled > 0, 0
        return value, UNSETTLED if unsettled else UNBOUNDED if value == math.inf else CONVERGED
