"""A small version of the coverage study in bench/coverage.py."""

import pytest

from bench import coverage
from fastcs import Logistic

RUNS, STEPS = 60, 30


@pytest.mark.parametrize("family", coverage.FAMILIES, ids=repr)
@pytest.mark.parametrize("design", coverage.DESIGNS)
def test_no_rule_misses_too_often(family, design):
    for rule, bound in coverage.settings(family):
        assert not coverage.too_many(coverage.misses(family, rule, bound, design, RUNS, STEPS), RUNS), rule


def test_a_forecaster_that_peeks_is_caught():
    assert coverage.too_many(coverage.misses(Logistic(), coverage.peeking, None, "random", RUNS, STEPS), RUNS)
