"""Thompson sampling from the Laplace approximation of the posterior, and greedy play from its mode."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._loss.row import logit
from fastcs._math.linalg import combine, copy, dot, fill, gather, invert, project
from fastcs._math.random import Random, normals
from fastcs._math.triangular import insert, unwhiten, whiten
from fastcs._numba import Matrix, Tensor, Vector, inline, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, row, store, zeros
from fastcs.components.agent import Agent, best
from fastcs.components.observation import Observation
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import common, multiplier, payoffs
from fastcs.policies._parts.expansion import Expansion
from fastcs.policies._parts.fits import Mode, grown
from fastcs.policies._parts.softmax import Softmax, mean_reward
from fastcs.policies.base import Policy
from fastcs.rules.mixture import prior_scale

_TRUST = 0.5  # a row that moves its own logit further than this is not described by its second-order expansion


class Thompson(Policy):
    """Plays the best arm for a draw from the Laplace approximation of the posterior. It has no guarantee.

    The prior is that of the default rule, N(0, norm_bound^2 / (parameters + 2) I). `radius_scale` multiplies the
    covariance of the draws, and `delta` is not used.
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
        radius_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        settings = common(family, dim, norm_bound, delta)
        settings |= dict(family=family, **payoffs(family, rewards))
        settings |= dict(radius_scale=multiplier(radius_scale), seed=_checks.seed(seed))
        super().__init__(family, _Thompson(**settings), settings)


class Greedy(Policy):
    """Plays the best arm for the mode of `Thompson`'s posterior. It has no guarantee, and can settle on a bad arm.

    An arm outside the span of the rows so far goes first, since the data say nothing about it.
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        family: Family = Logistic(),
        rewards: ArrayLike | None = None,
    ) -> None:
        settings = common(family, dim, norm_bound, delta) | dict(family=family) | payoffs(family, rewards)
        super().__init__(family, _Greedy(**settings), settings)


class _Laplace(Agent):
    """The posterior is N(mean, (R^T R)^-1), where factor = [R, R mean].

    A refit makes that the Laplace approximation. Between refits each row adds its expansion about the current mean,
    which for the Gaussian family is exact.
    """

    lasting: ClassVar[tuple[str, ...]] = ("n", "fitted", "mean", "factor")
    precision: float  # the prior's
    mean: Vector
    factor: Matrix
    expansion: Expansion
    quadratic: bool  # if so, there is no `mode`
    mode: Mode
    fitted: int  # rows at the last refit
    due: bool  # whether the next is needed now
    classes: bool  # whether there is a `softmax`
    softmax: Softmax
    theta: Vector  # the parameter to play for
    root: Tensor
    ones: Vector
    entry: Vector

    def __init__(
        self, *, family: Family, dim: int, norm_bound: float, delta: float, rewards: Sequence[float] = ()
    ) -> None:
        super().__init__(dim, family.outcomes, logits=family.logits)
        size = family.logits * dim
        self.expansion, self.precision = Expansion(family.loss(), dim), prior_scale(size, norm_bound) ** -2
        self.factor, self.entry, (self.mean, self.theta) = zeros(size, size + 1), zeros(size + 1), zeros(2, size)
        np.fill_diagonal(self.factor, math.sqrt(self.precision))
        self.quadratic, self.classes = family.quadratic, bool(rewards)
        if not self.quadratic:
            self.mode = Mode(family, dim, norm_bound, False, math.inf)
            self.root, self.ones = zeros(2, size, size), zeros(size) + 1
        if rewards:
            self.softmax = Softmax(dim, rewards)

    @method
    def learn(self, seen: Observation) -> None:
        """Add a row's expansion, and note whether a refit is `due`."""
        _catch_up(self)
        if not self.quadratic:
            self.mode.record.observe(seen)  # first, since it can fail
        expansion, factor, mean, entry, size = self.expansion, self.factor, self.mean, self.entry, len(self.factor)
        expansion.expand(mean, seen.x, seen.y)
        for k in range(len(expansion.z)):
            direction, weight = row(expansion.directions, k), math.sqrt(expansion.weights[k])
            combine(entry, weight, direction, 0.0, direction)
            entry[size] = weight * dot(mean, direction) - expansion.slopes[k] / weight
            insert(factor, entry)
        for i in range(size):
            mean[i] = factor[i, size]
        unwhiten(mean, factor, mean)
        self.n += 1
        if not self.quadratic:
            self.due = grown(self.n, self.fitted)
            for k in range(len(expansion.z)):
                self.due |= not abs(logit(mean, seen.x, k, self.dim) - expansion.z[k, 0]) <= _TRUST

    @method
    def refit(self) -> None:
        model, unit, R, size = self.mode.model, self.theta, row(self.root, 0), len(self.factor)
        self.unsettled += not self.mode.fit(self.precision)
        invert(self.root, model.hessian, self.precision, self.ones)
        for i in range(size):  # R is the inverse of the root
            self.work = poll(self.work + size * size)
            fill(unit, 0.0)
            unit[i] = 1.0
            whiten(row(R, i), row(self.root, 1), unit)
        for i in range(size):  # the posterior changes only now, since the steps above may be interrupted
            for j in range(size):
                self.factor[i, j] = R[i, j]
            self.factor[i, size] = dot(row(R, i), model.point)
        copy(self.mean, model.point)
        self.fitted, self.due = self.n, False

    @method
    def observe(self, seen: Observation) -> None:
        self.learn(seen)
        _catch_up(self)

    @method
    def aim(self) -> None:
        """Set `theta`."""
        copy(self.theta, self.mean)

    @method
    def rank(self) -> int:
        _catch_up(self)
        self.aim()
        if self.classes:
            for s in range(0, self.count, WIDTH):
                store(self.scores, s, mean_reward(self.softmax, self.theta, self.columns, s))
        else:
            project(self.scores, self.columns, self.theta, 0, self.dim, self.count)
        return best(self.scores, self.count, -1)[0]


