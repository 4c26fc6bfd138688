"""A quadratic that lies below the loss wherever the set can be: the screen for a set too wide for self-concordance."""

import math

from fastcs._loss.coordinates import covariates
from fastcs._loss.history import BLOCK, block_offsets
from fastcs._loss.scan import poll_block
from fastcs._math.linalg import (
    add_products,
    add_weighted,
    combine,
    dot,
    dots,
    fill,
    from_white,
    inverse_error,
    inverse_forms,
    invert,
    poll_arms,
    to_white,
    weighted,
)
from fastcs._math.tolerances import ROUNDING
from fastcs._numba import Matrix, State, Tensor, Vector, method
from fastcs._numba.lanes import WIDTH, load, maximum, minimum, row, splat, sqrt, store, zeros
from fastcs._sets.screen import Screen

_WEIGHTS = (0.12, 0.5, 2.0)  # the multipliers of the ball to try, in units of 2 radius / ball^2


class Minorant(State):
    """Each row's loss is replaced by the steepest parabola, tangent at the screen's anchor, that stays below it for
    every logit that the ball and the screen allow. As psi'' has one peak, only the ends of that range need checking.

    It lags behind the rows: those left out keep just their tangent.
    """

    screen: Screen
    rows: int  # stored rows in the Hessian
    span: float  # they are allowed for this far from the anchor, in the screen's norm
    hessian: Matrix
    multipliers: Vector
    narrow: Tensor  # the inverses of the Hessian plus each multiplier
    middle: Tensor
    wide: Tensor
    limits: Matrix  # for one block: each row's largest logit in the ball, and its largest change within the span
    ends: Matrix
    terms: Matrix
    weights: Vector
    white: Vector
    centre: Vector

    def __init__(self, screen: Screen) -> None:
        dim = screen.likelihood.size
        self.screen, self.hessian, self.multipliers = screen, zeros(dim + 1, dim), zeros(len(_WEIGHTS))
        self.narrow, self.middle, self.wide = zeros(len(_WEIGHTS), 2, dim, dim)
        self.ends, self.terms, self.weights = zeros(1, BLOCK), zeros(3, BLOCK), zeros(BLOCK)
        (self.white, self.centre), self.limits = zeros(2, dim), zeros(2, BLOCK)

    @method
    def restart(self) -> None:
        """Call this when the screen's anchor moves."""
        self.rows = 0
        for i in range(len(self.hessian)):
            fill(row(self.hessian, i), 0.0)

    @method
    def absorb(self, block: int) -> None:
        likelihood = self.screen.likelihood
        scan, dim, X = likelihood.scan, likelihood.stream.dim, covariates(likelihood.coordinates, block)
        rows = row(likelihood.stream.history.blocks, block)
        offsets = block_offsets(likelihood.stream.history, block)
        scan.block(self.screen.model.point, block, BLOCK)
        for s in range(0, BLOCK, WIDTH):
            square = splat(0.0)
            for j in range(dim * (likelihood.ball < math.inf)):
                square += load(X, j, s) * load(X, j, s) * (1 / likelihood.metric[j])
            store(self.limits, 0, s, likelihood.ball * sqrt(square) if likelihood.ball < math.inf else splat(math.inf))
            store(self.limits, 1, s, self.span * self.screen.blur * sqrt(inverse_forms(self.screen.inverse, X, s)))
            store(self.weights, s, load(scan.terms, 2, s))
        for side in (-1.0, 1.0):
            for s in range(0, BLOCK, WIDTH):
                z = load(scan.z, 0, s)
                u = minimum(load(self.limits, 1, s), load(self.limits, 0, s) - side * (z - load(offsets, s)))
                store(self.ends, 0, s, z + side * maximum(u, 0.25))  # a shorter range would cancel below
            scan.link.terms(self.ends, row(rows, dim), row(rows, dim + 1), BLOCK, self.terms)
            for s in range(0, BLOCK, WIDTH):
                u, start = load(self.ends, 0, s) - load(scan.z, 0, s), load(scan.terms, 0, s)
                rise = load(self.terms, 0, s) - start * (1 + 10 * ROUNDING) - u * load(scan.terms, 1, s)
                store(self.weights, s, minimum(maximum(1.999 * rise / (u * u), 0.0), load(self.weights, s)))
        for j in range(dim):
            for s in range(0, BLOCK, WIDTH):
                store(scan.scaled, j, s, load(self.weights, s) * load(X, j, s))
        add_products(self.hessian, scan.scaled, dim, X, dim, BLOCK, False)

    @method
    def tighten(self, high: Vector, arms: Matrix, count: int) -> None:
        """Lower each arm's bound to its largest x.theta over an ellipsoid that holds minorant and ball, if less."""
        screen, solver, likelihood = self.screen, self.screen.solver, self.screen.likelihood
        anchor, square = screen.model.point, likelihood.ball**2
        norm = weighted(likelihood.metric, anchor, anchor)
        height = solver.level.high - solver.floor.high
        if self.rows == 0 or not screen.span <= self.span:
            self.restart()
            self.span = 1.1 * screen.span
        loss = screen.value * (1 - ROUNDING) - screen.rounding - screen.multiplier * norm / 2
        stale = self.rows == 0 or likelihood.rows > 1.02 * self.rows + BLOCK
        while stale and self.rows < likelihood.rows:
            poll_block(likelihood.scan, 2 * self.hessian.size)
            self.absorb(self.rows // BLOCK)
            self.rows += BLOCK
        for k in range(len(_WEIGHTS) if square < math.inf else 1):
            root = self.narrow if k == 0 else self.middle if k == 1 else self.wide
            if stale:
                self.multipliers[k] = _WEIGHTS[k] * 2 * height / square
                invert(root, self.hessian, self.multipliers[k] + likelihood.penalty, likelihood.metric)
            nu = self.multipliers[k]
            add_weighted(self.centre, screen.model.gradient, nu + likelihood.penalty, likelihood.metric, anchor)
            to_white(self.white, root, self.centre)
            from_white(self.centre, root, self.white)
            combine(self.centre, 1.0, anchor, -1.0, self.centre)
            rise = dot(self.white, self.white) + 2 * (solver.level.high - loss)
            rise += nu * (square - norm) if nu > 0 else 0.0
            radius = math.sqrt(rise) * (1 + 5 * inverse_error(root, screen.model.hessian))
            for s in range(0, count, WIDTH):
                likelihood.scan.work = poll_arms(likelihood.scan.work, len(arms))
                bound = dots(self.centre, arms, s) + radius * sqrt(inverse_forms(root, arms, s))
                store(high, s, minimum(bound, load(high, s)))
