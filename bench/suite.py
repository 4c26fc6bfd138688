"""Bandit problems on which policies are ranked. Each run has a new parameter, and new arms.

The problems that are `held_out` played no part in choosing any policy's constants.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.problems import ARMS, FAMILIES, REWARDS, uniform
from fastcs import Environment, arms
from fastcs._math.linalg import combine, dot
from fastcs._math.random import Random, normals
from fastcs._numba import Vector, method
from fastcs._numba.lanes import zeros
from fastcs.arms.base import Source
from fastcs.components.agent import Agent, offer

Arms = Callable[[int], arms.ArmSet]  # from the dimension


def fresh(dim):
    return arms.Fresh(ARMS)


def fixed(count: int) -> Arms:
    return lambda dim: arms.Fixed(lambda rng: uniform(rng, 1, count, dim)[0])


def one_hot(dim):
    return arms.Fixed(np.eye(dim))


def ball(dim):
    return arms.Ball()


def actions(count: int) -> Arms:
    """One context a round, in the block of columns that belongs to each action."""
    return lambda dim: Drawn(_Blocks, count, dim // count)


def adverts(dim):
    """An intercept beside a point of the ball, over the root of 2."""
    return Drawn(_Adverts, ARMS, dim - 1)


@dataclass(frozen=True)
class Drawn(arms.ArmSet):
    """Arms made of uniform points of a ball of this `width`. They are compiled, to add little to a run's time."""

    kind: type
    count: int
    width: int

    def source(self, seed):
        source = self.kind()
        source.count, source.width = self.count, self.width
        source.rng, source.point = Random(seed), zeros(self.width + 2)
        return source


class _Points(Source):
    count: int
    width: int
    rng: Random
    point: Vector

    @method
    def draw(self, round: int, arm: int) -> None:
        """A uniform point of a sphere, less two coordinates, is uniform in the ball."""
        self.rng.counter = (round * self.count + arm) * len(self.point)
        normals(self.rng, self.point, self.width + 2)
        combine(self.point, 1 / math.sqrt(dot(self.point, self.point)), self.point, 0.0, self.point)


class _Blocks(_Points):
    @method
    def fill(self, agent: Agent, round: int) -> None:
        offer(agent, self.count)
        self.draw(round, 0)
        for j in range(agent.dim):
            for i in range(self.count):
                agent.columns[j, i] = self.point[j % self.width] if j // self.width == i else 0.0


class _Adverts(_Points):
    @method
    def fill(self, agent: Agent, round: int) -> None:
        offer(agent, self.count)
        columns, point = agent.columns, self.point
        for i in range(self.count):
            self.draw(round, i)
            for j in range(agent.dim):
                columns[j, i] = math.sqrt(0.5) * (point[j - 1] if j else 1.0)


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

    def theta(self, rng: np.random.Generator) -> np.ndarray:
        if self.offered is adverts:  # an arm's log-odds have a mean of -4 and a deviation of 1/2: 2% are clicked
            return np.sqrt(2) * np.append(-4, np.sqrt(self.dim + 1) / 2 * direction(rng, self.dim - 1))
        return self.norm * direction(rng, FAMILIES[self.family].shape(self.dim))

    @property
    def norm_bound(self) -> float:
        """Every run's parameter has the same norm."""
        return 1.25 * float(np.linalg.norm(self.theta(np.random.default_rng(0))))

    def study(self) -> Environment:
        """For `compare`, which draws each run's instance from its seed."""
        rewards = REWARDS if self.family == "multinomial" else None
        return Environment(FAMILIES[self.family], self.theta, self.offered(self.dim), rewards=rewards)

    @property
    def title(self) -> str:
        """Its name, with its rounds if they are not the usual number."""
        return f"{self}" + ("" if self.horizon == Problem.horizon else f", {self.horizon:,} rounds")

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
