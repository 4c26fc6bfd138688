"""The outline of a confidence set."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs.plot._style import add_legend, labelled_axes, plain, styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HALVINGS = 7  # an outline has up to 256 points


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
    ax, handles = labelled_axes(ax, *(plain(columns[i]) if columns else rf"$\theta_{{{i + 1}}}$" for i in pair)), {}
    for (name, cs), style in zip(named.items(), styles(), strict=False):
        ax.fill(*outlines[name].T, color=style["color"], alpha=0.12, linewidth=0)
        (handles[name],) = ax.plot(*outlines[name].T, **style)
        ax.plot(*cs.estimate.ravel()[pair], "o", color=style["color"], markersize=3.5)
    if truth is not None:
        (handles["True parameter"],) = ax.plot(*point[pair], "*", color="black", markersize=9)
    if 1 / 3 < np.divide(*np.ptp(np.vstack(list(outlines.values())), axis=0)) < 3:
        ax.set_aspect("equal", adjustable="datalim")
    add_legend(ax, handles)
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
