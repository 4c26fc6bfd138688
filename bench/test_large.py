"""Hundreds and thousands of parameters: an interval from a few rows, and the policies on the Laplace posterior."""

import numpy as np
import pytest

import fastcs
from bench import problems
from bench.timing import duration, figure, seconds
from fastcs import ConfidenceSequence, Logistic, arms, policies

DISTINCT, REPEATS = 10, 3


def few_rows(family, dim, norm_bound):
    """A sequence, and a direction inside its rows' span and one outside. Each row has several outcomes."""
    rows, shape = problems.uniform(np.random.default_rng(0), 1, DISTINCT, dim)[0], family.shape(dim)
    cs = ConfidenceSequence(family, dim=dim, norm_bound=norm_bound)
    y = np.repeat(np.arange(REPEATS) % (2 if family == Logistic() else 3), DISTINCT)
    cs.update(np.tile(rows, (REPEATS, 1)), y)
    return cs, {"inside": np.resize(rows[0] + rows[1], shape), "outside": np.resize(np.eye(1, dim), shape)}


@pytest.mark.filterwarnings("ignore::fastcs.ModelWarning")
@pytest.mark.parametrize("where", ["inside", "outside"])
@pytest.mark.parametrize("norm_bound", [problems.NORM_BOUND, None])
@pytest.mark.parametrize(
    ("name", "size"), [("logistic", 1000), ("logistic", 4096), *((name, 2000) for name in problems.FAMILIES)]
)
def test_an_interval_from_few_rows(case, name, size, norm_bound, where):
    family = problems.FAMILIES[name]
    small, directions = few_rows(family, 130, norm_bound)
    small.interval(directions[where])  # compiles
    cs, directions = few_rows(family, case.size(size) // family.logits, norm_bound)
    spent = case.time(lambda: cs.interval(directions[where]), 1)
    label = f"interval {where} the span of {DISTINCT} rows, {name}, {size} parameters, norm bound {norm_bound}"
    detail = "[{:.4g}, {:.4g}]".format(*cs.interval(directions[where]))
    case.report(label, spent, "s", detail, most=2.9 if (name, size) == ("logistic", 2000) else None)


@pytest.mark.parametrize("norm_bound", [problems.NORM_BOUND, 50.0, None])
@pytest.mark.parametrize("dim", [400, 640])
def test_the_first_rounds_of_the_laplace_policies(case, dim, norm_bound):
    """The arms are drawn beforehand. They reach a length of 4, since shorter ones would teach little so soon."""
    rounds = case.size(3000)
    offered = arms.Given(4 * problems.uniform(np.random.default_rng(0), rounds, problems.ARMS, dim))
    environment, spent, regret = problems.environment(Logistic(), dim, offered), {}, {}

    def play(name):
        policy = getattr(policies, name)(dim=dim, norm_bound=norm_bound)
        fastcs.simulate(policy, environment, horizon=2, workers=1)  # compiles
        results = []
        spent[name] = seconds(lambda: results.append(fastcs.simulate(policy, environment, horizon=rounds, workers=1)))
        regret[name] = figure(results[0].mean[-1])

    names = "Thompson", "BayesUCB", "Greedy"
    case.run(lambda: [play(name) for name in (*names, "Uniform")])
    for name in names:
        detail = f"{rounds:,} rounds in {duration(spent[name])}, regret {regret[name]}"
        detail += f"; Thompson's {regret['Thompson']}, uniform play's {regret['Uniform']}"
        case.report(f"{name}, d = {dim}, norm bound {norm_bound}", 1e6 * spent[name] / rounds, "us a round", detail)
