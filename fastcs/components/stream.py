"""What a confidence sequence has seen."""

from fastcs._numba import Schema, inline, method
from fastcs.components.learner import Learner
from fastcs.components.threshold import Threshold


class Stream(Learner):
    """What a confidence sequence has seen: its data and its rule's state."""

    threshold: Threshold
    confidence: float  # log(1/delta)
    ball: float  # the radius of the ball that cuts the set; inf where none does
    constant: float  # negative log-likelihood less loss
    previous: float  # the last outcome, and how often and how far in all the outcomes have moved: sorting shows there
    rises: int
    falls: int
    travel: float

    def schema(self) -> Schema:
        moves = self.scalars(last_outcome="previous", rises="rises", falls="falls", travel="travel")
        return super().schema() | self.scalars(constant="constant") | moves | {"rule/": self.threshold}

    @method
    def reset(self) -> None:
        """Forget the rows, but keep their memory. Only for a threshold that keeps nothing of them."""


@inline
def uncount_rows(stream: Stream) -> None:
    stream.n = stream.rises = stream.falls = 0
    stream.constant = stream.previous = stream.travel = 0.0


@inline
def count_row(stream: Stream, y: float, scale: float) -> None:
    """`scale` is the root of the row's weight."""
    change = scale * (y - stream.previous) if stream.n else 0.0
    stream.rises += change > 0
    stream.falls += change < 0
    stream.previous, stream.travel, stream.n = y, stream.travel + abs(change), stream.n + 1
