"""Bandit problems on which policies are ranked. Each run has a new parameter, and new arms.

The problems that are `held_out` played no part in choosing any policy's constants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.problems import ARMS, FAMILIES, REWARDS, uniform, with_intercept
from fastcs import Environment, arms

Arms = Callable[[np.random.Generator, int, int], Any]  # from a generator, the horizon and the dimension


def fresh(rng, horizon, dim):
    return arms.Fresh(ARMS)


def fixed(count: int) -> Arms:
    return lambda rng, horizon, dim: arms.Fixed(uniform(rng, 1, count, dim)[0])


def one_hot(rng, horizon, dim):
    return arms.Fixed(np.eye(dim))


def ball(rng, horizon, dim):
    return arms.Ball()


def actions(count: int) -> Arms:
    """One context a round, in the block of columns that belongs to each action."""

    def offered(rng, horizon, dim):
        contexts = uniform(rng, horizon, 1, dim // count)[:, 0]
        return arms.Given(np.einsum("ab,tj->tabj", np.eye(count), contexts).reshape(horizon, count, dim))

    return offered


def adverts(rng, horizon, dim):
    return arms.Given(with_intercept(rng, horizon, ARMS, dim))


def direction(rng: np.random.Generator, shape: Any) -> np.ndarray:
    theta = rng.standard_normal(shape)
    return theta / np.linalg.norm(theta)


@dataclass(frozen=True)
class Problem:
    """The parameter has a uniform direction and this `norm`. The policies are told a bound a quarter larger."""

    name: str
    offered: Arms
    dim: int
    family: str = "logistic"
    norm: float = 4.0
    horizon: int = 10_000
    batch: int = 1
    held_out: bool = False

    def environment(self, run: int) -> Environment:
        rng, family = np.random.default_rng(run), FAMILIES[self.family]
        theta = self.norm * direction(rng, family.shape(self.dim))
        if self.offered is adverts:  # an arm's log-odds have a mean of -4 and a deviation of 1/2: 2% are clicked
            theta = np.sqrt(2) * np.append(-4, np.sqrt(self.dim + 1) / 2 * direction(rng, self.dim - 1))
        rewards = REWARDS if self.family == "multinomial" else None
        return Environment(family, theta, self.offered(rng, self.horizon, self.dim), rewards=rewards)

    def __str__(self) -> str:
        return f"{self.name}, d = {self.dim}" + ("" if self.family == "logistic" else f", {self.family.capitalize()}")


PROBLEMS = [
    Problem("20 fresh arms", fresh, 2),
    Problem("20 fresh arms", fresh, 20),
    Problem("20 fixed arms", fixed(20), 5),
    Problem("50 fixed arms", fixed(50), 20),
    Problem("one-hot arms", one_hot, 20),
    Problem("4 actions with their own features", actions(4), 20),
    Problem("2% clicks", adverts, 20),
    Problem("100 fixed arms", fixed(100), 20, "gaussian"),
    Problem("20 fresh arms", fresh, 5, "poisson", 2.0),
    Problem("20 fresh arms", fresh, 3, "multinomial"),
    Problem("the ball", ball, 5),
    Problem("one-hot arms, batches of 1000", one_hot, 10, batch=1000),
    Problem("one-hot arms", one_hot, 10, horizon=10**6),
    Problem("20 fixed arms", fixed(20), 5, "gaussian", horizon=10**6),
    Problem("20 fresh arms", fresh, 50, held_out=True),
    Problem("2% clicks", adverts, 200, held_out=True),
    Problem("30 fixed arms", fixed(30), 10, "poisson", 2.0, held_out=True),
    Problem("20 fixed arms", fixed(20), 4, "multinomial", held_out=True),
    Problem("the ball", ball, 10, "gaussian", held_out=True),
    Problem("20 fresh arms, batches of 1000", fresh, 10, batch=1000, held_out=True),
    Problem("40 fixed arms", fixed(40), 8, horizon=10**6, held_out=True),
]
