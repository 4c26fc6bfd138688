"""The `fastcs` command."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcs
from fastcs import arms, policies
from fastcs.cli import main

ROOT = Path(__file__).parent.parent


def status(command):
    try:
        return main(command.split())
    except SystemExit as stop:
        return stop.code


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_simulate_plays_the_posters_problem(capsys):
    assert status("simulate --dim 4 --arms 7 --norm-bound 3 --horizon 2e2 --runs 2 --seed 5 --out r.csv --save r") == 0
    env = fastcs.Environment(fastcs.Logistic(), np.ones(4), arms.Fresh(7))
    result = fastcs.simulate(policies.OFULogPlus(dim=4, norm_bound=3), env, horizon=200, runs=2, seed=5)
    assert np.array_equal(fastcs.load("r").regret, result.regret)
    np.testing.assert_allclose(pd.read_csv("r.csv").regret, result.regret.ravel())
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split()[:6] == ["OFULog+", *result.summary().splitlines()[1].split()[1:6]] and not err


def test_compare_draws_and_resumes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    command = "compare --policy default ofu-log-plus --policy OFUGLB --horizon 100 --runs 2 --checkpoint kept"
    assert status(command + " --plot regret.png") == 0
    first = capsys.readouterr()
    assert [line.split()[0] for line in first.out.splitlines()] == ["policy", "Optimistic", "OFULog+", "OFUGLB"]
    assert "600/600" in first.err and Path("regret.png").read_bytes().startswith(b"\x89PNG")
    assert status(command) == 0 and capsys.readouterr().out == first.out
    assert status(command + " --seed 1") == 2 and "seed was 0 and is now 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        *(f"simulate --policy {cls.__name__}" for cls in policies.NAMED),
        *(f"simulate --policy Optimistic --family {name}" for name in ("poisson", "gaussian", "multinomial")),
        "simulate --policy Optimistic --rewards 0 2 1",
        "compare --policy Optimistic MNLUCB+ Thompson --classes 3 --runs 1",
        "simulate --policy OFUL --family logistic",
        "simulate --arms sphere --batch 4 --delay 2",
        "simulate --arms 3 --fixed --theta-norm 1",
        "compare --runs 2",
    ],
)
def test_every_policy_and_problem_runs(flags):
    assert status(f"{flags} --horizon 30 --out r.csv") == 0
    table = pd.read_csv("r.csv")
    assert table["round"].max() == 30 and 0 < table.regret.max() < np.inf


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--policy best", "is not one of Optimistic"),
        ("--dim 0", "dim must be"),
        ("--dim 1e9", "GB"),
        ("--arms 0", "--arms must be"),
        ("--arms cube", "ball or sphere"),
        ("--arms ball --fixed", "--fixed needs a number"),
        ("--policy MLogB --arms ball", "finite set"),
        ("--horizon 1.5", "not a whole number"),
        ("--horizon inf", "not a whole number"),
        ("--delta 5", "delta must be"),
        ("--norm-bound nan", "--norm-bound must be"),
        ("--theta-norm -1", "--theta-norm must be"),
        ("--policy OFULog+ --family poisson", "outcomes of Poisson"),
        ("--classes 3 --rewards 0 1", "rewards must hold"),
        ("--classes 0", "classes must be"),
        ("--family logistic --rewards 0 1", "for the multinomial"),
        ("--policy OFULog+ --sigma 2", "outcomes of Gaussian"),
        ("--out absent/r.csv", "cannot write"),
        ("--plot regret.txt", "picture format"),
        ("--out .", "not a regular file"),
        ("--save /dev/stdout", "not a regular file"),
        ("--out r --save ./r", "--save and --out would both write"),
        ("--out r.png --plot r.png", "--out and --plot would both write"),
        ("--save kept --checkpoint kept/deeper", "--save and --checkpoint would both write"),
        ("--save study.npz --checkpoint .", "--save and --checkpoint would both write"),
    ],
)
def test_bad_flags_get_a_message_before_any_work(flags, message, capsys):
    assert status(f"simulate {flags}") == 2
    out, err = capsys.readouterr()
    assert message in err and not out and not os.listdir()


def test_a_picture_that_needs_a_missing_program_is_refused_before_any_work(capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert status("simulate --plot r.pgf") == 2
    out, err = capsys.readouterr()
    assert "--plot cannot draw 'r.pgf'" in err and "latex" in err and not out


def failing(error):
    def fail(*args, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "name", "lost"),
    [
        (fastcs.Result, "save", "r.npz"),
        (fastcs.Comparison, "summary", "the summary"),
        (fastcs.Comparison, "to_csv", "r.csv"),
        (fastcs.plot, "regret", "r.svg"),
    ],
)
def test_one_form_that_fails_leaves_the_others(owner, name, lost, capsys, monkeypatch):
    monkeypatch.setattr(owner, name, failing(MemoryError()))
    assert status("simulate --horizon 30 --save r.npz --out r.csv --plot r.svg") == 1
    out, err = capsys.readouterr()
    assert err.endswith(f"{lost}: out of memory.\n") and bool(out) == (name != "summary")
    assert set(os.listdir()) == {"r.npz", "r.csv", "r.svg"} - {lost}


def test_the_results_are_saved_first(monkeypatch):
    monkeypatch.setattr(fastcs.Comparison, "summary", failing(KeyboardInterrupt()))
    assert status("simulate --horizon 30 --out r.csv --save r") == 130
    assert fastcs.load("r").rounds[-1] == 30


def test_a_study_whose_only_file_fails_is_saved_elsewhere(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(fastcs.Comparison, "to_csv", failing(OSError("disk full")))
    assert status("simulate --horizon 30 --out r.csv") == 1
    assert fastcs.load(re.search("are in (.*) instead", capsys.readouterr().err)[1]).rounds[-1] == 30


@pytest.mark.parametrize(("error", "said"), [(MemoryError(), "out of memory."), (TimeoutError(), "TimeoutError")])
def test_no_error_is_empty(error, said, capsys, monkeypatch):
    monkeypatch.setattr(fastcs, "compare", failing(error))
    assert status("simulate") and capsys.readouterr().err == f"fastcs simulate: error: {said}\n"


def test_the_table_can_go_to_a_pipe_or_to_redirected_output(capfd):
    assert status("simulate --horizon 5 --out r.csv") == 0
    table = Path("r.csv").read_bytes()
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert status("simulate --horizon 5 --out pipe") == 0
        assert pipe.read() == table
    capfd.readouterr()
    assert status("simulate --horizon 5 --out /dev/stdout") == 0
    lines = capfd.readouterr().out.splitlines()
    assert lines[1].startswith("OFULog+ ") and lines[2:] == table.decode().splitlines()


@pytest.mark.parametrize("flags", ["--family poisson", "--sigma 2", "--classes 3"])
def test_the_default_policies_suit_the_family(flags):
    for command, names in ("simulate", ["Optimistic"]), ("compare", ["Guarded", "Optimistic", "OFUGLB", "Thompson"]):
        assert status(f"{command} {flags} --horizon 30 --runs 1 --out r.csv") == 0
        assert pd.read_csv("r.csv").policy.unique().tolist() == names


def test_policies_of_two_families_need_one_chosen(capsys):
    command = "compare --policy OFUL Thompson OFULog+ --horizon 30"
    assert status(command) == 2 and "OFUL is gaussian, OFULog+ is logistic" in capsys.readouterr().err
    assert status(command + " --family logistic") == 0


COUNTED = """
import runpy
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    from tests.saved.make import answers, samples
    for value in samples().values():
        answers(value)
    try:
        runpy.run_module("fastcs", run_name="__main__")
    except SystemExit as stop:
        print(stop.code, [found.data["dispatcher"] for _, found in compiled.buffer])
"""


def test_after_the_compile_command_a_new_process_compiles_nothing():
    assert status("compile") == 0
    command = [sys.executable, "-c", COUNTED, "compare", "--horizon=10"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()[-1] == "0 []"


def test_the_version_is_the_installed_one(capsys):
    assert status("--version") == 0
    assert capsys.readouterr().out.split() == ["fastcs", fastcs.__version__]
    assert fastcs.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert not hasattr(fastcs, "version")
