"""What takes in rows, and the checks on them."""

import math

from fastcs._math.tolerances import LARGEST_ENTRY, NORM_ROUNDING
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.compiler import AnyVector
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation


class Learner(State):
    """Whatever takes in rows. `update` and `extend` check them first; `observe` trusts them."""

    n: int  # rows seen; `observe` keeps it
    dim: int
    norm_limit: float  # on |x|; inf where none is assumed
    lowest: float  # the outcomes allowed
    highest: float
    whole: bool
    x: Vector  # scratch
    effort: int  # the work of a row, roughly,
    work: int  # and the count for `poll`

    def __init__(
        self, dim: int, outcomes: tuple[float, float, bool], norm_limit: float = math.inf, logits: int = 1
    ) -> None:
        self.dim, self.norm_limit, self.x = dim, norm_limit, zeros(dim)
        self.effort = logits * (500 + 8 * (logits * dim) ** 2)
        self.lowest, self.highest, self.whole = outcomes

    def reserve(self, rows: int) -> None:
        """A hint that this many rows are about to come."""

    def schema(self) -> Schema:
        return self.scalars(n="n")

    @method
    def observe(self, seen: Observation) -> None:
        """Take in a row, leaving x as it is. If this raises, the row is in all parts of the state or in none."""

    @method
    def update(self, x: AnyVector, y: float) -> bool:
        """Observe an unpadded row, or return False if it is not acceptable."""
        if not (acceptable_row(self, x) and acceptable_outcome(self, y)):
            return False
        self.work = poll(self.work + self.effort)
        for j in range(self.dim):
            self.x[j] = x[j]
        self.observe(Observation(self.x, y))
        return True

    @method
    def extend(self, X: Matrix, y: Vector) -> int:
        """`update` with each row in turn, as far as the first that is not acceptable. Returns how many it took."""
        for i in range(len(X)):
            if not self.update(row(X, i), y[i]):
                return i
        return len(X)

    @method
    def first_fault(self, X: Matrix, y: Vector) -> int:
        """The first row that is not acceptable, or -1. An empty y checks the covariates alone."""
        for i in range(len(X)):
            if not (acceptable_row(self, row(X, i)) and (len(y) == 0 or acceptable_outcome(self, y[i]))):
                return i
        return -1


@inline
def longest_row(learner: Learner) -> float:
    return min(learner.norm_limit * (1 + NORM_ROUNDING), LARGEST_ENTRY)


@kernel
def acceptable_row(learner: Learner, x: AnyVector) -> bool:
    square = 0.0
    for j in range(len(x)):
        square += x[j] * x[j]
    return len(x) == learner.dim and square <= longest_row(learner) ** 2


@kernel
def acceptable_outcome(learner: Learner, y: float) -> bool:
    return learner.lowest <= y <= learner.highest and (not learner.whole or y == math.floor(y))
