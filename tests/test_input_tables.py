"""Tables, sparse matrices, dicts and labels give the result of the plain array that they stand for, or are refused."""

import copy
import datetime
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastcs
from fastcs import ConfidenceSequence, Gaussian, Multinomial, _checks, arms, policies
from fastcs._numba.handle import dense
from fastcs._queries import batch

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) * (RNG.random((60, 3)) < 0.7)
Y = X @ [1, -2, 0.5] + RNG.normal(size=60)
CODES = RNG.integers(3, size=60)
PLANS = ["pro", "free", "team"]


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def series_rows(columns):
    return [row for _, row in pd.DataFrame(columns).iterrows()]


FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
each_frame = pytest.mark.parametrize("form", FRAMES, ids=["pandas", "polars", "arrow", "arrow-batch"])
each_form = pytest.mark.parametrize(
    "form",
    [*FRAMES, dict, records, series_rows],
    ids=["pandas", "polars", "arrow", "arrow-batch", "dict", "dicts", "series"],
)


def named(rows, order="abc"):
    return {name: rows[:, "abc".index(name)] for name in order}


def new(dim=3):
    return ConfidenceSequence(Gaussian(3.0), dim=dim)


def fed(rows, outcomes, family=None):
    cs = ConfidenceSequence(family or Gaussian(3.0), dim=np.shape(rows)[1])
    cs.update(rows, outcomes)
    return cs


def assert_same(cs, other):
    assert cs.n == other.n and np.isfinite(cs.interval()).all()
    np.testing.assert_array_equal(cs.interval(), other.interval())


@each_form
def test_rows_directions_and_arms_are_matched_by_name(form):
    cs, plain = new(), fed(X[:30], Y[:30])
    cs.update(form(named(X[:20])), Y[:20])
    cs.update(form(named(X[20:30], "cab")), Y[20:30])
    found = cs.track(form(named(X[30:], "bca")), Y[30:], form(named(X[:4], "cba")), every=7)
    np.testing.assert_array_equal(found, plain.track(X[30:], Y[30:], X[:4], every=7))
    np.testing.assert_array_equal(cs.interval(form(named(X[:3], "bac"))), plain.interval(X[:3]))
    assert cs.columns == ["a", "b", "c"]
    assert policies.Optimistic(cs).select(form(named(np.eye(3), "cab"))) == policies.Optimistic(plain).select(np.eye(3))
    with pytest.raises(ValueError, match=r"columns \['a', 'b', 'z'\]"):
        cs.update(form(named(X, "ab") | {"z": Y}), Y)
    assert_same(cs, plain)


@each_form
def test_one_hot_rows_one_a_call(form):
    cs, rows = new(2), np.eye(2)[np.arange(20) % 2]
    for row, y in zip(rows, Y, strict=False):
        cs.update(form(named(row[None], "ab")), [y])
    assert cs.columns == ["a", "b"]
    assert_same(cs, fed(rows, Y[:20]))


@each_form
def test_listed_arms_are_matched_by_name(form):
    np.testing.assert_array_equal(arms.Fixed(form(named(X))).rows, X)
    given = arms.Given([X[:2], form(named(X[2:5])), form(named(X[5:9], "cab")), sparse.csr_array(X[9:])])
    np.testing.assert_array_equal(given.rows, X)
    with pytest.raises(ValueError, match=r"arms\[1\] has the columns"):
        arms.Given([form(named(X)), form(named(X, "ab") | {"z": Y})])


def test_dicts_as_rows_and_parameters():
    cs, plain = new(), fed(X, Y)
    cs.update(records(named(X))[0], Y[0])
    cs.update(records(named(X[1:30], "cba")) + records(named(X[30:], "bac")), Y[1:])
    assert_same(cs, plain)
    assert cs.loss({"c": 3, "a": 1, "b": 2}) == plain.loss([1, 2, 3])
    with pytest.raises(ValueError, match=r"X \(row 1\) has the columns"):
        cs.update([dict(a=1, b=2, c=3), dict(a=1, b=2)], [0, 0])
    with pytest.raises(ValueError, match="no names to match"):
        plain.interval({"c": 1, "a": 0, "b": 0})


