"""MNL-UCB and MNL-UCB+: the estimated mean reward of a multinomial arm, plus a bonus."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.linalg import add_outer, combine, dot, form, in_ball, inverse_forms, invert, poll_arms
from fastcs._numba import Matrix, Schema, Tensor, Vector, inline, method
from fastcs._numba.lanes import WIDTH, minimum, row, sqrt, store, zeros
from fastcs.components.agent import Agent, best, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Multinomial
from fastcs.policies._parts.arguments import multinomial, multiplier
from fastcs.policies._parts.fits import Mode, Schedule, mark, unmark
from fastcs.policies._parts.softmax import Softmax, covary, first_order, mean_reward, top_eigenvalue
from fastcs.policies.base import Policy
from fastcs.rules.r2cs import multinomial_radius


class MNLUCBPlus(Policy):
    """MNL-UCB+ (Lee, Yun and Jun), on the multinomial R2CS set. Assumes |x| <= 1.

    The paper gives its bonuses only up to a factor, so their constants are derived here. It refits rarely.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    rewards : (classes,) array or dict
        What each class pays, class 0 first; or a dict from the classes' labels to what they pay.
    delta : float
        The chance that the set ever excludes the true parameter.
    family : Multinomial, optional
        By default, one with a class for each reward.
    radius_scale : float
        Multiplies the set's radius in nats. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.MNLUCBPlus(dim=2, norm_bound=1, rewards=[0, 1, 5])
    >>> policy.update([[1, 0]] * 100, [0, 1, 2, 2] * 25)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        rewards: ArrayLike,
        delta: float = 0.05,
        family: Multinomial | None = None,
        radius_scale: float = 1.0,
    ) -> None:
        settings = multinomial(family, dim, norm_bound, delta, rewards)
        settings["radius_scale"] = multiplier(radius_scale)
        super().__init__(settings["family"], _Plus(**settings), settings)
        self.proven = radius_scale >= 1


class MNLUCB(Policy):
    """MNL-UCB (Amani and Thrampoulidis). Assumes |x| <= 1. It refits rarely.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        A known bound S on the true parameter's Euclidean norm.
    rewards : (classes,) array or dict
        What each class pays, class 0 first; or a dict from the classes' labels to what they pay.
    delta : float
        The chance that the set ever excludes the true parameter.
    family : Multinomial, optional
        By default, one with a class for each reward.
    horizon : int
        It only sets the ridge, (classes - 1) dim log(horizon): the set is valid for any number of rounds.
    radius_scale : float
        Multiplies the set's squared width. Below 1 it voids the guarantee.

    Examples
    --------
    >>> import fastcs
    >>> policy = fastcs.policies.MNLUCB(dim=2, norm_bound=1, rewards=[0, 1, 5])
    >>> policy.update([[1, 0]] * 100, [0, 1, 2, 2] * 25)
    >>> policy.select([[-1, 0], [1, 0]])
    1
    """

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        rewards: ArrayLike,
        delta: float = 0.05,
        family: Multinomial | None = None,
        horizon: int = 10_000,
        radius_scale: float = 1.0,
    ) -> None:
        settings = multinomial(family, dim, norm_bound, delta, rewards)
        settings |= dict(radius_scale=multiplier(radius_scale), horizon=_checks.count("horizon", horizon))
        super().__init__(settings["family"], _Original(**settings), settings)
        self.proven = radius_scale >= 1


class _Switching(Agent):
    """Plays from the estimate and the matrices of its last refit. V is ridge I + G / kappa."""

    norm_bound: float
    confidence: float
    radius_scale: float
    ridge: float
    flattest: float  # 1/kappa
    steepest: float  # R Lmax
    mode: Mode
    schedule: Schedule
    softmax: Softmax
    gram: Matrix
    design: Matrix  # G / kappa
    design_root: Tensor  # inverts V
    square: float  # the squared radius of the ellipsoid around the estimate
    ones: Vector
    error: Vector

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float,
        family: Multinomial,
        rewards: Sequence[float],
        radius_scale: float,
    ) -> None:
        K, S, tail = family.logits, norm_bound, math.exp(-norm_bound)
        super().__init__(dim, family.outcomes, 1.0, K)
        self.norm_bound, self.confidence, self.radius_scale = S, -math.log(delta), radius_scale
        self.mode, self.schedule, self.softmax = Mode(family, dim, S, True), Schedule(dim, S), Softmax(dim, rewards)
        self.flattest = tail**3 / (tail + K) ** 2
        self.steepest = self.softmax.norm * min(0.5, 1 / (1 + tail + (K - 1) * tail**2))
        (self.gram, self.design), self.design_root = zeros(2, dim, dim), zeros(2, dim, dim)
        self.ones, self.error = zeros(K * dim) + 1, zeros(K * dim)

    def schema(self) -> Schema:
        return super().schema() | {"gram": self.gram[:, : self.dim], "record/": self.mode.record}

    @method
    def enclose(self) -> None:
        """Fit the estimate, and set `square`."""

    @method
    def refit(self) -> None:
        unmark(self.schedule)
        self.enclose()
        for i in range(self.dim):
            combine(row(self.design, i), self.flattest, row(self.gram, i), 0.0, row(self.gram, i))
        invert(self.design_root, self.design, self.ridge, self.ones)
        mark(self.schedule, self.n)

    @method
    def observe(self, seen: Observation) -> None:
        _catch_up(self)
        self.mode.record.observe(seen)
        add_outer(self.gram, 1.0, seen.x)
        self.n += 1
        if self.schedule.due(seen.x):
            self.refit()

    @method
    def radius(self) -> float:
        _catch_up(self)
        return self.square


