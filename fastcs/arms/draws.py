"""Users' functions that draw a part of a problem anew for each run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcs import _checks

Draw = Callable[[np.random.Generator], Any]


def draw(name: str, function: Draw, seed: np.random.SeedSequence) -> np.ndarray:
    return _checks.finite(name, function(np.random.default_rng(seed))).copy()


def specimen(name: str, function: Draw) -> np.ndarray:
    """A draw that shows the shape. Randomness of the function's own is refused: policies would not share it."""
    one, other = (draw(name, function, np.random.SeedSequence(0)) for _ in range(2))
    if not np.array_equal(one, other):
        raise ValueError(
            f"the function for {name} gave two answers for one seed: it must take all its random numbers from the "
            "generator that it is passed"
        )
    return one
