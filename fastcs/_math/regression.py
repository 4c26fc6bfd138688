"""Recursive least squares in square-root form."""

import math

import numpy as np

from fastcs._math.sums import Sum, add
from fastcs._math.triangular import insert, log_det_gain, whiten
from fastcs._numba import Matrix, Schema, State, Vector, kernel, method
from fastcs._numba.lanes import zeros


class RunningFit(State):
    """A fit that is updated row by row. Its information H never falls."""

    @method
    def whiten(self, out: Vector, x: Vector) -> None:
        """Fill in a vector, linear in x, whose squared length is x^T H^-1 x."""


class Regression(RunningFit):
    """The fit of y on x with a ridge, which may be 0. G is the sum of x x^T."""

    factor: Matrix  # [R, z], with R^T R = G + ridge I and R^T z = sum y x
    squares: Sum  # min_c [sum (y - x.c)^2 + ridge |c|^2]
    log_det: Sum  # sum log(1 + leverage), which is log det(I + G/ridge)
    work: Vector

    def __init__(self, dim: int, ridge: float) -> None:
        self.factor, self.work = zeros(dim, dim + 1), zeros(dim + 1)
        np.fill_diagonal(self.factor, math.sqrt(ridge))
        self.squares, self.log_det = Sum(), Sum()

    def schema(self) -> Schema:
        factor = self.factor[:, : len(self.factor) + 1]
        return {"factor": factor, "squares/": self.squares, "log_det/": self.log_det}

    @method
    def whiten(self, out: Vector, x: Vector) -> None:
        whiten(out, self.factor, x)
        for j in range(len(self.factor), len(out)):
            out[j] = 0.0


@kernel
def regress(fit: Regression, x: Vector, y: float, weight: float) -> tuple[float, float]:
    """Take in a row, scaled by the root of its weight. Returns c (y - its prediction) and c = (1 + leverage)^-1/2.

    If x leaves the span of the ridge and the earlier rows, c is 0, and neither sum grows.
    """
    work, dim, scale = fit.work, len(fit.factor), math.sqrt(weight)
    for j in range(dim):
        work[j] = scale * x[j]
    work[dim] = scale * y
    cosine = insert(fit.factor, work)
    if cosine != 0.0:
        add(fit.squares, work[dim] * work[dim])
        add(fit.log_det, log_det_gain(cosine))
    return work[dim], cosine
