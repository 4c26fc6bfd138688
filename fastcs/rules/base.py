"""What every rule provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fastcs.engine.interfaces import Threshold
from fastcs.families import Family


class Rule(ABC):
    """How high the loss may rise within the set. Subclasses are frozen dataclasses; their state is a `Threshold`."""

    needs_norm_bound: ClassVar[bool] = False
    cut_by_ball: ClassVar[bool] = True  # whether a norm bound cuts the set, besides any part it plays in the level

    @classmethod
    @abstractmethod
    def applies_to(cls, family: Family) -> bool:
        """Whether the rule is valid for a family."""

    def needs_unit_rows(self, family: Family) -> bool:
        """Whether it assumes |x| <= 1."""
        return False

    @abstractmethod
    def threshold(self, family: Family, dim: int, norm_bound: float | None) -> Threshold:
        """The state before any row."""
