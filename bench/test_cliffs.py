"""Problems on which exact optimism is apt to turn quadratic, at d = 5.

All but `1000-arms` and `separable` list their arms in advance, so the time leaves out drawing them (about 1 draw).
"""

import functools

import pytest

from bench import problems

KNOWN = [(cliff, name, 15) for cliff in problems.GIVEN_CLIFFS for name in ("OFULogPlus", "default")]
HARD = [(cliff, name, 30) for cliff in ("clicks", "1000-arms", "separable") for name in ("default", "OFULogPlus-loose")]


@pytest.fixture(scope="module")
def build():
    """Keeps one problem at a time, since its arms take 800 MB."""
    return functools.lru_cache(1)(problems.cliff)


@pytest.mark.parametrize(("cliff", "name", "target"), KNOWN + HARD)
def test_cliff(case, build, cliff, name, target):
    horizon = case.size(10**6)
    environment, norm_bound, arms = build(cliff, horizon)
    case.play(f"{name}, {cliff}", problems.policy(name, 5, norm_bound), environment, horizon, arms, target)
