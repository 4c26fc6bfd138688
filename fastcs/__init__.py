"""Anytime-valid confidence sequences for generalised linear models, and bandit algorithms built on them."""

from typing import TYPE_CHECKING

from fastcs import _sources, arms, jit, kernels, plot, policies, rules  # noqa: F401 (it reads the code first)
from fastcs._queries.diagnostics import ModelWarning
from fastcs._saving.objects import _rebuild  # noqa: F401 (pickles name it here)
from fastcs.compilation import precompile
from fastcs.effect import EffectSequence
from fastcs.families import Gaussian, Logistic, Multinomial, Poisson
from fastcs.sequence import ConfidenceSequence
from fastcs.simulation import Comparison, Environment, Replay, Result, compare, grid, replay, simulate
from fastcs.storage import load

__all__ = [
    "Comparison",
    "ConfidenceSequence",
    "EffectSequence",
    "Environment",
    "Gaussian",
    "Logistic",
    "ModelWarning",
    "Multinomial",
    "Poisson",
    "Replay",
    "Result",
    "arms",
    "compare",
    "grid",
    "jit",
    "kernels",
    "load",
    "plot",
    "policies",
    "precompile",
    "replay",
    "rules",
    "simulate",
]

if TYPE_CHECKING:  # a type checker would take `__getattr__` to allow any name
    __version__: str
else:

    def __getattr__(name: str) -> str:
        """`__version__`, which is read from the installed metadata only when asked for."""
        if name != "__version__":
            raise AttributeError(f"module 'fastcs' has no attribute {name!r}")
        from importlib import metadata

        try:
            return metadata.version("fastcs-glm")
        except metadata.PackageNotFoundError:  # a copy of the sources that was never installed
            return "0+unknown"
