"""One row of data, as compiled code passes it on."""

from typing import NamedTuple

from fastcs._numba import Vector


class Observation(NamedTuple):
    x: Vector  # padded with zeros to whole lanes, and never written to
    y: float
