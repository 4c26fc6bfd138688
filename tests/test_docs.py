"""The manual: its examples print what it shows, its links lead somewhere, and its applications hold on other seeds."""

import contextlib
import functools
import io
import itertools
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image, pyplot

from examples import demo

ROOT = Path(__file__).parent.parent
PAGES = [page.relative_to(ROOT).as_posix() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LONG_DECIMAL = re.compile(r"-?\d+\.\d{4,}(e[-+]\d+)?")


@functools.cache
def run(page):
    """Run a page's Python blocks in order, in an empty directory, and return the names that they define."""
    text, names = (ROOT / page).read_text("utf-8"), {"__name__": "__main__", "printed": io.StringIO()}
    blocks = [block for block in FENCED.finditer(text) if block[1] == "python"]
    assert len(blocks) == len(re.findall(r"^\s*```python", text, re.MULTILINE)), "a block is indented or not closed"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(names["printed"]),
    ):
        for block in blocks:
            source = "\n" * text.count("\n", 0, block.start(2)) + block[2]  # so that errors name the page's own lines
            exec(compile(source, str(ROOT / page), "exec"), names)
    pyplot.close("all")
    return names


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page):
    run(page)


def shown(page):
    """The text blocks that come straight after Python blocks."""
    blocks = FENCED.finditer((ROOT / page).read_text("utf-8"))
    return "".join(after[2] for code, after in itertools.pairwise(blocks) if (code[1], after[1]) == ("python", "text"))


def words(output):
    """The words of each line, without the times in a study's summary."""
    lines, width = [line.split() for line in output.splitlines()], None
    for line in lines:
        if line[-1:] == ["s/run"]:
            width = len(line) - 1  # the heading "std. error" is two words
        elif width and len(line) >= width:
            line.pop()
        else:
            width = None
    return lines


def agree(printed, expected):
    """A bound is promised to 1e-6 of its distance from the estimate, so its last digits may differ between machines."""
    long = any(LONG_DECIMAL.fullmatch(word) for word in (printed, expected))
    return printed == expected or (long and float(printed) == pytest.approx(float(expected), rel=1e-4, abs=0))


@pytest.mark.parametrize("page", [page for page in PAGES if shown(page)])
def test_examples_print_what_is_shown(page):
    for printed, expected in zip(words(run(page)["printed"].getvalue()), words(shown(page)), strict=True):
        assert len(printed) == len(expected) and all(map(agree, printed, expected)), (printed, expected)


def prose(path):
    return FENCED.sub("", path.read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(ROOT / page))):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link


def over_seeds(function, count=20, **options):
    return [function(np.random.default_rng(seed), **options) for seed in range(1, count + 1)]


# Each guarantee may fail in 5% of runs, so one failure in 20 is allowed.


def test_the_stopping_rule_finds_the_best_arm_and_stops_sooner_when_it_may_err():
    page = run("docs/applications/best-arm.md")
    values, (arms, plays) = page["A"] @ page["theta"], np.transpose(over_seeds(page["best_arm"]))
    assert np.sum(arms != np.argmax(values)) <= 1
    arms, fewer = np.transpose(over_seeds(page["best_arm"], slack=0.5))
    assert np.sum(values[arms] < values.max() - 0.5) <= 1 and (fewer <= plays).all() and fewer.mean() < plays.mean()


def test_safe_exploration_stays_safe_and_advances():
    page = run("docs/applications/safe-exploration.md")
    loads, frontiers = page["loads"], np.array(over_seeds(page["explore"]))
    safe = page["A"] @ page["theta"] >= page["threshold"]
    assert loads[safe].max() == pytest.approx(0.7) and not safe.all()
    assert np.sum(~safe[frontiers].all(axis=1)) <= 1
    assert (loads[frontiers[:, 0]] == 0.25).all() and (loads[frontiers[:, -1]] >= 0.55).all()


def test_elimination_keeps_the_best_arm_at_little_regret():
    page = run("docs/applications/batched-bandit.md")
    survivors, regrets = zip(*over_seeds(page["eliminate"]), strict=True)
    assert sum(np.argmax(page["means"]) not in alive for alive in survivors) <= 1
    assert max(map(len, survivors)) <= 3 and max(regrets) < page["uniform_regret"] / 10


def test_the_systems_bounds_hold_at_every_step_under_feedback():
    page = run("docs/applications/linear-control.md")
    system, (low, high, gains) = (
        page["system"],
        map(np.array, zip(*over_seeds(page["identify"], steps=1500), strict=True)),
    )
    assert np.sum(((system < low) | (high < system)).any(axis=(1, 2, 3))) <= 1
    assert (high - low)[:, -1].max() < 0.4
    A, B = system[:, :2], system[:, 2:]
    assert abs(np.linalg.eigvals(A - B @ gains)).max() < 1 < abs(np.linalg.eigvals(A)).max()


def test_the_demo_prints_its_tables_and_draws_its_pictures(tmp_path, capsys):
    demo.main([f"--out={tmp_path}", "--horizon=200", "--runs=2", "--long=3000"])
    lines = capsys.readouterr().out.splitlines()
    assert all(sum(line.startswith(f"{name} ") for line in lines) >= 2 for name in demo.field(5))
    assert lines[-1].split()[:3] == ["OFULog+", "1", "3,000"]
    assert all(image.imread(tmp_path / name).std() > 0.05 for name in ("regret.png", "confidence-sets.png"))
