"""Anytime-valid confidence sequences for generalised linear models, and bandit algorithms built on them."""

from fastcs import arms, jit, kernels, plot, policies, rules
from fastcs._diagnostics import ModelWarning
from fastcs.compilation import precompile
from fastcs.families import Gaussian, Logistic, Multinomial, Poisson
from fastcs.sequence import ConfidenceSequence
from fastcs.simulation import Comparison, Environment, Result, compare, simulate
from fastcs.storage import load

__all__ = [
    "Comparison",
    "ConfidenceSequence",
    "Environment",
    "Gaussian",
    "Logistic",
    "ModelWarning",
    "Multinomial",
    "Poisson",
    "Result",
    "arms",
    "compare",
    "jit",
    "kernels",
    "load",
    "plot",
    "policies",
    "precompile",
    "rules",
    "simulate",
]
