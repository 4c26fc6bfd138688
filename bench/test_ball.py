"""Optimism on the unit ball: the cost of a round at several horizons, and the regret beside other policies'."""

import pytest

from bench import problems
from bench.conftest import LEVEL, LONGEST
from bench.problems import NORM_BOUND
from bench.timing import duration, figure, play
from fastcs import arms

# OFULog+'s set reaches the norm bound for the whole run, the default's at first, and with no bound there is none.
SETS = [("OFULogPlus", NORM_BOUND), ("default", NORM_BOUND), ("default", None)]


@pytest.mark.parametrize("dim", [5, 10, 20], ids="d{}".format)
@pytest.mark.parametrize(("name", "norm_bound"), SETS, ids=["OFULogPlus", "default", "unbounded"])
def test_ball(case, name, norm_bound, dim):
    policy, horizon = problems.policy(name, dim, norm_bound), case.size(10**5 if dim < 20 else 5 * 10**4)
    environment = problems.environment(policy.family, dim, arms.Ball())
    trace, regret = case.run(lambda: play(policy, environment, horizon, case.patience * LONGEST))
    label = f"{name} on the ball, {f'S = {norm_bound:g}' if norm_bound else 'no bound'}, d = {dim}"
    marks = [mark for mark in trace.marks if mark in (horizon // 100, horizon // 10, horizon)]
    for start, stop in zip([0, *marks], marks, strict=False):
        cost = (trace.marks[stop] - trace.marks.get(start, 0.0)) / (stop - start)
        case.report(f"{label}: rounds {start + 1:,} to {stop:,}", 1e6 * cost, "us a round")
    detail = f"in {trace.rounds:,} rounds"
    for other in ("Thompson", "Uniform"):
        theirs, lost = play(problems.policy(other, dim, norm_bound), environment, trace.rounds, LONGEST)
        detail += f"; {other} {figure(lost)}, at {duration(theirs.cost)} a round"
    case.report(f"{label}: regret", regret, "", detail)
    # A round costs more once the set has left the norm bound, so a run that does both has no one level.
    case.growth(label, trace, None if (name, norm_bound) == SETS[1] else LEVEL)
