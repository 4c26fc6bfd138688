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
from fastcs._queries.summary import Summary
from fastcs._saving.objects import Contents
from fastcs.storage import Savable

Table = dict[str, np.ndarray]
_COLUMNS = "policy", "run", "round", "regret", "radius"
_BLOCK = 10_000  # rows of a CSV file that are text at once


@dataclass(eq=False, repr=False)
class Result(Savable):
    """The runs of one policy, as `simulate` returns them.

    Attributes
    ----------
    name : str
        The policy's.
    rounds : (points,) array
        The numbers of rounds after which regret and radius were noted, ending at the horizon.
    regret : (runs, points) array
        Cumulative pseudo-regret: the best arm's mean reward less the played arm's.
    radius : (runs, points) array
        That of the policy's set, in its own units; NaN if it has none.
    covered : (runs,) array
        Whether theta stayed in the policy's set at every round; True if it has none.
    kappa_star : (runs,) array
        1 / the mean over the rounds of the slope mu'(x.theta) at the best arm.
    kappa_X : (runs,) array
        1 / the least slope of any arm offered.
    kappa : (runs,) array
        The same, over all parameters within the policy's norm bound, or else within |theta|.
    seconds : (runs,) array
        The time spent playing.
    unsettled : (runs,) array
        How many decisions rest on a solve that did not converge.
    choices : (runs, horizon) array, or None
        With `record=True`, the indices played. For the ball or the sphere, the arms, of shape (runs, horizon, dim).
    outcomes : (runs, horizon) array, or None
        With `record=True`, the outcomes.

    Examples
    --------
    The methods' examples start from this `result`.

    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> result = fastcs.simulate(fastcs.policies.Uniform(dim=2), env, horizon=100, runs=3, points=4)
    >>> result.rounds.tolist(), result.regret.shape
    ([25, 50, 75, 100], (3, 4))
    """

    name: str
    rounds: np.ndarray
    regret: np.ndarray
    radius: np.ndarray
    covered: np.ndarray
    kappa_star: np.ndarray
    kappa_X: np.ndarray
    kappa: np.ndarray
    seconds: np.ndarray
    unsettled: np.ndarray
    choices: np.ndarray | None = None
    outcomes: np.ndarray | None = None

    @property
    def mean(self) -> np.ndarray:
        """The mean regret over the runs, of shape (points,)."""
        return self.regret.mean(axis=0)

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of `mean`; NaN for a single run."""
        runs = len(self.regret)
        return self.regret.std(axis=0, ddof=1) / runs**0.5 if runs > 1 else np.full(len(self.rounds), np.nan)

    def table(self) -> Table:
        """Tidy columns, with a row for each run and each of `rounds`.

        Returns
        -------
        dict of arrays
            The columns "policy", "run", "round", "regret" and "radius". `pandas.DataFrame` takes them as they are.

        Examples
        --------
        >>> result.table()["regret"].shape
        (12,)
        """
        runs, points = self.regret.shape
        labels = np.full(runs * points, self.name), np.repeat(np.arange(runs), points), np.tile(self.rounds, runs)
        return dict(zip(_COLUMNS, (*labels, self.regret.flatten(), self.radius.flatten()), strict=True))

    def summary(self) -> str:
        """A readable table of the final figures: means over the runs, and how many runs kept theta in their set.

        Returns
        -------
        str
            A heading, and a line for the policy.

        Examples
        --------
        >>> result.summary().split()[:4]
        ['policy', 'runs', 'rounds', 'regret']
        """
        return Comparison({self.name: self}).summary()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `table()`, whole or not at all. A name that a spreadsheet would run gets an apostrophe in front.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced.

        Examples
        --------
        >>> result.to_csv("regret.csv")
        """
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
    """A read-only mapping from each policy's name to its `Result`, as `compare` returns it.

    Parameters
    ----------
    results : dict from str to Result
        They may come from separate studies.

    Examples
    --------
    The methods' examples start from these `results`.

    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> field = {"OFULog+": fastcs.policies.OFULogPlus(dim=2, norm_bound=3), "Uniform": fastcs.policies.Uniform(dim=2)}
    >>> results = fastcs.compare(field, env, horizon=1000, runs=3, points=4)
    >>> list(results), results["Uniform"].regret.shape
    (['OFULog+', 'Uniform'], (3, 4))
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def table(self) -> Table:
        """The results' tidy tables, one after another.

        Returns
        -------
        dict of arrays
            The columns "policy", "run", "round", "regret" and "radius". `pandas.DataFrame` takes them as they are.

        Examples
        --------
        >>> results.table()["regret"].shape
        (24,)
        """
        tables = [result.table() for result in self.values()]
        return {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}

    def summary(self) -> str:
        """A readable table of the final figures: means over the runs, and how many runs kept theta in their set.

        Returns
        -------
        str
            A heading, and a line for each policy.

        Examples
        --------
        >>> results.summary().split()[:4]
        ['policy', 'runs', 'rounds', 'regret']
        """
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
        """Write `table()`, whole or not at all. A name that a spreadsheet would run gets an apostrophe in front.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced.

        Examples
        --------
        >>> results.to_csv("regret.csv")
        """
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
