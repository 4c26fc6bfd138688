"""Look for cliffs: each feature through each interface, over dimensions, numbers of arms and kinds of arms.

    python -m bench.sweep                      one of the three at a time, from d = 5 and 20 uniform arms
    python -m bench.sweep --cross              every combination, which takes hours; with --budget 0.01, minutes
    python -m bench.sweep --cross -k '^default/simulate/d50/k20/'

A cell plays until its budget is spent or its listed arms run out. Its cost is the mean time of a round, or of a row,
and in draws that time over what NumPy takes for as many normal numbers as it has. Growth is that mean over the mean at
a tenth of the rounds: 1 if time is linear, and 10 if it is quadratic. The table, worst first, also goes to
.benchmarks/sweep.md.
"""

import argparse
import contextlib
import functools
import io
import itertools
import re
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bench import loops, problems, report
from bench.problems import FAMILIES, POLICIES
from bench.timing import ROOT, Step, Trace, duration, figure, normal_seconds, play, seconds, trace
from fastcs import ConfidenceSequence, arms, cli, jit, precompile

DIMS, COUNTS = (5, 2, 20, 50, 100), (20, 2, 1000)
KINDS = {
    "uniform": problems.uniform,
    "correlated": problems.correlated,
    "one-hot": problems.one_hot,
    "heavy-tailed": problems.heavy_tailed,
    "nearly-tied": problems.nearly_tied,
    "real-table": problems.real_table,
}
QUERIES = {  # asked after every row, about a parameter or a direction
    "interval": ConfidenceSequence.interval,
    "maximize": ConfidenceSequence.maximize,
    "contains": ConfidenceSequence.contains,
    "p_value": ConfidenceSequence.p_value,
    "estimate": lambda cs, _: cs.estimate,
}
SEQUENCE_USES = [(query, "python") for query in QUERIES] + [("interval", "batch"), ("interval", "njit")]
SEQUENCE_USES += [("update", interface) for interface in ("python", "batch", "njit")]
NO_FLAG = {"default-outer", "OFULogPlus-loose", "RSGLinCB-theory"}  # the command line has no flag for their options
MOST_ROUNDS, MOST_NUMBERS = 10**6, 3 * 10**7


class Cell(NamedTuple):
    feature: str  # a policy, or a family and a method
    interface: str
    dim: int
    count: int  # of arms; 1 for the rows of a sequence
    kind: str

    def __str__(self) -> str:
        return f"{self.feature}/{self.interface}/d{self.dim}/k{self.count}/{self.kind}"


def cells(cross: bool) -> list[Cell]:
    def shapes(*axes: Any) -> list[tuple[Any, ...]]:
        changes = {shape: sum(x != axis[0] for x, axis in zip(shape, axes)) for shape in itertools.product(*axes)}  # noqa: B905
        return [shape for shape, count in changes.items() if cross or count <= 1]

    found = [
        Cell(name, interface, *shape)
        for shape in shapes(DIMS, COUNTS, list(KINDS))
        for name in POLICIES
        for interface in ("simulate", "python", "njit", "command")
        if interface != "command" or (shape[2] == "uniform" and name not in NO_FLAG)
    ]
    return found + [
        Cell(f"{family}.{use}", interface, *shape)
        for shape in shapes(DIMS, [1], [kind for kind in KINDS if kind != "nearly-tied"])
        for family in FAMILIES
        for use, interface in SEQUENCE_USES
    ]


