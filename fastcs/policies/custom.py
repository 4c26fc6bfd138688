"""Users' own policies: a plain Python object, or a pair of @njit functions that run in the compiled loop."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from fastcs._math.random import Random
from fastcs._saving.objects import Portable
from fastcs.families import Family
from fastcs.policies._parts.caller import caller
from fastcs.policies._parts.interpreter import Interpreter
from fastcs.policies.base import Policy


@dataclass(frozen=True, eq=False)
class Jitted(Portable):
    """A policy made of two @njit functions, for `simulate` and `compare`. See docs/plugins.md.

    Parameters
    ----------
    select : @njit function
        `select(state, arms, rng)` returns the index of a row of `arms`, which has shape (count, dim). Its `rng` has
        `random()` and `standard_normal()`.
    update : @njit function
        `update(state, x, y)` takes in an arm, of shape (dim,), and its outcome.
    state : float64 or int64 array, or a tuple of them
        Both functions may change it in place. Each run starts from a copy of it.

    Examples
    --------
    >>> import fastcs, numba, numpy as np
    >>> @numba.njit
    ... def select(losses, arms, rng):
    ...     return losses[0] % len(arms)  # move to the next arm after each loss
    >>> @numba.njit
    ... def update(losses, x, y):
    ...     losses[0] += y == 0
    >>> policy = fastcs.policies.Jitted(select, update, np.zeros(1, np.int64))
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

    def __init__(self, policy: Any, family: Family, dim: int) -> None:
        self._interpreter = Interpreter(policy, family, dim)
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


class _JittedPolicy(Policy):
    def __init__(self, policy: Jitted, family: Family, dim: int) -> None:
        arrays = [np.array(array, order="C") for array in policy._arrays]
        kinds = tuple(map(numba.typeof, arrays))
        cls = caller(policy.select, policy.update, kinds, isinstance(policy.state, tuple))
        agent = cls(dim, family.outcomes, logits=family.logits)
        agent.rng = Random(np.random.SeedSequence(0))
        for i, array in enumerate(arrays):
            setattr(agent, f"state{i}", array)
        super().__init__(family, agent, {"policy": policy, "family": family, "dim": dim})
