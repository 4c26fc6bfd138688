"""Three ways to rank arms by the Laplace posterior: its mode, a draw from it, and its upper bounds."""

import math
from collections.abc import Sequence

import numpy as np

from fastcs._math.elementary import log
from fastcs._math.farthest import Farthest
from fastcs._math.linalg import combine, copy, dot, fill, gather, poll_arms, project
from fastcs._math.random import Random, normals
from fastcs._math.tolerances import TINY
from fastcs._math.triangular import insert, unwhiten, whiten
from fastcs._numba import Matrix, Schema, State, Vector, inline, kernel, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import WIDTH, Lanes, first, load, minimum, row, splat, sqrt, store, zeros
from fastcs.components.observation import Observation
from fastcs.policies._parts.cholesky import solve_transposed, variances
from fastcs.policies._parts.pending import Pending, add, answer, planned
from fastcs.policies._parts.posterior import Posterior, noise
from fastcs.policies._parts.softmax import Softmax, mean_reward

_DEVIATIONS = 1.4  # the least bonus of an upper bound, in standard deviations


class Index(State):
    """A way to score arms by a posterior."""

    posterior: Posterior
    classes: bool  # whether there is a `softmax`
    softmax: Softmax
    theta: Vector
    work: int  # the count for `poll`

    def __init__(self, posterior: Posterior, rewards: Sequence[float]) -> None:
        self.posterior, self.theta, self.classes = posterior, zeros(len(posterior.factor)), bool(rewards)
        if rewards:
            self.softmax = Softmax(posterior.dim, rewards)

    def schema(self) -> Schema:
        return {"": self.posterior}

    @method
    def score(self, out: Vector, columns: Matrix, count: int) -> None:
        """Fill in the arms' scores."""

    @method
    def vector(self, out: Vector) -> None:
        """Fill in the best arm of the unit sphere."""

    @method
    def offered(self, columns: Matrix, count: int, choice: int) -> None:
        """Note a round's arms, before the prior does. The choice is -1 if none of them was played."""

    @method
    def learn(self, seen: Observation) -> None:
        """Give the posterior a row. If this raises, nothing has changed."""
        self.posterior.learn(seen)

    @method
    def catch_up(self) -> None:
        """Follow the posterior, which has taken a row or been refitted."""


@kernel
def _rewards(index: Index, theta: Vector, out: Vector, columns: Matrix, count: int) -> None:
    """Each arm's predictor, or with several its mean reward."""
    if index.classes:
        for s in range(0, count, WIDTH):
            store(out, s, mean_reward(index.softmax, theta, columns, s))
    else:
        project(out, columns, theta, 0, index.posterior.dim, count)


@kernel
def _direction(out: Vector, theta: Vector, dim: int) -> None:
    size = 0.0
    for j in range(dim):
        size = max(size, abs(theta[j]))
    for j in range(dim):
        out[j] = theta[j] / size if size > 0 else 1.0 * (j == 0)
    combine(out, 1 / math.sqrt(dot(out, out)), out, 0.0, out)


class ModeIndex(Index):
    """An arm outside the span of the rows scores infinity."""

    span: Matrix  # a triangular factor of the rows, until they are `spanning`
    spanning: bool
    arm: Vector
    white: Vector

    def __init__(self, posterior: Posterior, rewards: Sequence[float]) -> None:
        super().__init__(posterior, rewards)
        self.span, (self.arm, self.white) = zeros(posterior.dim, posterior.dim), zeros(2, posterior.dim)

    def schema(self) -> Schema:
        return super().schema() | self.scalars(spanning="spanning") | {"span": self.span[:, : len(self.span)]}

    @method
    def score(self, out: Vector, columns: Matrix, count: int) -> None:
        _rewards(self, self.posterior.mean, out, columns, count)
        for i in range(0 if self.spanning else count):
            self.work = poll(self.work + self.span.size)
            gather(self.arm, columns, len(self.span), i)
            if not whiten(self.white, self.span, self.arm):
                out[i] = math.inf

    @method
    def vector(self, out: Vector) -> None:
        _direction(out, self.posterior.mean, len(self.span))
        for j in range(len(self.span) - 1, -1, -1):
            if self.span[j, j] == 0:
                fill(out, 0.0)
                out[j] = 1.0

    @method
    def learn(self, seen: Observation) -> None:
        self.posterior.learn(seen)
        if not self.spanning:
            copy(self.arm, seen.x)
            insert(self.span, self.arm)
            self.spanning = True
            for j in range(len(self.span)):
                self.spanning &= self.span[j, j] != 0


class DrawIndex(Index):
    rng: Random
    spread: float

    def __init__(self, posterior: Posterior, rewards: Sequence[float], radius_scale: float, seed: int) -> None:
        super().__init__(posterior, rewards)
        self.rng, self.spread = Random(np.random.SeedSequence(seed)), math.sqrt(radius_scale)

    def schema(self) -> Schema:
        return super().schema() | {"random/": self.rng}

    @method
    def score(self, out: Vector, columns: Matrix, count: int) -> None:
        factor, prior = self.posterior.factor, self.posterior.prior
        prior.preview(factor, columns, count)
        _draw(self)
        prior.preview(factor, columns, 0)
        _rewards(self, self.theta, out, columns, count)

    @method
    def vector(self, out: Vector) -> None:
        _draw(self)
        _direction(out, self.theta, self.posterior.dim)


