"""A theta and fixed arms for each run, and classification tables."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastcs
from fastcs import Environment, Logistic, arms, policies
from fastcs.simulation import study
from tests.test_checkpoint import starts  # noqa: F401 (a fixture)
from tests.test_study import assert_same
from tests.twins import simulation as twin

X = np.random.default_rng(0).uniform(-0.5, 0.5, (400, 3))
LABELS = np.array(["c", "a", "b"])[X.argmax(axis=1)]
TABLE = Environment.from_table(X, LABELS)


def drawn(norm=2.0):
    offered = arms.Fixed(lambda rng: rng.uniform(-0.5, 0.5, (rng.integers(3, 12), 3)))
    return Environment(Logistic(), lambda rng: norm * rng.standard_normal(3), offered)


def field(env):
    first = policies.BayesUCB(dim=env.context_dim)
    first = policies.PerAction(first, actions=len(env.labels)) if env.labels else first
    return {"first": first, "second": policies.OFUGLB(dim=env.dim, norm_bound=3)}


def test_each_run_has_its_own_problem_which_all_policies_share():
    env = drawn()
    for result in fastcs.compare(field(env), env, horizon=40, runs=4, seed=3, record=True).values():
        for run in range(4):
            theta, offered = env.theta_at(seed=3, run=run), env.arms_at(39, seed=3, run=run)
            regret, kappa_star, _ = twin.account("logistic", theta, [offered] * 40, result.choices[run])
            np.testing.assert_allclose(result.regret[run], regret, atol=1e-12)
            assert result.kappa_star[run] == pytest.approx(kappa_star)
    pairs = [dict(seed=seed, run=run) for seed in range(3) for run in range(3)]
    assert len({env.theta_at(**at)[0] for at in pairs}) == len({env.arms_at(0, **at)[0, 0] for at in pairs}) == 9


def test_a_run_is_that_of_its_instance_and_coverage_is_of_its_own_theta():
    env = drawn()
    result = fastcs.simulate(policy := field(env)["second"], env, horizon=30, runs=8)
    norms = np.array([np.linalg.norm(env.theta_at(run=run)) for run in range(8)])
    assert np.array_equal(result.covered, norms <= 3) and 0 < result.covered.sum() < 8
    fixed = Environment(Logistic(), env.theta_at(run=5), arms.Fixed(env.arms_at(0, run=5)))
    assert np.array_equal(fastcs.simulate(policy, fixed, horizon=30, runs=6).regret[5], result.regret[5])


def test_workers_change_nothing_even_for_lambdas(monkeypatch):
    monkeypatch.setattr(study, "_KEPT", 2000)  # so that the first run's problem is kept, and the others' drawn again
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for env in drawn(), TABLE:
            ways = {"workers": 1}, {"workers": 2}, {"executor": pool}
            one, *others = (fastcs.compare(field(env), env, horizon=50, runs=3, **way) for way in ways)
            for other in others:
                assert_same(one, other)


@pytest.mark.parametrize("name", ["first", "second"])
@pytest.mark.parametrize(
    ("env", "changed"),
    [(drawn(), drawn(2.5)), (TABLE, Environment.from_table(X, LABELS[::-1]))],
    ids=["drawn", "table"],
)
def test_a_checkpoint_resumes_and_sees_a_change(env, changed, name, starts, tmp_path):  # noqa: F811
    policy, options = {name: field(env)[name]}, dict(horizon=400, runs=3, workers=1, batch=3)
    with pytest.raises(KeyboardInterrupt):
        fastcs.compare(policy, env, checkpoint=tmp_path, **options)
    resumed = fastcs.compare(policy, env, checkpoint=tmp_path, **options)
    assert starts[2] > 100
    assert_same(resumed, fastcs.compare(policy, env, **options))
    with pytest.raises(ValueError, match="other settings: environment"):
        fastcs.compare(policy, changed, checkpoint=tmp_path, **options)


def rarely(odd, usual):
    return lambda rng: odd if rng.random() < 0.2 else usual


@pytest.mark.parametrize(
    ("theta", "offered", "message"),
    [
        (lambda rng: np.random.standard_normal(2), np.eye(2), "two answers for one seed"),
        ([1, 1], lambda rng: np.random.random((2, 2)), "two answers for one seed"),
        (rarely([1, 1, 1], [1, 1]), np.eye(2), r"always have shape \(2,\)(.|\n)*for run \d"),
        (rarely([1, np.nan], [1, 1]), np.eye(2), "theta must be finite"),
        ([1, 1], rarely(np.eye(3), np.eye(2)), "3 numbers each"),
        ([1, 1], rarely(2 * np.eye(2), np.eye(2)), r"in run \d+, has a row of norm 2"),
    ],
)
def test_a_bad_draw_is_refused_before_any_run(theta, offered, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        env = Environment(Logistic(), theta, arms.Fixed(offered))
        fastcs.simulate(policies.OFUGLB(dim=2, norm_bound=3), env, horizon=5, runs=50, checkpoint=tmp_path)
    assert not list(tmp_path.iterdir())


def test_there_is_no_one_theta():
    for env, message in (drawn(), "theta_at"), (TABLE, "no theta"):
        with pytest.raises(ValueError, match=message):
            env.theta  # noqa: B018


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_python_loop_repeats_a_run_on_a_table(name):
    result = fastcs.simulate(field(TABLE)[name], TABLE, horizon=400, runs=2, seed=4, record=True)
    policy, order, mistakes = field(TABLE)[name], TABLE.rows_at(seed=4, run=1), []
    assert sorted(order) == list(range(400)) and not np.array_equal(order, TABLE.rows_at(seed=4))
    assert np.array_equal(TABLE.arms_at(7, seed=4, run=1), twin.blocks(X[order[7]], 3))
    for x, label, played in zip(X[order], LABELS[order], result.choices[1], strict=True):
        assert policy.select(x if name == "first" else twin.blocks(x, 3)) == played
        mistakes.append(TABLE.labels[played] != label)
        if name == "first":
            policy.update(x, not mistakes[-1], action=played)
        else:
            policy.update(twin.blocks(x, 3)[played], not mistakes[-1])
    assert np.array_equal(result.regret[1], np.cumsum(mistakes))
    assert sum(mistakes) < 238  # guessing makes 267, with a deviation of 9.4
    assert np.isnan(result.table("policy")["coverage"]) and np.isnan(result.kappa).all()


@pytest.mark.parametrize(
    "given",
    [
        (X.tolist(), LABELS.tolist()),
        (sparse.csr_array(X), LABELS[:, None]),
        (pd.DataFrame(X), pd.Series(LABELS, dtype="category")),
        (pd.DataFrame(X), pd.DataFrame({"y": LABELS})),
        (pd.DataFrame(X, columns=list("uvw")).assign(y=LABELS), "y"),
        (pl.DataFrame(X).with_columns(y=pl.Series(LABELS, dtype=pl.Categorical)), "y"),
        (pa.table(dict(zip("uvw", X.T, strict=True))), pa.array(LABELS)),
    ],
)
def test_a_table_may_come_in_any_form(given):
    env = pickle.loads(pickle.dumps(Environment.from_table(*given)))
    assert env.labels == ["a", "b", "c"] and np.array_equal(env.arms.rows, X)
    assert np.array_equal(np.array(env.labels)[env.arms.codes], LABELS)


@pytest.mark.parametrize(
    ("labels", "distinct"),
    [
        ([True, False, True], [False, True]),
        ([1, "1", (2, 3)], [1, "1", (2, 3)]),
        (np.array([2**60 + 1, 2**60, -5]), [-5, 2**60, 2**60 + 1]),
    ],
)
def test_labels_may_be_anything(labels, distinct):
    assert Environment.from_table([1, 2, 3], labels).labels == distinct


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        *(([1, 2, 3], ["a", absent, "b"], "missing in row 1") for absent in (None, np.nan, pd.NA, pd.NaT)),
        ([1, 2, 3], pl.Series([1, None, 2]), "missing in row 1"),
        ([1, 2, 3], np.ma.array([1, 2, 3], mask=[0, 1, 0]), "missing in row 1"),
        ([1, 2, 3], np.eye(3), "one label for each row"),
        ([1, 2, 3], [0, 1], "a row for each of the 2 labels"),
        ([1, 2, 3], ["a"] * 3, "at least 2 different"),
        ([1, 2, 3], "y", "can name a column only"),
        (pd.DataFrame({"age": [1, None]}), [0, 1], "row 1 of column 'age'"),
        (pd.DataFrame({"town": ["x", "y"]}), [0, 1], "'town'.*get_dummies"),
        (pd.DataFrame({"age": [1, 2]}), pd.Series([0, 1], index=[1, 0]), "different orders"),
    ],
)
def test_a_bad_table_is_refused(rows, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Environment.from_table(rows, labels)


@pytest.mark.parametrize(
    ("policy", "horizon", "message"),
    [
        (lambda: policies.BayesUCB(dim=3), 5, "dim=3 within PerAction.*or dim=9"),
        (lambda: policies.PerAction(policies.BayesUCB(dim=3), actions=2), 5, "has 3 labels"),
        (lambda: policies.OFUGLB(dim=9, norm_bound=3), 5, "rescale=True"),
        (lambda: policies.BayesUCB(dim=9), 401, "only 400 rounds"),
    ],
)
def test_a_policy_must_suit_the_table(policy, horizon, message):
    with pytest.raises(ValueError, match=message):
        fastcs.simulate(policy(), Environment.from_table(10 * X, LABELS), horizon=horizon)


def test_rescaling_standardises_columns_of_any_units():
    raw = np.column_stack([X * [1e-200, 1, 1e200] + [0, 1e3, 0], np.full(400, 0.1)])
    expected = np.column_stack([np.ones(400), (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(400)])
    rows = Environment.from_table(raw, LABELS, rescale=True).arms.rows
    np.testing.assert_allclose(rows, expected / np.linalg.norm(expected, axis=1).max(), atol=1e-11)


def test_a_table_is_held_once_however_many_labels_and_runs():
    rows, policy = np.zeros((20_000, 20)), policies.Uniform(dim=20 * 50)
    fastcs.simulate(policies.Uniform(dim=9), TABLE, horizon=1)
    tracemalloc.start()
    fastcs.simulate(policy, Environment.from_table(rows, np.arange(20_000) % 50), horizon=100, runs=5, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.nbytes
