"""What both ports ask of a sequence."""

import math

from fastcs._numba import Vector, interpret, method
from fastcs._numba.handle import Port
from fastcs._numba.lanes import zeros
from fastcs._queries.answers import TOLERANCE, least_norm, pad
from fastcs._sets.gaussian import GaussianRegion
from fastcs._sets.likelihood import LikelihoodRegion
from fastcs._sets.region import Region
from fastcs.components.stream import Stream
from fastcs.sequence import ConfidenceSequence


class Queries(Port):
    """What can be asked of a sequence. Parameters and directions are flat."""

    size: int  # parameters; 0 where there is no sequence
    stream: Stream
    region: Region  # made on first use, and also known as one of the next two
    likelihood: LikelihoodRegion
    ellipsoid: GaussianRegion
    opened: bool
    gaussian: bool
    point: Vector

    def attach(self, cs: ConfidenceSequence) -> None:
        self.cs, self.size, self.stream, self.point, self.opened = cs, cs._size, cs._stream, zeros(cs._size), False

    def open(self) -> None:
        self.region = region = self.cs._region
        if isinstance(region, LikelihoodRegion):
            self.likelihood = region
        else:
            assert isinstance(region, GaussianRegion)
            self.ellipsoid, self.gaussian = region, True
        self.opened = True

    def shorten(self) -> None:
        theta = self.point[: self.size]
        theta[:] = least_norm(theta.reshape(-1, self.stream.dim), self.region).ravel()

    @method
    def parameters(self) -> int:
        if not self.size:
            raise TypeError("this policy has no confidence sequence to ask")
        return self.size

    @method
    def check_point(self, x: Vector) -> None:
        """Check a direction or parameter, and leave a padded copy in `point`."""
        if len(x) != self.parameters():
            raise ValueError("a direction or parameter must be flat, with dim numbers, or (classes - 1) dim")
        if not pad(self.point, x):
            raise ValueError("a direction or parameter must have finite entries, below 1e100 in size")

    @method
    def fit(self, confidence: float, tol: float) -> None:
        if not self.opened:
            interpret(self, "open")
        self.region.fit(confidence, tol)

    @method
    def copy_estimate(self, confidence: float, out: Vector) -> None:
        self.fit(confidence, 0.0)
        for j in range(self.size):
            self.point[j] = self.region.estimate[j]
        flat = self.ellipsoid.rank < self.size if self.gaussian else self.likelihood.flat
        if flat or not self.stream.n:
            interpret(self, "shorten")
        for j in range(self.size):
            out[j] = self.point[j]

    @method
    def reach(self, confidence: float, x: Vector, out: Vector) -> float:
        """The largest x.theta over the fitted set. `out` attains it, or is the estimate if it is inf."""
        value = self.region.bound(x, 1.0, TOLERANCE)
        for j in range(self.size):
            out[j] = self.region.reached[j]
        if value == math.inf:
            self.copy_estimate(confidence, out)
        return value
