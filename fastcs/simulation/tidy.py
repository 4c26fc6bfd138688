"""Named results as columns, with a row for each snapshot, each run or each policy."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fastcs.simulation.pairing import why_unpaired

Table = dict[str, np.ndarray]
Results = Mapping[str, Any]  # each a `Result`
_BLOCK = 10_000  # snapshots in one piece
_OF_A_RUN = "covered", "seconds", "kappa_star", "kappa_X", "kappa", "unsettled"


def table(results: Results, per: str) -> Table:
    parts = list(pieces(results, per))
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def pieces(results: Results, per: str) -> Iterator[Table]:
    """The table, some rows at a time. The settings come last, so that no other column moves."""
    if per not in _FIGURES:
        raise ValueError(f"per must be one of {', '.join(map(repr, _FIGURES))}, not {per!r}")
    if not results:
        raise ValueError("there are no results to show")
    keys = dict.fromkeys(key for result in results.values() for key in result.settings)
    settings = {key: _column([result.settings.get(key) for result in results.values()]) for key in keys}
    best = _best(results)

    def labelled(i: int, name: str, figures: Table) -> Table:
        size = len(figures["regret"])
        piece = {"policy": np.full(size, name)} | figures
        for key, column in settings.items():
            piece[f"{key} (setting)" if key in piece else key] = column[i : i + 1].repeat(size)
        return piece

    return (
        labelled(i, name, figures)
        for i, (name, result) in enumerate(results.items())
        for figures in _FIGURES[per](result, best)
    )


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis; NaN for a single entry."""
    return values.std(axis=0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.full(values.shape[1:], np.nan)


def _best(results: Results) -> np.ndarray | None:
    """The final regrets of the policy whose mean is least, if the results are paired."""
    if why_unpaired({name: result.study for name, result in results.items()}):
        return None
    return min((result.regret[:, -1] for result in results.values()), key=np.mean)


def _column(cells: list[Any]) -> np.ndarray:
    """Numbers, with NaN for None; or else the cells as they are."""
    kinds = set(map(type, cells))
    if kinds <= {int, float, type(None)} and kinds != {int}:
        return np.array(cells, float)
    return np.array(cells, None if len(kinds) == 1 else object)


def _snapshots(result: Any, best: np.ndarray | None) -> Iterator[Table]:
    for start in range(0, result.regret.size, _BLOCK):
        run, point = np.divmod(np.arange(start, min(start + _BLOCK, result.regret.size)), len(result.rounds))
        curves = {"regret": result.regret[run, point], "radius": result.radius[run, point]}
        yield {"run": run, "round": result.rounds[point]} | curves


def _runs(result: Any, best: np.ndarray | None) -> Iterator[Table]:
    runs = len(result.regret)
    final = {"round": result.rounds[-1:].repeat(runs), "regret": result.regret[:, -1], "radius": result.radius[:, -1]}
    yield {"run": np.arange(runs)} | final | {name: getattr(result, name) for name in _OF_A_RUN}


def _policy(result: Any, best: np.ndarray | None) -> Iterator[Table]:
    regret, radius, kappa_star = result.regret[:, -1], result.radius[:, -1].mean(), result.kappa_star.mean()
    behind = regret - (np.nan if best is None else best)
    untested = np.isnan(radius + kappa_star) and result.covered.all()  # there is no set, or no theta
    row = dict(runs=len(regret), round=result.rounds[-1], regret=regret.mean(), standard_error=standard_error(regret))
    row |= dict(difference=behind.mean(), difference_error=standard_error(behind), radius=radius)
    row |= dict(coverage=np.nan if untested else result.covered.mean(), seconds=result.seconds.mean())
    yield {name: np.array([value]) for name, value in (row | dict(kappa_star=kappa_star)).items()}


_FIGURES: dict[str, Callable[..., Iterator[Table]]] = {"snapshot": _snapshots, "run": _runs, "policy": _policy}
