"""The compiled side of `PerAction`."""

import numpy as np

from fastcs._math.random import Random
from fastcs._numba import Indices, Matrix, Schema, State, Vector, inline, interpret, method
from fastcs._numba.compiler import AnyVector
from fastcs._numba.interrupts import poll
from fastcs._numba.lanes import row, zeros
from fastcs._queries.faults import ROWS, InputError, refusal
from fastcs.components.agent import offer
from fastcs.components.learner import take
from fastcs.components.observation import Observation
from fastcs.components.options import options_of
from fastcs.policies.scoring import Scorer

_UNSAID = -1
_NO_SUCH = "action must be a whole number from 0 to {}, but is {:g} in row {}"


class _Node(State):
    """Kernels know no lists of states, so the models form a binary tree: node i leads to nodes 2 i and 2 i + 1."""

    model: Scorer
    even: "_Node"
    odd: "_Node"


class Actions(Scorer):
    """Column i is the context of action i. A single column stands for all."""

    actions: int
    root: _Node  # node 1, of action 0
    key: Random  # never drawn from: each model's seed is made of it and the action
    action: int  # of the row being observed,
    last: int  # and of the last one
    queued: bool  # whether outcomes come in the order of the choices, as in a simulation
    queue: Indices  # a ring of those choices
    chosen: int
    answered: int

    def __init__(self, template: Scorer) -> None:
        self.nodes: list[_Node] = []
        self.streams: list[Random] = []
        super().__init__(template.dim, (template.lowest, template.highest, template.whole), template.norm_limit)
        self.effort, self.shape, self.action, self.queue = template.effort, (self.dim,), _UNSAID, np.zeros(1, np.int64)
        self.options = template.options
        self.key = Random(np.random.SeedSequence([word for rng in _streams(template) for word in _words(rng)]))

    def append(self, model: Scorer) -> None:
        node, action = _Node(), self.actions
        node.model, streams = model, self._seeded(model, action)
        self.nodes[action:], self.streams[action * len(streams) :] = [node], streams
        if action:
            setattr(self.nodes[(action - 1) // 2], "even" if action % 2 else "odd", node)
        else:
            self.root = node
        self.actions += 1  # last, since Ctrl-C may fall above

    def restart(self, seed: np.random.SeedSequence) -> None:
        self.key.restart(np.random.SeedSequence(_words(Random(seed))))
        for action, node in enumerate(self.nodes):
            self._seeded(node.model, action)

    def _seeded(self, model: Scorer, action: int) -> list[Random]:
        for i, rng in enumerate(streams := _streams(model)):
            rng.restart(np.random.SeedSequence(_words(self.key), spawn_key=(action, i)))
        return streams

    def start_queue(self) -> None:
        self.queued, self.chosen, self.answered = True, 0, 0

    def grow_queue(self) -> None:
        self.queue = np.tile(self.queue, 2)

    def make_room(self) -> None:
        """It keeps the first column, which may stand for all."""
        columns = zeros(self.dim, max(self.count, 1))
        columns[:, 0] = self.columns[:, 0] if self.room else 0.0
        self.columns, self.scores = columns, zeros(max(self.count, 1))

    def schema(self) -> Schema:
        own = self.scalars(queued="queued", chosen="chosen", answered="answered") | {"queue": self.queue}
        models = {f"action/{i}/": node.model for i, node in enumerate(self.nodes[: self.actions])}
        return super().schema() | own | {"random/": self.key} | models

    def adopt(self, values: dict[str, np.ndarray]) -> None:
        self.queue = np.zeros_like(values["queue"])
        super().adopt(values)

    @method
    def score(self) -> None:
        if self.count == 1 and not self.queued:
            offer(self, self.actions)
            for j in range(self.dim):
                for i in range(1, self.actions):
                    self.columns[j, i] = self.columns[j, 0]
        if self.count != self.actions:
            raise ValueError("arms must have one row for each action of a PerAction policy")
        for i in range(self.actions):
            self.work, model = poll(self.work + self.effort), _model(self, i)
            model.count = 1
            for j in range(self.dim):
                model.columns[j, 0] = self.columns[j, i]
            model.score()
            self.scores[i] = model.scores[0]
            _pass_on_warnings(self, model)

    @method
    def commit(self, choice: int) -> None:
        if self.queued:
            if self.chosen - self.answered == len(self.queue):
                interpret(self, "grow_queue")
            self.queue[self.chosen % len(self.queue)] = choice
            self.chosen += 1
        for i in range(self.actions):
            _model(self, i).commit(0 if i == choice else -1)

    @method
    def learn(self, seen: Observation) -> None:
        action, self.action = self.action, _UNSAID
        if action == _UNSAID:
            if self.answered == self.chosen:
                raise TypeError("a PerAction policy must be told which action was played: use jit.update_action")
            action = self.queue[self.answered % len(self.queue)]
            self.answered += 1
        _model(self, action).learn(seen)
        self.n, self.last = self.n + 1, action

    @method
    def settle(self) -> None:
        model = _model(self, self.last)
        model.settle()
        _pass_on_warnings(self, model)

    @method
    def update_action(self, x: AnyVector, y: float, action: int) -> bool:
        """As `update`."""
        self.action = action
        taken = 0 <= action < self.actions and self.update(x, y)
        self.action = _UNSAID
        return taken

    @refusal
    def check(self, actions: Vector) -> None:
        for i in range(len(actions)):
            if not (0 <= actions[i] < self.actions and actions[i] == int(actions[i])):
                raise InputError(_NO_SUCH, ROWS, self.actions - 1, actions[i], i)

    @method
    def extend_actions(self, X: Matrix, y: Vector, options: Matrix, actions: Vector) -> None:
        """As `extend`, with checked actions."""
        for i in range(len(X)):
            self.action = int(actions[i])
            take(self, row(X, i), y[i], options_of(options, i))
        self.action = _UNSAID


def _streams(model: Scorer) -> list[Random]:
    return [part for part in model.parts().values() if isinstance(part, Random)]


def _words(rng: Random) -> list[int]:
    return [rng.outer % 2**64, rng.inner % 2**64]


@inline
def _model(agent: Actions, action: int) -> Scorer:
    node, bit = agent.root, 1
    while 2 * bit <= action + 1:
        bit *= 2
    while bit > 1:
        bit //= 2
        node = node.odd if (action + 1) & bit else node.even
    return node.model


@inline
def _pass_on_warnings(agent: Actions, model: Scorer) -> None:
    agent.unsettled, model.unsettled = agent.unsettled + model.unsettled, 0
