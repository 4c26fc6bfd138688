"""The draw unit, and timing that stops at a budget.

Work in this process is timed by its CPU time on one thread, which other processes disturb less than the wall clock.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastcs
from fastcs._chunks import chunks
from fastcs.simulation.run import Plan, Run

ROOT = Path(__file__).parents[1]
MARKS_A_DECADE = 10

Step = Callable[[int, int], Any]  # does the rounds from start to stop


def seconds(work: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.process_time) -> float:
    """The least time that some work takes."""
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def normal_seconds() -> float:
    """What NumPy takes for one normal number, into a buffer that is allocated and in the cache already."""
    rng, buffer = np.random.default_rng(0), np.zeros(10**5)
    return seconds(lambda: [rng.standard_normal(out=buffer) for _ in range(20)], 5) / (20 * len(buffer))


@dataclass(frozen=True)
class Trace:
    """The time spent by each of a geometric series of rounds, and by the round at which the work ended."""

    horizon: int
    marks: dict[int, float]
    rounds: int
    seconds: float

    @property
    def finished(self) -> bool:
        return self.rounds == self.horizon

    @property
    def cost(self) -> float:
        """Seconds a round, over all that were done."""
        return self.seconds / self.rounds

    @property
    def late_cost(self) -> float:
        """Seconds a round, over at least the last half of those done."""
        start = max((mark for mark in self.marks if 2 * mark <= self.rounds), default=0)
        return (self.seconds - self.marks.get(start, 0.0)) / (self.rounds - start)

    @property
    def short(self) -> int:
        """The mark nearest to a tenth of the rounds done."""
        return min(self.marks, key=lambda mark: abs(np.log(10 * mark / self.rounds)))

    @property
    def short_cost(self) -> float:
        return self.marks[self.short] / self.short

    @property
    def growth(self) -> float:
        """The mean cost of a round, over that at the short horizon: 1 if time is linear, and 10 if it is quadratic."""
        return self.cost / self.short_cost if self.short_cost else np.nan


def trace(step: Step, horizon: int, budget: float) -> Trace:
    """Do the rounds up to the horizon, or as many as fit in `budget` seconds."""
    exponents = np.arange(int(MARKS_A_DECADE * np.log10(horizon)) + 1) / MARKS_A_DECADE
    marks, done, began = {}, 0, time.process_time()
    for mark in sorted({1, *np.rint(horizon / 10**exponents).astype(int).tolist()}):
        for part in chunks(mark, done):
            step(part.start, part.stop)
            done, spent = part.stop, time.process_time() - began
            if done == mark:
                marks[mark] = spent
            if spent > budget:
                return Trace(horizon, marks, done, spent)
    return Trace(horizon, marks, done, spent)


def play(policy: Any, environment: fastcs.Environment, horizon: int, budget: float) -> tuple[Trace, float]:
    """The trace and regret of the run that `simulate` would play. Stopping that function would lose them."""
    plan = Plan(environment, horizon, seed=0, batch=1, delay=0, points=1000, record=False)
    trace(
        stepper(Run.start(plan, policy, 0)), min(horizon, 10_000), budget / 10
    )  # compiles what is loaded on first use
    run = Run.start(plan, policy, 0)
    return trace(stepper(run), horizon, budget), run.loop.regret


def stepper(run: Run) -> Step:
    return lambda _, stop: run.loop.advance(stop)


def python(*arguments: object, **variables: object) -> str:
    """The output of a new Python process, with one BLAS thread and any further environment variables."""
    variables |= dict(OPENBLAS_NUM_THREADS=1, PYTHONDONTWRITEBYTECODE="")  # an installed package has its bytecode
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def duration(value: float) -> str:
    size, unit = next(((size, unit) for size, unit in ((1, "s"), (1e-3, "ms")) if value >= size), (1e-6, "us"))
    return f"{figure(value / size)} {unit}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