@inline
def _catch_up(agent: _Laplace) -> None:
    if agent.due:
        agent.refit()


@kernel
def _point(agent: _Laplace, out: Vector) -> None:
    """The unit vector along the parameter to play for."""
    if agent.classes:
        raise ValueError("arms must be a finite set for the multinomial family")
    _catch_up(agent)
    agent.aim()
    theta, size = agent.theta, 0.0
    for j in range(agent.dim):
        size = max(size, abs(theta[j]))
    for j in range(agent.dim):
        theta[j] = theta[j] / size if size > 0 else 1.0 * (j == 0)
    combine(out, 1 / math.sqrt(dot(theta, theta)), theta, 0.0, theta)


class _Thompson(_Laplace):
    rng: Random
    spread: float

    def __init__(self, *, radius_scale: float, seed: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.rng, self.spread = Random(np.random.SeedSequence(seed)), math.sqrt(radius_scale)

    @method
    def aim(self) -> None:
        normals(self.rng, self.theta, len(self.factor))
        unwhiten(self.theta, self.factor, self.theta)
        combine(self.theta, self.spread, self.theta, 1.0, self.mean)

    @method
    def select(self) -> int:
        return self.rank()

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        _point(self, out)


class _Greedy(_Laplace):
    lasting = (*_Laplace.lasting, "span", "spanning")
    span: Matrix  # a triangular factor of the rows, until they are `spanning`
    spanning: bool
    arm: Vector
    white: Vector

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.span, (self.arm, self.white) = zeros(self.dim, self.dim), zeros(2, self.dim)

    @method
    def observe(self, seen: Observation) -> None:
        self.learn(seen)
        if not self.spanning:
            copy(self.arm, seen.x)
            insert(self.span, self.arm)
            self.spanning = True
            for j in range(self.dim):
                self.spanning &= self.span[j, j] != 0
        _catch_up(self)

    @method
    def select(self) -> int:
        for i in range(0 if self.spanning else self.count):
            self.work = poll(self.work + self.span.size)
            gather(self.arm, self.columns, self.dim, i)
            if not whiten(self.white, self.span, self.arm):
                return i
        return self.rank()

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        _point(self, out)
        for j in range(self.dim - 1, -1, -1):
            if self.span[j, j] == 0:
                fill(out, 0.0)
                out[j] = 1.0
