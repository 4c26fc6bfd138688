"""What simulations return."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastcs._io import files
from fastcs._saving.objects import Contents
from fastcs.sequence import Summary
from fastcs.storage import Savable

Table = dict[str, np.ndarray]
_COLUMNS = "policy", "run", "round", "regret", "radius"
_BLOCK = 10_000  # rows of a CSV file that are text at once


@dataclass(eq=False, repr=False)
class Result(Savable):
    """The runs of one policy. Every array but `rounds` has one row a run."""

    name: str
    rounds: np.ndarray  # (checkpoints,): numbers of rounds played, ending at the horizon
    regret: np.ndarray  # (runs, checkpoints): cumulative pseudo-regret
    radius: np.ndarray  # (runs, checkpoints): of the policy's set, in its own units; NaN if it has none
    covered: np.ndarray  # theta stayed in the policy's set at every round; True if it has none
    kappa_star: np.ndarray  # 1 / the mean slope mu' of the best arms
    kappa_X: np.ndarray  # 1 / the least slope of any arm offered
    kappa: np.ndarray  # the same, over all parameters within the policy's norm bound, or else within |theta|
    seconds: np.ndarray  # spent playing
    unsettled: np.ndarray  # decisions that rest on a solve that did not converge
    choices: np.ndarray | None = None  # (runs, horizon) indices; (runs, horizon, dim) arms from an infinite set
    outcomes: np.ndarray | None = None  # (runs, horizon)

    @property
    def mean(self) -> np.ndarray:
        """The mean regret at each checkpoint."""
        return self.regret.mean(axis=0)

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of `mean`; NaN for a single run."""
        runs = len(self.regret)
        return self.regret.std(axis=0, ddof=1) / runs**0.5 if runs > 1 else np.full(len(self.rounds), np.nan)

    def table(self) -> Table:
        """Tidy columns, with a row for each run and checkpoint. `pandas.DataFrame` takes them as they are."""
        runs, points = self.regret.shape
        labels = np.full(runs * points, self.name), np.repeat(np.arange(runs), points), np.tile(self.rounds, runs)
        return dict(zip(_COLUMNS, (*labels, self.regret.flatten(), self.radius.flatten()), strict=True))

    def summary(self) -> str:
        """A readable table of the final figures."""
        return Comparison({self.name: self}).summary()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `table()`."""
        Comparison({self.name: self}).to_csv(path)

    def __repr__(self) -> str:
        return self.summary()

    def _settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _restore(self, contents: Contents) -> None:
        curves, figures = (self.regret, self.radius), (self.covered, self.kappa_star, self.kappa_X, self.kappa)
        shapes = [x.shape for x in curves] + [x.shape + self.rounds.shape for x in (*figures, self.seconds)]
        if len(set(shapes)) > 1 or self.regret.ndim != 2 or not self.regret.size:
            raise ValueError("the result's arrays disagree in shape")


class Comparison(Mapping[str, Result], Savable):
    """The `Result` of each policy, by name."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def table(self) -> Table:
        """The results' tidy tables, one after another."""
        tables = [result.table() for result in self.values()]
        return {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}

    def summary(self) -> str:
        """A readable table of the final figures: means over the runs, and how many runs kept theta in their set."""
        rows = [("policy", "runs", "rounds", "regret", "std. error", "covered", "radius", "kappa*", "s/run")]
        for name, result in self.items():
            runs, radius = len(result.regret), result.radius[:, -1].mean()
            covered = "-" if np.isnan(radius) and result.covered.all() else f"{result.covered.sum()}/{runs}"
            regret = _figure(result.mean[-1], 4), _figure(result.standard_error[-1], 2)
            rest = _figure(radius, 3), _figure(result.kappa_star.mean(), 3), _figure(result.seconds.mean(), 3)
            rows.append((name, str(runs), f"{result.rounds[-1]:,}", *regret, covered, *rest))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
        return Summary("\n".join(lines))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `table()`, whole or not at all. A name that a spreadsheet would run gets an apostrophe in front."""
        with files.output(path) as file:
            for rows in itertools.chain([[_COLUMNS]], *map(_blocks, self.values())):
                csv.writer(text := io.StringIO(newline="")).writerows(rows)
                file.write(text.getvalue().encode())

    def __repr__(self) -> str:
        return self.summary()

    def _settings(self) -> dict[str, Any]:
        return {"results": self._results}

    def _restore(self, contents: Contents) -> None:
        if not all(isinstance(result, Result) for result in self.values()):
            raise ValueError("a comparison holds results alone")


def _blocks(result: Result) -> Iterator[Iterable[tuple[Any, ...]]]:
    """The rows of a result's table, a few at a time."""
    name = "'" * result.name.lstrip().startswith(tuple("=+-@")) + result.name
    for run, curves in enumerate(zip(result.regret, result.radius, strict=True)):
        for start in range(0, len(result.rounds), _BLOCK):
            columns = (column[start : start + _BLOCK].tolist() for column in (result.rounds, *curves))
            yield zip(itertools.repeat(name), itertools.repeat(run), *columns, strict=False)


def _figure(value: float, digits: int) -> str:
    """At least `digits` significant digits, with no exponent for everyday sizes."""
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")
