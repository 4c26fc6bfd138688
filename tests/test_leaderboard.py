"""The leaderboard in bench/leaderboard, on a few policies and short problems."""

import dataclasses
import itertools
import os
import signal

import numpy as np
import pytest
from matplotlib import image

import fastcs
from bench import suite
from bench.leaderboard import __main__ as leaderboard
from bench.leaderboard import cells, page, scores
from bench.leaderboard.limit import TOO_SLOW, limited

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the limit on time needs fork")
FRESH, BALL = suite.PROBLEMS[0], suite.PROBLEMS[10]


def result(regrets, scale=1.0):
    final, blank = np.array(regrets, float)[:, None], np.zeros(len(regrets))
    figures = final, final, blank == 0, blank, blank, blank, blank + 0.5, blank
    return fastcs.Result("policy", np.array([100]), *figures, settings={"radius_scale": scale})


def test_it_resumes_and_writes_its_page(tmp_path, monkeypatch):
    measured, measure = [], cells.measure

    def stopping(name, problem, *budgets):
        measured.append(name)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measure(name, problem, *(dataclasses.replace(budget, limit=60) for budget in budgets))

    def run(budget):
        options = f"--budget {budget} --workers 1 --problems 0 --policies Guarded MLogB".split()
        leaderboard.main([*options, f"--results={tmp_path}"])

    for module in cells, leaderboard:
        monkeypatch.setattr(module, "PROBLEMS", [dataclasses.replace(FRESH, horizon=300)])
    monkeypatch.setattr(cells, "measure", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(0.1)
    run(0.1)
    assert measured == ["Guarded", "MLogB", "Thompson", "Thompson", "Uniform"]
    (written,) = tmp_path.glob("*/leaderboard.md")
    text = written.read_text("utf-8")
    assert "Not for this family: `MLogB`." in text and image.imread(written.with_suffix(".png")).std() > 0.05
    policy = fastcs.policies.Guarded(dim=2, norm_bound=FRESH.norm_bound)
    regret = fastcs.simulate(policy, FRESH.study(), horizon=300, runs=3).mean[-1]
    assert ["`Guarded`", "3", f"{regret:.3g}"] in [line.replace("|", " ").split()[:3] for line in text.splitlines()]

    run(0.1)
    assert len(measured) == 5 and written.read_text("utf-8") == text
    run(0.11)
    assert len(measured) == 9
    monkeypatch.setattr(leaderboard, "sources", lambda: "other code")
    assert leaderboard.stamp(0.1) != written.parent.name


def test_work_that_hangs_or_fails_is_reported_and_work_that_is_killed_is_not():
    assert limited(lambda: 7, 60) == 7
    assert limited(lambda: sum(itertools.count()), 0.05) == TOO_SLOW  # a loop in C, which hears no handler
    assert limited(lambda: 1 / 0, 60).startswith("failed with ZeroDivisionError")
    with pytest.raises(ChildProcessError):
        limited(lambda: signal.raise_signal(signal.SIGKILL), 60)


def test_tuning_takes_the_best_scale_that_is_quick_enough():
    def trial(scale, runs):
        return TOO_SLOW if scale == 0.1 else result([{0.001: 2, 1.0: 1}.get(scale, 5)] * runs)

    budget = cells.Budget(rounds=100, limit=1, share=6, fewest=1, most=20)
    assert cells.tune(trial, budget, patient=False) == (0.001, 3)
    assert cells.tune(trial, budget, patient=True) == (1, 2)
    assert cells.tune(lambda scale, runs: TOO_SLOW, budget, patient=True) == (TOO_SLOW, 0)
    assert not set.intersection(*map(set, zip(*map(cells.seeds, suite.PROBLEMS), strict=True)))


def test_the_page_ranks_on_shared_problems_and_tells_of_losses(tmp_path):
    fixed = suite.PROBLEMS[2]
    regrets = {
        "Thompson": [[10, 20, 30, 900]] * 3,
        "Uniform": [[100, 200, 300, 1000]] * 3,
        "Guarded": [[8, 16, 24], [8, 16, 24], [1, 2, 3]],
        "EMK": [[4, 12, 20.1], [20, 10, 30], None],
    }
    board = {}
    for name, rows in regrets.items():
        for problem, row in zip([FRESH, fixed, BALL], rows, strict=True):
            found = result(row) if row else TOO_SLOW
            board[name, problem] = dict(published=found, tuned=found, tuning_runs=1, spent=1.0)
    ranking = scores.Ranking.of(board, [FRESH, fixed, BALL], 2 / 3)
    ratios = {name: score.ratio for name, score in ranking.scores["published"].items()}
    assert ranking.problems == [FRESH, fixed] and list(ratios) == ["EMK", "Guarded", "Thompson", "Uniform"]
    assert ratios == pytest.approx(dict(EMK=(36.1 / 60) ** 0.5, Guarded=0.8, Thompson=1, Uniform=(1600 / 960)))
    assert scores.defeats(board, "Guarded", "published", "tuned") == {FRESH: ["EMK"], fixed: [], BALL: []}
    page.write(tmp_path / "page.md", board, 1.0, "command")
    text = " ".join((tmp_path / "page.md").read_text("utf-8").split())
    assert "`Guarded` as published is beaten by a rival as published on 1 of the 3 problems" in text
    assert "The least regret is `EMK`'s as published" in text and "Left out: the ball, d = 5." in text
    assert "| `EMK` | | too slow |" in text
