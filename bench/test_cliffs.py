"""Problems on which exact optimism is apt to turn quadratic, at d = 5.

All but `1000-arms` and `separable` list their arms in advance, so the time leaves out drawing them (about 1 draw).
"""

import functools

import numpy as np
import pytest

from bench import problems
from fastcs import Environment, Logistic, arms

KNOWN = [(cliff, name, 15) for cliff in problems.GIVEN_CLIFFS for name in ("OFULogPlus", "default")]
HARD = [(cliff, name, 30) for cliff in ("clicks", "1000-arms", "separable") for name in ("default", "OFULogPlus-loose")]


@pytest.fixture(scope="module")
def build():
    """Keeps one problem at a time, since its arms take 800 MB."""
    return functools.lru_cache(1)(problems.cliff)


@pytest.mark.parametrize(("cliff", "name", "target"), KNOWN + HARD)
def test_cliff(case, build, cliff, name, target):
    horizon = case.size(10**6)
    environment, norm_bound, count = build(cliff, horizon)
    case.play(f"{name}, {cliff}", problems.policy(name, 5, norm_bound), environment, horizon, count, target)


def test_a_feature_that_stays_separated(case):
    """With no norm bound. One arm in 10^4 has the feature, and never pays."""
    horizon = case.size(10**5)
    offered = arms.Given(problems.rare_feature(np.random.default_rng(2), horizon, problems.ARMS, 5))
    environment, policy = Environment(Logistic(), [-30, 2, 2, 2, 2], offered), problems.policy("default", 5, None)
    case.play("default, no bound, separated feature", policy, environment, horizon, problems.ARMS, growth=None)