@kernel
def _draw(index: DrawIndex) -> None:
    posterior, theta = index.posterior, index.theta
    normals(index.rng, theta, len(posterior.factor))
    unwhiten(theta, posterior.factor, theta)
    combine(theta, index.spread * math.sqrt(noise(posterior)), theta, 1.0, posterior.mean)


class UpperIndex(Index):
    pending: Pending
    spread: float
    information: float  # the sum of the rows' curvatures, averaged over the logits
    gradients: Matrix  # of a lane's worth of arms' mean rewards
    spare: Matrix
    farthest: Farthest

    def __init__(self, posterior: Posterior, rewards: Sequence[float], radius_scale: float) -> None:
        super().__init__(posterior, rewards)
        self.pending, self.spread = Pending(posterior), _DEVIATIONS * math.sqrt(radius_scale)
        self.gradients, self.spare = zeros(2, len(posterior.factor), WIDTH)
        self.farthest = Farthest(posterior.dim)

    def schema(self) -> Schema:
        return super().schema() | self.scalars(information="information") | {"pending/": self.pending}

    @method
    def score(self, out: Vector, columns: Matrix, count: int) -> None:
        posterior, factor = self.posterior, planned(self.pending)
        previewed = posterior.prior.preview(factor, columns, count)
        if not self.classes:
            project(out, columns, posterior.mean, 0, posterior.dim, count)
        for s in range(0, count, WIDTH):
            self.work = poll_arms(self.work, len(factor))
            mean, slope = load(out, s), splat(1.0)
            if self.classes:
                mean = mean_reward(self.softmax, posterior.mean, columns, s)
                slope = _gradients(self, mean, columns, s)
                variance = variances(factor, self.gradients, 0, self.spare)
            elif count == 1:  # as for each model of `PerAction`, where all lanes but one would be idle
                gather(self.theta, columns, posterior.dim, 0)
                variance = splat(solve_transposed(self.theta, factor, self.theta))
            else:
                variance = variances(factor, columns, s, self.spare)
            store(out, s, mean + slope * _deviations(self, variance) * sqrt(variance))
        if previewed:
            posterior.prior.preview(factor, columns, 0)

    @method
    def vector(self, out: Vector) -> None:
        """The bonus has the number of deviations of the arm along the mean."""
        posterior, factor, axes, unit = self.posterior, planned(self.pending), self.farthest.factor, self.theta
        _direction(unit, posterior.mean, len(factor))
        radius = first(_deviations(self, splat(solve_transposed(unit, factor, unit))))
        for i in range(len(factor)):
            self.work = poll(self.work + factor.size)
            fill(unit, 0.0)
            unit[i] = 1.0
            unwhiten(row(axes, i), factor, unit)
        self.farthest.arm(out, posterior.mean, radius)
        for j in range(len(factor)):
            self.gradients[j, 0] = out[j]
        add(self.pending, self.gradients, 0)

    @method
    def offered(self, columns: Matrix, count: int, choice: int) -> None:
        if self.pending.added:
            self.posterior.prior.preview(self.pending.factor, columns, count)
        if choice >= 0:
            add(self.pending, columns, choice)

    @method
    def learn(self, seen: Observation) -> None:
        posterior, pending = self.posterior, self.pending
        if pending.added - pending.answered > 1:  # at the mean that it was selected by, whatever has been asked since
            pending.catch_up()
        posterior.learn(seen)
        answer(pending)
        logits = len(posterior.expansion.z)
        for k in range(logits):
            self.information += posterior.expansion.weights[k] / logits

    @method
    def catch_up(self) -> None:
        if self.posterior.renewed:
            self.pending.catch_up()


@inline
def _deviations(index: UpperIndex, variance: Lanes) -> Lanes:
    """The bonus over the root of a variance from the factor."""
    neglect = minimum(variance * (index.information / len(index.spare)), 1e300)
    return index.spread * sqrt(noise(index.posterior) * log(math.e + neglect))


@inline
def _gradients(index: UpperIndex, mean: Lanes, columns: Matrix, s: int) -> Lanes:
    """After `mean_reward`: fill in the mean's gradients over their length in the logits, and return that length."""
    softmax, dim, square = index.softmax, index.posterior.dim, splat(TINY)
    for k in range(1, len(softmax.rewards)):
        slope = load(softmax.chances, k, 0) * (softmax.rewards[k] - mean)
        store(softmax.pulled, k, 0, slope)
        square += slope * slope
    length = sqrt(square)
    for k in range(1, len(softmax.rewards)):
        slope = load(softmax.pulled, k, 0) / length
        for j in range(dim):
            store(index.gradients, (k - 1) * dim + j, 0, slope * load(columns, j, s))
    return length
