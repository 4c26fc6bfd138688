"""Anytime-valid confidence sequences for generalised linear models, and bandit algorithms built on them."""

from fastcs import arms, plot
from fastcs.families import Gaussian, Logistic, Multinomial, Poisson
from fastcs.simulation import Comparison, Environment, Result, compare, simulate
from fastcs.storage import load

__all__ = [
    "Comparison",
    "Environment",
    "Gaussian",
    "Logistic",
    "Multinomial",
    "Poisson",
    "Result",
    "arms",
    "compare",
    "load",
    "plot",
    "simulate",
]
