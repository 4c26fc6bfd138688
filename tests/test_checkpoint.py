"""Studies that are stopped, killed and resumed."""

import errno
import functools
import io
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcs
from fastcs import Environment, arms, policies, rules, storage
from fastcs._chunks import chunks
from fastcs.simulation import checkpoint, jobs
from fastcs.simulation.run import Run
from tests.plugins import Leader, growing_arms, jitted_arms, jitted_leader
from tests.saved import others
from tests.saved.make import named
from tests.test_study import ENV, THETA, assert_same, optimistic

CLASSES = Environment(fastcs.Multinomial(3), [[1, 2], [-1, 0.5]], arms.Fresh(5), rewards=[0, 1, 0.5])


@pytest.fixture
def starts(monkeypatch):
    """The round at which each run starts to play. Runs are kept after every chunk, and the second stops past 100."""
    seen, play = [], Run.play

    def watched(run):
        seen.append(run.loop.played)
        for played in play(run):
            yield played
            if len(seen) == 2 and played > 100:
                raise KeyboardInterrupt

    monkeypatch.setattr(Run, "play", watched)
    monkeypatch.setattr("fastcs.simulation.run.chunks", functools.partial(chunks, most=128))  # however fast the run is
    monkeypatch.setattr(jobs, "KEEP_EVERY", 0)
    monkeypatch.setattr(jobs, "KEEP_RATIO", 0)
    return seen


def interrupt(policy, env, directory, **options):
    with pytest.raises(KeyboardInterrupt):
        fastcs.compare({"p": policy}, env, checkpoint=directory, **options)


OPTIONS = {"horizon": 1500, "runs": 3, "workers": 1, "record": True}


@pytest.mark.parametrize(
    ("make", "env", "feedback"),
    [
        (optimistic, ENV, {}),
        (optimistic, Environment(ENV.family, THETA, arms.Ball()), {}),
        (
            lambda: policies.Optimistic(fastcs.ConfidenceSequence(ENV.family, dim=2)),
            Environment(ENV.family, THETA, arms.Fresh(500)),
            {"points": 1500},
        ),
        (lambda: policies.OFULogPlus(dim=2, norm_bound=5), ENV, {"batch": 7, "delay": 30}),
        (lambda: policies.OFUL(dim=2, norm_bound=5), Environment(fastcs.Gaussian(1), THETA, arms.Fixed(np.eye(2))), {}),
        (lambda: optimistic(rule=rules.Forecaster(others.Drift())), ENV, {}),
        (lambda: Leader(2, 0.2), Environment(ENV.family, THETA, growing_arms), {}),
        (lambda: Leader(2, 0.2), CLASSES, {}),
        (lambda: jitted_leader(2, 0.2), Environment(ENV.family, THETA, jitted_arms), {}),
    ],
    ids=["default", "ball", "no bound", "late", "linear", "own rule", "python", "classes", "njit"],
)
def test_a_resumed_study_is_an_unbroken_one(make, env, feedback, starts, tmp_path):
    options = OPTIONS | feedback
    interrupt(make(), env, tmp_path, **options)
    resumed = fastcs.compare({"p": make()}, env, checkpoint=tmp_path, **options)
    assert len(starts) == 4 and 100 < starts[2] < 1500 and starts[3] == 0
    again = fastcs.compare({"p": make()}, env, checkpoint=tmp_path, **options | {"workers": 2})
    assert len(starts) == 4 and len(list(tmp_path.iterdir())) == 4
    assert_same(resumed, again)
    assert_same(resumed, fastcs.compare({"p": make()}, env, **options))


@pytest.mark.parametrize("cls", policies.NAMED)
def test_every_named_policy_resumes_exactly(cls, starts, tmp_path):
    family = named(cls).family
    env = CLASSES if family == CLASSES.family else Environment(family, [1, -2], arms.Fresh(5))
    options = OPTIONS | {"horizon": 700, "runs": 2}
    interrupt(named(cls), env, tmp_path, **options)
    resumed = fastcs.compare({"p": named(cls)}, env, checkpoint=tmp_path, **options)
    assert starts[2] > 100
    assert_same(resumed, fastcs.compare({"p": named(cls)}, env, **options | {"workers": 2}))


def test_a_run_kept_by_other_code_starts_again(starts, tmp_path, monkeypatch):
    interrupt(optimistic(), ENV, tmp_path, **OPTIONS)
    monkeypatch.setattr(checkpoint, "sources", lambda: "another release")
    fastcs.compare({"p": optimistic()}, ENV, checkpoint=tmp_path, **OPTIONS)
    assert starts == [0, 0, 0, 0]


