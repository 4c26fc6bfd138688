"""Certified intervals for the mean rewards of multinomial arms."""

import math

import numpy as np

from fastcs._loss.history import LikelihoodStream
from fastcs._numba import Matrix, method
from fastcs._numba.lanes import WIDTH, load, splat, store, where
from fastcs._sets.level_set import LevelSet
from fastcs.components.loss import Sampler
from fastcs.policies._optimism.softmax import SoftmaxScreen, ceiling, enclose_afresh
from fastcs.policies._parts.softmax import Softmax, covary, mean_reward
from fastcs.policies.guarded.bounds import Bounds, converted, reserve

_FAR = 100.0  # for logits that may stray further, `ceiling` could overflow, and would say nothing anyway


class SoftmaxBounds(Bounds):
    """`low` and `high` bound the mean reward itself, on the scale of `Softmax.rewards`."""

    set: LevelSet
    screen: SoftmaxScreen
    gains: Softmax
    losses: Softmax  # with the rewards negated, so that its ceiling is a floor
    radius_scale: float
    least: float  # of the scaled rewards, whose range is 1
    unit: float  # the range of the user's rewards

    def __init__(self, stream: LikelihoodStream, rewards: tuple[float, ...], radius_scale: float) -> None:
        super().__init__(stream, Sampler(), stream.link.logits * stream.dim)
        self.gains, self.losses = Softmax(stream.dim, rewards), Softmax(stream.dim, [-reward for reward in rewards])
        self.losses.covariance = self.gains.covariance
        self.set, self.radius_scale = LevelSet(stream, False), radius_scale
        self.screen, self.least, self.unit = (
            SoftmaxScreen(self.set, self.gains),
            self.gains.rewards.min(),
            np.ptp(rewards),
        )

    @method
    def refresh(self) -> None:
        enclose_afresh(self.set, self.screen, self.radius_scale)
        self.level, self.height = self.set.solver.level.high, self.screen.height
        self.enclosed = self.screen.radius < math.inf

    @method
    def survey(self, columns: Matrix, count: int) -> None:
        reserve(self, count)
        screen, gains, losses, r = self.screen, self.gains, self.losses, self.screen.radius
        arms = converted(self, screen.likelihood, columns, count)
        for s in range(0, count, WIDTH):
            covary(gains, screen.inverse, arms, s)
            square = load(self.squares, s)
            for k in range(len(gains.covariance)):
                square += load(gains.covariance, k, k, 0)
            high = ceiling(gains, mean_reward(gains, screen.centre, arms, s), r)
            low = -ceiling(losses, mean_reward(losses, screen.centre, arms, s), r)
            stray = r * r * square
            beyond = where(stray < math.inf, splat(1.0), math.inf)  # the range of the rewards, or no bound at all
            store(self.high, s, where(stray < _FAR**2, high, beyond))
            store(self.low, s, where(stray < _FAR**2, low, -beyond))
            store(self.squares, s, square)

    @method
    def mean(self, bound: float) -> float:
        return self.unit * min(max(bound, self.least), self.least + 1)

    @method
    def leverage(self, i: int) -> float:
        return self.squares[i] / (2 * len(self.gains.rewards))
