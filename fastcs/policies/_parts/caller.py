"""The agent that calls a policy written as @njit functions."""

import functools
from typing import Annotated, Any

import numba
import numpy as np

from fastcs._math.random import Random
from fastcs._numba import Matrix, method
from fastcs.components.agent import Agent
from fastcs.components.observation import Observation


class _Caller(Agent):
    rng: Random
    rows: Matrix  # the arms, one a row

    def make_room(self) -> None:
        super().make_room()
        self.rows = np.zeros((len(self.scores), self.dim))


@functools.cache
def caller(select: Any, update: Any, kinds: tuple[Any, ...], as_tuple: bool) -> type[_Caller]:
    """The agent class with a field for each array of the user's state, and methods that call the user's functions."""

    def appending(gather: Any, name: str) -> Any:
        return numba.njit(lambda agent: (*gather(agent), getattr(agent, name)))

    fields = {f"state{i}": Annotated[np.ndarray, kind] for i, kind in enumerate(kinds)}
    state = functools.reduce(appending, fields, numba.njit(lambda agent: ()))
    if not as_tuple:
        state = numba.njit(lambda agent: agent.state0)

    def choose(self: Any) -> int:
        rows, columns = self.rows, self.columns
        for i in range(self.count):
            for j in range(self.dim):
                rows[i, j] = columns[j, i]
        return select(state(self), rows[: self.count], self.rng)

    def observe(self: Any, seen: Observation) -> None:
        for j in range(self.dim):
            self.x[j] = seen.x[j]
        update(state(self), self.x[: self.dim], seen.y)
        self.n += 1

    methods = {"select": method(choose, allocates=True), "observe": method(observe, allocates=True)}
    return type("Caller", (_Caller,), {"__annotations__": fields, **methods})
