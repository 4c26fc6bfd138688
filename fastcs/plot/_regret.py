"""Pictures of a study: regret against rounds, and against computing time."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastcs.plot._style import COLOURS, MARKERS, add_legend, labelled_axes, styles
from fastcs.simulation import tidy
from fastcs.simulation.results import Result, named

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    results = named("results", results)
    ax, handles = labelled_axes(ax, "Round", "Cumulative regret"), {}
    for (name, result), style in zip(results.items(), styles(), strict=False):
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
    add_legend(ax, dict(sorted(handles.items(), key=lambda item: -results[item[0]].mean[-1])))  # in the curves' order
    return ax


def regret_against_time(
    results: Result | Mapping[str, Result], *, ax: "Axes | None" = None, log: bool = False
) -> "Axes":
    """A point for each policy: its mean final regret, with two standard errors either side, against its time a run.

    Parameters
    ----------
    results : Result, or a mapping from names to them
        What `simulate` or `compare` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.
    log : bool
        Make the axis of regret logarithmic. That of time always is.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastcs
    >>> env = fastcs.Environment(fastcs.Logistic(), [2.0, -1.0], fastcs.arms.Fresh(20))
    >>> field = fastcs.grid(fastcs.policies.Thompson, dim=2, radius_scale=[0.3, 1])
    >>> ax = fastcs.plot.regret_against_time(fastcs.compare(field, env, horizon=100, runs=3))
    """
    table = tidy.table(results := named("results", results), "policy")
    ax, handles = labelled_axes(ax, "Seconds a run", "Final regret"), {}
    for i, (name, colour, marker) in enumerate(zip(results, itertools.cycle(COLOURS), itertools.cycle(MARKERS))):
        seconds, mean, margin = table["seconds"][i], table["regret"][i], 2 * table["standard_error"][i]
        ax.vlines(seconds, mean - margin, mean + margin, color=colour, linewidth=1)
        (handles[name],) = ax.plot(seconds, mean, marker, color=colour, markersize=5)
    ax.set(xscale="log", yscale="log" if log else "linear")
    if not log:
        ax.set_ylim(bottom=0, auto=None)
    add_legend(ax, dict(sorted(handles.items(), key=lambda item: -results[item[0]].mean[-1])))
    return ax
