"""The Laplace approximation of the posterior, at size^2 a row."""

import math

import numpy as np

from fastcs._loss.quadratic import Quadratic
from fastcs._loss.row import logit, row_loss
from fastcs._math.linalg import add_outer, add_weighted, combine, copy, dot, fill, weighted
from fastcs._math.tolerances import ROUNDING
from fastcs._math.triangular import insert, unwhiten
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation
from fastcs.families import Family, Gaussian
from fastcs.policies._parts.cholesky import cholesky, solve_transposed
from fastcs.policies._parts.evidence import Evidence, Rows, Squares
from fastcs.policies._parts.expansion import Expansion
from fastcs.policies._parts.prior import Prior, ScaledPrior, least_wait
from fastcs.rules.mixture import prior_scale

_NEAR = 2.0**-4  # a row is expanded within about this distance of its new logits
_SETTLED = 1e-2  # a refit's last Newton step has at most this squared length, in standard deviations
_STEPS = 200


class Posterior(State):
    """N(mean, noise (R^T R)^-1), where factor = [R, R mean].

    A refit makes that the Laplace approximation. Between refits each row adds its expansion about the mode that it
    gives, which for the Gaussian family is exact.
    """

    n: int
    dim: int
    mean: Vector
    factor: Matrix
    prior: Prior
    evidence: Evidence
    expansion: Expansion
    quadratic: bool  # whether the loss is
    exact: bool  # whether a refit would change nothing
    noisy: bool  # whether the noise's variance is unknown,
    residual: float  # and then twice the least loss and penalty, at a variance of 1
    fitted: int  # rows at the last refit
    due: bool  # whether the next is needed now
    renewed: bool  # set by each refit
    model: Quadratic
    root: Matrix
    point: Vector
    step: Vector
    entry: Vector
    column: Matrix  # a row, as an arm

    def __init__(self, family: Family, dim: int, norm_bound: float | None) -> None:
        size, self.dim, self.quadratic = family.logits * dim, dim, family.quadratic
        self.noisy = family == Gaussian()
        known = Gaussian(1.0) if self.noisy else family
        self.expansion = Expansion(known.loss(), dim)
        if norm_bound is None:
            self.prior = ScaledPrior(dim, family.logits, 1 / (known.curvature or 1.0) if self.quadratic else 1.0)
        else:
            self.prior = Prior(dim, family.logits, prior_scale(size, norm_bound))
        self.exact = self.quadratic and not self.noisy and norm_bound is not None
        self.evidence = Evidence() if self.exact else Squares(size) if self.quadratic else Rows(family, dim)
        self.factor, self.entry, self.column = zeros(size, size + 1), zeros(size + 1), zeros(dim, 1)
        self.mean, self.point, self.step = zeros(3, size)
        np.fill_diagonal(self.factor, self.prior.first_pivot())
        if not self.exact:
            self.model, self.root = Quadratic(size), zeros(size, size)

    def schema(self) -> Schema:
        """The owner keeps `n`."""
        size = len(self.factor)
        own = {"mean": self.mean[:size], "factor": self.factor[:, : size + 1], "prior/": self.prior, "": self.evidence}
        noise = self.scalars(residual="residual") if self.noisy else {}
        return self.scalars(last_refit="fitted", refit_due="due") | own | noise

    @method
    def learn(self, seen: Observation) -> None:
        """Take in a row, and note whether a refit is `due`. If this raises, nothing has changed."""
        self.evidence.add_row(seen)
        factor, mean, size = self.factor, self.mean, len(self.factor)
        for j in range(self.dim):
            self.column[j, 0] = seen.x[j]
        self.due |= self.prior.include(factor, self.column, 1)
        if self.quadratic:
            fill(self.point, 0.0)
        else:
            _approach(self, seen)
        self.expansion.expand(self.point, seen)
        for k in range(len(self.expansion.z)):
            entry = term(self, k)
            self.evidence.add_term(entry)
            insert(factor, entry)
            self.residual += entry[size] * entry[size] if self.noisy else 0.0
        for i in range(size):
            mean[i] = factor[i, size]
        unwhiten(mean, factor, mean)
        self.n += 1
        self.due |= self.n - self.fitted >= max(self.fitted / 4, least_wait(size))

    @method
    def refit(self) -> bool:
        """Returns whether it converged. The posterior changes only at the end, since the search may be interrupted."""
        settled, size = True, len(self.factor)
        if not self.exact:
            self.prior.propose(self.mean, self.factor, noise(self))
            settled, point = _minimise(self), self.model.point
            self.residual = 2 * _objective(self, point) if self.noisy else 0.0
            for i in range(size):
                for j in range(size):
                    self.factor[i, j] = self.root[i, j]
                self.factor[i, size] = dot(row(self.root, i), point)
            copy(self.mean, point)
            self.prior.accept()
        self.fitted, self.due, self.renewed = self.n, False, True
        return settled


