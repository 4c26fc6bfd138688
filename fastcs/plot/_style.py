"""What all the pictures share: axes, colours and legends."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with any colour vision can tell apart; dashes do the same in grey print.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", (0, (5, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.2, 1.2))
MARKERS = "osD^vP"
FIGURE: dict[str, Any] = {"figsize": (5.8, 3.6), "dpi": 200, "layout": "constrained"}


def labelled_axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(**FIGURE)[1]
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    return ax


def styles() -> Iterator[dict[str, Any]]:
    for colour, dash in zip(itertools.cycle(COLOURS), itertools.cycle(DASHES)):
        yield {"color": colour, "linestyle": dash, "linewidth": 1.5}


def plain(text: Any) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def add_legend(ax: "Axes", handles: Mapping[Any, Any], place: Any = "best") -> None:
    if named := {plain(name): handle for name, handle in handles.items() if name != ""}:
        style: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.85, "handlelength": 2.6}
        if len(named) > 4 and cast(Any, ax.figure).get_constrained_layout():  # inside, so many would hide a curve
            place, style["bbox_to_anchor"] = "upper left", (1, 1)
            style |= {"fontsize": "xx-small", "ncols": 1 + (len(named) > 26)} if len(named) > 16 else {}
        legend = ax.legend(named.values(), ["label"] * len(named), loc=place, **style)
        for text, name in zip(legend.get_texts(), named, strict=True):
            text.set_text(name)  # passed as a label, a name that starts with an underscore would be dropped
