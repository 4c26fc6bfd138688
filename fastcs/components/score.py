"""The loss of a user's forecast."""

import math

from fastcs._numba import State, Vector, method

TINY = 1e-100  # chances and means are raised to this, so that one overconfident forecast does not cost infinity


class Score(State):
    """Checks and scores the forecasts of `rules.Forecaster`. Each is a distribution's parameters.

    Parameters
    ----------
    expects : str
        What a forecast must be, for error messages.

    Examples
    --------
    >>> import fastcs, numpy
    >>> round(fastcs.Logistic().score().loss(numpy.array([0.5]), 1.0), 4)
    0.6931
    """

    def __init__(self, expects: str) -> None:
        self.expects = expects

    @method
    def loss(self, forecast: Vector, y: float) -> float:
        """-log q(y) in the units of the family's loss, or NaN whatever y is if the forecast is no distribution."""
        return math.nan
