"""Bandit simulations: the environment, the compiled round loop, studies of many runs, and replays of logs."""

from fastcs.simulation.environment import Environment
from fastcs.simulation.grids import grid
from fastcs.simulation.offline.evaluation import replay
from fastcs.simulation.offline.value import Replay
from fastcs.simulation.results import Comparison, Result
from fastcs.simulation.study import compare, simulate

__all__ = ["Comparison", "Environment", "Replay", "Result", "compare", "grid", "replay", "simulate"]
