"""Memory, compiling, starting up and threads. The last three are timed by the wall clock."""

import json
import time

import pytest

import fastcs
from bench import problems
from bench.timing import duration, figure, normal_seconds, python, seconds

FIRST_INTERVAL = """
import numpy as np, fastcs
rng = np.random.default_rng(0)
cs = fastcs.ConfidenceSequence(fastcs.{}(), dim=5)
cs.update(rng.standard_normal((200, 5)), rng.integers(2, size=200))
cs.interval()
"""


def probe(*arguments, **variables):
    return json.loads(python("-m", "bench.probe", *arguments, **variables).splitlines()[-1])


def two_horizons(case, kind, *horizons):
    probe("memory", "OFULogPlus", kind, 100)  # a process that compiles has a higher peak
    return case.run(lambda: [probe("memory", "OFULogPlus", kind, horizon) for horizon in horizons])


def test_fixed_arms(case):
    few, many = case.size(10**6), 4 * case.size(10**6)
    short, long = two_horizons(case, "fixed", few, many)
    draws = short["seconds"] / (short["normal"] * few * problems.ARMS * 5)
    case.report("OFULogPlus, fixed arms", draws, "draws", f"{few:,} rounds in {duration(short['seconds'])}", most=5)
    detail = f"peak {short['bytes'] / 1e6:.1f} MB at {few:,} rounds, {long['bytes'] / 1e6:.1f} MB at {many:,}"
    growth = (long["bytes"] - short["bytes"]) / (many - few)
    case.report("OFULogPlus, fixed arms: memory", growth, "bytes a round", detail, most=1)  # a row takes 56


def test_ten_million_rounds(case):
    few, many = case.size(10**6), 10 * case.size(10**6)
    short, long = two_horizons(case, "fresh", few, many)
    detail = f"{duration(long['seconds'])} for {many:,} rounds, {duration(short['seconds'])} for {few:,}"
    case.report("OFULogPlus, 10^7 rounds against 10^6", long["seconds"] / short["seconds"], "x", detail, most=11)
    detail = f"the whole process; {figure(short['bytes'] / 1e6)} MB at {few:,} rounds"
    case.report("OFULogPlus, 10^7 rounds: peak memory", long["bytes"] / 1e6, "MB", detail, most=1000)


def test_cold_compile(case, tmp_path):
    """`fastcs simulate` with an empty cache, and then again."""
    runs = []

    def command():
        runs.append(probe("command", "simulate", NUMBA_CACHE_DIR=tmp_path))

    cold, warm = case.time(command, 1, time.perf_counter), seconds(command, 1, time.perf_counter)
    detail = f"{duration(cold)} for the whole process ({duration(runs[0]['seconds'])} of CPU), "
    detail += f"which compiled {runs[0]['compiled']} functions"
    case.report("first fastcs simulate", cold / normal_seconds() / 1e9, "x 10^9 normals", detail, most=3)
    detail = f"{duration(warm)} for the whole process"
    case.report("second fastcs simulate", runs[1]["compiled"], "compiled", detail, most=0)


@pytest.mark.parametrize("rows", [200, 5000])
def test_first_summary(case, tmp_path, rows):
    """A logistic sequence with an empty cache."""
    script = FIRST_INTERVAL.format("Logistic").replace("200", str(rows)).replace("interval", "summary")
    cold = case.time(lambda: python("-c", script, NUMBA_CACHE_DIR=tmp_path), 1, time.perf_counter)
    detail = f"{duration(cold)} for the whole process"
    case.report(f"first summary of {rows:,} rows", cold / normal_seconds() / 1e9, "x 10^9 normals", detail, most=1)


@pytest.mark.parametrize("family", ["Logistic", "Gaussian"])
def test_first_interval(case, family):
    python("-c", script := FIRST_INTERVAL.format(family))
    python("-c", "import numba, scipy.linalg")
    ours = case.time(lambda: python("-c", script), 5, time.perf_counter)
    floor = seconds(lambda: python("-c", "import numba, scipy.linalg"), 5, time.perf_counter)
    detail = f"{duration(ours)} against {duration(floor)} to import numba and scipy.linalg"
    case.report(f"new process to first interval, {family}", ours / floor, "x", detail, most=2.5)


@pytest.mark.parametrize(("runs", "horizon"), [(4, 250_000), (200, 4000)], ids=["long", "short"])
def test_two_workers(case, runs, horizon):
    policy, horizon = problems.policy("default", 5), case.size(horizon)
    environment = problems.environment(policy.family, 5)

    def study(workers):
        return lambda: fastcs.simulate(policy, environment, horizon=horizon, runs=runs, workers=workers)

    one, two = seconds(study(1), 2, time.perf_counter), case.time(study(2), 2, time.perf_counter)
    detail = f"{duration(two)} against {duration(one)}"
    case.report(f"two workers against one, {runs} runs of {horizon:,}", one / two, "x faster", detail, least=1.7)
