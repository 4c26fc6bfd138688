"""simulate and compare: results, common random numbers, threads, executors and limits."""

import csv
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcs
from fastcs import Environment, arms, policies, rules
from tests.plugins import Leader, jitted_leader

THETA = np.array([2.8, -2.8])
ENV = Environment(fastcs.Logistic(), THETA, arms.Fresh(20))


def optimistic(family=ENV.family, **settings):
    return policies.Optimistic(fastcs.ConfidenceSequence(family, **{"dim": 2, "norm_bound": 5} | settings))


def field():
    return {"default": optimistic(), "OFULog+": policies.OFULogPlus(dim=2, norm_bound=5), "own": Leader(2, 0.1)}


def assert_same(first, second):
    assert list(first) == list(second)
    for name in first:
        for array in {entry.name for entry in fields(fastcs.Result)} - {"seconds"}:
            np.testing.assert_array_equal(getattr(first[name], array), getattr(second[name], array), strict=True)


@pytest.fixture(scope="module")
def reference():
    return fastcs.compare(field(), ENV, horizon=500, runs=4, record=True, workers=1)


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (3, 2)])
def test_a_python_loop_repeats_the_compiled_one(batch, delay):
    template, env = optimistic(delta=0.9, norm_bound=1), Environment(ENV.family, [0.3, -0.2], ENV.arms)
    result = fastcs.simulate(template, env, horizon=200, runs=12, batch=batch, delay=delay, record=True)
    assert template.n == 0
    assert 0 < result.covered.sum() < 12
    for run in range(12):
        cs = fastcs.ConfidenceSequence(ENV.family, dim=2, norm_bound=1, delta=0.9)
        policy, played, covered = policies.Optimistic(cs), [], True
        for t in range(200):
            offered = env.arms_at(t, run=run)
            assert policy.select(offered) == result.choices[run, t]
            played.append(offered[result.choices[run, t]])
            while (t + 1) % batch == 0 and policy.n < t + 1 - delay:
                policy.update(played[policy.n], result.outcomes[run, policy.n])
            covered &= cs.contains(env.theta)
        assert covered == result.covered[run]
        assert result.radius[run, -1] == pytest.approx(cs.level - cs.loss(cs.estimate), abs=1e-3)


def test_kappa_uses_the_policys_norm_bound():
    env = Environment(fastcs.Logistic(), THETA, arms.Fixed(0.5 * np.eye(2)))
    for policy in (optimistic(norm_bound=6), policies.OFULogPlus(dim=2, norm_bound=6)):
        assert fastcs.simulate(policy, env, horizon=3).kappa[0] == pytest.approx(2 + 2 * np.cosh(3))


def test_a_template_keeps_its_rows():
    X = ENV.arms_at(0).repeat(50, axis=0)
    taught = optimistic()
    taught.update(X, np.random.default_rng(0).random(len(X)) < 1 / (1 + np.exp(-X @ THETA)))
    results = fastcs.compare({"new": optimistic(), "taught": taught}, ENV, horizon=100, runs=4)
    assert results["taught"].mean[-1] < results["new"].mean[-1] / 3
    assert taught.n == len(X)


def test_policies_share_arms_and_noise(reference):
    first, second = reference["default"], reference["OFULog+"]
    same = first.choices == second.choices
    assert 0.1 < same.mean() < 0.9
    assert np.array_equal(first.outcomes[same], second.outcomes[same])
    assert len({run.tobytes() for run in first.choices}) == 4


def test_a_smaller_study_is_the_start_of_a_larger(reference):
    small = fastcs.simulate(optimistic(), ENV, horizon=123, runs=2, points=7, record=True)
    assert small.rounds.tolist() == [18, 36, 54, 72, 90, 108, 123]
    assert np.array_equal(small.regret, reference["default"].regret[:2, small.rounds - 1])
    assert not np.array_equal(
        small.regret, fastcs.simulate(optimistic(), ENV, horizon=123, runs=2, points=7, seed=1).regret
    )


def test_results_stay_small():
    result = fastcs.simulate(jitted_leader(2), ENV, horizon=1e6 + 1)
    assert result.regret.shape == (1, 1000) and result.rounds[-1] == 10**6 + 1 and result.choices is None


