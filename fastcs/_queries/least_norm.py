"""Which estimate to give, where many fit the rows alike."""

import math

from fastcs._math.linalg import apply, copy, dot, fill
from fastcs._math.orthonormal import split
from fastcs._math.triangular import unwhiten
from fastcs._numba import Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._sets.region import Region


class LeastNorm(State):
    """Of the parameters with the same logits as a given one, the least once each column is scaled to unit length.

    If that one leaves the ball, the least without scaling.
    """

    region: Region
    logits: int
    factor: Matrix  # of the data's span
    basis: Matrix  # after scaling: of that span, or of its complement if that is smaller
    scale: Vector
    entry: Vector
    coefficients: Vector
    result: Vector
    work: int  # the count for `poll`

    def __init__(self, region: Region, logits: int) -> None:
        dim = region.stream.dim
        self.region, self.logits, self.factor, self.basis = region, logits, zeros(dim, dim), zeros(dim // 2 + 1, dim)
        (self.scale, self.entry, self.coefficients), self.result = zeros(3, dim), zeros(logits * dim)

    @method
    def shorten(self, theta: Vector) -> None:
        R, scale, missing = self.factor, self.scale, 0
        self.region.row_span(R, scale)
        for k in range(len(R)):
            scale[k], missing = math.sqrt(scale[k]) if scale[k] > 0 else 1.0, missing + (R[k, k] == 0)
        for _ in range(2 if missing else 0):
            self.project(theta, 2 * missing <= len(R))
            if math.sqrt(dot(self.result, self.result)) <= self.region.stream.ball:
                copy(theta, self.result)
                return
            fill(scale, 1.0)

    @method
    def project(self, theta: Vector, null: bool) -> None:
        """result = theta's part in the span, after scaling. With `null`, find it by taking away the rest."""
        R, scale, entry, dim, rank = self.factor, self.scale, self.entry, len(self.factor), 0
        for k in range(dim):
            if (R[k, k] == 0) == null:
                self.work, x = poll(self.work + 8 * self.basis.size), row(self.basis, rank)
                for j in range(dim):
                    x[j] = -R[j, k] if null else R[k, j] / scale[j]
                if null:
                    unwhiten(x, R, x)
                    x[k] = 1.0
                    for j in range(dim):
                        x[j] *= scale[j]
                rank += split(self.coefficients, self.basis, rank, x) > 0
        for logit in range(self.logits):
            self.work = poll(self.work + 8 * self.basis.size)
            for j in range(dim):
                entry[j] = scale[j] * theta[logit * dim + j]
            split(self.coefficients, self.basis, rank, entry)
            apply(entry, self.basis[:rank], self.coefficients)
            for j in range(dim):
                part = entry[j] / scale[j]
                self.result[logit * dim + j] = theta[logit * dim + j] - part if null else part