@pytest.mark.parametrize(
    "form", [pd.Series, pl.Series, pa.array, pd.array, pd.Index, lambda y: pl.DataFrame({"y": y}), pd.Categorical]
)
def test_forms_of_outcomes(form):
    assert_same(fed(pd.DataFrame(X, index=range(100, 160)), form(Y)), fed(X, Y))


def test_indexes_in_another_order_are_refused():
    table, y, cs = pd.DataFrame(named(X)), pd.Series(Y), new()
    shuffled = y.sample(frac=1, random_state=0)
    for take in cs.update, cs.track:
        for outcomes in shuffled, shuffled.to_frame():
            with pytest.raises(ValueError, match="X and y have the same index labels in different orders"):
                take(table, outcomes)
    with pytest.raises(ValueError, match="different orders"):
        new(1).update(table["a"], shuffled)
    with pytest.raises(ValueError, match="different orders"):
        cs.update({"a": table["a"], "b": table["b"], "c": shuffled}, Y)
    assert cs.n == 0 and cs.columns is None
    assert_same(fed(table, shuffled.loc[table.index]), fed(X, Y))
    assert_same(fed(table[1:], y[:-1]), fed(X[1:], Y[:-1]))  # other labels, as with a lag, go by position


@pytest.mark.parametrize(
    ("labels", "columns"), [([2019, 2020, 7], "2019 2020 7"), ([2, 0, 1], "2 0 1"), ([0, 1, 2], "")]
)
def test_numbers_as_column_labels(labels, columns, tmp_path):
    table = pd.DataFrame(X, columns=labels)
    fed(table[:20], Y[:20]).save(tmp_path / "cs")
    cs = fastcs.load(tmp_path / "cs")
    cs.update(table[labels[::-1]][20:40], Y[20:40])
    cs.update(table[sorted(labels)][40:59], Y[40:59])
    cs.update(table[labels[::-1]].iloc[59], Y[59])
    assert cs.columns == (columns.split() or None)
    assert_same(cs, fed(X, Y))


def test_default_labels_are_no_names_and_repeated_ones_go_in_their_order():
    cs = fed(pd.DataFrame(X[:20]), Y[:20])
    cs.update(pd.DataFrame(named(X[20:40])), Y[20:40])
    cs.update(pd.DataFrame(X[40:]), Y[40:])
    assert cs.columns == ["a", "b", "c"]
    assert_same(cs, fed(X, Y))
    twice = fed(pd.DataFrame(X[:20], columns=[0, 1, 0]), Y[:20])
    twice.update(pd.DataFrame(X[20:], columns=[0, 1, 0]), Y[20:])
    assert_same(twice, cs)
    with pytest.raises(ValueError, match="columns"):
        twice.update(pd.DataFrame(X, columns=[0, 0, 1]), Y)


@pytest.mark.parametrize("index", [range(60), [f"user {i}" for i in range(60)]])
def test_with_one_column_the_index_of_a_series_is_no_name(index):
    cs, x, y = new(1), pd.Series(X[:, 0], index), pd.Series(Y, index)
    for part in slice(0, 1), slice(1, 2), slice(2, 60):
        cs.update(x.iloc[part], y.iloc[part])
    assert cs.columns is None
    assert_same(cs, fed(X[:, :1], Y))


@each_frame
def test_decimals_booleans_and_long_integers_are_numbers(form):
    table = form({"a": [Decimal("0.1"), Decimal("2.5")], "b": [True, False], "c": [2**60 + 1, 3]})
    assert _checks.array("X", table).tolist() == [[0.1, 1, 2.0**60], [2.5, 0, 3]]
    assert _checks.array("y", pl.Series([2**100], dtype=pl.Int128)).tolist() == [2.0**100]


