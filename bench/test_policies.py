"""Each policy in the compiled loop, on 20 fresh arms."""

import numpy as np
import pytest

import fastcs
from bench import problems
from bench.conftest import LEVEL
from bench.problems import ARMS, NORM_BOUND
from bench.timing import duration, figure, normal_seconds, seconds
from tests.twins.sets import run_published_ofulog_plus

TARGETS = {  # in draws
    ("default", 2): 3,
    ("default", 5): 3,
    ("default", 10): 4,
    ("default", 20): 10,
    ("default-poisson", 5): 4,
    ("OFUGLB", 5): 4,
    ("OFUGLB-poisson", 5): 4,
    ("OFUL", 5): 2.5,
    ("default-gaussian", 5): 2.5,
    ("Thompson", 5): 2.5,
    ("AdaOFUECOLog", 5): 2.5,
    ("default-outer", 100): 4,
    ("default-multinomial", 5): 12,
    ("MNLUCBPlus", 5): 12,
    ("MNLUCB", 5): 12,
    ("MLogB", 5): 12,
    ("Thompson-multinomial", 5): 12,
    **{(name, 5): 8 if name in ("EMK", "EVILL") else 4 for name in problems.BASELINES},
}
OTHERS = [(name, 5) for name in ("OFULogPlus", "OFULogR", "OFULog", "Greedy", "Uniform")]


@pytest.mark.parametrize(("dim", "target"), [(2, 4), (5, 5), (10, 14)], ids=["d2", "d5", "d10"])
def test_headline(case, dim, target):
    """The whole call of `simulate` on OFULog+."""
    policy, horizon = problems.policy("OFULogPlus", dim), case.size(10**6)
    environment = problems.environment(policy.family, dim)
    fastcs.simulate(policy, environment, horizon=1000, workers=1)
    spent = case.time(lambda: fastcs.simulate(policy, environment, horizon=horizon, workers=1), 2 if dim < 10 else 1)
    draws, detail = spent / (normal_seconds() * horizon * ARMS * dim), f"{horizon:,} rounds in {duration(spent)}"
    case.report(f"OFULogPlus, d = {dim}, simulate", draws, "draws", detail, most=target)


@pytest.mark.parametrize("key", [*TARGETS, *OTHERS], ids="{0[0]}-d{0[1]}".format)
def test_policy(case, key):
    name, dim = key
    policy, horizon = problems.policy(name, dim), case.size(10**5 if dim == 100 else 10**6)
    environment, growth = problems.environment(policy.family, dim), None if name == "OFULog" else LEVEL
    case.play(f"{name}, d = {dim}", policy, environment, horizon, ARMS, TARGETS.get(key), growth)


@pytest.mark.parametrize("dim", [30, 50])
@pytest.mark.parametrize("name", ["default", "OFULogPlus", "Guarded", "Thompson", "Uniform"])
def test_many_columns(case, name, dim):
    """Over these rounds the set stays wide, so exact optimism reads the rows in each."""
    policy, horizon, played = problems.policy(name, dim), case.size(10**4), []
    environment = problems.environment(policy.family, dim)
    fastcs.simulate(policy, environment, horizon=100, workers=1)
    spent = case.time(lambda: played.append(fastcs.simulate(policy, environment, horizon=horizon, workers=1)), 1)
    case.report(f"{name}, d = {dim}, {horizon:,} rounds", spent, "s", f"regret {figure(played[0].regret[0, -1])}")


def test_published_method(case):
    """SLSQP for each arm in each round, on the same arms, at the dimension of the authors' experiment."""
    dim, horizon = 2, case.size(2000)
    A, policy = problems.uniform(np.random.default_rng(0), horizon, ARMS, dim), problems.policy("OFULogPlus", dim)
    environment, played = problems.environment(policy.family, dim, fastcs.arms.Given(A)), []
    ours = case.time(lambda: fastcs.simulate(policy, environment, horizon=horizon, workers=1), 20)
    theirs = seconds(lambda: played.extend(run_published_ofulog_plus(A, environment.theta, NORM_BOUND)))
    same = 0
    for offered, choice, outcome in zip(A, *played, strict=True):
        same += policy.select(offered) == choice
        policy.update(offered[choice], outcome)
    detail = f"{duration(ours)} against {duration(theirs)}; on its history, {figure(same)} of {horizon:,} choices agree"
    case.report("OFULogPlus against the published method, d = 2", theirs / ours, "x faster", detail, least=1000)
