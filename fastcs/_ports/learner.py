"""The port behind `fastcs.jit`."""

from fastcs._learner import Updatable
from fastcs._math.linalg import fill
from fastcs._numba import Matrix, Vector, interpret, method
from fastcs._numba.lanes import row, zeros
from fastcs._ports.faults import batch_fault, fault
from fastcs._ports.queries import Queries
from fastcs._queries.answers import TOLERANCE, ends, in_set
from fastcs._queries.diagnostics import needs_review
from fastcs.components.agent import Agent
from fastcs.components.learner import Learner, acceptable_row
from fastcs.policies.base import Policy, warn_of_choice
from fastcs.sequence import ConfidenceSequence


class LearnerPort(Queries):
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
        self.cs._warn(self.region.contradicted)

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
        return 0 if self.learner.update(x, y) else fault(self.learner, x, 0)

    @method
    def extend(self, X: Matrix, y: Vector) -> int:
        return batch_fault(self.learner, X, y) or self.learner.extend(X, y)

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
                    return fault(self.agent, row(arms, i), i)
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
        if needs_review(self.region, self.checked):
            interpret(self, "warn")

    @method
    def estimate(self, out: Vector) -> None:
        self.copy_estimate(self.stream.confidence, out)
        self.report()

    @method
    def interval(self, x: Vector) -> tuple[float, float]:
        self.check_point(x)
        self.fit(self.stream.confidence, TOLERANCE)
        low, high = ends(self.region, x)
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
        result = in_set(self.point, self.region)
        self.report()
        return result