@inline
def noise(posterior: Posterior) -> float:
    """The estimate of an unknown variance, raised while rows are few; otherwise 1."""
    n = posterior.n
    return posterior.residual * (n + 2) / n / n if posterior.residual > 0 else 1.0


@inline
def term(posterior: Posterior, k: int) -> Vector:
    """Term k of the expansion about `point`, as a row to insert in the factor."""
    expansion, entry = posterior.expansion, posterior.entry
    direction, root = row(expansion.directions, k), math.sqrt(expansion.weights[k])
    combine(entry, root, direction, 0.0, direction)
    entry[len(posterior.factor)] = root * dot(posterior.point, direction) - expansion.slopes[k] / root
    return entry


@kernel
def _approach(posterior: Posterior, seen: Observation) -> None:
    """Set `point` near the mode of the posterior times a row's likelihood.

    It searches the line along the row's gradient, in the posterior's metric. With one logit the mode is on that line.
    """
    dim, mean, point, step, one = posterior.dim, posterior.mean, posterior.point, posterior.step, posterior.expansion
    copy(point, mean)
    row_loss(one, mean, seen)
    steepest = 0.0
    for k in range(len(one.z)):
        steepest = max(steepest, abs(one.terms[1 + k, 0]))
    if not steepest > 0:
        return
    for k in range(len(one.z)):
        for j in range(dim):
            step[k * dim + j] = one.terms[1 + k, 0] / steepest * seen.x[j]
    square = solve_transposed(step, posterior.factor, step)
    if not _NEAR < steepest * square < math.inf:
        return
    unwhiten(step, posterior.factor, step)
    reach = 0.0
    for k in range(len(one.z)):
        reach = max(reach, abs(logit(step, seen.x, k, dim)))
    low, high, distance = 0.0, math.inf, 8 * _NEAR  # in logits: doubled until it is too far, then bisected
    while low < distance < high and high - low > _NEAR:
        combine(point, 1.0, mean, -distance / reach, step)
        row_loss(one, point, seen)
        slope = distance / reach * square
        for k in range(len(one.z)):
            slope -= one.terms[1 + k, 0] * logit(step, seen.x, k, dim)
        low, high = (distance, high) if slope < 0 else (low, distance)
        distance = (low + high) / 2 if high < math.inf else 2 * distance
    combine(point, 1.0, mean, -distance / reach, step)


@inline
def _penalty(prior: Prior, point: Vector) -> float:
    square = weighted(prior.diagonal, point, point)
    for k in range(len(prior.pulls)):
        square += dot(row(prior.pulls, k), point) ** 2
    return square / 2


@kernel
def _objective(posterior: Posterior, point: Vector) -> float:
    return posterior.evidence.loss(point) + _penalty(posterior.prior, point)


@kernel
def _newton_step(posterior: Posterior) -> float:
    """Factorise the Hessian at the model's point into `root`, and fill in `step`. Returns its squared length."""
    model, prior, step = posterior.model, posterior.prior, posterior.step
    posterior.evidence.measure(model)
    model.value += _penalty(prior, model.point)
    add_weighted(step, model.gradient, 1.0, prior.diagonal, model.point)
    for k in range(len(prior.pulls)):
        pull = row(prior.pulls, k)
        combine(step, 1.0, step, dot(pull, model.point), pull)
        add_outer(model.hessian, 1.0, pull)
    for i in range(len(model.hessian)):
        model.hessian[i, i] += prior.diagonal[i]
    cholesky(posterior.root, model.hessian)
    square = solve_transposed(step, posterior.root, step)
    unwhiten(step, posterior.root, step)
    return square


@kernel
def _minimise(posterior: Posterior) -> bool:
    """Damped Newton steps from the mean, which leave the mode in the model's point. Returns whether they converged."""
    model, trial = posterior.model, posterior.point
    copy(model.point, posterior.mean)
    for iteration in range(_STEPS):
        square, share = _newton_step(posterior), 1.0
        if iteration == 0 and not square < 100 * len(model.hessian):  # an old row's loss may have overflowed here
            fill(trial, 0.0)
            if not model.value <= _objective(posterior, trial):
                fill(model.point, 0.0)
                continue
        rounding = ROUNDING * abs(model.value)
        while share * square > rounding:
            combine(trial, 1.0, model.point, -share, posterior.step)
            if _objective(posterior, trial) <= model.value - share * square / 4 + rounding:
                copy(model.point, trial)
                break
            share /= 2
        if posterior.quadratic or square <= _SETTLED or share * square <= rounding:
            return True
    return False
