"""Bandit simulations: the environment, the compiled round loop, and studies of many runs."""

from fastcs.simulation.environment import Environment
from fastcs.simulation.results import Comparison, Result
from fastcs.simulation.study import compare, simulate

__all__ = ["Comparison", "Environment", "Result", "compare", "simulate"]