def nullable(columns):
    return pd.DataFrame(columns).convert_dtypes()


@pytest.mark.parametrize("form", [*FRAMES, nullable, records, lambda columns: series_rows(nullable(columns))])
@pytest.mark.parametrize("entry", [True, 1, 0.5, Decimal("0.5")])
def test_a_null_is_named_by_its_row(form, entry):
    cs = new(2)
    with pytest.raises(ValueError, match=r"X has a missing value.* row 2"):
        cs.update(form({"a": [1.0, 2.0, 3.0], "b": [entry, entry, None]}), Y[:3])
    assert cs.n == 0 and cs.columns is None


@each_form
@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("02139", "get_dummies"),
        (datetime.date(2020, 1, 1), "days since"),
        (datetime.datetime(2020, 1, 1), "days since"),
        (datetime.timedelta(1), "days since"),
    ],
)
def test_text_and_times_are_named_by_their_column(form, entry, remedy):
    with pytest.raises(TypeError, match=f"^X .*'zip'.*{remedy}"):
        new(2).update(form({"a": [1.0, 2.0], "zip": [entry, entry]}), Y[:2])


def test_other_things_that_numpy_would_take_for_numbers():
    for table in (
        pd.DataFrame({"zip": pd.Categorical([1, 2])}),
        pa.table({"zip": pa.array([1, 2]).dictionary_encode()}).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"zip": pl.Series(["1", "2"], dtype=pl.Categorical)}),
        pl.DataFrame({"zip": pl.Series(["1", "2"], dtype=pl.Enum(["1", "2"]))}),
        pa.table({"zip": pa.array([1, 2]).dictionary_encode()}),
        {"zip": pd.Categorical([1, 2])},
    ):
        with pytest.raises(TypeError, match=r"'zip'\) is categorical.*get_dummies"):
            new(1).update(table, Y[:2])
    for entry in "1", b"1", np.datetime64(1, "ns"), np.timedelta64(1, "ns"), np.complex128(1j):
        with pytest.raises(TypeError, match=r"^X must hold real numbers.*\[1, 0\]"):
            new(1).update(np.array([[1.0], [entry]], object), Y[:2])
    with pytest.raises(TypeError, match="collect"):
        new().update(pl.LazyFrame(named(X)), Y)


def test_a_list_of_masked_rows_keeps_its_masks():
    rows, cs = np.ma.array(X, mask=False), new()
    assert_same(fed(list(rows), Y), fed(X, Y))
    rows[17, 1] = np.ma.masked
    with pytest.raises(ValueError, match=r"X has a missing value.* row 17"):
        cs.update(list(rows), Y)
    with pytest.raises(ValueError, match="y has nan in row 17"):
        cs.update(X, list(rows[:, 1]))
    assert cs.n == 0


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
@pytest.mark.parametrize("every", [1, 3, 8, 25, 61])
def test_sparse_matrices_give_the_dense_result(form, every, monkeypatch):
    plain = fed(X, Y)
    expected = plain.track(X, Y, X[:2], every=every)
    monkeypatch.setattr(batch, "BLOCK", 8 * 3)
    cs, spoiled = fed(form(X), Y), X.copy()
    spoiled[57, 2] = np.inf
    for take in cs.update, cs.track:
        with pytest.raises(ValueError, match="row 57"):
            take(form(spoiled), Y)
    np.testing.assert_array_equal(cs.track(form(X), Y, form(X[:2]), every=every), expected)
    assert_same(cs, plain)
    assert policies.Optimistic(cs).select(form(X)) == policies.Optimistic(plain).select(X)


