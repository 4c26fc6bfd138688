"""Tangent planes of the loss. With the ball, they enclose the set however wide it is."""

import math

import numpy as np

from fastcs._math.envelope import Envelope, highest
from fastcs._math.linalg import apply, combine, copy, dot, fill, gather
from fastcs._math.tolerances import CANCELLATION, ROUNDING
from fastcs._numba import Indices, Matrix, State, Vector, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros


class CuttingPlanes(State):
    """Each plane, an entry of `envelope`, is an affine function that is nowhere above the loss in the ball.

    To rule a value out, it seeks the shortest theta with that value that no plane excludes, by the dual method of
    Goldfarb and Idnani. Place 0 of the active set is the value's own constraint. The search proves nothing by itself:
    its multipliers go into a bound that holds for any.
    """

    envelope: Envelope
    slots: Indices  # the active planes, or -1
    normals: Matrix  # their inward normals, one a row,
    duals: Matrix  # the dual basis, one a column,
    weights: Vector  # and their multipliers
    theta: Vector
    normal: Vector  # of the plane that enters:
    shares: Vector  # its parts along the active ones,
    fresh: Vector  # and the rest

    def __init__(self, dim: int, size: int) -> None:
        self.envelope, self.slots = Envelope(dim, size), np.zeros(dim + 1, np.int64)
        self.normals, self.duals = zeros(dim + 1, dim), zeros(dim, dim + 1)
        (self.weights, self.shares), (self.theta, self.normal, self.fresh) = zeros(2, dim + 1), zeros(3, dim)

    @method
    def bound(self, x: Vector, value: float, level: float, ball: float) -> float:
        """An upper bound on max x.theta, which is below `value` if the planes can show that."""
        planes, slots, weights, theta = self.envelope, self.slots, self.weights, self.theta
        dim, square = len(self.duals), dot(x, x)
        fill(weights, 0.0)
        for j in range(dim):
            fill(row(self.duals, j), 0.0)
            self.duals[j, 0], slots[j + 1] = x[j] / square, -1
        copy(row(self.normals, 0), x)
        combine(theta, value / square, x, 0.0, x)
        weights[0], length = value / square, value * value / square
        work = 0
        for _ in range(6 * dim):
            work = poll(work + dim * (4 * dim + planes.filled))
            slot, height = highest(planes, theta)
            if not height > level + 1e-9 * abs(level):
                return math.inf
            length += self.enter(slot, height - level)
            if not length < ball * ball * 1.001:
                break
        combine(theta, weights[0], x, 0.0, x)
        room = 0.0
        for k in range(1, dim + 1):
            if slots[k] >= 0 and weights[k] > 0:
                combine(theta, 1.0, theta, weights[k], row(self.normals, k))
                height = planes.heights[slots[k]]
                room += weights[k] * (level - height + ROUNDING * (level + abs(height)))
        return (room + ball * math.sqrt(dot(theta, theta))) / weights[0] if weights[0] > 0 else math.inf

    @method
    def enter(self, slot: int, excess: float) -> float:
        """Move `theta` onto a plane that it exceeds, dropping others on the way. Returns the rise in |theta|^2."""
        slots, weights, shares, duals = self.slots, self.weights, self.shares, self.duals
        normal, fresh = self.normal, self.fresh
        dim, weight, rise = len(duals), 0.0, 0.0
        gather(normal, self.envelope.columns, dim, slot)
        combine(normal, -1.0, normal, 0.0, normal)
        while True:
            apply(shares, duals, normal)
            apply(fresh, self.normals, shares)
            combine(fresh, 1.0, normal, -1.0, fresh)
            square = dot(fresh, fresh) + CANCELLATION * dot(normal, normal)
            t, blocking, free = excess / square, 0, 0
            for k in range(1, dim + 1):
                if slots[k] < 0:
                    free = k
                elif shares[k] > 0 and weights[k] < t * shares[k]:
                    t, blocking = weights[k] / shares[k], k
            combine(self.theta, 1.0, self.theta, t, fresh)
            combine(weights, 1.0, weights, -t, shares)
            weight, rise, excess = weight + t, rise + t * (2 * excess - t * square), excess - t * square
            if blocking:
                gather(fresh, duals, dim, blocking)
                apply(shares, duals, fresh)
                square, slots[blocking], weights[blocking] = shares[blocking], -1, 0.0
            else:
                copy(row(self.normals, free), normal)
                shares[free], slots[free], weights[free] = -1.0, slot, weight
            for j in range(dim):
                combine(row(duals, j), 1.0, row(duals, j), -fresh[j] / square, shares)
            if not blocking:
                return rise
