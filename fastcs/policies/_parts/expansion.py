"""One row's derivatives, for the policies that update a fit row by row."""

from fastcs._loss.row import Row, row_loss
from fastcs._numba import Matrix, Vector, inline, method
from fastcs._numba.lanes import zeros
from fastcs.components.loss import Loss
from fastcs.components.observation import Observation


class Expansion(Row):
    """The loss of one row to second order: the sum over k of slopes[k] t + weights[k] t^2 / 2.

    Here t is the change in theta along the row k of `directions`.
    """

    directions: Matrix
    slopes: Vector
    weights: Vector

    def __init__(self, link: Loss, dim: int) -> None:
        K = link.logits
        super().__init__(link, dim)
        self.directions, self.slopes, self.weights = zeros(K, K * dim + 1), zeros(K), zeros(K)

    @method
    def expand(self, theta: Vector, seen: Observation) -> None:
        """The directions come from an L D L^T factorisation of the second derivatives in the logits."""
        K, dim, terms = len(self.z), self.dim, self.terms
        row_loss(self, theta, seen)
        for k in range(K):
            others = 1e-250
            for i in range(k + 1, K):
                others += abs(terms[second(K, i, k), 0])
            # The matrix is diagonally dominant, so a smaller pivot is rounding error.
            self.slopes[k], self.weights[k] = terms[1 + k, 0], max(terms[second(K, k, k), 0], others)
            for i in range(k, K):
                share = terms[second(K, i, k), 0] / self.weights[k] if i > k else 1.0
                for j in range(dim):
                    self.directions[k, i * dim + j] = share * seen.x[j]
                terms[1 + i, 0] -= share * self.slopes[k]
                for j in range(k + 1, i + 1):
                    terms[second(K, i, j), 0] -= share * terms[second(K, j, k), 0]


@inline
def second(K: int, i: int, j: int) -> int:
    """The row of `Loss.terms` for the logits i >= j."""
    return 1 + K + i * (i + 1) // 2 + j
