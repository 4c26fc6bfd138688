"""What a confidence sequence has seen."""

from typing import ClassVar

from fastcs._numba import inline, method
from fastcs.components.learner import Learner
from fastcs.components.threshold import Threshold


class Stream(Learner):
    """What a confidence sequence has seen: its data and its rule's state."""

    lasting: ClassVar[tuple[str, ...]] = ("n", "offset", "previous", "rises", "falls", "travel")
    threshold: Threshold
    confidence: float  # log(1/delta)
    ball: float  # the radius of the ball that cuts the set; inf where none does
    offset: float  # negative log-likelihood less loss
    previous: float  # the last outcome, and how often and how far in all the outcomes have moved: sorting shows there
    rises: int
    falls: int
    travel: float

    @method
    def reset(self) -> None:
        """Forget the rows, but keep their memory. Only for a threshold that keeps nothing of them."""


@inline
def uncount_rows(stream: Stream) -> None:
    stream.n = stream.rises = stream.falls = 0
    stream.offset = stream.previous = stream.travel = 0.0


@inline
def count_row(stream: Stream, y: float) -> None:
    change = y - stream.previous if stream.n else 0.0
    stream.rises += change > 0
    stream.falls += change < 0
    stream.previous, stream.travel, stream.n = y, stream.travel + abs(change), stream.n + 1
