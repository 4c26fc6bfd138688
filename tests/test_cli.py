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
        ("--arms ball --random-arms", "--random-arms needs a number"),
        ("--radius-scale 1 1", "radius_scale lists 1.0 twice"),
        ("--policy Greedy --radius-scale 1 2", "radius_scale is not a setting of Greedy"),
        ("--set tol", "needs a name and then its values"),
        ("--set dim 3", "use --dim"),
        ("--delta 0.1 --set delta 0.2", "delta is set twice"),
        ("--label y", "--label needs --table"),
        ("--table t.csv", "--table needs --label"),
        ("--table t.csv --label y --theta-norm 0", "--theta-norm does not go with --table"),
        ("--table t.csv --label y", "No such file"),
        ("--table t.csv --label y --out t.csv", "--out would write over --table"),
        ("--plot-time r.txt", "--plot-time must end in a picture format"),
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


def test_lists_of_values_make_a_grid_over_the_policies_that_take_them():
    policy = "--policy Thompson Greedy --radius-scale 0.5 2 --norm-bound 3 6 --set seed 1"
    assert status(f"compare {policy} --horizon 50 --runs 2 --per run --out r.csv --save r --plot-time t.png") == 0
    table, results = pd.read_csv("r.csv"), fastcs.load("r")
    assert table.norm_bound.tolist() == [3] * 4 + [6] * 4 + [3, 3, 6, 6] and table.radius_scale.isna().sum() == 4
    env = fastcs.Environment(fastcs.Logistic(), np.ones(2) * (2 / np.sqrt(2)), arms.Fresh(20))
    same = fastcs.simulate(policies.Thompson(dim=2, norm_bound=6, radius_scale=0.5), env, horizon=50, runs=2)
    assert np.array_equal(results["Thompson(norm_bound=6, radius_scale=0.5, seed=1)"].regret, same.regret)
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
    assert status("simulate --policy Optimistic --set exact true false --horizon 5 --save r") == 0
    assert list(fastcs.load("r")) == ["Optimistic(exact=True)", "Optimistic(exact=False)"]


@pytest.mark.parametrize(("flags", "distinct"), [("", 1), ("--random-theta", 3), ("--random-arms", 3)])
def test_each_run_may_have_its_own_problem(flags, distinct, capsys):
    command = f"compare --policy Uniform Greedy --fixed {flags} --horizon 20 --runs 3 --checkpoint kept"
    assert status(f"{command} --save r") == 0 and status(command) == 0
    one, other = (result.kappa_X for result in fastcs.load("r").values())
    assert np.array_equal(one, other) and len(set(one)) == distinct
    assert status(f"{command} --theta-norm 1") == 2 and "environment.theta" in capsys.readouterr().err


TABLE = "x,flag,kind\n" + "".join(f"{i / 4},{i % 2 == 0},{['None', '=a', '007'][i // 10]}\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (TABLE, ""),
        ("\ufeff" + TABLE.replace("\n", "\r\n") + ",,\r\n\r\n", ""),
        (TABLE.replace(",", " ; "), "--separator ;"),
        (TABLE.replace(",", "\t"), "--separator tab"),
        (TABLE.replace("\n", ",id,\n"), "--drop id"),
    ],
    ids=["plain", "spreadsheet", "semicolons", "tabs", "dropped"],
)
def test_a_table_is_played_as_from_python(text, flags, capsys):
    Path("t.csv").write_bytes(text.encode())
    assert status(f"compare --table t.csv --label kind {flags} --policy BayesUCB OFUGLB --runs 2 --save r") == 0
    assert capsys.readouterr().err == "30 rows, 2 columns, and 3 labels: '007', '=a', 'None'\n"
    X, labels = [[i / 4, i % 2 == 0] for i in range(30)], np.repeat(["None", "=a", "007"], 10)
    field = {"BayesUCB": policies.PerAction(policies.BayesUCB(dim=3), actions=3)}
    field["OFUGLB"] = policies.OFUGLB(dim=9, norm_bound=5)
    expected = fastcs.compare(field, fastcs.Environment.from_table(X, labels, rescale=True), horizon=30, runs=2)
    for name, result in fastcs.load("r").items():
        assert np.array_equal(result.regret, expected[name].regret) and result.study == expected[name].study


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5,", "1 234,", "'1 234' in row 4 of the column 'x'"),
        ("0.5,", "0,5,", "cannot read"),
        ("0.5,", ",", "'' in row 4 of the column 'x'"),
        ("0.5,", "inf,", "'inf' in row 4"),
        ("0.5,True,None", "\n0.5,True,NA", "'NA' in row 5 of the column 'kind', which stands for a missing label"),
        ("0.5,True,None", "0.5,True", "missing label"),
        ("0.5,True,None", "0.5,True,NONE", "almost alike"),
        ("0.5,True,None", "0.5,True,None.", "'None.' in row 4"),
        ("x,flag", ",flag", "column with no name"),
        ("x,flag", "kind,flag", "two columns named 'kind'"),
        ("x,flag", "Flowers\nx,flag", "first line"),
        (",", ";", "--separator"),
        ("None", "caf\xe9", "UTF-8"),
        (TABLE, "x,kind\n", "some rows"),
        (TABLE, "", "cannot read"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(old, new, message, capsys):
    Path("t.csv").write_bytes(TABLE.replace(old, new).encode("latin-1"))
    assert status("simulate --table t.csv --label kind") == 2 and message in capsys.readouterr().err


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
