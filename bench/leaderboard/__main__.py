"""Play every policy on every problem of the suite, as published and tuned, and write docs/leaderboard.md.

Each policy's results on a problem are kept as soon as they are whole, so the same command goes on after it is stopped.
For a trial, try `--budget 0.3 --problems 0 2 --policies Guarded OFUGLB`. A trial writes its page beside its results.
"""

import argparse
import contextlib
import functools
import hashlib
import multiprocessing
import os
import sys
from pathlib import Path

from bench import problems, suite
from bench.leaderboard import cells, limit, page
from bench.suite import PROBLEMS
from bench.timing import ROOT
from fastcs import precompile, storage
from fastcs._saving.objects import sources


def stamp(budget: float) -> str:
    """A hash of all that the results depend on. The page's own code is no part of it."""
    code = [Path(module.__file__).read_bytes() for module in (cells, limit, problems, suite)]
    return hashlib.sha256(repr([sources(), code, budget, page.machine()]).encode()).hexdigest()[:12]


def path(folder: Path, name: str, number: int) -> Path:
    return folder / f"{name}-{number}.npz"


def fill(folder: Path, budget: float, numbers: list[int], name: str) -> None:
    """Measure those of one policy's cells that are not yet kept."""
    for number in numbers:
        if not (file := path(folder, name, number)).exists():
            problem, before = PROBLEMS[number], sum(os.times()[2:4])
            cell = cells.measure(name, problem, *cells.budgets(problem, budget))
            storage.save(cell | {"spent": (spent := sum(os.times()[2:4]) - before)}, file)
            print(f"{name} on {problem.title}: {spent:.1f} s", flush=True)


def main(argv: list[str] | None = None) -> None:
    names, numbers = list(cells.POLICIES), list(range(len(PROBLEMS)))
    parser = argparse.ArgumentParser(prog="python -m bench.leaderboard", description=__doc__)
    add = parser.add_argument
    add("--budget", type=float, default=1.0, help="multiplies every allowance of time, and the most runs")
    add("--policies", nargs="+", choices=names, default=names, metavar="NAME", help=f"of {', '.join(names)}")
    add("--problems", nargs="+", type=int, choices=numbers, default=numbers, metavar="N", help="places in the suite")
    add("--workers", type=int, default=2, help="processes; more than there are idle cores disturb the times")
    add("--results", type=Path, default=ROOT / "leaderboard-results", help="the folder to resume from")
    add("--page", type=Path, help="where to write it; the figure goes beside it")
    options = parser.parse_args(argv)
    if not 0.001 <= options.budget <= 1000 or options.workers < 1:
        parser.error("--budget must be between 0.001 and 1000, and --workers at least 1")
    whole = (options.budget, options.policies, options.problems) == (1, names, numbers)
    names = [name for name in names if name in (*options.policies, *cells.YARDSTICKS)]
    numbers = sorted(set(options.problems))

    folder = options.results / stamp(options.budget)
    folder.mkdir(parents=True, exist_ok=True)
    files = {(name, PROBLEMS[number]): path(folder, name, number) for name in names for number in numbers}
    kept = sum(file.exists() for file in files.values())
    print(f"{kept} of {len(files)} cells are in {folder} from this code, budget and machine.", flush=True)
    job = functools.partial(fill, folder, options.budget, numbers)
    with contextlib.ExitStack() as stack:  # a process takes a whole policy, so that two seldom compile the same thing
        pool = options.workers > 1 and stack.enter_context(multiprocessing.get_context("fork").Pool(options.workers))
        list((pool.imap_unordered if pool else map)(job, names))

    target = options.page or (ROOT / "docs" if whole else folder) / "leaderboard.md"
    command = "make leaderboard" if whole else " ".join([parser.prog, *(sys.argv[1:] if argv is None else argv)])
    page.write(target, {key: storage.load(file) for key, file in files.items()}, options.budget, command)
    print(f"Wrote {target}.")


if __name__ == "__main__":
    precompile()  # or code that is compiled late would count against a time limit
    main()