def test_threads_change_nothing(reference):
    assert_same(reference, fastcs.compare(field(), ENV, horizon=500, runs=4, record=True, workers=3))


@pytest.mark.parametrize(
    "pool",
    [lambda: ThreadPoolExecutor(2), lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_an_executor_changes_nothing(reference, pool):
    with pool() as executor:
        assert_same(reference, fastcs.compare(field(), ENV, horizon=500, runs=4, record=True, executor=executor))
        assert executor.submit(int).result() == 0  # it is left open


class Assassin(Leader):
    """Kills the first process in which it reaches round 250, unless that is the one that made it."""

    def __init__(self, token):
        super().__init__(2, 0.1)
        self.token, self.maker, self.round = token, os.getpid(), 0

    def update(self, x, y):
        super().update(x, y)
        self.round += 1
        if self.round == 250 and os.getpid() != self.maker:
            try:
                os.remove(self.token)
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_dask_cluster_changes_nothing_even_if_a_worker_dies(reference, tmp_path, capsys):
    from distributed import Client, LocalCluster

    from fastcs.cli import main

    (token := tmp_path / "token").touch()
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        doomed = field() | {"own": Assassin(str(token))}
        results = fastcs.compare(doomed, ENV, horizon=500, runs=4, record=True, executor=client.get_executor())
        for name, where in {"cluster": ["--scheduler", cluster.scheduler_address], "here": []}.items():
            assert main(["simulate", "--horizon=300", "--runs=2", f"--out={tmp_path / name}", *where]) == 0
    assert not token.exists()
    assert_same(reference, results)
    assert (tmp_path / "cluster").read_text() == (tmp_path / "here").read_text()


def test_losing_the_scheduler_is_said_in_words(tmp_path, capsys):
    from distributed import LocalCluster

    from fastcs.cli import main

    def close_once_busy():
        while not cluster.scheduler.tasks and not done.wait(0.02):
            pass
        cluster.close()

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster, done = LocalCluster(n_workers=0, **options), threading.Event()
    (closer := threading.Thread(target=close_once_busy)).start()
    try:
        assert main(["simulate", "--horizon=10", "--scheduler", cluster.scheduler_address]) == 1
    finally:
        done.set()
        closer.join()
    assert "cancelled run 0 of OFULog+: it was shut down, or lost its scheduler" in capsys.readouterr().err


INTERRUPTED = """
import os, signal, sys, threading, fastcs
env = fastcs.Environment(fastcs.Gaussian(1.0), [1, 2], fastcs.arms.Fresh(20))
policy = fastcs.policies.OFUL(dim=2, norm_bound=5)
fastcs.simulate(policy, env, horizon=10)
signal.signal(signal.SIGINT, signal.default_int_handler)
for workers in (1, 2):
    threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        fastcs.simulate(policy, env, horizon=10**12, runs=50, workers=workers)
    except KeyboardInterrupt:
        print("stopped", [thread for thread in threading.enumerate() if "fastcs" in thread.name])
"""


def test_ctrl_c_stops_an_endless_study_and_its_threads():
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], cwd=Path(__file__).parent.parent, capture_output=True, timeout=300
    )
    assert done.stdout.decode().splitlines() == ["stopped []"] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_the_progress_bar_counts_every_round(capsys, workers):
    fastcs.simulate(optimistic(), ENV, horizon=1000, runs=3, workers=workers)
    assert capsys.readouterr() == ("", "")
    fastcs.simulate(optimistic(), ENV, horizon=1000, runs=3, workers=workers, progress=True)
    assert "3.00k/3.00k" in capsys.readouterr().err


def test_the_table_is_tidy(reference):
    frame = pd.DataFrame(reference.table())
    assert list(frame) == ["policy", "run", "round", "regret", "radius"] and len(frame) == 3 * 4 * 500
    assert frame.set_index(["policy", "run", "round"]).regret["OFULog+", 2, 77] == reference["OFULog+"].regret[2, 76]
    final = frame[frame["round"] == 500].groupby("policy").regret.agg(["mean", "sem"])
    for line, (name, result) in zip(reference.summary().splitlines()[1:], reference.items(), strict=True):
        np.testing.assert_allclose(final.loc[name], [result.mean[-1], result.standard_error[-1]])
        np.testing.assert_allclose(final.loc[name], np.array(line.split()[3:5], float), rtol=0.05)