def test_a_sparse_matrix_is_never_dense_as_a_whole(monkeypatch):
    monkeypatch.setattr(batch, "BLOCK", 2**12)
    n, cs = 40_000, new(20)
    rows, y = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 20))), np.resize(Y, n)
    cs.track(rows[:100], y[:100], every=50)
    tracemalloc.start()
    cs.update(rows, y)
    cs.track(rows, y, every=n - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cs.n == 2 * n + 100 and peak < 8 * n * 20 / 10


def test_a_refused_track_adopts_no_names():
    cs = new()
    with pytest.raises(ValueError, match="directions has the columns"):
        cs.track(pl.DataFrame(named(X)), Y, pd.Series({"a": 1, "b": 0, "z": 0}))
    assert cs.n == 0 and cs.columns is None


@pytest.mark.parametrize("labels", [PLANS, [2, 0, 1], [10, 20, 30]])
def test_labels_as_outcomes(labels):
    family, plain, y = Multinomial(classes=labels), fed(X, CODES, Multinomial(3)), [labels[k] for k in CODES]
    assert (family.classes, family.labels) == (3, tuple(labels))
    for form in list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array, lambda y: list(pa.array(y)):
        assert_same(fed(X, form(y), family), plain)
    cs = ConfidenceSequence(family, dim=3)
    for row, label in zip(X[:30], y, strict=False):
        cs.update(row, label)
    cs.track(X[30:], y[30:], every=20)
    for wrong in "gold", None, 3:
        with pytest.raises(ValueError, match=f"y has {wrong!r} in row 1, but the classes are"):
            cs.update(X[:2], [y[0], wrong])
    assert_same(cs, plain)
    assert [line.split()[1] for line in cs.summary().splitlines()[2:-1:3]] == [f"{label}:" for label in labels[1:]]


def test_labels_survive_files_pickles_and_copies(tmp_path):
    cs = fed(X[:59], np.array(PLANS)[CODES[:59]], Multinomial(np.array(PLANS)))
    cs.save(tmp_path / "cs")
    for other in fastcs.load(tmp_path / "cs"), pickle.loads(pickle.dumps(cs)), copy.deepcopy(cs):
        assert other.family == Multinomial(PLANS) != Multinomial(3)
        other.update(X[59], PLANS[CODES[59]])
        assert_same(other, fed(X, CODES, Multinomial(3)))
    assert repr(cs.family) == "Multinomial(classes=['pro', 'free', 'team'])"
    assert repr(Multinomial(3)) == "Multinomial(classes=3)"


def test_labels_must_be_listed_in_order_and_once():
    with pytest.raises(TypeError, match=r"^y .*Multinomial\(classes=\[\.\.\.\]\)"):
        fed(X[:3], PLANS, Multinomial(3))
    for form in pd.Series, pd.Categorical, pl.Series, pa.array, tuple:
        assert Multinomial(form(PLANS)).labels == tuple(PLANS)
    for classes in "abc", {"a", "b"}, ["a"], ["a", "a"], [1, "1"], [1, 1.0], ["a", None], [1, np.nan], range(300):
        with pytest.raises((TypeError, ValueError), match="classes must"):
            Multinomial(classes)


def test_rewards_are_matched_to_the_labels():
    rewards = {"team": 5, "free": 0, "pro": 1}
    for given in rewards, pd.Series(rewards), [1, 0, 5], pd.Series([1, 0, 5]):
        assert Multinomial(PLANS).rewards(given).tolist() == [1, 0, 5]
    assert policies._parts.arguments.multinomial(None, 2, 1, 0.05, rewards)["family"].labels == tuple(rewards)
    for family in Multinomial(3), Multinomial(["a", "b", "c"]):
        with pytest.raises(ValueError, match="rewards has the keys"):
            family.rewards(rewards)


@each_form
def test_compiled_interfaces_refuse_names(form):
    with pytest.raises(TypeError, match="no names"):
        dense("X", form(named(X)))


def test_importing_fastcs_imports_no_table_library():
    code = "import sys, fastcs; print({'narwhals', 'pandas', 'polars', 'pyarrow', 'scipy.sparse'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
