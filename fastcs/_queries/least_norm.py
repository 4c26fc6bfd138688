"""Which estimate to give, where many fit the rows alike."""

import math

from fastcs._math.linalg import combine, copy, dot, fill
from fastcs._math.triangular import insert, unwhiten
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
    null: Matrix  # its first rows span the directions that no row of the data does
    factor: Matrix  # of the data's span, and then of a least-squares problem for each logit
    scale: Vector
    entry: Vector
    result: Vector
    work: int  # the count for `poll`

    def __init__(self, region: Region, logits: int) -> None:
        dim = region.stream.dim
        self.region, self.logits, self.null, self.factor = region, logits, zeros(dim, dim), zeros(dim, dim + logits)
        self.scale, self.entry, self.result = zeros(dim), zeros(dim + logits), zeros(logits * dim)

    @method
    def shorten(self, theta: Vector) -> None:
        R, scale, dim, missing = self.factor, self.scale, len(self.factor), 0
        self.region.row_span(R, scale)
        for k in range(dim):
            scale[k] = math.sqrt(scale[k]) if scale[k] > 0 else 1.0
            if R[k, k] == 0:
                self.work, null = poll(self.work + dim * dim), row(self.null, missing)
                for i in range(dim):
                    null[i] = -R[i, k]
                unwhiten(null, R, null)
                null[k], missing = 1.0, missing + 1
        for _ in range(2 if missing else 0):
            self.project(theta, missing)
            if math.sqrt(dot(self.result, self.result)) <= self.region.stream.ball:
                copy(theta, self.result)
                return
            fill(scale, 1.0)

    @method
    def project(self, theta: Vector, missing: int) -> None:
        """result = theta - null^T c, with the c that makes it least after scaling."""
        null, R, scale, entry, dim = self.null, self.factor[:missing], self.scale, self.entry, len(self.factor)
        for k in range(missing):
            length = 0.0
            for j in range(dim):
                length += (scale[j] * null[k, j]) ** 2
            combine(row(null, k), 1 / math.sqrt(length), row(null, k), 0.0, row(null, k))
            fill(row(R, k), 0.0)
        for j in range(dim):
            self.work = poll(self.work + 2 * R.size)
            for k in range(missing):
                entry[k] = scale[j] * null[k, j]
            for logit in range(self.logits):
                entry[missing + logit] = scale[j] * theta[logit * dim + j]
            insert(R, entry)
            fill(entry, 0.0)
        copy(self.result, theta)
        for logit in range(self.logits):
            self.work = poll(self.work + 2 * R.size)
            for k in range(missing):
                entry[k] = R[k, missing + logit]
            unwhiten(entry, R, entry)
            for k in range(missing):
                for j in range(dim):
                    self.result[logit * dim + j] -= entry[k] * null[k, j]
                entry[k] = 0.0