def test_csv_keeps_numbers_exact_and_names_inert(tmp_path):
    names = ["=1+1", "@x", 'a,"b"\nc', "θ"]
    results = fastcs.compare(dict.fromkeys(names, Leader(2)), ENV, horizon=1)
    results.to_csv(tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["policy"] for row in rows] == ["'=1+1", "'@x", *names[2:]]
    assert float(rows[0]["regret"]) == results["θ"].regret[0, 0]


def test_a_csv_file_is_the_table_and_never_all_in_memory(reference, tmp_path):
    curves = np.random.default_rng(0).random((2, 4, 25_001))
    result = replace(reference["own"], rounds=np.arange(25_001), regret=curves[0], radius=curves[1])
    tracemalloc.start()
    result.to_csv(tmp_path / "out.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (tmp_path / "out.csv").stat().st_size
    written = pd.read_csv(tmp_path / "out.csv", converters={"regret": float, "radius": float})
    pd.testing.assert_frame_equal(written, pd.DataFrame(result.table()), check_exact=True)


def test_the_limit_counts_the_results_of_all_policies():
    with pytest.raises(ValueError, match="1500 runs in all would need 24 GB"):
        fastcs.compare(field(), ENV, horizon=10**6, runs=500, record=True)


def test_a_summary_shows_as_a_table_at_a_prompt(reference):
    for value in reference, reference["default"]:
        assert repr(value.summary()) == repr(value) == str(value.summary())


def test_results_pickle(reference):
    assert_same(reference, pickle.loads(pickle.dumps(reference)))


def test_a_wrong_model_is_allowed():
    beyond = Environment(fastcs.Logistic(), 2 * THETA, arms.Fresh(20))
    results = fastcs.compare({"linear": policies.OFUL(dim=2, norm_bound=5), "ball": optimistic()}, beyond, horizon=300)
    assert results["linear"].mean[-1] < 100 and not results["ball"].covered[0]


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (lambda: optimistic(dim=3), ENV, "dim=3"),
        (optimistic, Environment(fastcs.Poisson(), THETA, arms.Fresh(2)), "outcomes of Poisson"),
        (lambda: optimistic(fastcs.Poisson()), Environment(fastcs.Gaussian(1), THETA, arms.Fresh(2)), "outcomes"),
        (lambda: optimistic(rule=rules.R2CS()), Environment(ENV.family, THETA, arms.Fixed([[0, 1.5]])), "norm 1.5"),
        (lambda: optimistic(rule=rules.R2CS()), Environment(ENV.family, THETA, lambda t, rng: [[0, t]]), "round 2"),
        (optimistic, Environment(ENV.family, THETA, arms.Given(np.zeros((9, 1, 2)))), "only 9 rounds"),
        (optimistic, None, "environment"),
        (lambda: policies.OFUL, ENV, "policy 'OFUL' must be an object"),
    ],
)
def test_a_policy_that_cannot_play_there_is_refused(policy, env, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastcs.simulate(policy(), env, horizon=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({name: 0}, name) for name in ("horizon", "runs", "batch", "points", "workers")),
        *(({name: -1}, name) for name in ("seed", "delay")),
        ({"horizon": 2.5}, "horizon"),
        ({"seed": None}, "seed"),
        ({"executor": 2}, "executor"),
        ({"checkpoint": True}, "checkpoint"),
        ({"executor": ThreadPoolExecutor(), "workers": 2}, "not both"),
        ({"horizon": 10**8, "runs": 100, "record": True}, "record=True.* 160 GB"),
        ({"horizon": 10**6, "runs": 2000, "record": True}, "record=True.* 32 GB"),
        ({"horizon": 10**8, "runs": 100, "points": 10**8}, "points.* 160 GB"),
        ({"horizon": 10**11}, "history.* GB"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastcs.simulate(optimistic(), ENV, **{"horizon": 10} | options)
