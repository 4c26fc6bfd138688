"""Why input is refused, in the same words for Python and for compiled callers."""

import functools
import math

from fastcs._math.tolerances import LARGEST_ENTRY, LARGEST_WEIGHT
from fastcs._numba import Matrix, State, Vector, kernel, method
from fastcs._numba.compiler import AnyMatrix, AnyVector
from fastcs._numba.lanes import row
from fastcs.components import learner as why
from fastcs.components.learner import Learner, acceptable_row
from fastcs.components.options import Options, options_of, whole_offset

refusal = functools.partial(method, allocates=True)  # an exception that carries numbers is allocated
_NAMES = *Options._fields, "X", "arms", "x", "theta"
WEIGHTS, OFFSET, TRIALS, EXPOSURE, ROWS, ARMS, DIRECTION, PARAMETER = range(len(_NAMES))


class InputError(ValueError):
    """Its arguments are a template, the code of a name, and numbers: compiled code can raise it, but cannot format."""

    def __str__(self) -> str:
        template, name, *numbers = self.args
        return template.format(*numbers, name=_NAMES[name])


_MISSING = "{name} has a missing value, a NaN or an infinity in row {}: column {} is {}"
_VAST = "{name} has a row of norm {:.8g} (row {}), above the limit of {:g}: rescale the columns"
_LONG = (
    "{name} has a row of norm {:.8g} (row {}), but this method assumes at most {:g}: divide all rows by their largest "
    "norm and multiply norm_bound by it, or use the default rule, which needs no scaling"
)
_REAL = "y has {:g} in row {}, but this family's outcomes are numbers from {:g} to {:g}"
_WHOLE = _REAL.replace("numbers", "whole numbers")
_WIDTH = "{name} must have rows of dim={} numbers, not of {}"
_COUNT = "y must have one outcome for each of the {} rows, not {}"
_ARMS = "{name} must have shape (at least 1, dim={}), not ({}, {})"
_UNTAKEN = (
    "{name} has {:g} in row {}, but this family, rule or policy takes no {name}. Under the default rule, Gaussian, "
    "Logistic and Poisson take weights and offset; trials is for Logistic, and exposure for Poisson"
)
_WEIGHT = "{name} has {:g} in row {}, but a weight, times any trials, must be from 0 to {:g}"
_FRACTION = "{name} has {:g} in row {}, but this rule counts a weight as repeated rows, so it must be a whole number"
_TRIALS = "{name} has {:g} in row {}, but must be a whole number from 0 to {:g}"
_SUCCESSES = (
    "y has {:g} in row {}, but with {name} it counts the successes, a whole number from 0 to that row's {:g}: "
    "give a proportion with weights instead"
)
_EXPOSURE = "{name} has {:g} in row {}, whose count is {:g}, but must be finite, and positive unless the count is 0"
_OFFSET = "{name}, plus the logarithm of any exposure, is {:g} in row {}, but must be at most {:g} in size"


@kernel
def _norm(x: AnyVector) -> float:
    """On its own, since Numba 0.60 raises with the first value of a variable that is assigned twice."""
    norm = 0.0
    for j in range(len(x)):
        norm = math.hypot(norm, x[j])
    return norm


class RowChecks(State):
    """Raises the error for what a learner does not accept."""

    learner: Learner

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    @refusal
    def batch(self, X: Matrix, y: Vector, options: Matrix, first: int) -> None:
        """Refuse the first bad row, if there is one. Rows count from `first`."""
        if X.shape[1] != self.learner.dim:
            raise InputError(_WIDTH, ROWS, self.learner.dim, X.shape[1])
        if len(y) != len(X):
            raise InputError(_COUNT, ROWS, len(X), len(y))
        i, fault = self.learner.first_fault(X, y, options)
        if fault == why.ROW:
            self.refuse(ROWS, row(X, i), y[i], first + i)
        if fault != why.ACCEPTED:
            self.refuse_option(fault, y[i], options_of(options, i), first + i)

    @refusal
    def refuse_option(self, fault: int, y: float, given: Options, index: int) -> None:
        if fault == why.WEIGHT:
            raise InputError(_WEIGHT, WEIGHTS, given.weights, index, LARGEST_WEIGHT)
        if fault == why.FRACTION:
            raise InputError(_FRACTION, WEIGHTS, given.weights, index)
        if fault == why.TRIALS:
            raise InputError(_TRIALS, TRIALS, given.trials, index, LARGEST_WEIGHT)
        if fault == why.SUCCESSES:
            raise InputError(_SUCCESSES, TRIALS, y, index, given.trials)
        if fault == why.EXPOSURE:
            raise InputError(_EXPOSURE, EXPOSURE, given.exposure, index, y)
        if fault == why.OFFSET:
            raise InputError(_OFFSET, OFFSET, whole_offset(given), index, self.learner.largest_offset)
        raise InputError(_UNTAKEN, fault, given[fault], index)

    @refusal
    def refuse_arms(self, arms: AnyMatrix) -> None:
        for i in range(len(arms) if arms.shape[1] == self.learner.dim else 0):
            if not acceptable_row(self.learner, arms[i]):
                self.refuse(ARMS, arms[i], 0.0, i)
        raise InputError(_ARMS, ARMS, self.learner.dim, len(arms), arms.shape[1])

    @refusal
    def refuse(self, name: int, x: AnyVector, y: float, index: int) -> None:
        learner, norm = self.learner, _norm(x)
        if len(x) != learner.dim:
            raise InputError(_WIDTH, name, learner.dim, len(x))
        for j in range(len(x)):
            if not math.isfinite(x[j]):
                raise InputError(_MISSING, name, index, j, x[j])
        if not acceptable_row(learner, x):
            if learner.norm_limit == math.inf:
                raise InputError(_VAST, name, norm, index, LARGEST_ENTRY)
            raise InputError(_LONG, name, norm, index, learner.norm_limit)
        if learner.whole:
            raise InputError(_WHOLE, name, y, index, learner.lowest, learner.highest)
        raise InputError(_REAL, name, y, index, learner.lowest, learner.highest)
