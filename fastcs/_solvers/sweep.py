"""Many loose bounds at once: one direction a lane, all sharing the Hessian at the estimate.

This is the solver's iteration for a small set. Over such a set the Hessian changes by at most a factor e^U, so it need
not be measured or inverted again. A lane that this does not settle is left to the solver.
"""

import math

import numpy as np

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK, block_offsets
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.taylor import TILE, TO_SLOPE, TO_VALUE, Taylor, tails
from fastcs._math.linalg import fill
from fastcs._math.self_concordance import near_descent
from fastcs._numba import Matrix, State, Tensor, Vector, inline, method
from fastcs._numba.lanes import WIDTH, Lanes, flat, largest, load, minimum, row, splat, sqrt, store, where, zeros
from fastcs._solvers.certificate import dual_bound, dual_weight, inward_share
from fastcs._solvers.likelihood import Likelihood
from fastcs._solvers.solver import Solver


@inline
def product(out: Matrix, A: Matrix, x: Matrix) -> None:
    for i in range(len(out)):
        sums = splat(0.0)
        for j in range(len(x)):
            sums += A[i, j] * load(x, j, 0)
        store(out, i, 0, sums)


@inline
def inner(a: Matrix, b: Matrix) -> Lanes:
    sums = splat(0.0)
    for i in range(len(a)):
        sums += load(a, i, 0) * load(b, i, 0)
    return sums


@inline
def away(points: Matrix, centre: Vector) -> Lanes:
    """Each point's distance from the centre."""
    sums = splat(0.0)
    for i in range(len(points)):
        sums += (load(points, i, 0) - centre[i]) * (load(points, i, 0) - centre[i])
    return sqrt(sums)


