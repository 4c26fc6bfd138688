"""Users' own policies: a plain Python object, or a pair of @njit functions that run in the compiled loop."""

import copy
import functools
import math
import numbers
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np
from numba.extending import is_jitted

from fastcs import _checks
from fastcs._math.random import Random
from fastcs._math.tolerances import NORM_ROUNDING
from fastcs._numba import Matrix, Schema, Vector, interpret, method
from fastcs._saving.objects import Portable
from fastcs.arms import Ball, Sphere
from fastcs.components.agent import Agent
from fastcs.components.observation import Observation
from fastcs.families import Family
from fastcs.policies.base import Policy


@dataclass(frozen=True, eq=False)
class Jitted(Portable):
    """A policy made of two @njit functions, for `simulate` and `compare`.

    `select(state, arms, rng)` returns the index of a row of `arms`; its `rng` has `random()` and `standard_normal()`.
    `update(state, x, y)` takes in an outcome. `state` is a float64 or int64 array, or a tuple of them, which both may
    change in place. Each run starts from a copy of it.
    """

    select: Callable[..., int]
    update: Callable[..., None]
    state: np.ndarray | tuple[np.ndarray, ...] = ()

    def __post_init__(self) -> None:
        for name in ("select", "update"):
            if not is_jitted(getattr(self, name)):
                raise TypeError(f"{name} must be an @njit function, not {getattr(self, name)!r}")
        if not all(isinstance(x, np.ndarray) and x.ndim and x.dtype in (np.float64, np.int64) for x in self._arrays):
            raise TypeError("state must be a float64 or int64 array with at least one axis, or a tuple of such arrays")

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.state if isinstance(self.state, tuple) else (self.state,)


def adapt(name: str, policy: Any, family: Family, dim: int) -> Policy:
    """A `Policy` that the round loop can play, from whatever the user gave."""
    verbs = [getattr(policy, verb, None) for verb in ("select", "update")]
    if isinstance(policy, type) or not all(map(callable, verbs)):
        raise TypeError(f"{name} must be an object with the methods select(arms) and update(x, y), not {policy!r}")
    if isinstance(policy, Policy) and all(verb.__module__.startswith("fastcs.") for verb in verbs):
        return policy
    return (_JittedPolicy if isinstance(policy, Jitted) else PythonPolicy)(policy, family, dim)


class PythonPolicy(Policy):
    """Plays an object with `select(arms)` and `update(x, y)`, and optionally both `covers(theta)` and `radius()`."""

    proven = False

    def __init__(self, policy: Any, family: Family, dim: int) -> None:
        self._interpreter = _Interpreter(policy, family, dim)
        super().__init__(family, self._interpreter, {"policy": policy, "family": family, "dim": dim})

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        """Restart every generator that the object holds, however deep: copies would all draw the same numbers."""
        copies: dict[int, Any] = {}
        self._interpreter.policy = self._arguments["policy"] = copy.deepcopy(self._interpreter.policy, copies)
        for part in {id(part): part for part in copies.values()}.values():
            if isinstance(part, np.random.Generator):
                part.bit_generator.state = type(part.bit_generator)(seed.spawn(1)[0]).state
            elif isinstance(part, np.random.RandomState):
                part.set_state(np.random.RandomState(seed.spawn(1)[0].generate_state(4)).get_state())
            elif isinstance(part, random.Random):
                part.seed(seed.spawn(1)[0].generate_state(4).tobytes())
            elif isinstance(part, Policy):
                part._reseed(seed.spawn(1)[0])


class _Interpreter(Agent):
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


class _JittedPolicy(Policy):
    proven = False

    def __init__(self, policy: Jitted, family: Family, dim: int) -> None:
        arrays = [np.array(array, order="C") for array in policy._arrays]
        kinds = tuple(map(numba.typeof, arrays))
        cls = _caller(policy.select, policy.update, kinds, isinstance(policy.state, tuple))
        self._caller = agent = cls(dim, family.outcomes, logits=family.logits)
        agent.rng = Random(np.random.SeedSequence(0))
        for i, array in enumerate(arrays):
            setattr(agent, f"state{i}", array)
        super().__init__(family, agent, {"policy": policy, "family": family, "dim": dim})

    def _reseed(self, seed: np.random.SeedSequence) -> None:
        self._caller.rng.restart(seed)


class _Caller(Agent):
    rng: Random
    rows: Matrix  # the arms, one a row

    def make_room(self) -> None:
        super().make_room()
        self.rows = np.zeros((len(self.scores), self.dim))


@functools.cache
def _caller(select: Any, update: Any, kinds: tuple[Any, ...], as_tuple: bool) -> type[_Caller]:
    """The agent class with a field for each array of the user's state, and methods that call the user's functions."""

    def appending(gather: Any, name: str) -> Any:
        return numba.njit(lambda agent: (*gather(agent), getattr(agent, name)))

    fields = {f"state{i}": Annotated[np.ndarray, kind] for i, kind in enumerate(kinds)}
    state = functools.reduce(appending, fields, numba.njit(lambda agent: ()))
    if not as_tuple:
        state = numba.njit(lambda agent: agent.state0)

    class Caller(type("Fields", (_Caller,), {"__annotations__": fields})):  # type: ignore[misc]
        def schema(self) -> Schema:
            return super().schema() | {"random/": self.rng} | {name: getattr(self, name) for name in fields}

        @functools.partial(method, allocates=True)
        def select(self) -> int:
            rows, columns = self.rows, self.columns
            for i in range(self.count):
                for j in range(self.dim):
                    rows[i, j] = columns[j, i]
            return select(state(self), rows[: self.count], self.rng)

        @functools.partial(method, allocates=True)
        def observe(self, seen: Observation) -> None:
            for j in range(self.dim):
                self.x[j] = seen.x[j]
            update(state(self), self.x[: self.dim], seen.y)
            self.n += 1

    return Caller
