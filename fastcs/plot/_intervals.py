"""The paths of confidence bounds."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs.plot._style import DASHES, add_legend, labelled_axes, styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    ax, handles = labelled_axes(ax, "Rows seen", "Bounds"), {}
    for j, style in zip(range(directions), styles(), strict=False):
        band = np.clip(bounds[:, :, j], bottom - 10 * span, top + 10 * span)
        ax.fill_between(seen, *band, color=style["color"], alpha=0.15, linewidth=0, rasterized=looks > 5000)
        handles[labels[j]] = ax.plot(seen, band.T, color=style["color"], linewidth=1.1)[0]
        if truth is not None:
            ax.axhline(values[j], color=style["color"], linewidth=0.8, linestyle=DASHES[1])
    ax.set_ylim(bottom - 0.1 * span, top + 0.1 * span)
    ax.margins(x=0)
    add_legend(ax, handles, "upper right")
    return ax
