"""What the pictures show."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastcs
from fastcs import plot
from tests.plugins import Leader
from tests.test_study import ENV

NAMES = ["_hidden", r"$\bad{$ 5%"]


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn_text(ax):
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("runs", [1, 3])
def test_regret_curves_and_bands(ax, log, runs):
    results = fastcs.compare(dict(zip(NAMES, [Leader(2, 0.5), Leader(2)], strict=True)), ENV, horizon=50, runs=runs)
    plot.regret(results, ax=ax, log=log)
    for line, band, result in zip(ax.lines, ax.collections, results.values(), strict=True):
        assert np.array_equal(line.get_xydata()[-50:].T, [result.rounds, result.mean])
        if runs > 1:
            assert band.get_paths()[0].vertices[:, 1].max() == (result.mean + 2 * result.standard_error).max()
    assert all(f">{name}<" in drawn_text(ax) for name in NAMES)


@pytest.mark.parametrize("runs", [1, 3])
def test_regret_against_time_has_a_point_for_each_policy(ax, runs):
    results = fastcs.compare(dict(zip(NAMES, [Leader(2, 0.5), Leader(2)], strict=True)), ENV, horizon=50, runs=runs)
    plot.regret_against_time(results, ax=ax)
    for point, bar, result in zip(ax.lines, ax.collections, results.values(), strict=True):
        np.testing.assert_allclose(point.get_xydata(), [[result.seconds.mean(), result.mean[-1]]])
        if runs > 1:
            assert np.ptp(bar.get_segments()[0][:, 1]) == pytest.approx(4 * result.standard_error[-1])
    assert all(f">{name}<" in drawn_text(ax) for name in NAMES)


def test_the_outline_is_the_projected_ellipse(ax):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3)) @ [[1, 0, 1e3], [0, 1, 0], [0, 0, 30]]
    cs = fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=3)
    cs.update(pd.DataFrame(X, columns=["a", "b", NAMES[1]]), rng.standard_normal(200))
    plot.confidence_set(cs, coordinates=(0, 2), truth=np.zeros(3), ax=ax)
    shape = 2 * (cs.level - cs.loss(cs.estimate)) * np.linalg.inv(X.T @ X)[::2, ::2]
    unit = np.linalg.solve(np.linalg.cholesky(shape), (ax.lines[0].get_xydata() - cs.estimate[::2]).T)
    np.testing.assert_allclose(np.linalg.norm(unit, axis=0), 1, rtol=1e-5)
    assert np.linalg.norm(np.diff(unit), axis=0).max() < 0.1  # no long chord cuts the set, thin as it is
    assert f">{NAMES[1]}<" in drawn_text(ax)


def test_a_named_truth_is_matched_to_the_columns(ax):
    rng, cs = np.random.default_rng(0), fastcs.ConfidenceSequence(fastcs.Gaussian(1.0), dim=2)
    cs.update(pd.DataFrame(rng.standard_normal((50, 2)), columns=["a", "b"]), rng.standard_normal(50))
    plot.confidence_set(cs, truth=pd.Series({"b": 2.0, "a": 1.0}), ax=ax)
    assert ax.lines[-1].get_xydata().tolist() == [[1, 2]]


@pytest.mark.parametrize("names", [NAMES, pd.Series(NAMES, index=[1, 7]), pd.Index(NAMES)])
def test_interval_paths_survive_infinite_bounds(ax, names):
    truth, width = np.array([0, 2]), np.append(np.inf, 1 / np.sqrt(np.arange(1, 300)))[:, None]
    plot.intervals(truth - width, truth + width, names=names, truth=truth, ax=ax)
    assert np.array_equal(ax.lines[1].get_ydata()[1:], width[1:, 0])
    assert -1 < ax.get_ylim()[0] < 0 and 2 < ax.get_ylim()[1] < 3 and ax.lines[1].get_ydata()[0] > 3
    assert all(f">{name}<" in drawn_text(ax) for name in NAMES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cs: plot.regret(cs), "results"),
        (lambda cs: plot.confidence_set([cs]), "sets"),
        (lambda cs: plot.confidence_set(cs), "unbounded"),
        (lambda cs: plot.confidence_set(cs, coordinates=(0, 2)), "coordinates"),
        (lambda cs: plot.confidence_set(cs, coordinates=(1, 1)), "coordinates"),
        (lambda cs: plot.confidence_set(cs, truth=[1]), "truth"),
        (lambda cs: plot.intervals([1, 2], [3]), "shape"),
        (lambda cs: plot.intervals([1, 2], [3, 4], rows=[1]), "rows"),
        (lambda cs: plot.intervals([1, 2], [3, 4], names=NAMES), "names"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2))
