"""Normal approximations to the posterior, updated along one direction at a time."""

import math

from fastcs._math.linalg import add_multiple, apply, dot
from fastcs._math.linalg import project as project_columns
from fastcs._math.regression import RunningFit
from fastcs._numba import Matrix, Schema, Tensor, Vector, inline, method
from fastcs._numba.lanes import row, zeros

_LEAST_RATIO = 1e-20  # shrinking a variance further in one step would leave only rounding error


class Beliefs(RunningFit):
    """Belief b is N(means[b], roots[b] roots[b]^T). The root keeps a covariance positive however ill-conditioned."""

    means: Matrix
    roots: Tensor
    whitened: Vector  # root^T x, for the last x projected
    width: int  # whole lanes; the roots' later columns are all 0, as they are while a flat prior has seen few rows

    def __init__(self, count: int, size: int) -> None:
        self.means, self.roots, self.whitened = zeros(count, size), zeros(count, size, size), zeros(size)
        self.width = len(self.whitened)

    def schema(self) -> Schema:
        size = self.roots.shape[1]
        return {"means": self.means[:, :size], "roots": self.roots[:, :, :size]}

    @method
    def whiten(self, out: Vector, x: Vector) -> None:
        """By the last belief, whose prior is the widest."""
        apply(out, row(self.roots, len(self.roots) - 1), x)


@inline
def project(beliefs: Beliefs, b: int, x: Vector) -> tuple[float, float]:
    """The mean and variance of x.theta."""
    project_columns(beliefs.whitened, row(beliefs.roots, b), x, 0, beliefs.roots.shape[1], beliefs.width)
    return dot(row(beliefs.means, b), x), dot(beliefs.whitened, beliefs.whitened)


@inline
def revise(beliefs: Beliefs, b: int, variance: float, shift: float, ratio: float) -> None:
    """After `project`, add `shift` to the mean of x.theta and multiply its variance by `ratio` (Potter's update)."""
    if variance > 1e-200:
        mean, root, whitened = row(beliefs.means, b), row(beliefs.roots, b), beliefs.whitened[: beliefs.width]
        inverse, shrink = 1 / variance, math.sqrt(max(ratio, _LEAST_RATIO)) - 1
        for i in range(len(root)):
            gain = dot(whitened, row(root, i)) * inverse
            mean[i] += gain * shift
            add_multiple(row(root, i), gain * shrink, whitened)
