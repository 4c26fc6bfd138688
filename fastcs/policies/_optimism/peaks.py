"""The local maxima of the norm over a likelihood set, as a search of the sphere keeps them from round to round."""

from fastcs._loss.quadratic import Quadratic
from fastcs._loss.row import Row, row_loss
from fastcs._math.linalg import add_outer, add_weighted, combine, copy, weighted
from fastcs._numba import Matrix, State, Tensor, Vector, inline
from fastcs._numba.lanes import row, zeros
from fastcs._solvers.likelihood import Likelihood
from fastcs.components.observation import Observation

SLOTS = 9


class Peaks(State):
    """Each has a direction, and a quadratic model of the loss near the set's farthest point that way.

    The models take in each new row. They are in the solver's coordinates. There are no slots until the first search.
    """

    likelihood: Likelihood
    held: int  # a bit for each slot in use
    leader: int  # the slot of the arm last chosen,
    reached: bool  # whether the set reached the ball's surface that way,
    chosen: int  # and the number of observations then
    due: float  # the number of observations at which to start from the ellipsoid's best arm again
    starts: int  # other starts, so far,
    owed: float  # and still to be made
    directions: Matrix
    dampings: Vector  # of the last step of each climb
    points: Matrix
    values: Vector  # these three are without the penalty
    gradients: Matrix
    hessians: Tensor
    errors: Vector  # of the values
    cubics: Vector  # a model is expected to be off by this times the cube of a step's length in its Hessian's norm

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.allocate(0)

    def allocate(self, slots: int = SLOTS) -> None:
        dim = self.likelihood.size
        self.directions, self.points, self.gradients = (zeros(slots, dim) for _ in range(3))
        self.dampings, self.values, self.errors, self.cubics = (zeros(SLOTS) for _ in range(4))
        self.hessians = zeros(slots, dim, dim)  # last, since it shows that there is room


@inline
def holds(peaks: Peaks, slot: int) -> bool:
    return peaks.held >> slot & 1 == 1


@inline
def release(peaks: Peaks, slot: int) -> None:
    peaks.held &= ~(1 << slot)


@inline
def forget(peaks: Peaks) -> None:
    peaks.held, peaks.reached = 0, False


@inline
def add_row(peaks: Peaks, scratch: Row, seen: Observation) -> None:
    for slot in range(SLOTS):
        if holds(peaks, slot):
            peaks.values[slot] += row_loss(scratch, row(peaks.points, slot), seen)
            combine(row(peaks.gradients, slot), 1.0, row(peaks.gradients, slot), scratch.terms[1, 0], seen.x)
            add_outer(row(peaks.hessians, slot), scratch.terms[2, 0], seen.x)


@inline
def keep(peaks: Peaks, slot: int, model: Quadratic, cubic: float) -> None:
    copy(row(peaks.points, slot), model.point)
    peaks.errors[slot], peaks.cubics[slot] = model.error, cubic
    peaks.values[slot] = model.value + _penalise(
        peaks, -1.0, model.point, model.gradient, model.hessian, row(peaks.gradients, slot), row(peaks.hessians, slot)
    )


@inline
def recall(peaks: Peaks, slot: int, model: Quadratic) -> None:
    copy(model.point, row(peaks.points, slot))
    model.value = peaks.values[slot] + _penalise(
        peaks, 1.0, model.point, row(peaks.gradients, slot), row(peaks.hessians, slot), model.gradient, model.hessian
    )


@inline
def _penalise(peaks: Peaks, sign: float, point: Vector, g: Vector, H: Matrix, g_out: Vector, H_out: Matrix) -> float:
    """Copy a gradient and a Hessian, with the penalty put in or taken out. Returns the change in the value."""
    metric, penalty = peaks.likelihood.metric, sign * peaks.likelihood.penalty
    add_weighted(g_out, g, penalty, metric, point)
    for i in range(len(H)):
        copy(row(H_out, i), row(H, i))
        H_out[i, i] += penalty * metric[i]
    return penalty * weighted(metric, point, point) / 2