@functools.lru_cache(1)
def listed(dim: int, count: int, kind: str) -> np.ndarray:
    return KINDS[kind](np.random.default_rng(0), min(MOST_ROUNDS, MOST_NUMBERS // (count * dim)), count, dim)


@functools.lru_cache(1)
def given(*shape: Any) -> arms.Given:
    return arms.Given(listed(*shape))


@functools.lru_cache(len(FAMILIES))
def outcomes(family: Any, *shape: Any) -> np.ndarray:
    return problems.outcomes(family, listed(*shape), np.random.default_rng(1))


def policy_step(cell: Cell) -> Step:
    policy = problems.policy(cell.feature, cell.dim)
    A, Y = listed(*cell[2:]), outcomes(policy.family, *cell[2:])
    if cell.interface == "njit":
        handle = jit.handle(policy)
        return lambda start, stop: loops.play(handle, A[start:stop], Y[start:stop])

    def step(start: int, stop: int) -> None:
        for offered, y in zip(A[start:stop], Y[start:stop], strict=True):
            i = policy.select(offered)
            policy.update(offered[i], y[i])

    return step


def sequence_step(cell: Cell) -> Step:
    """The default rule with no norm bound."""
    name, use = cell.feature.split(".")
    cs, theta = ConfidenceSequence(FAMILIES[name], dim=cell.dim), problems.truth(FAMILIES[name], cell.dim)
    X, y = listed(*cell[2:])[:, 0], outcomes(cs.family, *cell[2:])[:, 0]

    def one_by_one(rows: np.ndarray, values: np.ndarray) -> None:
        for x, value in zip(rows, values, strict=True):
            cs.update(x, value)
            if use != "update":
                QUERIES[use](cs, theta)

    work: Any = one_by_one
    if cell.interface == "batch":
        work = cs.update if use == "update" else functools.partial(cs.track, directions=theta)
    elif cell.interface == "njit":
        loop = loops.update if use == "update" else functools.partial(loops.watch, direction=theta.ravel())
        work = functools.partial(loop, jit.handle(cs))
    return lambda start, stop: work(X[start:stop], y[start:stop])


@functools.cache
def simulated(cell: Cell, budget: float) -> Trace:
    policy, fresh = problems.policy(cell.feature, cell.dim), cell.kind == "uniform"
    offered = arms.Fresh(cell.count) if fresh else given(*cell[2:])
    environment = problems.environment(policy.family, cell.dim, offered)
    return play(policy, environment, min(MOST_ROUNDS, offered.rounds), budget)[0]


def command(cell: Cell, budget: float) -> Trace:
    """The command's entry point, in this process, for as many rounds as the compiled loop played within the budget."""
    reached = simulated(cell._replace(interface="simulate"), budget)
    family = type(POLICIES[cell.feature][0]).__name__
    flags = f"--policy {cell.feature.split('-')[0]} --family {family} --dim {cell.dim} --arms {cell.count} --workers 1"

    def run(horizon: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main(f"simulate {flags} --horizon {horizon}".split()):
                raise ValueError("the command failed")

    marks = {horizon: seconds(functools.partial(run, horizon)) for horizon in (reached.short, reached.rounds)}
    return Trace(reached.horizon, marks, reached.rounds, marks[reached.rounds])


def measure(cell: Cell, budget: float) -> Trace:
    if cell.interface in ("simulate", "command"):
        return (simulated if cell.interface == "simulate" else command)(cell, budget)
    make = policy_step if cell.feature in POLICIES else sequence_step
    return trace(make(cell), len(listed(*cell[2:])), budget)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cells whose names match")
    parser.add_argument("--cross", action="store_true", help="every combination")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for a cell (default: 1)")
    parser.add_argument("--sort", choices=["draws", "growth"], default="draws", help="what counts as worst")
    options = parser.parse_args()
    normal, lines, loaded = normal_seconds(), [], set()
    for cell in cells(options.cross):
        if not re.search(options.k, str(cell)):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            try:
                if cell[:2] not in loaded:  # some code is compiled or loaded only when a run first needs it
                    loaded.add(cell[:2])
                    measure(cell, options.budget / 2)
                result = measure(cell, options.budget)
            except (ValueError, TypeError) as error:
                worst, line = np.inf, [""] * 6 + [f"refused: {error}"]
            else:
                draws = result.cost / (normal * cell.count * cell.dim)
                worst = draws if options.sort == "draws" else np.nan_to_num(result.growth)
                line = [f"{result.short:,}", duration(result.short_cost), f"{result.rounds:,}", duration(result.cost)]
                line += [figure(draws), figure(result.growth), str(caught[0].message)[:60] if caught else ""]
        lines.append((worst, [str(cell), *line]))
        print(*lines[-1][1], sep=" | ", file=sys.stderr, flush=True)
    header = ["cell", "short", "its cost", "long", "its cost", "draws", "growth", "remark"]
    print(table := report.markdown(header, [line for _, line in sorted(lines, reverse=True)]))
    (ROOT / ".benchmarks").mkdir(exist_ok=True)
    (ROOT / ".benchmarks" / "sweep.md").write_text(table + "\n")


if __name__ == "__main__":
    precompile()
    with threadpool_limits(1):
        main()
