"""What the Laplace posterior keeps of its rows, so that it can be fitted again."""

from fastcs._loss.coordinates import Coordinates
from fastcs._loss.history import LikelihoodStream
from fastcs._loss.quadratic import Quadratic
from fastcs._loss.scan import Scan
from fastcs._math.linalg import add_outer, combine, copy, dot, fill
from fastcs._math.triangular import insert
from fastcs._numba import Matrix, Schema, State, Vector, inline, method
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs.components.observation import Observation
from fastcs.components.threshold import Threshold
from fastcs.families import Family


class Evidence(State):
    """Keeps nothing, which is enough for a quadratic loss under a prior that never changes."""

    @method
    def add_row(self, seen: Observation) -> None:
        """Called first for each row. If it raises, nothing has changed."""

    @method
    def add_term(self, entry: Vector) -> None:
        """Called with each term (entry[:size].theta - entry[size])^2 / 2 of a row's expansion."""

    @method
    def loss(self, point: Vector) -> float:
        return 0.0

    @method
    def measure(self, model: Quadratic) -> None:
        """Fill in the loss and its derivatives at the model's point."""


class Rows(Evidence):
    """Every row."""

    record: LikelihoodStream
    scan: Scan

    def __init__(self, family: Family, dim: int) -> None:
        self.record = LikelihoodStream(family.loss(), Threshold(), dim, family.outcomes)
        self.scan = Scan(Coordinates(self.record.history, family.logits), self.record.link)

    def schema(self) -> Schema:
        return {"record/": self.record}

    @method
    def add_row(self, seen: Observation) -> None:
        self.record.observe(seen)

    @method
    def loss(self, point: Vector) -> float:
        return self.scan.loss(point)

    @method
    def measure(self, model: Quadratic) -> None:
        self.scan.measure(model, 0, self.record.history.size)


class Squares(Evidence):
    """A quadratic loss, as a sum of size + 1 terms."""

    factor: Matrix
    entry: Vector

    def __init__(self, size: int) -> None:
        self.factor, self.entry = zeros(size + 1, size + 1), zeros(size + 1)

    def schema(self) -> Schema:
        return {"terms": self.factor[:, : len(self.factor)]}

    @method
    def add_term(self, entry: Vector) -> None:
        copy(self.entry, entry)
        insert(self.factor, self.entry)

    @method
    def loss(self, point: Vector) -> float:
        result = 0.0
        for i in range(len(self.factor)):
            result += _residual(self, point, i) ** 2 / 2
        return result

    @method
    def measure(self, model: Quadratic) -> None:
        size, x, work = len(model.hessian), self.entry[: len(model.point)], 0
        model.value = self.loss(model.point)
        fill(model.gradient, 0.0)
        for i in range(size):
            fill(row(model.hessian, i), 0.0)
        for i in range(size):
            work = poll(work + size * size)
            copy(self.entry, row(self.factor, i))
            self.entry[size] = 0.0
            combine(model.gradient, 1.0, model.gradient, _residual(self, model.point, i), x)
            add_outer(model.hessian, 1.0, x)


@inline
def _residual(squares: Squares, point: Vector, i: int) -> float:
    return dot(point, row(squares.factor, i)) - squares.factor[i, len(squares.factor) - 1]
