"""The loss of a single row."""

from fastcs._numba import Matrix, State, Vector, inline
from fastcs._numba.lanes import splat, store, zeros
from fastcs.components.loss import Loss
from fastcs.components.observation import Observation


class Row(State):
    link: Loss
    dim: int
    z: Matrix
    terms: Matrix  # column 0 is as `Loss.terms` gives it
    outcome: Vector
    weight: Vector

    def __init__(self, link: Loss, dim: int) -> None:
        K = link.logits
        self.link, self.dim, self.z, self.terms = link, dim, zeros(K, 1), zeros(1 + K + K * (K + 1) // 2, 1)
        self.outcome, self.weight = zeros(2, 1)


@inline
def logit(theta: Vector, x: Vector, k: int, dim: int) -> float:
    result = 0.0
    for j in range(dim):
        result += theta[k * dim + j] * x[j]
    return result


@inline
def row_loss(row: Row, theta: Vector, seen: Observation) -> float:
    """Fill in `terms`, and return the loss."""
    for k in range(len(row.z)):
        store(row.z, k, 0, splat(logit(theta, seen.x, k, row.dim) + seen.offset))
    store(row.outcome, 0, splat(seen.y))
    store(row.weight, 0, splat(seen.weight))
    row.link.terms(row.z, row.outcome, row.weight, 1, row.terms)
    return row.terms[0, 0]
