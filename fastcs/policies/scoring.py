"""Policies that play the arm with the best score, and can show their scores."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._math.random import Random
from fastcs._numba import Vector, kernel, method
from fastcs._numba.interrupts import poll
from fastcs.components.agent import Agent, best
from fastcs.components.observation import Observation
from fastcs.policies.base import Policy


class Scorer(Agent):
    """An agent that chooses in two steps, and observes in two, so that `PerAction` can drive several."""

    @method
    def learn(self, seen: Observation) -> None:
        """Take in a row, and add 1 to `n`. If this raises, nothing has changed."""

    @method
    def settle(self) -> None:
        """Do the work that the last row has made due. If this raises, the work stays due."""

    @method
    def observe(self, seen: Observation) -> None:
        self.learn(seen)
        self.settle()

    @method
    def score(self) -> None:
        """Fill in `scores` for the arms on offer. It may draw random numbers, and changes no later choice otherwise."""

    @method
    def commit(self, choice: int) -> None:
        """Note that the arms were offered, and which was played: -1 if none of them."""

    @method
    def select(self) -> int:
        self.score()
        choice = best(self.scores, self.count, -1)[0]
        self.commit(choice)
        return choice


@kernel
def _tally(scorer: Scorer, wins: Vector, draws: int) -> None:
    for _ in range(draws):
        scorer.work = poll(scorer.work + scorer.effort + scorer.columns.size)
        scorer.score()
        wins[best(scorer.scores, scorer.count, -1)[0]] += 1


class Scoring(Policy):
    """A policy that plays the arm with the best score. Its three queries change no later choice."""

    _agent: Scorer

    def scores(self, arms: ArrayLike) -> np.ndarray:
        """The numbers that the next `select` would rank these arms by.

        Parameters
        ----------
        arms : (count, dim) array or table

        Returns
        -------
        (count,) array
            On the scale of the linear predictor; for the multinomial family, on that of the rewards.

        Examples
        --------
        >>> policy = fastcs.policies.Greedy(dim=2, norm_bound=2, family=fastcs.Gaussian(1))
        >>> policy.update([[1, 0], [0, 1]], [1, 3])
        >>> policy.scores([[1, 0], [0, 1]])
        array([0.5, 1.5])
        """
        with self._showing(arms):
            self._agent.score()
            return self._in_rewards(self._agent.scores[: self._agent.count].copy())

    def top(self, arms: ArrayLike, count: int) -> np.ndarray:
        """The indices of the arms with the best scores, best first. The first is what `select` would play.

        Parameters
        ----------
        arms : (arms, dim) array or table
        count : int
            How many to return. If there are fewer arms, all of them.

        Returns
        -------
        (count,) array of int

        Examples
        --------
        >>> fastcs.policies.BayesUCB(dim=1, norm_bound=2).top([[0.1], [0.9], [0.5]], 2)
        array([1, 2])
        """
        count = _checks.count("count", count)
        with self._showing(arms):
            self._agent.score()
            return np.argsort(-self._agent.scores[: self._agent.count], kind="stable")[:count]

    def probabilities(self, arms: ArrayLike, *, draws: int = 1000) -> np.ndarray:
        """The chance that `select` plays each arm.

        Parameters
        ----------
        arms : (count, dim) array or table
        draws : int
            A policy that draws is run this many times, so each chance has a standard error of at most
            0.5 / sqrt(draws). The first draw is that of the next `select`, whose arm therefore never has the chance 0.

        Returns
        -------
        (count,) array

        Examples
        --------
        >>> fastcs.policies.Thompson(dim=2).probabilities([[1, 0], [0, 1]]).round(1)
        array([0.5, 0.5])
        """
        draws = _checks.count("draws", draws)
        with self._showing(arms):
            _tally(self._agent, wins := np.zeros(self._agent.count), draws if self._streams else 1)
            return wins / wins.sum()

    def _in_rewards(self, scores: np.ndarray) -> np.ndarray:
        """Compiled code has the rewards of classes shifted and scaled."""
        rewards = self._settings().get("rewards")
        return scores if rewards is None else rewards[0] + (np.ptp(rewards) or 1.0) * scores

    @contextlib.contextmanager
    def _showing(self, arms: ArrayLike) -> Iterator[None]:
        """Offer arms to the agent, and afterwards take back its draws."""
        with self._lock:
            self._offer(self._rows(arms))
            streams: list[tuple[Random, int]] = [(rng, rng.counter) for rng in self._streams]
            try:
                yield
            finally:
                for rng, counter in streams:
                    rng.counter = counter
