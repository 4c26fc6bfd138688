"""Grids of settings, the tables of results, paired differences and merging."""

import csv
import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastcs
from fastcs import Comparison, Environment, arms, grid, policies
from tests.plugins import Leader
from tests.test_study import ENV, THETA, assert_same

OPTIONS = dict(horizon=60, runs=5, points=3)


def field():
    tuned = grid(policies.Thompson, dim=2, norm_bound=[None, 5], radius_scale=np.array([0.1, 3]))
    return tuned | {"Uniform": policies.Uniform(dim=2)}


@pytest.fixture(scope="module")
def results():
    return fastcs.compare(field(), ENV, **OPTIONS)


def test_a_grid_plays_every_combination(results):
    assert list(results)[1:3] == [
        "Thompson(norm_bound=None, radius_scale=3)",
        "Thompson(norm_bound=5, radius_scale=0.1)",
    ]
    alone = fastcs.simulate(policies.Thompson(dim=2, norm_bound=5, radius_scale=0.1), ENV, **OPTIONS)
    assert np.array_equal(list(results.values())[2].regret, alone.regret)


def test_what_varies_and_how_it_is_named():
    made = grid(functools.partial(dict, a=1), rewards=[0, 1], text="ab", matrix=np.eye(2), wrapped=[[1, 2]], n=range(2))
    assert list(made) == ["dict(wrapped=[1, 2], n=0)", "dict(wrapped=[1, 2], n=1)"]
    assert made["dict(wrapped=[1, 2], n=1)"]["rewards"] == [0, 1]
    assert len(grid(dict, rewards=[[0, 1], [1, 0]])) == len(grid(dict, x=[1.0, 1 + 1e-12])) == 2
    assert list(grid(dict, "mine", name=1)) == ["mine"]
    for values, message in ([], "at least one"), ([2, 1, 1], "lists 1 twice"), (range(10**5), "limit"):
        with pytest.raises(ValueError, match=message):
            grid(dict, x=values)


@pytest.mark.parametrize("per", ["snapshot", "run", "policy"])
def test_settings_are_columns_of_every_table_and_file(results, per, tmp_path):
    results.save(tmp_path / "saved")
    assert_same(results, loaded := fastcs.load(tmp_path / "saved"))
    loaded.to_csv(tmp_path / "out.csv", per)
    frame = pd.DataFrame(results.table(per))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), frame)
    settings = frame.drop_duplicates("policy")[["norm_bound", "radius_scale"]]
    np.testing.assert_equal(settings.to_numpy().T, [[np.nan, np.nan, 5, 5, np.nan], [0.1, 3, 0.1, 3, np.nan]])


def test_a_row_for_each_run(results):
    frame = pd.DataFrame(results.table("run")).set_index(["policy", "run"])
    row, result = frame.loc["Uniform", 3], results["Uniform"]
    assert len(frame) == 25 and (row["round"], row.regret) == (60, result.regret[3, -1])
    assert (row.seconds, row.covered, row.kappa_X) == (result.seconds[3], result.covered[3], result.kappa_X[3])
    with pytest.raises(ValueError, match="per must be one of"):
        results.table("round")


def test_settings_stay_text_and_displace_no_column(tmp_path):
    made = grid(lambda **_: Leader(2), "p", regret=[-1], **{"@note": ["=1+1", -2, None]})
    fastcs.compare(made, ENV, horizon=1).to_csv(tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["'@note"] for row in rows] == ["'=1+1", "-2", ""]
    assert rows[0]["regret (setting)"] == "-1" and float(rows[0]["regret"]) >= 0


def test_differences_from_the_best_are_paired(results):
    table, finals = results.table("policy"), [result.regret[:, -1] for result in results.values()]
    best = finals[np.argmin(np.mean(finals, axis=1))]
    for i, (final, line) in enumerate(zip(finals, results.summary().splitlines()[1:], strict=True)):
        if final.mean() == best.mean():
            assert line.split()[-6:-4] == ["0", "0"]
            continue
        difference, error = table["difference"][i], table["difference_error"][i]
        assert difference / error == pytest.approx(stats.ttest_rel(final, best).statistic)
        np.testing.assert_allclose(np.array(line.split()[-6:-4], float), [np.mean(final - best), error], rtol=0.05)


def test_a_merged_study_is_the_joint_one(results, tmp_path):
    *tuned, last = field().items()
    fastcs.compare(dict(tuned), ENV, **OPTIONS).save(tmp_path / "tuned")
    again = Environment(fastcs.Logistic(), THETA.tolist(), arms.Fresh(20))
    assert_same(results, fastcs.load(tmp_path / "tuned").merge(fastcs.simulate(last[1], again, **OPTIONS)))
    with pytest.raises(ValueError, match="two results are named 'Uniform'"):
        results.merge(results["Uniform"])
    assert list(results.merge({"again": results["Uniform"]}).table("policy")["policy"][-2:]) == ["Uniform", "again"]


GIVEN = np.random.default_rng(0).uniform(-0.5, 0.5, (60, 3, 2))
NUDGED = GIVEN + 1e-3 * (np.arange(GIVEN.size).reshape(GIVEN.shape) == 201)


def linear(theta=(1, 0), offered=arms.Given(GIVEN), sigma=1):  # noqa: B008
    return Environment(fastcs.Gaussian(sigma), theta, offered)


@pytest.mark.parametrize(
    ("one", "other", "options", "cause"),
    [
        *((linear(), linear(), {name: 7}, name) for name in ("seed", "runs", "horizon", "batch", "delay")),
        (linear(), linear(sigma=2), {}, "family"),
        (linear(), linear([1, 1e-9]), {}, "theta"),
        (linear(lambda rng: rng.random(2)), linear(lambda rng: rng.random(2) ** 2), {}, "theta"),
        (linear(), linear(offered=arms.Given(NUDGED)), {}, "arms"),
        (linear(), linear(offered=arms.Given(GIVEN[::-1])), {}, "arms"),
        (linear(offered=lambda t, rng: GIVEN[t]), linear(offered=lambda t, rng: NUDGED[t]), {}, "arms"),
        (*(Environment.from_table(np.ones(60), np.arange(60) < k) for k in (9, 10)), {}, "arms"),
    ],
)
def test_results_that_are_not_paired_are_not_merged_or_differenced(one, other, options, cause):
    first = fastcs.compare({"a": Leader(2)}, one, **OPTIONS)
    second = fastcs.compare({"b": Leader(2)}, other, **OPTIONS | options)
    with pytest.raises(ValueError, match=f"not paired: they differ in {cause}: 'a' has"):
        first.merge(second)
    listed = Comparison({**first, **second})
    assert "difference" not in listed.summary() and np.isnan(listed.table("policy")["difference"]).all()
    assert len(first.merge(fastcs.compare({"b": Leader(2, 0.5)}, one, **OPTIONS))) == 2


def test_results_of_format_1_have_every_table_and_are_not_taken_for_paired():
    old = fastcs.load(Path(__file__).parent / "saved/format1/Comparison.npz")
    assert [len(old.table(per)["policy"]) for per in ("snapshot", "run", "policy")] == [10, 2, 2]
    assert len(old.summary().splitlines()) == 3
    with pytest.raises(ValueError, match="no record of its seed"):
        old.merge()
