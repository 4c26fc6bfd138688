"""A ranking as a picture of regret against time."""

import itertools
from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

from bench.leaderboard.scores import Ranking
from fastcs.plot import FIGURE
from fastcs.plot._style import COLOURS, MARKERS, add_legend, labelled_axes


def draw(ranking: Ranking, path: Path) -> None:
    figure = Figure(**FIGURE | {"figsize": (10, 4.8), "dpi": 140})
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    styles = dict(zip(ranking.scores["published"], itertools.product(MARKERS, COLOURS), strict=False))
    for ax, title, scores in zip(axes, ("As published", "Tuned"), ranking.scores.values(), strict=True):
        labelled_axes(ax, "CPU seconds a run", "Regret over that of Thompson as published").label_outer()
        ax.set(title=title, xscale="log", yscale="log")
        ax.axhline(1, color="0.6", linewidth=0.8)
        for axis in ax.xaxis, ax.yaxis:
            axis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_formatter=ticker.NullFormatter())
            axis.set_major_formatter("{x:g}")
        handles = {}
        for name, (marker, colour) in styles.items():
            point = scores[name]
            ax.vlines(point.seconds, point.ratio - 2 * point.error, point.ratio + 2 * point.error, colour, linewidth=1)
            (handles[name],) = ax.plot(point.seconds, point.ratio, marker, color=colour, markersize=6)
    add_legend(axes[1], dict(reversed(handles.items())))
    for text in axes[1].get_legend().get_texts():
        text.set_fontsize("small")
    figure.savefig(path)
