"""Pictures of regret, confidence sets and intervals. They need matplotlib, which the extra `plot` installs.

Each function draws on `ax`, or on a new figure, and returns the axes: `ax.figure.savefig(path)` writes the file.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs.simulation.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with any colour vision can tell apart; dashes do the same in grey print.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "-", (0, (5, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.2, 1.2))
_HALVINGS = 7  # an outline has up to 256 points
FIGURE: dict[str, Any] = {"figsize": (5.8, 3.6), "dpi": 200, "layout": "constrained"}


def regret(results: Result | Mapping[str, Result], *, ax: "Axes | None" = None, log: bool = False) -> "Axes":
    """Mean cumulative regret, in a band of two standard errors either side.

    Parameters
    ----------
    results : Result, or a mapping from names to them
        What `simulate` or `compare` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.
    log : bool
        Make both axes logarithmic.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> result = fastcs.simulate(fastcs.policies.Uniform(dim=2), env, horizon=100, runs=3, points=4)
    >>> fastcs.plot.regret(result).figure.savefig("regret.png")
    """
    named = {results.name: results} if isinstance(results, Result) else results
    if not isinstance(named, Mapping) or not all(isinstance(result, Result) for result in named.values()):
        raise TypeError(f"results must be what simulate or compare returned, not {type(results).__name__}")
    ax, handles = _axes(ax, "Round", "Cumulative regret"), {}
    for (name, result), style in zip(named.items(), _styles(), strict=False):
        curves = result.rounds, result.mean, 2 * result.standard_error
        rounds, mean, margin = (curve if log else np.append(0, curve) for curve in curves)
        ax.fill_between(rounds, mean - margin, mean + margin, color=style["color"], alpha=0.18, linewidth=0)
        (handles[name],) = ax.plot(rounds, mean, **style)
    ax.margins(x=0)
    if log:
        ax.set(xscale="log", yscale="log")
    else:
        ax.set_ylim(bottom=0, auto=None)
        ax.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    _legend(ax, dict(sorted(handles.items(), key=lambda item: -named[item[0]].mean[-1])))  # in the curves' order
    return ax


def confidence_set(
    sets: Any, *, coordinates: tuple[int, int] = (0, 1), truth: ArrayLike | None = None, ax: "Axes | None" = None
) -> "Axes":
    """A confidence sequence's set and estimate, projected on two coordinates.

    Parameters
    ----------
    sets : ConfidenceSequence, or a dict from names to them
        Each must be bounded in these coordinates.
    coordinates : (int, int)
        Counted from 0; those of a multinomial parameter, along its rows.
    truth : array, optional
        A whole parameter, to mark with a star.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
    >>> cs.update([[1, 0], [0, 1]] * 100, [1, 2] * 100)
    >>> ax = fastcs.plot.confidence_set(cs, truth=[1.1, 1.9])
    """
    named = sets if isinstance(sets, Mapping) else {"": sets}
    if not named or not all(hasattr(cs, "maximize") for cs in named.values()):
        raise TypeError(f"sets must be a ConfidenceSequence or a dict of them, not {sets!r}")
    size = min(cs.estimate.size for cs in named.values())
    pair = [_checks.count("coordinates", index, 0, size - 1) for index in coordinates]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"coordinates must be two different indices, not {coordinates!r}")
    lead = next(iter(named.values()))
    if truth is not None and (point := _checks.finite("truth", truth, lead.columns or ()).ravel()).size != size:
        raise ValueError(f"truth must be a whole parameter of {size} numbers, not {point.size}")
    outlines = {name: _outline(cs, pair) for name, cs in named.items()}
    columns = lead.columns if lead.estimate.ndim == 1 else None
    ax, handles = _axes(ax, *(_plain(columns[i]) if columns else rf"$\theta_{{{i + 1}}}$" for i in pair)), {}
    for (name, cs), style in zip(named.items(), _styles(), strict=False):
        ax.fill(*outlines[name].T, color=style["color"], alpha=0.12, linewidth=0)
        (handles[name],) = ax.plot(*outlines[name].T, **style)
        ax.plot(*cs.estimate.ravel()[pair], "o", color=style["color"], markersize=3.5)
    if truth is not None:
        (handles["True parameter"],) = ax.plot(*point[pair], "*", color="black", markersize=9)
    if 1 / 3 < np.divide(*np.ptp(np.vstack(list(outlines.values())), axis=0)) < 3:
        ax.set_aspect("equal", adjustable="datalim")
    _legend(ax, handles)
    return ax


def _outline(cs: Any, pair: list[int]) -> np.ndarray:
    """A closed path of points on the boundary of the set's projection."""

    def extremes(directions: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(directions), cs.estimate.size))
        whole[:, pair] = directions
        answers = [cs.maximize(x) for x in whole.reshape(-1, *cs.estimate.shape)]
        if not all(np.isfinite(value) for value, _ in answers):
            raise ValueError("the set is unbounded in these coordinates: give it more rows, or a norm_bound")
        return np.array([theta.ravel()[pair] for _, theta in answers]).reshape(-1, 2)

    # Evenly spaced directions would crowd at the tips of a thin set. The normals of its chords are even in any units.
    directions = np.array([[1.0, 0.0], [-1.0, 0.0]])
    points = extremes(directions)
    for _ in range(_HALVINGS):
        normals = (np.roll(points, -1, axis=0) - points) @ [[0, -1], [1, 0]]
        normals = normals[normals.any(axis=1)]  # a corner is extreme in many directions
        normals /= np.hypot(*normals.T)[:, None]
        directions, points = np.vstack([directions, normals]), np.vstack([points, extremes(normals)])
        order = np.argsort(np.arctan2(directions[:, 1], directions[:, 0]))
        directions, points = directions[order], points[order]
    return np.vstack([points, points[:1]])


