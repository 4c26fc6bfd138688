"""A class forecast as a run of binary ones: is it the last class? If not, the one before? And so on down to class 1.

The chances of the classes then sum to 1 whatever each binary forecast is.
"""

import math

from fastcs._math.linalg import fill
from fastcs._numba import Vector, method
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation
from fastcs.families._forecasters.logistic import LogisticFilter, binary_step


class MultinomialFilter(LogisticFilter):
    z: Vector  # scratch

    def __init__(self, dim: int, logits: int, scale: float | None) -> None:
        super().__init__(dim, logits, scale)
        self.z = zeros(logits)

    @method
    def step(self, b: int, seen: Observation) -> float:
        mean, z, direction = row(self.beliefs.means, b), self.z, self.direction
        x, y, dim, loss = seen.x, seen.y, len(self.pseudo), 0.0
        fill(direction, 0.0)
        for k in range(self.logits - 1, max(int(y) - 2, -1), -1):
            # The tangent, at the mean, of the log-odds z[k] - log(1 + sum exp z[:k]) of class k + 1 against the rest.
            top = 0.0
            for i in range(k):
                z[i] = 0.0
                for j in range(dim):
                    z[i] += mean[i * dim + j] * x[j]
                top = max(top, z[i])
            mass, offset = math.exp(-top), -top
            for i in range(k):
                mass += math.exp(z[i] - top)
            offset -= math.log(mass)
            for i in range(k + 1):
                chance = math.exp(z[i] - top) / mass if i < k else -1.0
                offset += chance * z[i] if i < k else 0.0
                for j in range(dim):
                    direction[i * dim + j] = -chance * x[j]
            loss += binary_step(self, b, direction, offset, 1.0 if y == k + 1 else 0.0)
            for j in range(dim):
                direction[k * dim + j] = 0.0
        return loss
