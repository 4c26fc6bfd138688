"""New random arms in every round."""

from dataclasses import dataclass

import numpy as np

from fastcs import _checks
from fastcs._math.random import Random, ball
from fastcs._numba import method
from fastcs.arms.base import ArmSet, Source
from fastcs.components.agent import Agent, offer


@dataclass(frozen=True)
class Fresh(ArmSet):
    """New arms in every round, independent and uniform in the unit ball.

    Parameters
    ----------
    count : int
        Arms a round.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Environment(fastcs.Logistic(), [1, 2], Fresh(20)).arms_at(0).shape
    (20, 2)
    """

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", _checks.count("count", self.count))

    def check(self, dim: int) -> None:
        _checks.fits(f"{self.count} arms of dim={dim}", 8.0 * self.count * (dim + 1))

    def source(self, seed: np.random.SeedSequence) -> Source:
        source = _Fresh()
        source.count, source.rng = self.count, Random(seed)
        return source


class _Fresh(Source):
    count: int
    rng: Random

    @method
    def fill(self, agent: Agent, round: int) -> None:
        offer(agent, self.count)
        self.rng.counter = round * self.count * 2 * agent.dim  # further apart than a round's draws reach
        ball(self.rng, agent.columns, self.count)
