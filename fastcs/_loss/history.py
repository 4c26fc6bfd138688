"""The rows that a likelihood without finite sufficient statistics must keep."""

import math

import numpy as np

from fastcs import _checks
from fastcs._math.linalg import dot, fill
from fastcs._numba import Indices, State, Tensor, Vector, inline, interpret, method
from fastcs._numba.lanes import aligned, flat, zeros
from fastcs.components.loss import Loss
from fastcs.components.observation import Observation
from fastcs.components.stream import Stream, count_row, uncount_rows
from fastcs.components.threshold import Threshold

BLOCK = 64  # rows per block
RECENT = 256  # how far back `place` can look while rows are merging
_COPY_LIMIT = 2**26  # bytes
_MERGE_TRIAL, _MERGE_LIMIT = 256, 2048


class History(State):
    """Observations in blocks of columns: blocks[b, j, s] is covariate j of stored row b * BLOCK + s.

    Entries dim and dim + 1 are the outcome and the number of times the observation was made. While `merging`, a repeat
    adds to that count, so that a fixed arm set costs no memory. Merging ends for good once repeats prove rare or there
    are too many distinct rows; from then on stored rows never change, which the Taylor models rely on.
    """

    lasting = ("X", "y", "counts")
    dim: int
    size: int  # stored rows
    n: int  # observations
    longest: float  # the largest |x|
    merging: bool
    blocks: Tensor
    table: Indices  # open addressing: 1 + the stored row, or 0
    recent: Indices  # where each of the latest observations went
    salt: Vector

    def __init__(self, dim: int) -> None:
        self.dim, self.merging = dim, True
        self.blocks = np.zeros((1, dim + 2, BLOCK))
        self.table, self.recent = np.zeros(2 * _MERGE_LIMIT, np.int64), np.zeros(RECENT, np.int64)
        self.salt = zeros(dim)
        self.salt[:dim] = np.sqrt(np.arange(dim) + math.pi)

    def reserve(self, rows: int) -> None:
        """Make room for more rows. New memory is aligned, and costs nothing until it is written."""
        blocks, needed = self.blocks, -(-(self.size + rows) // BLOCK)
        if needed <= len(blocks):
            return
        small = blocks.nbytes < _COPY_LIMIT
        shape = (max(needed, 2 * len(blocks) if small else len(blocks) * 5 // 4), *blocks.shape[1:])
        _checks.fits(f"storing {self.size + rows} rows", 8 * math.prod(shape))
        if small or not blocks.flags.owndata:
            larger = aligned(shape) if small else np.zeros(shape)
            larger[: len(blocks)] = blocks
            self.blocks = larger
            return
        try:  # in place, so that a long history is never held twice
            blocks.resize(shape, refcheck=False)
            self.blocks = blocks
        except BaseException:  # Ctrl-C can fall within that assignment too, and kernels must not keep the old address
            self.blocks = blocks
            raise

    def grow(self) -> None:
        self.reserve(1)

    @method
    def add(self, x: Vector, y: float, times: int) -> None:
        make_room(self)
        blocks, dim, place = self.blocks, self.dim, self.size
        if self.merging:
            slot = int(math.log(abs(dot(x, self.salt) + y) + 1e-300) * 1e11) % len(self.table)
            while self.table[slot]:
                b, s = divmod(self.table[slot] - 1, BLOCK)
                same = blocks[b, dim, s] == y
                for j in range(dim):
                    same &= blocks[b, j, s] == x[j]
                if same:
                    break
                slot = (slot + 1) % len(self.table)
            else:
                self.table[slot] = place + 1
            place = self.table[slot] - 1
        b, s = divmod(place, BLOCK)
        blocks[b, dim + 1, s] += times
        self.recent[self.n % RECENT] = place
        self.n += times
        if place == self.size:
            for j in range(dim):
                blocks[b, j, s] = x[j]
            blocks[b, dim, s] = y
            self.size += 1
            self.longest = max(self.longest, math.sqrt(dot(x, x)))
            self.merging &= self.size < _MERGE_TRIAL or self.size < min(_MERGE_LIMIT, 0.75 * self.n)

    @method
    def place(self, observation: int) -> int:
        """The stored row that holds an observation, or -1 if it merged too long ago to tell."""
        if self.n - observation <= RECENT:
            return self.recent[observation % RECENT]
        place = observation - (self.n - self.size)
        return place if not self.merging and place >= min(self.size, _MERGE_LIMIT) else -1

    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A copy of the stored covariates, outcomes and counts."""
        table = self.blocks[: -(-self.size // BLOCK)].transpose(0, 2, 1).copy().reshape(-1, self.dim + 2)[: self.size]
        return table[:, :-2], table[:, -2], table[:, -1]

    def export(self) -> dict[str, np.ndarray]:
        fields = {name: value for name, value in super().export().items() if name not in ("blocks", "salt")}
        return fields | dict(zip(self.lasting, self.rows(), strict=True))

    def restore(self, values: dict[str, np.ndarray]) -> None:
        X, y, counts = (values[name] for name in self.lasting)
        self.blocks = np.zeros((len(X) // BLOCK + 1, self.dim + 2, BLOCK))
        x = zeros(self.dim)
        for x[: self.dim], outcome, times in zip(X[:_MERGE_LIMIT], y, counts, strict=False):  # fills the hash table
            self.add(x, outcome, int(times))
        if self.size != len(X):
            self.merging, self.size, self.n = False, len(X), int(counts.sum())
            self.longest = float(np.sqrt(np.einsum("ij,ij->i", X, X).max()))
            for j, column in enumerate([*X.T, y, counts]):
                self.blocks[:, j] = np.pad(column, (0, len(self.blocks) * BLOCK - len(X))).reshape(-1, BLOCK)
        super().restore({name: value for name, value in values.items() if name not in self.lasting})


@inline
def make_room(history: History) -> None:
    if history.size == len(history.blocks) * BLOCK:
        interpret(history, "grow")


class LikelihoodStream(Stream):
    """The stream of a family whose loss needs every row."""

    link: Loss
    history: History

    def __init__(self, link: Loss, threshold: Threshold, dim: int, outcomes: tuple[float, float, bool]) -> None:
        super().__init__(dim, outcomes, logits=link.logits)
        self.link, self.threshold, self.history = link, threshold, History(dim)

    def reserve(self, rows: int) -> None:
        if not self.history.merging:
            self.history.reserve(rows)

    @method
    def observe(self, seen: Observation) -> None:
        x, y = seen.x, seen.y
        make_room(self.history)  # first, since it can fail
        self.threshold.observe(seen)
        self.history.add(x, y, 1)
        self.offset += self.link.constant(y)
        count_row(self, y)

    @method
    def reset(self) -> None:
        history = self.history
        fill(flat(history.blocks[: -(-history.size // BLOCK)], 0), 0.0)
        for slot in range(len(history.table)):
            history.table[slot] = 0
        history.size, history.n, history.longest, history.merging = 0, 0, 0.0, True
        uncount_rows(self)