def test_a_damaged_run_is_played_again(tmp_path):
    first = fastcs.compare({"p": optimistic()}, ENV, checkpoint=tmp_path, **OPTIONS)
    next(tmp_path.glob("*run1.npz")).write_bytes(b"PK")
    with pytest.warns(RuntimeWarning, match="starts again"):
        assert_same(first, fastcs.compare({"p": optimistic()}, ENV, checkpoint=tmp_path, **OPTIONS))
    assert next(tmp_path.glob("*run1.damaged")).read_bytes() == b"PK" and storage.load(next(tmp_path.glob("*run1.npz")))


@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), MemoryError()])
def test_a_passing_read_error_is_raised_and_deletes_nothing(error, starts, tmp_path, monkeypatch):
    class Failing(io.FileIO):
        def readinto(self, buffer):
            if Path(self.name) == path:
                raise error
            return super().readinto(buffer)

    interrupt(optimistic(), ENV, tmp_path, **OPTIONS)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(files) == 3
    monkeypatch.setattr(io, "FileIO", Failing)
    for path in files:  # noqa: B007
        with pytest.raises(type(error)):
            fastcs.compare({"p": optimistic()}, ENV, checkpoint=tmp_path, **OPTIONS)
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(("error", "workers"), [(OSError(errno.ENOSPC, "No space left"), 1), (MemoryError(), 2)])
def test_a_study_goes_on_when_its_checkpoint_cannot_be_written(error, workers, starts, tmp_path, monkeypatch):
    def fail(descriptor):
        if (tmp_path / "study.npz").exists():
            raise error

    starts += [None, None]
    options = OPTIONS | {"horizon": 10, "workers": workers}
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.warns(RuntimeWarning, match="could not write.*(No space left|out of memory).*goes on"):
        results = fastcs.compare({"p": optimistic()}, ENV, checkpoint=tmp_path, **options)
    assert os.listdir(tmp_path) == ["study.npz"]
    assert_same(results, fastcs.compare({"p": optimistic()}, ENV, **options))


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parent / "saved/format1-checkpoint", tmp_path / "copy") / "study"


def test_a_directory_of_format_2_gives_its_finished_runs(tmp_path, starts):
    folder = shutil.copytree(Path(__file__).parent / "saved/format2-checkpoint", tmp_path / "copy")
    assert others.study(folder / "study", others.field()) == json.loads((folder / "answers.json").read_text())
    assert not starts


def test_a_directory_of_format_1_resumes_with_its_finished_runs(released, starts):
    expected = json.loads(released.with_name("answers.json").read_text())
    assert others.study(released, others.field()) == expected and not starts
    next(released.glob("*policy3-run1.npz")).unlink()
    found = others.study(released, others.field())
    assert starts == [0] and found["taught"] == expected["taught"] and found["OFULog+"][0] == expected["OFULog+"][0]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("taught", lambda: optimistic(norm_bound=4), "rows seen"),
        ("taught", lambda: others.taught(optimistic(norm_bound=4), 59), "rows seen"),
        ("linear", lambda: others.taught(optimistic(fastcs.Gaussian(), norm_bound=4)), "rows seen"),
        ("counts", lambda: optimistic(fastcs.Poisson(2), norm_bound=4), "dispersion was 1.0 and is now 2.0"),
    ],
)
def test_a_directory_of_format_1_refuses_another_study(name, make, message, released):
    with pytest.raises(ValueError, match=message):
        others.study(released, others.field() | {name: make()})


def test_a_plug_in_that_cannot_be_pickled_keeps_its_finished_runs(starts, tmp_path):
    class Local(Leader):
        pass

    with pytest.warns(RuntimeWarning, match="only finished runs"):
        interrupt(Local(2), ENV, tmp_path, **OPTIONS)
        fastcs.compare({"p": Local(2)}, ENV, checkpoint=tmp_path, **OPTIONS)
    assert starts == [0, 0, 0, 0]


KILLED = """
import os, signal, sys, numpy, fastcs
from fastcs.simulation import jobs
from tests.test_checkpoint import ENV, OPTIONS, mixed
jobs.KEEP_EVERY = jobs.KEEP_RATIO = 0
savez, kept = numpy.savez, []

def half_written(file, **arrays):
    savez(file, **arrays)
    if "policy1-run1.partial" in file.name:
        kept.append(file.name)
    if len(kept) == 3:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

numpy.savez = half_written
fastcs.compare(mixed(), ENV, checkpoint=sys.argv[1], **OPTIONS)
"""


