"""The agent that calls a policy written in plain Python."""

import math
import numbers
from typing import Any

import numpy as np

from fastcs import _checks
from fastcs._math.tolerances import NORM_ROUNDING
from fastcs._numba import Vector, interpret, method
from fastcs.arms import Ball, Sphere
from fastcs.components.agent import Agent
from fastcs.components.observation import Observation
from fastcs.families import Family


class Interpreter(Agent):
    has_set: bool
    solid: bool
    choice: int  # the answers and arguments that pass between compiled code and Python
    value: float

    def __init__(self, policy: Any, family: Family, dim: int) -> None:
        super().__init__(dim, family.outcomes, logits=family.logits)
        self.policy, self.shape, self.labels = policy, family.shape(dim), family.labels
        self.has_set = all(callable(getattr(policy, name, None)) for name in ("covers", "radius"))

    def ask_select(self) -> None:
        choice = self.policy.select(self.columns[:, : self.count].T.copy())
        if not isinstance(choice, numbers.Integral) or not 0 <= int(choice) < self.count:
            raise ValueError(f"the policy's select must return an index from 0 to {self.count - 1}, not {choice!r}")
        self.choice = int(choice)

    def ask_vector(self) -> None:
        arms = Ball() if self.solid else Sphere()
        x = _checks.finite("the arm that select returned", self.policy.select(arms))
        excess = np.linalg.norm(x) - 1
        if x.shape != (self.dim,) or (excess if self.solid else abs(excess)) > NORM_ROUNDING:
            raise ValueError(f"the policy's select must return a vector of dim={self.dim} in {arms}, not {x}")
        self.x[: self.dim] = x

    def ask_update(self) -> None:
        y = int(self.value) if self.whole else float(self.value)
        self.policy.update(self.x[: self.dim].copy(), self.labels[int(y)] if self.labels else y)

    def ask_covers(self) -> None:
        self.choice = bool(self.policy.covers(self.truth[: math.prod(self.shape)].reshape(self.shape).copy()))

    def ask_radius(self) -> None:
        self.value = self.policy.radius()

    @method
    def select(self) -> int:
        interpret(self, "ask_select")
        return self.choice

    @method
    def select_vector(self, solid: bool, out: Vector) -> None:
        self.solid = solid
        interpret(self, "ask_vector")
        for j in range(self.dim):
            out[j] = self.x[j]

    @method
    def observe(self, seen: Observation) -> None:
        for j in range(self.dim):
            self.x[j] = seen.x[j]
        self.value = seen.y
        interpret(self, "ask_update")
        self.n += 1

    @method
    def covers(self) -> bool:
        if self.has_set:
            interpret(self, "ask_covers")
        return not self.has_set or self.choice != 0

    @method
    def radius(self) -> float:
        if self.has_set:
            interpret(self, "ask_radius")
        return self.value if self.has_set else math.nan
