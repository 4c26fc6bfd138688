"""What every rule provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fastcs import _checks
from fastcs._saving.objects import Portable
from fastcs.components.threshold import Threshold
from fastcs.families import Family, Gaussian


class Rule(Portable, ABC):
    """How high the loss may rise within the set. Subclasses are frozen dataclasses; their state is a `Threshold`."""

    _prefix = "rules."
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


def check_scale(rule: Rule, name: str) -> None:
    """Check a field of a new rule, and make it a float."""
    object.__setattr__(rule, name, _checks.scale(name, getattr(rule, name)))


def has_known_sigma(family: Family) -> bool:
    return isinstance(family, Gaussian) and family.sigma is not None


def known_sigma(family: Family) -> float:
    assert isinstance(family, Gaussian) and family.sigma is not None
    return family.sigma
