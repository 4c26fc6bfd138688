"""SquareCB: each arm's chance falls with the gap between its predicted reward and the best."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.linalg import dots
from fastcs._math.random import Random
from fastcs._numba import Schema, method
from fastcs._numba.lanes import WIDTH, iota, load, splat, store, total, where
from fastcs.components.agent import Agent, best, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Family, Gaussian, Logistic
from fastcs.policies._parts.arguments import common, multiplier
from fastcs.policies._parts.posterior import Posterior
from fastcs.policies.base import Policy
from fastcs.policies.baselines._design import logistic
from fastcs.policies.baselines._fit import catch_up, fit_schema
from fastcs.policies.baselines._model import served
from fastcs.policies.uniform import to_first_copies


class SquareCB(Policy):
    """SquareCB (Foster and Rakhlin), on Vowpal Wabbit's schedule. It has no guarantee as configured.

    After n rows, each of k arms but the best is played with the chance 1/(k + 10 sqrt(n) gap). The gap is between mean
    rewards at the mode of `Thompson`'s posterior.

    Parameters
    ----------
    dim : int
        The length of an arm.
    norm_bound : float
        The prior is N(0, norm_bound^2 / (dim + 2) I).
    delta : float
        Not used. Every named policy takes it.
    family : Family
        Logistic, or Gaussian with its `sigma`. The schedule suits mean rewards that span about 1.
    radius_scale : float
        The gaps are divided by its root, so a larger one explores more.
    seed : int
        Of the draws.

    Examples
    --------
    >>> policy = SquareCB(dim=2, norm_bound=3)
    >>> policy.update([[1, 0]] * 100, [1] * 100)
    >>> sum(policy.select([[-1, 0], [1, 0]]) for _ in range(100)) > 90
    True
    """

    _agent: "_Agent"

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float,
        delta: float = 0.05,
        family: Family = Logistic(),
        radius_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        settings = common(family, dim, norm_bound, delta) | served("SquareCB", family, Logistic, Gaussian)
        settings |= dict(radius_scale=multiplier(radius_scale), seed=_checks.seed(seed))
        super().__init__(family, _Agent(**settings), settings)

    def probabilities(self, arms: ArrayLike) -> np.ndarray:
        """The exact chance that `select` plays each arm. Identical arms give theirs to the first.

        Parameters
        ----------
        arms : (count, dim) array or table

        Returns
        -------
        (count,) array

        Examples
        --------
        >>> policy.probabilities([[-1, 0], [1, 0]]).round(2)
        array([0.01, 0.99])
        """
        with self._lock:
            self._offer(rows := self._rows(arms))
            self._agent.weigh()
            return to_first_copies(rows, self._agent.scores[: len(rows)])


class _Agent(Agent):
    fit: Posterior
    rate: float
    rng: Random

    def __init__(
        self, *, dim: int, norm_bound: float, delta: float, family: Family, radius_scale: float, seed: int
    ) -> None:
        super().__init__(dim, family.outcomes)
        self.fit, self.rate = Posterior(family, dim, norm_bound), 10 / math.sqrt(radius_scale)
        self.rng = Random(np.random.SeedSequence(seed))

    def schema(self) -> Schema:
        return super().schema() | fit_schema(self.fit) | {"random/": self.rng}

    @method
    def observe(self, seen: Observation) -> None:
        self.unsettled += not catch_up(self.fit)
        self.fit.learn(seen)
        self.n += 1
        self.unsettled += not catch_up(self.fit)

    @method
    def weigh(self) -> None:
        """Fill in `scores` with the arms' chances."""
        self.unsettled += not catch_up(self.fit)
        scores, count, gamma, sums = self.scores, self.count, self.rate * math.sqrt(self.n), splat(0.0)
        for s in range(0, count, WIDTH):
            z = dots(self.fit.mean, self.columns, s)
            store(scores, s, z if self.fit.quadratic else logistic(z))
        leader, top = best(scores, count, -1)
        for s in range(0, count, WIDTH):
            chances = where(iota() < count - s, 1.0 / (count + gamma * (top - load(scores, s))), 0.0)
            store(scores, s, chances)
            sums += chances
        scores[leader] += 1 - total(sums)

    @method
    def select(self) -> int:
        self.weigh()
        choice, left = 0, self.rng.random() - self.scores[0]
        while left > 0 and choice < self.count - 1:
            choice += 1
            left -= self.scores[choice]
        return first_copy(self.columns, self.dim, choice)