def intervals(
    lo: ArrayLike,
    hi: ArrayLike,
    *,
    rows: ArrayLike | None = None,
    names: Iterable[str] | None = None,
    truth: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The paths of bounds that the `track` of a `ConfidenceSequence` or an `EffectSequence` returns.

    Early bounds may be huge or infinite, so the view is set by the later ones and the rest run off its edge.

    Parameters
    ----------
    lo, hi : (looks, directions) or (looks,) arrays
        The lower and upper bounds.
    rows : (looks,) array, optional
        The number of rows seen at each look; by default 1, 2, and so on.
    names : list of str, optional
        The legend's entry for each direction.
    truth : (directions,) array, optional
        The true values, to mark with dashed lines.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastcs
    >>> cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
    >>> lo, hi = cs.track([[1, 0], [0, 1]] * 100, [1, 2] * 100, [[1, 0], [0, 1]], every=10)
    >>> ax = fastcs.plot.intervals(lo, hi, rows=range(10, 201, 10), names=["dose", "age"])
    """
    low, high = _checks.array("lo", lo), _checks.array("hi", hi)
    if low.shape != high.shape or low.ndim not in (1, 2) or not low.size:
        raise ValueError(f"lo and hi must have one shape (looks, directions), not {low.shape} and {high.shape}")
    bounds = np.stack([low, high]).reshape(2, len(low), -1)
    _, looks, directions = bounds.shape
    seen = np.arange(1, looks + 1) if rows is None else _checks.finite("rows", rows).ravel()
    values = np.empty(0) if truth is None else _checks.finite("truth", truth).ravel()
    labels = [""] * directions if names is None else [str(name) for name in names]
    if len(seen) != looks:
        raise ValueError(f"rows must have an entry for each of the {looks} looks, not {len(seen)}")
    if len(labels) != directions or (truth is not None and len(values) != directions):
        raise ValueError(f"names and truth must have an entry for each of the {directions} directions")
    later = bounds[:, looks // 30 :]
    shown = np.append(later[np.isfinite(later)], values)
    bottom, top = np.quantile(shown, [0.002, 0.998]) if shown.size else (-1.0, 1.0)
    bottom, top = values.min(initial=bottom), values.max(initial=top)
    span = top - bottom or 1.0
    ax, handles = _axes(ax, "Rows seen", "Bounds"), {}
    for j, style in zip(range(directions), _styles(), strict=False):
        band = np.clip(bounds[:, :, j], bottom - 10 * span, top + 10 * span)
        ax.fill_between(seen, *band, color=style["color"], alpha=0.15, linewidth=0, rasterized=looks > 5000)
        handles[labels[j]] = ax.plot(seen, band.T, color=style["color"], linewidth=1.1)[0]
        if truth is not None:
            ax.axhline(values[j], color=style["color"], linewidth=0.8, linestyle=_DASHES[1])
    ax.set_ylim(bottom - 0.1 * span, top + 0.1 * span)
    ax.margins(x=0)
    _legend(ax, handles, "upper right")
    return ax


def _axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(**FIGURE)[1]
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    return ax


def _styles() -> Iterator[dict[str, Any]]:
    for colour, dash in zip(itertools.cycle(_COLOURS), itertools.cycle(_DASHES)):
        yield {"color": colour, "linestyle": dash, "linewidth": 1.5}


def _plain(text: Any) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def _legend(ax: "Axes", handles: Mapping[Any, Any], place: Any = "best") -> None:
    if named := {_plain(name): handle for name, handle in handles.items() if name != ""}:
        style = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.85, "handlelength": 2.6}
        if len(named) > 4 and cast(Any, ax.figure).get_constrained_layout():  # inside, so many would hide a curve
            place, style["bbox_to_anchor"] = "upper left", (1, 1)
        legend = ax.legend(named.values(), ["label"] * len(named), loc=place, **style)
        for text, name in zip(legend.get_texts(), named, strict=True):
            text.set_text(name)  # passed as a label, a name that starts with an underscore would be dropped
