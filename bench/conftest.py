"""Each case reports figures beside their targets, for one closing table. No time makes a case fail.

    pytest bench                 everything; the table also goes to .benchmarks/targets.md and targets.json
    pytest bench -k "cliff and jitter"
    pytest bench --scale 0.01    a quick trial, with sizes and budgets scaled down and no verdicts

A draw is the time that NumPy takes, in the same process, for the run's rounds x arms x dim normal numbers.
"""

import dataclasses
import importlib.metadata
import math
import os
import platform
import time

import pytest
from threadpoolctl import threadpool_limits

import fastcs
from bench import report
from bench.report import Row
from bench.timing import ROOT, duration, figure, normal_seconds, play, seconds

ROWS = pytest.StashKey[list[Row]]()
LEVEL = 1.5  # a cost that levels off grows by less than this over a tenfold horizon; a quadratic one grows by 10
LONGEST = 35.0  # seconds for a run that may not end
PACKAGES = "numpy numba scipy savvi vowpalwabbit bayesianbandits contextualbandits glum scikit-learn"


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1.0, help="multiplies every size and time budget")
    parser.addoption("--patience", type=float, default=1.0, help="multiplies every time budget")


def pytest_configure(config):
    config.stash[ROWS] = []
    fastcs.precompile()  # so that no time includes compiling


class Case:
    """One benchmark. Its main work goes through `run`, `time` or `play`, once, and so through pytest-benchmark."""

    def __init__(self, benchmark, config):
        self.benchmark, self.rows, self.scale = benchmark, config.stash[ROWS], config.getoption("scale")
        self.patience = self.scale * config.getoption("patience")

    def size(self, full):
        return max(100, round(full * self.scale))

    def run(self, work):
        return self.benchmark.pedantic(work)

    def time(self, work, repeats=3, clock=time.process_time):
        times = []
        self.benchmark.pedantic(lambda: times.append(seconds(work, clock=clock)), rounds=repeats)
        return min(times)

    def report(self, name, measured, unit, detail="", *, least=None, most=None, verdict=None):
        row = Row.judged(name, measured, unit, detail, least, most)
        if self.scale != 1 or (verdict and row.target):
            row = dataclasses.replace(row, verdict=verdict if self.scale == 1 else "")
        self.rows.append(row)
        self.benchmark.extra_info[name] = dataclasses.asdict(row)
        print("\n" + " | ".join(row.cells()), flush=True)

    def play(self, name, policy, environment, horizon, arms, most=None, growth=LEVEL):
        """Report a run's cost in draws, and its growth. It stops a little after it has missed, or after LONGEST."""
        draw = normal_seconds() * arms * environment.dim
        budget = self.patience * min(LONGEST, max(12.0, 1.25 * (most or 0) * draw * horizon / self.scale))
        trace, regret = self.run(lambda: play(policy, environment, horizon, budget))
        detail, verdict = f"{trace.rounds:,} rounds in {duration(trace.seconds)}, regret {figure(regret)}", None
        if not trace.finished:
            detail = f"STOPPED short of {horizon:,}: {detail}; by then {duration(trace.late_cost)} a round"
            detail += f" ({figure(trace.late_cost / draw)} draws)"
            verdict = "MISSED" if most and trace.seconds > most * draw * horizon else "unfinished"
        self.report(name, trace.cost / draw, "draws", detail, most=most, verdict=verdict)
        self.growth(name, trace, growth)

    def growth(self, name, trace, most=LEVEL):
        detail = f"mean {duration(trace.short_cost)} at {trace.short:,}, {duration(trace.cost)} at {trace.rounds:,}"
        verdict = "unfinished" if most and not trace.finished and trace.growth <= most else None
        self.report(f"{name}: growth", trace.growth, "x", detail, most=most, verdict=verdict)


@pytest.fixture
def case(benchmark, request):
    with threadpool_limits(1):
        yield Case(benchmark, request.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    result = yield
    rows = config.stash[ROWS]
    for outcome in ("skipped", "failed", "error"):
        rows += [Row(one.nodeid, math.nan, "", "", outcome, "") for one in terminalreporter.stats.get(outcome, [])]
    if rows:
        setting = dict(scale=config.getoption("scale"), machine=platform.machine(), cores=os.cpu_count())
        setting |= {"ns a normal number": figure(1e9 * normal_seconds()), "python": platform.python_version()}
        setting |= {one.name: one.version for one in importlib.metadata.distributions() if one.name in PACKAGES.split()}
        terminalreporter.section("targets")
        terminalreporter.write(report.write(ROOT / ".benchmarks" / "targets", rows, setting))
    return result
