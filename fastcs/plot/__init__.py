"""Pictures of regret, confidence sets and intervals. They need matplotlib, which the extra `plot` installs.

Each function draws on `ax`, or on a new figure, and returns the axes: `ax.figure.savefig(path)` writes the file.
"""

from fastcs.plot._intervals import intervals
from fastcs.plot._regret import regret, regret_against_time
from fastcs.plot._sets import confidence_set
from fastcs.plot._style import FIGURE

__all__ = ["FIGURE", "confidence_set", "intervals", "regret", "regret_against_time"]
