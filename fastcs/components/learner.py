"""What takes in rows, and the checks on them."""

import math

from fastcs._math.tolerances import LARGEST_ENTRY, LARGEST_WEIGHT, NORM_ROUNDING
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.compiler import AnyVector
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation
from fastcs.components.options import NEUTRAL, Options, is_dropped, observation, options_of, whole_offset

# Why a row is refused. Each of the first four is an option, in their order, that the learner does not take.
NO_WEIGHTS, NO_OFFSET, NO_TRIALS, NO_EXPOSURE, WEIGHT, FRACTION, TRIALS, EXPOSURE, OFFSET, SUCCESSES, ROW = range(11)
ACCEPTED = -1


class Learner(State):
    """Whatever takes in rows. `update` and `extend` check them first; `observe` trusts them."""

    options: tuple[str, ...] = ()  # what `observe` reads: "offset", and "weights" or only "whole weights"
    n: int  # rows seen; `observe` keeps it
    dim: int
    norm_limit: float  # on |x|; inf where none is assumed
    lowest: float  # the outcomes allowed
    highest: float
    whole: bool
    takes: int  # a bit for each of the `Options` that it and its family allow
    whole_weights: bool
    largest_offset: float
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
        if not (acceptable_row(self, x) and acceptable_outcome(self, y, 1.0)):
            return False
        take(self, x, y, NEUTRAL)
        return True

    @method
    def extend(self, X: Matrix, y: Vector, options: Matrix) -> None:
        """Observe acceptable rows."""
        for i in range(len(X)):
            take(self, row(X, i), y[i], options_of(options, i))

    @method
    def first_fault(self, X: Matrix, y: Vector, options: Matrix) -> tuple[int, int]:
        """The first row that is not acceptable, and why; or ACCEPTED twice."""
        for i in range(len(X)):
            given = options_of(options, i)
            if is_dropped(y[i], given):
                continue
            fault = _option_fault(self, y[i], given) if len(options) else ACCEPTED
            if fault != ACCEPTED:
                return i, fault
            if not (acceptable_row(self, row(X, i)) and acceptable_outcome(self, y[i] / given.trials, given.weights)):
                return i, ROW
        return ACCEPTED, ACCEPTED


@inline
def take(learner: Learner, x: AnyVector, y: float, given: Options) -> None:
    """Observe an unpadded row that is acceptable."""
    if not is_dropped(y, given):
        learner.work = poll(learner.work + learner.effort)
        for j in range(learner.dim):
            learner.x[j] = x[j]
        learner.observe(observation(learner.x, y, given))


@kernel
def _option_fault(learner: Learner, y: float, given: Options) -> int:
    for k in range(len(given)):
        if given[k] != NEUTRAL[k] and not learner.takes >> k & 1:
            return k
    if not (0 <= given.trials <= LARGEST_WEIGHT and given.trials == math.floor(given.trials)):
        return TRIALS
    if given.trials != 1 and not (0 <= y <= given.trials and y == math.floor(y)):
        return SUCCESSES
    if not 0 < given.weights * given.trials <= LARGEST_WEIGHT:
        return WEIGHT
    if learner.whole_weights and given.weights != math.floor(given.weights):
        return FRACTION
    if not 0 < given.exposure < math.inf:
        return EXPOSURE
    return ACCEPTED if abs(whole_offset(given)) <= learner.largest_offset else OFFSET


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
def acceptable_outcome(learner: Learner, y: float, weight: float) -> bool:
    """A mean of several whole numbers need not be one."""
    return learner.lowest <= y <= learner.highest and (not learner.whole or weight != 1 or y == math.floor(y))
