"""A normal approximation to the posterior, updated along one direction at a time."""

import math

import numpy as np

from fastcs._numba import Matrix, State, Vector, inline
from fastcs._numba.lanes import row, zeros
from fastcs.engine.linalg import apply, combine, dot

_LEAST_RATIO = 1e-20  # shrinking a variance further in one step would leave only rounding error


class Belief(State):
    """N(mean, root root^T). The square root keeps the covariance positive however ill-conditioned it is."""

    lasting = ("mean", "root")
    mean: Vector
    root: Matrix
    whitened: Vector  # root^T x, for the last x projected

    def __init__(self, size: int, scale: float) -> None:
        self.mean, self.root, self.whitened = zeros(size), zeros(size, size), zeros(size)
        np.fill_diagonal(self.root, scale)


@inline
def project(belief: Belief, x: Vector) -> tuple[float, float]:
    """The mean and variance of x.theta."""
    apply(belief.whitened, belief.root, x)
    return dot(belief.mean, x), dot(belief.whitened, belief.whitened)


@inline
def revise(belief: Belief, variance: float, shift: float, ratio: float) -> None:
    """After `project`, add `shift` to the mean of x.theta and multiply its variance by `ratio` (Potter's update)."""
    if variance > 1e-200:
        mean, root, whitened = belief.mean, belief.root, belief.whitened
        inverse, shrink = 1 / variance, math.sqrt(min(max(ratio, _LEAST_RATIO), 1.0)) - 1
        for i in range(len(root)):
            line = row(root, i)
            gain = dot(line, whitened) * inverse
            mean[i] += gain * shift
            combine(line, 1.0, line, gain * shrink, whitened)
