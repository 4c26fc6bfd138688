"""Instances for each run, grids, tables and replays, each against the plainest study of the same size."""

import numpy as np
import pandas as pd
import pytest

import fastcs
from bench import problems
from bench.timing import duration, seconds
from fastcs import Environment, Logistic, arms, policies
from fastcs.cli import main


def against(case, name, work, plain, count, unit, most):
    """Both are run once first, so that neither compiles."""
    work(), plain()
    ours, theirs = case.time(work), seconds(plain, 3)
    detail = f"{duration(ours / count)} against {duration(theirs / count)} {unit}"
    case.report(name, ours / theirs, "x", detail, most=most)


def study(policy, env, horizon, runs=1):
    return lambda: fastcs.simulate(policy, env, horizon=horizon, runs=runs, workers=1)


def command(flags):
    def work():
        assert main(f"{flags} --workers 1".split()) == 0

    return work


def table(rows, columns, labels):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, np.argmax(X @ rng.standard_normal((columns, labels)) + rng.gumbel(size=(rows, labels)), axis=1)


@pytest.mark.parametrize(("runs", "horizon"), [(500, 100), (10, 100_000)], ids=["short", "long"])
def test_an_instance_for_each_run(case, runs, horizon):
    def theta(rng):
        return 4 * (direction := rng.standard_normal(5)) / np.linalg.norm(direction)

    drawn = Environment(Logistic(), theta, arms.Fixed(lambda rng: problems.uniform(rng, 1, problems.ARMS, 5)[0]))
    policy, horizon = policies.Thompson(dim=5, norm_bound=5), case.size(horizon)
    work, plain = (study(policy, env, horizon, runs) for env in (drawn, drawn.instance()))
    against(
        case, f"theta and arms for each of {runs} runs of {horizon:,}, against fixed", work, plain, runs, "a run", 1.3
    )


def test_random_theta_on_the_command_line(case):
    flags = f"simulate --policy Thompson --dim 5 --runs 100 --horizon {case.size(4000)}"
    work, plain = command(f"{flags} --random-theta"), command(flags)
    against(case, "--random-theta, against a fixed one", work, plain, 100, "a run", 1.3)


@pytest.mark.parametrize("size", [5, 200])
def test_a_grid_merged_and_summarised(case, size):
    env, scales = problems.environment(Logistic(), 5), np.linspace(0.9, 1.1, size)
    options = dict(horizon=case.size(1000), runs=5, workers=1)

    def work():
        halves = (fastcs.grid(policies.Thompson, dim=5, radius_scale=half) for half in np.array_split(scales, 2))
        one, other = (fastcs.compare(half, env, **options) for half in halves)
        return one.merge(other).summary()

    plain = study(policies.Thompson(dim=5), env, options["horizon"], 5 * size)
    against(case, f"a grid of {size}, merged and summarised, against its runs", work, plain, size, "a policy", 1.5)


@pytest.mark.parametrize("shared", [False, True], ids=["PerAction", "shared"])
@pytest.mark.parametrize(("rows", "columns", "labels"), [(150, 4, 3), (200_000, 4, 3), (5000, 20, 5)])
def test_a_table(case, rows, columns, labels, shared):
    """Against the same policy on arms that are listed in advance."""
    X, y = table(rows := case.size(rows), columns, labels)
    weights = np.linalg.lstsq(X, 4 * np.eye(labels)[y], rcond=None)[0].T
    if shared:
        policy, theta = policies.BayesUCB(dim=columns * labels), weights.ravel()
        listed = np.einsum("ab,tj->tabj", np.eye(labels), X).reshape(rows, labels, -1)
    else:
        policy, theta = policies.PerAction(policies.BayesUCB(dim=columns), actions=labels), weights[0]
        listed = X[:, None].repeat(labels, axis=1)
    plain = study(policy, Environment(Logistic(), theta, arms.Given(listed)), rows)
    name = f"from_table, {rows:,} x {columns}, {labels} labels, {type(policy).__name__}, against listed arms"
    against(case, name, lambda: study(policy, Environment.from_table(X, y), rows)(), plain, rows, "a round", 1.5)


@pytest.mark.parametrize("rows", [2000, 200_000])
def test_a_table_on_the_command_line(case, rows, tmp_path):
    X, y = table(rows := case.size(rows), 10, 3)
    pd.DataFrame(X).assign(label=np.array(list("abc"))[y]).to_csv(path := tmp_path / "table.csv", index=False)
    policy = policies.PerAction(policies.BayesUCB(dim=11), actions=3)
    plain = study(policy, Environment.from_table(X, y, rescale=True), rows)
    work = command(f"simulate --table {path} --label label")
    against(case, f"--table of {rows:,} rows, against one run in memory", work, plain, rows, "a row", 3)


@pytest.mark.parametrize("name", ["Thompson", "Guarded", "OFULogPlus"])
@pytest.mark.parametrize(("rows", "count", "dim"), [(1000, 5, 5), (300_000, 5, 5), (20_000, 20, 20)])
def test_replay(case, name, rows, count, dim):
    """Against a simulation with as many rounds as the log has rows."""
    rng, policy = np.random.default_rng(0), problems.policy(name, dim)
    A = problems.uniform(rng, rows := case.size(rows if name != "OFULogPlus" else rows // 10), count, dim)
    env = problems.environment(Logistic(), dim, arms.Given(A))
    log = fastcs.simulate(policies.Uniform(dim=dim), env, horizon=rows, record=True)

    def work():
        return fastcs.replay(policy, A, log.choices[0], log.outcomes[0])

    label = f"replay of {name}, {rows:,} rows of {count} arms, d = {dim}, against simulate"
    against(case, label, work, study(policy, env, rows), rows, "a row", 1.5)
