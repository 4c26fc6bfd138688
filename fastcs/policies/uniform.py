"""The baseline that learns nothing."""

import math

import numpy as np

from fastcs import _checks
from fastcs._math.linalg import combine, dot
from fastcs._math.random import Random, normals
from fastcs._numba import Schema, Vector, method
from fastcs._numba.lanes import zeros
from fastcs.components.agent import Agent, first_copy
from fastcs.components.observation import Observation
from fastcs.families import Family, Logistic
from fastcs.policies._parts.arguments import common
from fastcs.policies.base import Policy


class Uniform(Policy):
    """Plays an arm at random. It takes `norm_bound` and `delta` like every named policy, and uses neither."""

    def __init__(
        self,
        *,
        dim: int,
        norm_bound: float | None = None,
        delta: float = 0.05,
        family: Family = Logistic(),
        seed: int = 0,
    ) -> None:
        settings = common(family, dim, 1.0 if norm_bound is None else norm_bound, delta)
        settings |= dict(norm_bound=norm_bound and settings["norm_bound"], family=family, seed=_checks.seed(seed))
        super().__init__(family, _Agent(family, settings["dim"], settings["seed"]), settings)


class _Agent(Agent):
    options = "weights", "offset"
    rng: Random
    arm: Vector

    def __init__(self, family: Family, dim: int, seed: int) -> None:
        super().__init__(dim, family.outcomes, logits=family.logits)
        self.rng, self.arm = Random(np.random.SeedSequence(seed)), zeros(dim)

    def schema(self) -> Schema:
        return super().schema() | {"random/": self.rng}

    @method
    def observe(self, seen: Observation) -> None:
        self.n += 1

    @method
    def select(self) -> int:
        return first_copy(self.columns, self.dim, min(int(self.rng.random() * self.count), self.count - 1))

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        normals(self.rng, self.arm, self.dim)
        length = self.rng.random() ** (1 / self.dim) if solid else 1.0
        combine(out, length / math.sqrt(dot(self.arm, self.arm)), self.arm, 0.0, self.arm)
