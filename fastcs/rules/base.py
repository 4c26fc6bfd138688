"""What every rule provides."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from fastcs import _checks
from fastcs.components.threshold import Threshold
from fastcs.families import Family
from fastcs.families.base import ConfidenceSet


class Rule(ABC):
    """How high the loss may rise within the set. Subclasses are frozen dataclasses; their state is a `Threshold`.

    A new rule needs `applies_to` and `threshold`. See docs/extending.md.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.rules.EWA.applies_to(fastcs.Poisson())
    False
    """

    needs_norm_bound: ClassVar[bool] = False
    cut_by_ball: ClassVar[bool] = True  # whether a norm bound cuts the set, besides any part it plays in the level
    plug_in: ClassVar[bool] = False  # whether it holds users' code, which a file cannot carry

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

    def _confidence_set(self, family: Family, dim: int, norm_bound: float | None) -> ConfidenceSet:
        """The family's kind of set, with this rule's level, ball and limit on the rows."""
        stream, new_region = family._confidence_set(self.threshold(family, dim, norm_bound), dim)
        stream.norm_limit = 1.0 if self.needs_unit_rows(family) else math.inf
        stream.ball = norm_bound if norm_bound and self.cut_by_ball else math.inf
        return stream, new_region


def check_scale(rule: Rule, name: str) -> None:
    """Check a field of a new rule, and make it a float."""
    object.__setattr__(rule, name, _checks.scale(name, getattr(rule, name)))
