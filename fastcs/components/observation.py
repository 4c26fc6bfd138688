"""One row of data, as compiled code passes it on."""

from typing import NamedTuple

from fastcs._numba import Vector


class Observation(NamedTuple):
    """One row: its covariates `x`, of which the first dim count, and its outcome `y`.

    Examples
    --------
    >>> from fastcs.components import zeros
    >>> Observation(zeros(3), 1.0).y
    1.0
    """

    x: Vector  # padded with zeros to whole lanes, and never written to
    y: float
