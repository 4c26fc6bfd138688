"""Refused rows, as numbers that compiled code can return and raise."""

import math

from fastcs._numba import Matrix, Vector, kernel
from fastcs._numba.handle import embeddable
from fastcs._numba.lanes import row
from fastcs.components.learner import Learner, acceptable_row

_CAUSES = (
    "has a NaN or an infinity",
    "is too long: a rule or policy that assumes norms of at most 1 needs rescaled rows, and any needs them below 1e100",
    "has an outcome that the family cannot give",
)


class RowError(ValueError):
    """Its arguments are the array's name and a `fault`. Compiled code can raise it without formatting any text."""

    def __str__(self) -> str:
        index, cause = divmod(-1 - self.args[1], len(_CAUSES))
        return f"row {index} of {self.args[0]} {_CAUSES[cause]}"


@embeddable
def accepted(name: str, result: int) -> int:
    """The result of a port's method, unless it is a `fault`."""
    if result < 0:
        raise RowError(name, result)
    return result


@kernel
def fault(learner: Learner, x: Vector, index: int) -> int:
    """A negative number that tells which row was refused, and why."""
    if len(x) != learner.dim:
        raise ValueError("each row must have dim numbers")
    cause = 2 if acceptable_row(learner, x) else 1
    for j in range(len(x)):
        cause *= math.isfinite(x[j])
    return -1 - (len(_CAUSES) * index + cause)


@kernel
def batch_fault(learner: Learner, X: Matrix, y: Vector) -> int:
    """The first `fault` in a batch, or 0."""
    if X.shape[1] != learner.dim or len(y) != len(X):
        raise ValueError("X must have shape (rows, dim), and y one outcome for each row")
    index = learner.first_fault(X, y)
    return 0 if index < 0 else fault(learner, row(X, index), index)
