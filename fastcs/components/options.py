"""The options that users give with a row. Each has a neutral value, at which it changes nothing."""

import math
from typing import NamedTuple

import numpy as np

from fastcs._numba import Matrix, Vector, inline
from fastcs.components.observation import Observation


class Options(NamedTuple):
    weights: float
    offset: float
    trials: float
    exposure: float


NEUTRAL = Options(1.0, 0.0, 1.0, 1.0)
NO_OPTIONS = np.zeros((0, len(NEUTRAL)))  # a table of options has a row for each row of data, or none


@inline
def options_of(table: Matrix, i: int) -> Options:
    return Options(table[i, 0], table[i, 1], table[i, 2], table[i, 3]) if len(table) else NEUTRAL


@inline
def is_dropped(y: float, given: Options) -> bool:
    return given.weights == 0 or (y == 0 and (given.trials == 0 or given.exposure == 0))


@inline
def whole_offset(given: Options) -> float:
    return given.offset if given.exposure == 1 else given.offset + math.log(given.exposure)


@inline
def observation(x: Vector, y: float, given: Options) -> Observation:
    return Observation(x, y / given.trials, given.weights * given.trials, whole_offset(given))