@inline
def _catch_up(agent: _Switching) -> None:
    """Refit at the start, after a refit that raised, and after loading a file without its working state."""
    if agent.schedule.seen != agent.n:
        agent.refit()


@inline
def _within(agent: _Switching, square: float) -> bool:
    """Whether `truth` is in the set, given the squared norm of its `error` without the ridge."""
    square += agent.ridge * dot(agent.error, agent.error)
    return in_ball(agent.truth, agent.norm_bound) and square <= agent.square


class _Plus(_Switching):
    """The ellipsoid is in the norm of H + ridge I, at the norm-constrained MLE."""

    root: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        K = settings["family"].logits
        self.ridge, self.root = K / (4 * self.norm_bound**2), zeros(2, K * self.dim, K * self.dim)

    @method
    def enclose(self) -> None:
        S, K = self.norm_bound, self.mode.record.link.logits
        self.unsettled += not self.mode.fit(0.0)
        b = self.radius_scale * multinomial_radius(self.n, self.dim, K, S, self.confidence)
        self.square = (2 + 2 * math.sqrt(2) * S) * b + 4 * self.ridge * S * S
        invert(self.root, self.mode.model.hessian, self.ridge, self.ones)

    @method
    def select(self) -> int:
        _catch_up(self)
        softmax, arms, gamma = self.softmax, self.columns, math.sqrt(self.square)
        for s in range(0, self.count, WIDTH):
            mean = mean_reward(softmax, self.mode.model.point, arms, s)
            covary(softmax, self.root, arms, s)
            local = gamma * first_order(softmax, mean) + self.square / 4 * top_eigenvalue(softmax)
            uniform = self.steepest * gamma * sqrt(inverse_forms(self.design_root, arms, s))
            store(self.scores, s, mean + minimum(local, uniform))
        return first_copy(arms, self.dim, best(self.scores, self.count, -1)[0])

    @method
    def covers(self) -> bool:
        _catch_up(self)
        combine(self.error, 1.0, self.truth, -1.0, self.mode.model.point)
        return _within(self, form(self.mode.model.hessian, self.error))


class _Original(_Switching):
    """The ellipsoid is in the norm of I kron V, at the norm-constrained ridge MLE."""

    part: Vector

    def __init__(self, *, horizon: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.ridge, self.part = settings["family"].logits * self.dim * math.log(max(horizon, 2)), zeros(self.dim)

    @method
    def enclose(self) -> None:
        S, K, d, lam = self.norm_bound, self.mode.record.link.logits, self.dim, self.ridge
        self.unsettled += not self.mode.fit(lam)
        logarithms = math.log1p(self.n / (d * lam)) + 2 * (math.log(2) + self.confidence)
        b = math.sqrt(lam) * S + math.sqrt(lam / K) / 2 + K**1.5 * d / math.sqrt(lam) * logarithms
        self.square = self.radius_scale * 4 * (1 + 2 * S) * b * b

    @method
    def select(self) -> int:
        _catch_up(self)
        arms, weight = self.columns, self.steepest * math.sqrt(self.square)
        for s in range(0, self.count, WIDTH):
            self.work = poll_arms(self.work, self.dim)
            mean = mean_reward(self.softmax, self.mode.model.point, arms, s)
            store(self.scores, s, mean + weight * sqrt(inverse_forms(self.design_root, arms, s)))
        return best(self.scores, self.count, -1)[0]

    @method
    def covers(self) -> bool:
        _catch_up(self)
        combine(self.error, 1.0, self.truth, -1.0, self.mode.model.point)
        square = 0.0
        for k in range(self.mode.record.link.logits):
            for j in range(self.dim):
                self.part[j] = self.error[k * self.dim + j]
            square += form(self.design, self.part)
        return _within(self, square)
