"""A user's own arm set, as a plain Python or an @njit function."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fastcs import _checks
from fastcs._math.random import Random
from fastcs._numba import Matrix, interpret, kernel, method
from fastcs._numba.lanes import row
from fastcs.arms.base import ROUND_STRIDE, ArmSet, Source, offer_rows
from fastcs.components.agent import Agent
from fastcs.components.learner import acceptable_row


@dataclass(frozen=True)
class Custom(ArmSet):
    """The arms that a function returns. It must depend on nothing but its arguments.

    Parameters
    ----------
    function : callable
        `function(round, rng)` returns an array of shape (arms, dim). Rounds count from 0. A Python function gets a
        NumPy `Generator`. An @njit function runs in the compiled loop, and its `rng` has `random()` and
        `standard_normal()`, which give one number each.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Environment(fastcs.Logistic(), [1, 2], Custom(lambda round, rng: [[round, 1]])).arms_at(3)
    array([[3., 1.]])
    """

    function: Callable[[int, Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, type):
            raise TypeError(
                "arms must be an arm set such as arms.Fresh(20) or arms.Fixed(matrix), or a function of (round, rng), "
                f"not {self.function if isinstance(self.function, type) else type(self.function).__name__}"
            )

    @property
    def longest(self) -> float:
        return 0.0  # each round's arms are checked as they come

    @property
    def interpreted(self) -> bool:
        return not is_jitted(self.function)

    def source(self, seed: np.random.SeedSequence) -> Source:
        return _Interpreted(copy.deepcopy(self.function), seed) if self.interpreted else _compiled(self.function)(seed)


class _Checked(Source):
    round: int
    width: int  # of the arms last offered
    dim: int
    norm_limit: float

    def refuse(self) -> None:
        found = f"the arms of round {self.round}"
        if self.width != self.dim:
            raise ValueError(f"{found} have {self.width} numbers each, but theta has dim={self.dim}")
        limit = f", with norms of at most {self.norm_limit:g} for this policy" if self.norm_limit < np.inf else ""
        raise ValueError(f"{found} must be at least one row of finite numbers{limit}")


@kernel
def _offer_checked(source: _Checked, agent: Agent, rows: Matrix) -> None:
    acceptable = len(rows) > 0
    for i in range(len(rows)):
        acceptable &= acceptable_row(agent, row(rows, i))
    if not acceptable:
        source.width, source.dim, source.norm_limit = rows.shape[1], agent.dim, agent.norm_limit
        interpret(source, "refuse")
    offer_rows(agent, rows, 0, len(rows))


class _Interpreted(_Checked):
    rows: Matrix

    def __init__(self, function: Callable[[int, Any], Any], seed: np.random.SeedSequence) -> None:
        self._function, self._bits = function, np.random.Philox(seed)
        self._rng, self._position = np.random.Generator(self._bits), self._bits.state

    def ask(self) -> None:
        self._position["state"]["counter"][-1] = self.round
        self._bits.state = self._position
        rows = _checks.array("arms", self._function(self.round, self._rng))
        if rows.ndim != 2:
            raise ValueError(f"the arms of round {self.round} must have shape (arms, dim), not {rows.shape}")
        self.rows = rows

    @method
    def fill(self, agent: Agent, round: int) -> None:
        self.round = round
        interpret(self, "ask")
        _offer_checked(self, agent, self.rows)


@functools.cache
def _compiled(function: Callable[[int, Any], Any]) -> Callable[[np.random.SeedSequence], Source]:
    class Compiled(_Checked):
        rng: Random

        def __init__(self, seed: np.random.SeedSequence) -> None:
            self.rng = Random(seed)

        @functools.partial(method, allocates=True)
        def fill(self, agent: Agent, round: int) -> None:
            self.round, self.rng.counter = round, round * ROUND_STRIDE
            _offer_checked(self, agent, function(round, self.rng).astype(np.float64).copy())

    return Compiled