class Sweep(State):
    """Vectors are matrices with one coordinate a row."""

    likelihood: Likelihood
    solver: Solver
    base: Quadratic  # the minimiser's last iteration: its model, inverse, and the rest of its certificate
    inverse: Tensor
    multiplier: float
    shrink: float
    leverage: float
    rounding: float
    x: Matrix  # the directions, in the solver's coordinates
    bounds: Vector  # NaN where not settled
    points: Matrix
    slopes: Matrix
    along: Matrix
    white: Matrix
    steps: Matrix
    value: Vector
    moment: Vector
    monomials: Matrix
    terms_by_degree: Tensor  # of the Hessian: (degree, pair, lane)
    z: Matrix  # for the rows after the last whole block: (row, lane), flattened
    outcomes: Vector
    counts: Vector
    terms: Matrix

    def __init__(self, likelihood: Likelihood, solver: Solver, base: Quadratic, inverse: Tensor) -> None:
        self.likelihood, self.solver, self.base, self.inverse = likelihood, solver, base, inverse
        self.x, self.points, self.slopes, self.along, self.white, self.steps = zeros(6, likelihood.size, WIDTH)
        self.bounds, self.value, self.moment = zeros(3, WIDTH)
        self.monomials, self.z = zeros(len(likelihood.fine.monomials), WIDTH), zeros(1, BLOCK * WIDTH)
        self.outcomes, self.counts, self.terms = zeros(BLOCK * WIDTH), zeros(BLOCK * WIDTH), zeros(3, BLOCK * WIDTH)
        self.monomials[0], self.terms_by_degree = (
            1,
            zeros(likelihood.fine.order, likelihood.fine.tables.shape[2], WIDTH),
        )

    @method
    def prepare(self) -> bool:
        """Note the certificate of the solver's last step, which found the minimiser. Returns whether there is one."""
        certificate, self.multiplier = self.solver.certificate, self.solver.step.multiplier
        self.shrink, self.leverage, self.rounding = certificate.shrink, certificate.leverage, self.solver.model.rounding
        return certificate.valid

    @method
    def measure(self, taylor: Taylor) -> None:
        """As `Taylor.measure`, for the central model, without the Hessian: `value`, `slopes` and the top `moment`."""
        coordinates, points, slopes, D, monomials = (
            self.likelihood.coordinates,
            self.points,
            self.slopes,
            self.steps,
            self.monomials,
        )
        dim, history = len(points), coordinates.history
        taylor.tabulate(0)
        value, moment, pair = splat(taylor.values[0]), splat(0.0), 0
        for j in range(dim):
            store(D, j, 0, load(points, j, 0) - taylor.centres[0, j])
            store(slopes, j, 0, splat(taylor.gradients[0, j]))
            value += taylor.gradients[0, j] * load(D, j, 0)
        for a in range(1, len(taylor.monomials)):
            store(
                monomials, a, 0, load(monomials, taylor.parent[a], 0) * load(D, taylor.factor[a], 0) * taylor.share[a]
            )
        terms, width, table = self.terms_by_degree, taylor.tables.shape[2], flat(taylor.tables, 0)
        for degree in range(taylor.order - 1):
            for first in range(0, dim * (dim + 1) // 2, 4):
                t0 = t1 = t2 = t3 = splat(0.0)
                for a in range(taylor.ends[degree] * TILE, taylor.ends[degree + 1] * TILE):
                    monomial, at = load(monomials, a, 0), np.uint64(a * width + first)
                    t0, t1 = t0 + table[at] * monomial, t1 + table[at + np.uint64(1)] * monomial
                    t2, t3 = t2 + table[at + np.uint64(2)] * monomial, t3 + table[at + np.uint64(3)] * monomial
                store(terms, degree, first, 0, t0)
                store(terms, degree, first + 1, 0, t1)
                store(terms, degree, first + 2, 0, t2)
                store(terms, degree, first + 3, 0, t3)
        for j in range(dim - 1, -1, -1):
            pull = splat(0.0)
            for i in range(j, dim):
                slope = level = splat(0.0)
                for degree in range(taylor.order - 2):
                    slope += load(terms, degree, pair, 0) * TO_SLOPE[degree + 1]
                    level += load(terms, degree, pair, 0) * TO_VALUE[degree + 1]
                term = load(terms, taylor.order - 2, pair, 0)
                both = load(D, i, 0) * load(D, j, 0) * (2.0 if j < i else 1.0)
                value, moment, pair = value + both * level, moment + both * term, pair + 1
                pull += slope * load(D, i, 0)
                store(slopes, i, 0, load(slopes, i, 0) + slope * load(D, j, 0) * (1.0 if j < i else 0.0))
            store(slopes, j, 0, load(slopes, j, 0) + pull)
        block, rows = divmod(history.size, BLOCK)
        if rows:
            X, rows = covariates(coordinates, block), rows + rows % 2  # a row that is not there has a count of 0
            for s in range(rows):
                logit = splat(block_offsets(history, block)[s])
                for j in range(dim):
                    logit += X[j, s] * load(points, j, 0)
                store(self.z, 0, s * WIDTH, logit)
                store(self.outcomes, s * WIDTH, splat(history.blocks[block, dim, s]))
                store(self.counts, s * WIDTH, splat(history.blocks[block, dim + 1, s]))
            self.likelihood.stream.link.terms(self.z, self.outcomes, self.counts, rows * WIDTH, self.terms)
            for s in range(rows):
                value += load(self.terms, 0, s * WIDTH)
            for j in range(dim):  # in two halves, as each sum waits on its last term
                even, odd = load(slopes, j, 0), splat(0.0)
                for s in range(0, rows, 2):
                    even += X[j, s] * load(self.terms, 1, s * WIDTH)
                    odd += X[j, s + 1] * load(self.terms, 1, (s + 1) * WIDTH)
                store(slopes, j, 0, even + odd)
        store(self.value, 0, value)
        store(self.moment, 0, abs(moment))

    @method
    def run(self, tol: float) -> None:
        """Set `bounds` to max x.theta, too large by at most `tol` of the distance from x.inner, where it can."""
        likelihood, solver = self.likelihood, self.solver
        x, points, along, white = self.x, self.points, self.along, self.white
        level, radius, nu = solver.level.high, solver.level.high - solver.floor.high, self.multiplier
        fill(self.bounds, math.nan)
        size = 2 * radius * self.leverage**2  # roughly U^2
        if not size < 1:
            return
        product(along, row(self.inverse, 0), x)
        product(points, row(self.inverse, 1), along)
        width, centre = inner(along, along), splat(0.0)
        for j in range(len(x)):
            store(points, j, 0, solver.inner[j] + sqrt(2 * radius / width) * load(points, j, 0))
            centre += solver.inner[j] * load(x, j, 0)
        for attempt in range(0 if size < 100 * tol else 1, 3):
            taylor = likelihood.fine if attempt else likelihood.coarse
            self.measure(taylor)
            m, norm = taylor.order, splat(0.0)
            U, moved = (
                likelihood.reach * away(points, row(taylor.centres, 0)),
                likelihood.reach * away(points, self.base.point),
            )
            value_tail, slope_tail = tails(m, 1.0)
            error = value_tail / (m * (m - 1)) * load(self.moment, 0) + 2 * self.rounding
            # The Hessian here and at the model's centre is within these factors of the one inverted: e^U <= 1/(1 - U).
            ratio = self.shrink**2 / (1 - moved)
            remainder = ratio * U * U / (1 - U) * (splat(0.5) if m == 4 else U * U / 24)
            slope_error = slope_tail / (m - 1) * sqrt(load(self.moment, 0) * remainder)
            for j in range(len(x)):
                norm += likelihood.metric[j] * load(points, j, 0) * load(points, j, 0)
                store(self.steps, j, 0, load(self.slopes, j, 0) + nu * likelihood.metric[j] * load(points, j, 0))
            room = level - load(self.value, 0) + (nu * (likelihood.ball**2 - norm) / 2 if nu > 0 else splat(0.0))
            product(white, row(self.inverse, 0), self.steps)
            tau = dual_weight(inner(white, white), room - 1.2 * error, width)
            for j in range(len(x)):
                store(white, j, 0, tau * load(along, j, 0) - load(white, j, 0))
            product(self.steps, row(self.inverse, 1), white)
            decrement = sqrt(inner(white, white))
            fall = near_descent(sqrt(ratio) * (decrement + slope_error), self.leverage / sqrt(1 - moved))
            high = dual_bound(inner(x, points), room + error, fall, tau)
            u, norm = likelihood.reach * sqrt(inner(self.steps, self.steps)), splat(0.0)
            top = load(self.value, 0) + error + inner(self.slopes, self.steps) + slope_error * decrement
            top += ratio * (1.0 + u / 2) * decrement * decrement / 2  # `stiffness`, for u <= 1
            for j in range(len(x)):
                store(points, j, 0, load(points, j, 0) + load(self.steps, j, 0))
                norm += likelihood.metric[j] * load(points, j, 0) * load(points, j, 0)
            low = (inner(x, points) - centre) * inward_share(solver.floor.high, level, top)
            valid = minimum(minimum(0.9 - U, 0.9 - moved), 1.0 - u)
            good = where(valid > 0.0, where(norm <= likelihood.ball**2, high, math.nan), math.nan)
            good = where(high - centre - low <= tol * low, good, math.nan)
            bounds = where(abs(load(self.bounds, 0)) >= 0.0, load(self.bounds, 0), good)
            store(self.bounds, 0, bounds)
            if largest(where(abs(bounds) >= 0.0, 0.0, 1.0)) == 0:
                return
