"""What every arm set provides."""

from abc import ABC, abstractmethod

import numpy as np

from fastcs._numba import Matrix, State, inline, method
from fastcs._numba.lanes import row
from fastcs.components.agent import Agent, offer

MAX_ROUNDS = 2**40
ROUND_STRIDE = 2**24  # each round starts this much further along the arms' random stream


class Source(State):
    """An arm set's compiled state. What it offers depends on the round and the run's seed alone."""

    infinite: bool  # the unit ball or sphere, for which `fill` is not called
    solid: bool

    @method
    def fill(self, agent: Agent, round: int) -> None:
        """Offer the agent a round's arms. Rounds count from 0."""


@inline
def offer_rows(agent: Agent, rows: Matrix, start: int, stop: int) -> None:
    offer(agent, stop - start)
    columns = agent.columns
    for i in range(np.uint64(stop - start)):  # unsigned, so that Numba emits no wraparound
        arm = row(rows, start + np.int64(i))
        for j in range(np.uint64(len(arm))):
            columns[j, i] = arm[j]


class ArmSet(ABC):
    """The arms on offer in each round. `Custom` makes one from a function.

    Examples
    --------
    >>> import fastcs
    >>> isinstance(fastcs.arms.Ball(), ArmSet)
    True
    """

    @property
    def longest(self) -> float:
        """An upper bound on the arms' norms, as far as they are known before the run."""
        return 1.0

    @property
    def rounds(self) -> int:
        """The number of rounds for which there are arms."""
        return MAX_ROUNDS

    @property
    def interpreted(self) -> bool:
        """Whether each round calls Python."""
        return False

    def check(self, dim: int) -> None:  # noqa: B027
        """Raise an error if the set cannot supply arms of this dimension."""

    @abstractmethod
    def source(self, seed: np.random.SeedSequence) -> Source:
        """The state for one run."""
