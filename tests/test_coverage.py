"""A small version of the coverage study in bench/coverage.py."""

import numpy as np
import pytest

from bench import coverage
from fastcs import Logistic

RUNS, STEPS = 200, 30


@pytest.mark.parametrize("family", coverage.FAMILIES, ids=repr)
@pytest.mark.parametrize("design", coverage.DESIGNS)
def test_no_rule_misses_too_often(family, design):
    for rule, bound in coverage.settings(family):
        rates = np.divide(coverage.misses(family, rule, bound, design, RUNS, STEPS), RUNS)
        assert (rates <= coverage.DELTAS).all(), rule  # the runs are seeded, so chance needs no allowance


def test_a_forecaster_that_peeks_is_caught():
    assert coverage.too_many(coverage.misses(Logistic(), coverage.peeking, None, "random", RUNS, STEPS), RUNS)
