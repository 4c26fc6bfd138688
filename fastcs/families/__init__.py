"""Exponential families, one a file."""

from fastcs.families.base import Family
from fastcs.families.gaussian import Gaussian
from fastcs.families.logistic import Logistic
from fastcs.families.multinomial import Multinomial
from fastcs.families.poisson import Poisson

__all__ = ["Family", "Gaussian", "Logistic", "Multinomial", "Poisson"]
