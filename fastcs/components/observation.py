"""One row of data, as compiled code passes it on."""

from typing import NamedTuple

from fastcs._numba import Vector


class Observation(NamedTuple):
    """One row: its covariates `x`, of which the first dim count, and its outcome `y`.

    Its loss is `weight` times that of y at the linear predictor x.theta + `offset`. A state is given a weight other
    than 1, or an offset other than 0, only if it lists them in its `options`.

    Examples
    --------
    >>> from fastcs.components import zeros
    >>> Observation(zeros(3), 1.0).weight
    1.0
    """

    x: Vector  # padded with zeros to whole lanes, and never written to
    y: float
    weight: float = 1.0  # positive
    offset: float = 0.0
