"""Infinite arm sets, from which a policy picks a vector."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastcs.arms.base import ArmSet, Source


class Infinite(ArmSet):
    solid: ClassVar[bool]

    def source(self, seed: np.random.SeedSequence) -> Source:
        source = Source()
        source.infinite, source.solid = True, self.solid
        return source


@dataclass(frozen=True)
class Ball(Infinite):
    """Every vector of norm at most 1.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Environment(fastcs.Logistic(), [1, 2], Ball()).arms
    Ball()
    """

    solid = True


@dataclass(frozen=True)
class Sphere(Infinite):
    """Every vector of norm 1.

    Examples
    --------
    >>> import fastcs
    >>> fastcs.Environment(fastcs.Logistic(), [1, 2], Sphere()).arms
    Sphere()
    """

    solid = False
