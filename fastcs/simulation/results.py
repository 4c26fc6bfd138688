"""What simulations return."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from fastcs._saving.objects import Contents
from fastcs.simulation import text, tidy
from fastcs.simulation.pairing import why_unpaired
from fastcs.storage import Savable


@dataclass(eq=False, repr=False)
class Result(Savable):
    """The runs of one policy, as `simulate` returns them.

    Attributes
    ----------
    name : str
        The policy's.
    rounds : (points,) array
        The rounds played at each snapshot of regret and radius, ending at the horizon.
    regret : (runs, points) array
        Cumulative pseudo-regret: the best arm's mean reward less the played arm's.
    radius : (runs, points) array
        That of the policy's set, in its own units; NaN if it has none.
    covered : (runs,) array
        Whether theta stayed in the policy's set at every round; True if it has none, or there is no theta.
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
    settings : dict
        Those that `grid` varied, by name.
    study : dict, or None
        The seed, the options and the environment, which show whether two results are paired. None if release 0.1.0
        saved the result.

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
    settings: dict[str, Any] = field(default_factory=dict)
    study: dict[str, Any] | None = None

    @property
    def mean(self) -> np.ndarray:
        """The mean regret over the runs, of shape (points,)."""
        return self.regret.mean(axis=0)

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of `mean`; NaN for a single run."""
        return tidy.standard_error(self.regret)

    def table(self, per: str = "snapshot") -> tidy.Table:
        """Tidy columns: a row for each snapshot of each run, for each run, or for the policy.

        Parameters
        ----------
        per : "snapshot", "run" or "policy"
            What a row stands for. docs/studies.md lists the columns of each.

        Returns
        -------
        dict of arrays
            `pandas.DataFrame` takes it as it is. By default the columns are "policy", "run", "round", "regret" and
            "radius", and then any settings from `grid`.

        Examples
        --------
        >>> result.table()["regret"].shape
        (12,)
        """
        return tidy.table({self.name: self}, per)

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
        return text.summary({self.name: self})

    def to_csv(self, path: str | os.PathLike[str], per: str = "snapshot") -> None:
        """Write `table()`, whole or not at all. Text that a spreadsheet would run gets an apostrophe in front.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced.
        per : str
            As for `table`.

        Examples
        --------
        >>> result.to_csv("regret.csv")
        """
        Comparison({self.name: self}).to_csv(path, per)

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
        They may come from separate studies. `merge` also checks that those are paired.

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

    def table(self, per: str = "snapshot") -> tidy.Table:
        """The results' tidy tables, one after another.

        Parameters
        ----------
        per : "snapshot", "run" or "policy"
            What a row stands for. docs/studies.md lists the columns of each.

        Returns
        -------
        dict of arrays
            `pandas.DataFrame` takes it as it is. By default the columns are "policy", "run", "round", "regret" and
            "radius", and then any settings from `grid`.

        Examples
        --------
        >>> results.table()["regret"].shape
        (24,)
        >>> results.table("run")["seconds"].shape
        (6,)
        """
        return tidy.table(self, per)

    def summary(self) -> str:
        """A readable table of the final figures: means over the runs, and how many runs kept theta in their set.

        Returns
        -------
        str
            A heading, and a line for each policy. If the results are paired, "difference" is each policy's mean excess
            of regret over the best one's, and "s.e." is the standard error of that paired difference.

        Examples
        --------
        >>> results.summary().split()[:4]
        ['policy', 'runs', 'rounds', 'regret']
        """
        return text.summary(self)

    def to_csv(self, path: str | os.PathLike[str], per: str = "snapshot") -> None:
        """Write `table()`, whole or not at all. Text that a spreadsheet would run gets an apostrophe in front.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced.
        per : str
            As for `table`.

        Examples
        --------
        >>> results.to_csv("regret.csv")
        """
        text.write_csv(tidy.pieces(self, per), path)

    def merge(self, *others: "Mapping[str, Result] | Result") -> "Comparison":
        """One comparison of these policies and those of other studies, as if all had been played together.

        Parameters
        ----------
        *others : Comparison or Result
            Their policies must have other names, and the same environment, seed, runs, horizon, batch and delay.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> more = fastcs.simulate(fastcs.policies.Greedy(dim=2), env, horizon=1000, runs=3)
        >>> list(results.merge(more))
        ['OFULog+', 'Uniform', 'Greedy']
        """
        merged = dict(self)
        for other in others:
            if clashes := merged.keys() & (results := named("what is merged", other)).keys():
                raise ValueError(f"cannot merge: two results are named {min(clashes)!r}. Rename or drop one of them")
            merged |= results
        if fault := why_unpaired({name: result.study for name, result in merged.items()}):
            remedy = "Comparison({**one, **other}) lists results side by side without pairing them"
            raise ValueError(f"cannot merge results that are not paired: {fault}. {remedy}")
        return Comparison(merged)

    def __repr__(self) -> str:
        return self.summary()

    def _settings(self) -> dict[str, Any]:
        return {"results": self._results}

    def _restore(self, contents: Contents) -> None:
        if not all(isinstance(result, Result) for result in self.values()):
            raise ValueError("a comparison holds results alone")


def named(what: str, results: Any) -> Mapping[str, Result]:
    """A result, or a mapping from names to results, as such a mapping."""
    found = {results.name: results} if isinstance(results, Result) else results
    if not isinstance(found, Mapping) or not all(isinstance(result, Result) for result in found.values()):
        raise TypeError(f"{what} must be what simulate or compare returned, not {type(results).__name__}")
    return found
