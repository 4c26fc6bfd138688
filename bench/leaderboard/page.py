"""The leaderboard's page. Every statement about the results is computed from them."""

import collections
import dataclasses
import functools
import importlib.metadata
import os
import platform
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench import report
from bench.leaderboard import picture
from bench.leaderboard.cells import SCALES, budgets, large
from bench.leaderboard.scores import VARIANTS, Board, Ranking, defeats, difference, finished, paired
from bench.suite import PROBLEMS, Problem, ball
from bench.timing import figure
from fastcs import Result

OURS = "Guarded", "Optimistic"
WAYS = {"published": "as published", "tuned": "tuned"}
SHARE = 1 / 2  # of a family's problems, which a policy must finish to be ranked


def machine() -> str:
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("NumPy", "Numba")]
    software = listed([f"Python {platform.python_version()}", *versions])
    return f"{model[1] if model else platform.machine()} with {os.cpu_count()} cores, under {software}"


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def quoted(names: Iterable[str]) -> str:
    return listed(f"`{name}`" for name in names)


def table(header: str, lines: Iterable[Iterable[object]]) -> str:
    """Short lines are filled with empty cells."""
    heads = header.split(" | ")
    cells = [[figure(cell) if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    return report.markdown(heads, [line + [""] * (len(heads) - len(line)) for line in cells])


def groups(problems: list[Problem]) -> Iterator[tuple[str, list[Problem], float]]:
    """The title of each ranking, its problems, and the share of them that a policy must finish."""
    yield "All problems", problems, 1
    for family in dict.fromkeys(problem.family for problem in problems):
        among = [problem for problem in problems if problem.family == family]
        yield f"{family.capitalize()} outcomes", among, SHARE
        if family == "logistic":
            yield "All logistic problems but the ball", [one for one in among if one.offered is not ball], 1


def write(path: Path, board: Board, budget: float, command: str) -> None:
    problems = list(dict.fromkeys(problem for _, problem in board))
    rankings = {title: Ranking.of(board, among, share) for title, among, share in groups(problems) if among}
    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = [
        "# Leaderboard",
        f"This page compares {len(board) // len(problems)} [policies](policies.md) on {len(problems)} "
        "[simulated problems](figures.md#the-suite). A policy's *regret* is the mean reward that it loses over a run "
        "by not always playing the best arm. Each plays *as published*, with its default settings, and *tuned*, with "
        "its `radius_scale` chosen on other instances of the problem. A scale below 1 explores less, and voids any "
        f"guarantee. `{command}` wrote this page; [the method](#method) is below.",
        *shown(rankings, path.with_suffix(".png")),
        *standings(board, rankings),
        *losses(board),
        *method(board, budget),
        *details(board, problems),
    ]
    path.write_text("\n\n".join(map(wrapped, blocks)) + "\n", "utf-8")


def wrapped(block: str) -> str:
    """Each line of prose, or item of a list, broken to the manual's width."""
    fill = functools.partial(textwrap.fill, width=120, break_long_words=False, break_on_hyphens=False)
    lines = block.split("\n")
    return "\n".join(
        line if line[0] in "|!" else fill(line, subsequent_indent="  " * (line[0] == "-")) for line in lines
    )


def shown(rankings: dict[str, Ranking], path: Path) -> Iterator[str]:
    """The picture is of the ranking with the most policies."""
    title, ranking = max(rankings.items(), key=lambda item: len(item[1].scores["tuned"]))
    if ranking.problems:
        picture.draw(ranking, path)
        yield f"![Regret against time, as published and tuned]({path.name})"
        yield (
            f"The picture shows the ranking for [{title.lower()}](#{title.lower().replace(' ', '-')}). Lower and "
            "further left is better. A bar spans two standard errors either side."
        )


def standings(board: Board, rankings: dict[str, Ranking]) -> Iterator[str]:
    yield "## Rankings"
    yield (
        "A *ratio* is a policy's regret over that of `Thompson` as published, on the same runs. Ratios and seconds a "
        "run are geometric means over the problems that every policy in the table finished, both as published and "
        "tuned. A table headed *All* has the policies that finished all its problems. The others have those that "
        "finished half of one family's. So those omit problems that are slow for some of their policies, which "
        "flatters those policies' times. Neighbours in a table often differ by less than chance."
    )
    for title, ranking in rankings.items():
        yield f"### {title}"
        published, tuned = ranking.scores.values()
        if not ranking.problems:
            yield "These policies finished no problem in common."
            continue
        within = ranking.candidates
        omitted = [problem.title for problem in within if problem not in ranking.problems]
        able = {name for (name, one), cell in board.items() if one in within and "not for" not in str(cell["tuned"])}
        text = f"Problems ranked: {len(ranking.problems)} of {len(within)}. "
        text += f"The least regret is `{next(iter(published))}`'s as published, and `{next(iter(tuned))}`'s tuned."
        text += f" Left out: {'; '.join(omitted)}." * bool(omitted)
        if absent := sorted(able - published.keys()):
            text += f" Not ranked, for finishing too few: {quoted(absent)}."
        yield text
        yield table(
            "rank | policy | ratio | s.e. | seconds | tuned rank | tuned ratio | s.e. | tuned seconds",
            (
                [place, f"`{name}`", *vars(score).values(), 1 + [*tuned].index(name), *vars(tuned[name]).values()]
                for place, (name, score) in enumerate(published.items(), 1)
            ),
        )


def losses(board: Board) -> Iterator[str]:
    yield "## Where our policies lose"
    yield (
        "`Guarded` is the policy that we recommend, and `Optimistic` is plain optimism over our confidence sequence. "
        "A rival *beats* one if it has less regret, by a two-sided paired t test at 5%. With few runs that test misses "
        "real differences, and among so many comparisons some are chance. The *leader* is the rival that beats it by "
        "the most. Regrets are on the runs that both played."
    )
    for name in (name for name in OURS if any(player == name for player, _ in board)):
        yield f"### {name}"
        lines, sentences = [], []
        for variant, rivals in ("published", "published"), ("published", "tuned"), ("tuned", "tuned"):
            found = defeats(board, name, variant, rivals)
            lost = {problem: winners for problem, winners in found.items() if winners}
            sentences.append(
                f"- `{name}` {WAYS[variant]} is beaten by a rival {WAYS[rivals]} on {len(lost)} of the {len(found)} "
                "problems that it finished."
            )
            for problem, winners in lost.items():
                pair = board[name, problem][variant], board[winners[0], problem][rivals]
                regrets = [regret.mean() for regret in paired(*pair)]
                ways = problem.title, WAYS[variant], WAYS[rivals], len(winners), f"`{winners[0]}`"
                lines.append([*ways, *regrets, *difference(*pair)[:2]])
        yield "\n".join(sentences)
        if lines:
            heads = "rivals that beat it | leader | our regret | leader's regret | difference | s.e."
            yield table(f"problem | `{name}` | rivals | {heads}", lines)


def method(board: Board, factor: float) -> Iterator[str]:
    tuned = [cell for cell in board.values() if cell["tuning_runs"] and isinstance(cell["tuned"], Result)]
    least = sum(cell["tuned"].settings["radius_scale"] == SCALES[0] for cell in tuned)
    both = [cell for cell in tuned if isinstance(cell["published"], Result)]
    worse = sum(difference(cell["tuned"], cell["published"])[0] > 0 for cell in both)
    results = [cell[way] for cell in board.values() for way in VARIANTS]
    states = collections.Counter("finished" if isinstance(one, Result) else one.split(" with ")[0] for one in results)
    yield "## Method"
    yield (
        "Each run draws a new instance of its problem. All policies meet the same instances and noise, in the same "
        "order, and are told a norm bound a quarter above the truth. Those that take a horizon are told it. The "
        "baselines are our implementations, with [these departures](baselines.md) from their papers. The constants "
        "of `Guarded` and `BayesUCB` were chosen on the problems that are not marked as held out, which favours them "
        "there as published. For multinomial outcomes, `Optimistic` is the same with or without `exact=False`."
    )
    yield (
        "Every policy has the same budget of CPU time on a problem. A *large* problem has a million rounds, or 200 "
        "columns."
    )
    yield table(
        "problem | stage | part of the rounds | limit, seconds a run | share, seconds | fewest runs | most runs",
        (
            [size, stage, f"{budget.rounds / problem.horizon:.0%}", *dataclasses.astuple(budget)[1:]]
            for size, problem in {"large" if large(one) else "usual": one for one in PROBLEMS}.items()
            for stage, budget in zip(("playing", "tuning"), budgets(problem, factor), strict=True)
        ),
    )
    yield (
        "- **Timing.** One run is timed on a separate instance. If it passes the limit, the policy is *too slow*. "
        "Otherwise it gets as many runs as fit in the share, between the fewest and the most. So their number is fixed "
        "before any of them is played. `Thompson` and `Uniform` as published always get the most, and ten times the "
        "limit, so that every run has their regret beside it.\n"
        "- **Playing.** If the runs average over twice the limit, all are discarded, and the policy is too slow. No "
        "mean is over only the runs that finished.\n"
        f"- **Tuning** is for each policy on each problem. The scales are {listed(f'{x:g}' for x in SCALES)}. They are "
        "timed in that order, and any that is too slow is dropped. If the policy is too slow as published, all larger "
        "scales are dropped with it. The rest play the same separate instances, as many as fit in the share for them "
        "all. The scale with the least mean regret is then timed as above, and plays the reported instances. `Greedy` "
        "and `Uniform` have nothing to tune."
    )
    yield (
        "Tuning on so few runs is noisy, and more so for slow policies, which get fewer. "
        "It tends to choose too little exploration, whose cost comes in rare bad runs "
        f"or late rounds. Of {len(both)} tuned results with a published one beside them, {worse} have more regret than "
        f"it. Of all {len(tuned)}, {least} have the smallest scale, so a still smaller one might do better. Regret on "
        "fixed arms has a long tail, and a few runs usually miss it. That flatters a policy that hardly explores, in "
        "its regret, its standard error and its rank, so **distrust a tuned result from three or four runs**. Standard "
        "errors also take the chosen scale as given. "
        "`python -m bench.leaderboard --budget 10` allows ten times the time and the runs."
    )
    yield (
        f"The processor is {machine()}. Times are CPU seconds of one thread, and include the simulator but not "
        f"compiling. The runs took {sum(cell['spent'] for cell in board.values()):,.0f} seconds in all. Since the "
        "budget is in time, another run of the command may give a policy other runs, or another scale. Counting "
        f"published and tuned results apart: {listed(f'{count} {state}' for state, count in states.most_common())}."
    )
    unsettled = {name for (name, _), cell in board.items() for way in VARIANTS if _unsettled(cell[way])}
    if unsettled:
        yield f"Some choices of {quoted(sorted(unsettled))} rest on a solve that did not converge."


def _unsettled(result: Result | str) -> bool:
    return isinstance(result, Result) and result.unsettled.any()


def details(board: Board, problems: list[Problem]) -> Iterator[str]:
    yield "## Each problem"
    yield (
        "*Excess* is a policy's mean regret less that of `Thompson` as published, on the policy's own runs, and the "
        "*s.e.* after it is that of the paired differences. Compare policies by this, since their numbers of runs "
        "differ. *Of uniform* is the regret over that of `Uniform`, which plays at random, on the same runs. *Trials* "
        "is the number of runs on which each scale was tried. The columns after *scale* are for the tuned policy."
    )
    figures = "runs | regret | excess | s.e. | of uniform | seconds"
    for problem in problems:
        cells = {name: cell for (name, where), cell in board.items() if where == problem}
        published = finished(board, problem, "published")
        thompson, uniform = published.get("Thompson"), published.get("Uniform")
        unable, lines = collections.defaultdict(list), []
        for name, cell in cells.items():
            if isinstance(reason := cell["published"], str) and reason.startswith("not for"):
                unable[reason].append(name)
                continue
            trials = cell["tuning_runs"] if isinstance(cell["tuned"], Result) else 0
            tuning = [trials, cell["tuned"].settings["radius_scale"]] if trials else ["", ""]
            before, after = (_figures(cell[way], thompson, uniform) for way in VARIANTS)
            lines.append([f"`{name}`", *before, *tuning, *after])
        lines.sort(key=lambda line: line[3] if isinstance(line[3], float) else float("inf"))
        yield f"### {problem.title[0].upper()}{problem.title[1:]}{' (held out)' * problem.held_out}"
        yield table(f"policy | {figures} | trials | scale | {figures}", lines)
        if unable:
            yield " ".join(f"{reason.capitalize()}: {quoted(names)}." for reason, names in unable.items())


def _figures(result: Result | str, thompson: Result | None, uniform: Result | None) -> list[object]:
    if isinstance(result, str):
        return ["", " ".join(result.replace("|", "/").split()), "", "", "", ""]
    row = {column: values[0] for column, values in result.table("policy").items()}
    excess = difference(result, thompson)[:2] if thompson else ("", "")
    share = result.mean[-1] / paired(result, uniform)[1].mean() if uniform else ""
    return [row["runs"], row["regret"], *excess, share, row["seconds"]]
