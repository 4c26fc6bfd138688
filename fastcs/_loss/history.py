"""The rows that a likelihood without finite sufficient statistics must keep."""

import math

import numpy as np

from fastcs import _checks
from fastcs._math.linalg import dot, fill
from fastcs._numba import Indices, Matrix, Schema, State, Tensor, Vector, inline, interpret, method
from fastcs._numba.lanes import aligned, flat, row, zeros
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

    Entries dim and dim + 1 are the outcome and the weight. While `merging`, a repeat of an earlier observation
    adds to that weight, so that a fixed arm set costs no memory. Merging ends for good once repeats prove rare or there
    are too many distinct rows; from then on stored rows never change, which the Taylor models rely on.
    """

    dim: int
    size: int  # stored rows
    n: int  # observations
    longest: float  # the largest |x|
    merging: bool
    blocks: Tensor
    shifted: bool  # whether there has been an offset. Until then `offsets` is one block of zeros
    offsets: Matrix  # (block, row)
    largest_offset: float  # in size
    table: Indices  # open addressing: 1 + the stored row, or 0
    recent: Indices  # where each of the latest observations went,
    recent_weights: Vector  # and with what weight
    salt: Vector

    def __init__(self, dim: int) -> None:
        self.dim, self.merging = dim, True
        self.blocks = np.zeros((1, dim + 2, BLOCK))
        self.table, self.recent = np.zeros(2 * _MERGE_LIMIT, np.int64), np.zeros(RECENT, np.int64)
        self.offsets, self.recent_weights, self.salt = zeros(1, BLOCK), np.ones(RECENT), zeros(dim)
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

    def grow_offsets(self) -> None:
        larger = zeros(len(self.blocks), BLOCK)
        larger[: len(self.offsets)] = self.offsets
        self.offsets, self.shifted = larger, True

    @method
    def add(self, seen: Observation) -> None:
        make_room(self, seen)
        x, y, blocks, dim, place = seen.x, seen.y, self.blocks, self.dim, self.size
        if self.merging:
            slot = int(math.log(abs(dot(x, self.salt) + y + math.e * seen.offset) + 1e-300) * 1e11) % len(self.table)
            while self.table[slot]:
                b, s = divmod(self.table[slot] - 1, BLOCK)
                same = blocks[b, dim, s] == y and block_offsets(self, b)[s] == seen.offset
                for j in range(dim):
                    same &= blocks[b, j, s] == x[j]
                if same:
                    break
                slot = (slot + 1) % len(self.table)
            else:
                self.table[slot] = place + 1
            place = self.table[slot] - 1
        b, s = divmod(place, BLOCK)
        blocks[b, dim + 1, s] += seen.weight
        self.recent[self.n % RECENT], self.recent_weights[self.n % RECENT] = place, seen.weight
        self.n += 1
        if place == self.size:
            for j in range(dim):
                blocks[b, j, s] = x[j]
            blocks[b, dim, s] = y
            if self.shifted:
                self.offsets[b, s], self.largest_offset = seen.offset, max(self.largest_offset, abs(seen.offset))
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

    @method
    def weight(self, observation: int) -> float:
        """That of an observation which has a `place`."""
        if self.n - observation <= RECENT:
            return self.recent_weights[observation % RECENT]
        block, s = divmod(self.place(observation), BLOCK)
        return self.blocks[block, self.dim + 1, s]

    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A copy of the stored covariates, outcomes and weights."""
        table = self.blocks[: -(-self.size // BLOCK)].transpose(0, 2, 1).copy().reshape(-1, self.dim + 2)[: self.size]
        return table[:, :-2], table[:, -2], table[:, -1]

    def stored_offsets(self) -> np.ndarray:
        """One for each stored row, or none if all are 0."""
        return self.offsets.ravel()[: self.size if self.largest_offset else 0]

    def schema(self) -> Schema:
        (X, y, weights), latest = self.rows(), np.arange(max(self.n - RECENT, 0), self.n) % RECENT
        rows = {"X": X, "y": y, "weights": weights, "offsets": self.stored_offsets()}
        recent = {"recent": self.recent[latest], "recent_weights": self.recent_weights[latest]}
        return self.scalars(observations="n", merging="merging", longest="longest") | rows | recent

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        X, y, weights, offsets = (values[key] for key in ("X", "y", "weights", "offsets"))
        if X.shape[1] != self.dim or not len(X) == len(y) == len(weights) or len(offsets) not in (0, len(X)):
            raise ValueError(f"the stored rows have the shapes {X.shape}, {y.shape}, {weights.shape}, {offsets.shape}")
        self.blocks = np.zeros((len(X) // BLOCK + 1, self.dim + 2, BLOCK))
        if values["merging"]:  # adding them fills the hash table
            x, offsets = zeros(self.dim), np.resize(offsets, len(X))
            for x[: self.dim], *rest in zip(X, y, weights, offsets, strict=True):
                self.merging = True
                self.add(Observation(x, *map(float, rest)))
        else:
            for j, column in enumerate([*X.T, y, weights]):
                self.blocks[:, j] = np.pad(column, (0, len(self.blocks) * BLOCK - len(X))).reshape(-1, BLOCK)
            if len(offsets):
                self.grow_offsets()
                self.offsets.ravel()[: len(X)], self.largest_offset = offsets, abs(offsets).max()
        self.size, self.n, self.merging = len(X), values["observations"].item(), bool(values["merging"])
        self.longest, self.recent[:] = values["longest"].item(), -1
        latest = np.arange(self.n - len(values["recent"]), self.n) % RECENT
        self.recent[latest], self.recent_weights[latest] = values["recent"], values["recent_weights"]

    def export(self) -> dict[str, np.ndarray]:
        return {}  # the schema has it all


@inline
def make_room(history: History, seen: Observation) -> None:
    if history.size == len(history.blocks) * BLOCK:
        interpret(history, "grow")
    if len(history.offsets) < len(history.blocks) if history.shifted else seen.offset != 0:
        interpret(history, "grow_offsets")


@inline
def block_offsets(history: History, block: int) -> Vector:
    return row(history.offsets, block if history.shifted else 0)


class LikelihoodStream(Stream):
    """The stream of a family whose loss needs every row."""

    link: Loss
    history: History

    def __init__(self, link: Loss, threshold: Threshold, dim: int, outcomes: tuple[float, float, bool]) -> None:
        super().__init__(dim, outcomes, logits=link.logits)
        self.link, self.threshold, self.history, self.options = link, threshold, History(dim), threshold.options

    def reserve(self, rows: int) -> None:
        if not self.history.merging:
            self.history.reserve(rows)

    def schema(self) -> Schema:
        return super().schema() | {"rows/": self.history}

    @method
    def observe(self, seen: Observation) -> None:
        make_room(self.history, seen)  # first, since it can fail
        self.threshold.observe(seen)
        self.history.add(seen)
        self.constant += self.link.constant(seen.y, seen.weight)
        count_row(self, seen.y, math.sqrt(seen.weight))

    @method
    def reset(self) -> None:
        history = self.history
        fill(flat(history.blocks[: -(-history.size // BLOCK)], 0), 0.0)
        for slot in range(len(history.table)):
            history.table[slot] = 0
        fill(flat(history.offsets[: -(-history.size // BLOCK)], 0), 0.0)
        history.largest_offset = 0.0
        history.size, history.n, history.longest, history.merging = 0, 0, 0.0, True
        uncount_rows(self)
