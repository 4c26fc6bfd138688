"""All that a Gaussian likelihood needs of its rows."""

import math

import numpy as np

from fastcs._math.linalg import fill
from fastcs._math.triangular import insert
from fastcs._numba import Matrix, Schema, Vector, method
from fastcs._numba.lanes import flat, zeros
from fastcs.components.observation import Observation
from fastcs.components.stream import Stream, count_row, uncount_rows
from fastcs.components.threshold import Threshold


class GaussianStream(Stream):
    """The stream of a Gaussian sequence. RSS(theta) = |R theta - z|^2 + r^2, where factor = [[R, z], [0, r]]."""

    variance: float  # 0 if unknown
    normaliser: float  # the constant of a row of weight 1
    size: float  # sum y^2
    factor: Matrix
    entry: Vector

    def __init__(
        self, sigma: float | None, threshold: Threshold, dim: int, outcomes: tuple[float, float, bool]
    ) -> None:
        super().__init__(dim, outcomes)
        self.threshold, self.factor, self.entry = threshold, zeros(dim + 1, dim + 1), zeros(dim + 1)
        self.options = threshold.options
        if sigma is not None:
            self.variance, self.normaliser = sigma**2, math.log(2 * math.pi * sigma**2) / 2
            np.fill_diagonal(self.factor[:dim], sigma * math.sqrt(threshold.penalty))

    def schema(self) -> Schema:
        return super().schema() | self.scalars(outcome_squares="size") | {"factor": self.factor[:, : self.dim + 1]}

    @method
    def observe(self, seen: Observation) -> None:
        self.threshold.observe(seen)
        scale = math.sqrt(seen.weight)
        for j in range(self.dim):
            self.entry[j] = scale * seen.x[j]
        self.entry[self.dim] = y = scale * (seen.y - seen.offset)
        insert(self.factor, self.entry)
        self.size += y * y
        self.constant += self.normaliser if scale == 1 else self.normaliser - math.log(scale)
        count_row(self, seen.y, scale)

    @method
    def reset(self) -> None:
        fill(flat(self.factor, 0), 0.0)
        self.size = 0.0
        uncount_rows(self)