def mixed():
    return {"own": Leader(2, 0.1), "default": optimistic(), "njit": jitted_leader(2)}


def test_a_study_survives_sigkill_during_a_write(starts, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parent.parent)
    assert killed.returncode == -signal.SIGKILL and len(list(tmp_path.glob("*.tmp"))) == 1
    starts += [None, None]
    resumed = fastcs.compare(mixed(), ENV, checkpoint=tmp_path, **OPTIONS)
    assert starts[2] > 0 and starts[3:] == [0] * 4 and not list(tmp_path.glob("*.tmp"))
    assert_same(resumed, fastcs.compare(mixed(), ENV, **OPTIONS))


def test_a_plug_ins_logger_is_no_setting(tmp_path):
    policy = Leader(2)
    policy.log = logging.getLogger("leader")
    first = fastcs.simulate(policy, ENV, horizon=5, checkpoint=tmp_path)
    logging.getLogger("a library imported later")
    assert fastcs.simulate(policy, ENV, horizon=5, checkpoint=tmp_path).seconds == first.seconds


def taught():
    policy = optimistic()
    policy.update([0.5, 0.5], 1)
    return policy


def scaled(factor):
    return Environment(ENV.family, THETA, lambda round, rng: factor * np.eye(2))


def tabled(factor):
    frame = pd.DataFrame(factor * np.eye(2))
    return Environment(ENV.family, THETA, lambda round, rng: frame.to_numpy())


def forecast(y):
    """Two that differ only in what their models have learnt."""
    policy = optimistic(rule=rules.Forecaster(others.Drift()))
    policy.update([0.5, 0.5], 1)
    policy.cs._stream.threshold.model.mean = y
    return {"p": policy}


def test_a_plug_in_whose_data_cannot_be_read_is_refused_before_any_work(tmp_path):
    rows = (np.eye(2) for _ in range(9))
    with pytest.raises(TypeError, match=r"cannot tell whether environment\.arms\.function\.rows, a generator,"):
        fastcs.simulate(
            Leader(2), Environment(ENV.family, THETA, lambda *_: next(rows)), horizon=5, checkpoint=tmp_path
        )
    assert not os.listdir(tmp_path)


def listed(last):
    return Environment(ENV.family, THETA, arms.Fixed(np.append(np.zeros(39), last).reshape(20, 2)))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"horizon": 11}, "horizon was 10 and is now 11"),
        ({}, {"seed": 1}, "seed was 0 and is now 1"),
        ({}, {"runs": 2}, "runs was 1"),
        ({}, {"delay": 2}, "delay was 0"),
        ({}, {"record": True}, "record was False"),
        ({}, {"environment": Environment(ENV.family, -THETA, ENV.arms)}, r"theta was \[2.8, -2.8\]"),
        ({}, {"environment": Environment(ENV.family, THETA, arms.Fresh(3))}, "arms.count was 20 and is now 3"),
        ({"environment": listed(0)}, {"environment": listed(1e-9)}, "arms.arms was an array"),
        ({"environment": scaled(0.5)}, {"environment": scaled(0.6)}, "factor was 0.5"),
        ({"environment": scaled(0.5)}, {"environment": Environment(ENV.family, THETA, growing_arms)}, "growing_arms"),
        ({"environment": tabled(0.5)}, {"environment": tabled(0.6)}, r"frame.*was \[0.5, 0.0\] and is now \[0.6"),
        ({"policies": lambda: forecast(0.5)}, {"policies": lambda: forecast(0.6)}, "mean was 0.5 and is now 0.6"),
        ({}, {"policies": lambda: {"q": optimistic()}}, "policies was"),
        ({}, {"policies": lambda: {"p": optimistic(delta=0.1)}}, "delta was 0.05 and is now 0.1"),
        ({}, {"policies": lambda: {"p": optimistic(rule=rules.R2CS())}}, "rule was Mixture and is now R2CS"),
        ({}, {"policies": lambda: {"p": taught()}}, "rows seen"),
        ({"policies": lambda: {"p": Leader(2)}}, {"policies": lambda: {"p": Leader(2, 0.5)}}, "epsilon was 0.0"),
    ],
)
def test_other_settings_are_refused_by_name(before, after, message, tmp_path):
    def study(policies=lambda: {"p": optimistic()}, environment=ENV, horizon=10, **options):
        fastcs.compare(policies(), environment, horizon=horizon, checkpoint=tmp_path, **options)

    study(**before)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=message):
        study(**after)
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}
