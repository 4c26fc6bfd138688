"""A policy's compiled side."""

import math

from fastcs._numba import Matrix, Vector, inline, interpret, kernel, method
from fastcs._numba.compiler import AnyMatrix
from fastcs._numba.lanes import WIDTH, iota, largest, load, maximum, splat, where, zeros
from fastcs.components.learner import Learner, longest_row


class Agent(Learner):
    """A policy's compiled state. Override `select`, and `observe`, which must add 1 to `n`.

    Arm i of the `count` on offer is `columns[:, i]`. To offer arms, call `offer(agent, count)` and fill those in.

    Parameters
    ----------
    dim : int
        Covariates per row.
    outcomes : tuple
        The family's `outcomes`.
    norm_limit : float
        Rows and arms with a larger norm are refused.
    logits : int
        Linear predictors per row.

    Examples
    --------
    >>> import numpy
    >>> Agent(2, (0.0, 1.0, False)).choose(numpy.eye(2))
    0
    """

    count: int  # arms on offer
    room: int  # for arms, in every array that `make_room` allocates
    columns: Matrix  # (dim, at least count): one arm a column; the columns after them hold any finite numbers
    scores: Vector  # scratch, one per column
    truth: Vector  # the parameter that `covers` tests; `Policy._watch` sets it
    unsettled: int  # counts decisions that rest on a solve that did not converge

    def __init__(
        self, dim: int, outcomes: tuple[float, float, bool], norm_limit: float = math.inf, logits: int = 1
    ) -> None:
        super().__init__(dim, outcomes, norm_limit, logits)
        self.truth = zeros(logits * dim)
        self.make_room()
        self.room = len(self.scores)

    def make_room(self) -> None:
        """Allocate all that has an entry per arm."""
        self.columns, self.scores = zeros(self.dim, max(self.count, 1)), zeros(max(self.count, 1))

    @method
    def select(self) -> int:
        """The column to play, leaving `columns` as it is. Of identical arms, the first."""
        return 0

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        """Fill in the arm to play from the unit ball (`solid`) or the unit sphere."""
        raise ValueError("arms must be a finite set for this policy, not the ball or the sphere")

    @method
    def covers(self) -> bool:
        """Whether `truth` lies in the policy's confidence set now; True if it has none. Changes no later choice."""
        return True

    @method
    def radius(self) -> float:
        """The radius of the policy's set now, in its own units; NaN if it has none. Changes no later choice."""
        return math.nan

    @method
    def choose(self, arms: AnyMatrix) -> int:
        """`select` among the rows of a matrix, or -1 if there are none or one is not acceptable."""
        if arms.shape[1] != self.dim or len(arms) == 0:
            return -1
        offer(self, len(arms))
        columns, limit = self.columns, longest_row(self)
        for i in range(len(arms)):
            square = 0.0
            for j in range(self.dim):
                columns[j, i] = arms[i, j]
                square += arms[i, j] * arms[i, j]
            if not square <= limit * limit:
                for j in range(self.dim):
                    columns[j, i] = 0.0
                return -1
        return self.select()


@kernel
def offer(agent: Agent, count: int) -> None:
    agent.count = count
    if count > agent.room:
        interpret(agent, "make_room")
        agent.room = len(agent.scores)


@inline
def best(scores: Vector, count: int, skip: int) -> tuple[int, float]:
    """The first place and the value of the largest of `count` scores, leaving out place `skip`."""
    top, place = splat(-math.inf), splat(0.0)
    for s in range(0, count, WIDTH):
        here = iota() + s
        values = where(here < count, where(abs(here - skip) > 0.5, load(scores, s), -math.inf), -math.inf)
        top, place = maximum(values, top), where(values > top, here, place)
    value = largest(top)
    return int(-largest(where(top >= value, -place, -math.inf))), value


@inline
def first_copy(arms: Matrix, dim: int, place: int) -> int:
    """The first column that is the same as this one."""
    for i in range(place):
        j = 0
        while j < dim and arms[j, i] == arms[j, place]:
            j += 1
        if j == dim:
            return i
    return place
