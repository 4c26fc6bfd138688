"""The mean reward of multinomial arms, and bounds on it over an ellipsoid of parameters, across lanes of arms."""

import math
from collections.abc import Sequence

import numpy as np

from fastcs._math.elementary import exp
from fastcs._math.linalg import poll_arms
from fastcs._numba import Indices, Matrix, State, Tensor, Vector, inline, kernel
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, largest, load, maximum, splat, sqrt, store, where, zeros


class Softmax(State):
    """Scratch for one lane's worth of arms. Each array is indexed by class, class 0 included."""

    dim: int
    rewards: Vector  # shifted so that class 0 pays 0, and scaled to a range of 1: no ranking of arms changes
    norm: float  # theirs
    order: Indices  # the classes, best first
    logits: Matrix  # less the largest
    share: Vector  # chances = share exp(logits)
    chances: Matrix
    covariance: Tensor  # of the logits, its lower triangle
    pulled: Matrix
    work: int  # the count for `poll`

    def __init__(self, dim: int, rewards: Sequence[float]) -> None:
        values, classes = np.array(rewards) / (np.abs(rewards).max() or 1.0), len(rewards)
        self.dim, self.rewards = dim, (values - values[0]) / (np.ptp(values) or 1.0)
        self.norm, self.order = math.hypot(*self.rewards), np.argsort(-self.rewards, kind="stable")
        self.logits, self.chances, self.pulled = zeros(3, classes, WIDTH)
        self.share, self.covariance = zeros(WIDTH), zeros(classes, classes, WIDTH)


@inline
def mean_reward(softmax: Softmax, theta: Vector, arms: Matrix, s: int) -> Lanes:
    """For the columns from s on. Fills in `logits`, `share` and `chances`."""
    logits, chances, dim = softmax.logits, softmax.chances, softmax.dim
    top = mass = mean = splat(0.0)
    for k in range(len(logits)):
        z = splat(0.0)
        for j in range(dim if k else 0):
            z += theta[(k - 1) * dim + j] * load(arms, j, s)
        store(logits, k, 0, z)
        top = maximum(top, z)
    for k in range(len(logits)):
        store(logits, k, 0, load(logits, k, 0) - top)
        store(chances, k, 0, exp(load(logits, k, 0)))
        mass += load(chances, k, 0)
    share = 1.0 / mass
    store(softmax.share, 0, share)
    for k in range(len(logits)):
        store(chances, k, 0, share * load(chances, k, 0))
        mean += softmax.rewards[k] * load(chances, k, 0)
    return mean


@kernel
def covary(softmax: Softmax, root: Tensor, arms: Matrix, s: int) -> None:
    """covariance = (I kron x^T) M^-1 (I kron x), for the columns x from s on and the `root` that inverts M."""
    C, u, dim = softmax.covariance, softmax.pulled, softmax.dim
    softmax.work = poll_arms(softmax.work, root.shape[1])
    for k in range(1, len(C)):
        for other in range(1, k + 1):
            store(C, k, other, 0, splat(0.0))
    for block in range(1, len(C)):
        for i in range((block - 1) * dim, block * dim):
            for k in range(1, block + 1):  # the root is triangular
                entry = splat(0.0)
                for j in range(dim):
                    entry += root[0, i, (k - 1) * dim + j] * load(arms, j, s)
                store(u, k, 0, entry)
                for other in range(1, k + 1):
                    store(C, k, other, 0, load(C, k, other, 0) + entry * load(u, other, 0))


@inline
def entry(C: Tensor, i: int, j: int) -> Lanes:
    return load(C, max(i, j), min(i, j), 0)


@inline
def first_order(softmax: Softmax, mean: Lanes) -> Lanes:
    """After `mean_reward` and `covary`: the norm of the mean's gradient, (J rho) kron x, in M's inverse."""
    slope, square = softmax.pulled, splat(0.0)
    for k in range(1, len(slope)):
        store(slope, k, 0, load(softmax.chances, k, 0) * (softmax.rewards[k] - mean))
        sums = 0.5 * load(softmax.covariance, k, k, 0) * load(slope, k, 0)
        for other in range(1, k):
            sums += load(softmax.covariance, k, other, 0) * load(slope, other, 0)
        square += sums * load(slope, k, 0)
    return sqrt(maximum(2.0 * square, 0.0))


@inline
def top_eigenvalue(softmax: Softmax) -> Lanes:
    """The largest eigenvalue of `covariance`, which it overwrites, by Jacobi rotations. It errs upwards."""
    C, top, off = softmax.covariance, splat(0.0), splat(0.0)
    for _ in range(30):
        softmax.work = poll(softmax.work + 2 * len(C) * C.size)
        top = off = splat(0.0)
        for i in range(1, len(C)):
            top = maximum(top, load(C, i, i, 0))
            for j in range(1, i):
                off += abs(load(C, i, j, 0))
        if not largest(off - 1e-10 * top) > 0:
            break
        for i in range(1, len(C)):
            for j in range(1, i):
                a, b, c = load(C, i, i, 0), load(C, j, j, 0), load(C, i, j, 0)
                half = 0.5 * (a - b)
                tangent = where(half < 0.0, -c, c) / (abs(half) + sqrt(half * half + c * c) + abs(c) * 1e-17 + 1e-150)
                cosine = 1.0 / sqrt(1.0 + tangent * tangent)
                store(C, i, i, 0, a + tangent * c)
                store(C, j, j, 0, b - tangent * c)
                store(C, i, j, 0, splat(0.0))
                for k in range(1, len(C)):
                    if k != i and k != j:
                        u, v = entry(C, k, i), entry(C, k, j)
                        store(C, max(k, i), min(k, i), 0, cosine * (u + tangent * v))
                        store(C, max(k, j), min(k, j), 0, cosine * (v - tangent * u))
    return top + off
