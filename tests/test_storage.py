"""Files, pickles and copies."""

import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastcs
from fastcs import _persistent, policies, rules, storage
from tests.saved.make import answers, rows, samples

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def objects():
    return samples()


@pytest.fixture
def saved(objects, tmp_path):
    objects["Optimistic"].save(path := tmp_path / "policy")
    return path


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    change(header, arrays)
    with open(path, "wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_files_of_every_format_give_their_answers(path):
    np.testing.assert_allclose(answers(fastcs.load(path)), json.loads(path.with_suffix(".json").read_text()), rtol=1e-5)


def test_every_kind_has_a_sample_file(objects):
    assert set(objects) <= {path.stem for path in SAVED.glob(f"format{storage.FORMAT}/*.npz")}


def test_every_kind_goes_on_exactly(tmp_path):
    for name, value in samples().items():
        value.save(tmp_path / name)
        copies = fastcs.load(tmp_path / name), pickle.loads(pickle.dumps(value)), copy.deepcopy(value)
        assert {type(twin) for twin in copies} == {type(value)} and repr(copies[0]) == repr(value)
        assert [answers(twin) for twin in copies] == [answers(value)] * 3, name


def test_another_release_rebuilds_the_working_part(tmp_path, monkeypatch):
    originals = samples()
    pickles = {name: pickle.dumps(value) for name, value in originals.items()}
    for name, value in originals.items():
        value.save(tmp_path / name)
        rewrite(tmp_path / name, lambda _, arrays: arrays.update({key: 0 for key in arrays if "working/" in key}))
    for module in (storage, _persistent):
        monkeypatch.setattr(module, "sources", lambda: "another release")
    for name, value in originals.items():
        rebuilt = answers(fastcs.load(tmp_path / name))
        assert rebuilt == answers(pickle.loads(pickles[name])), name
        np.testing.assert_allclose(rebuilt, answers(value), rtol=1e-5, err_msg=name)


ELSEWHERE = """
import pickle, sys, fastcs
from tests.test_storage import play
print([play(policy, 200, 400) for policy in (fastcs.load(sys.argv[1]), pickle.load(sys.stdin.buffer))])
"""


def play(policy, start, stop):
    X, y = (part.reshape(stop, 20, -1) for part in rows(policy.family, 0, 20 * stop))
    choices = []
    for t in range(start, stop):
        choices.append(i := policy.select(X[t]))
        policy.update(X[t, i], y[t, i])
    return choices


def test_another_process_makes_the_same_choices(tmp_path):
    play(policy := policies.OFULogPlus(dim=2, norm_bound=5), 0, 200)
    policy.save(path := tmp_path / "policy.npz")
    command = [sys.executable, "-c", ELSEWHERE, path]
    done = subprocess.run(command, input=pickle.dumps(policy), cwd=SAVED.parent.parent, capture_output=True, check=True)
    assert json.loads(done.stdout) == [play(policy, 200, 400)] * 2


def test_a_truncated_file_is_refused(saved):
    whole = saved.read_bytes()
    for size in (0, 3, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            fastcs.load(saved)


def test_a_changed_byte_is_refused_or_harmless(objects, tmp_path):
    objects["gaussian-OFUL"].save(path := tmp_path / "cs.npz")
    whole, expected, refused = path.read_bytes(), answers(fastcs.load(path)), 0
    for place in np.random.default_rng(0).integers(len(whole), size=150):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = fastcs.load(path)
        except ValueError:
            refused += 1
        else:
            assert answers(loaded) == expected
    assert refused > 75


def entry(arrays, part, ending):
    return next(name for name in arrays if name.startswith(part) and name.endswith(ending))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(format=2), "newer format 2"),
        (lambda header, arrays: header.pop("format"), "not a fastcs file"),
        (lambda header, arrays: header["object"].update({"class": "os.system"}), "altered"),
        (lambda header, arrays: arrays.update({entry(arrays, "working", "size"): 10**9}), "altered"),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "X"): np.zeros((3, 9))}), "altered"),
        (lambda header, arrays: arrays.pop(entry(arrays, "lasting", "X")), "altered"),
        (lambda header, arrays: arrays.update(extra=np.array([print], object)), "pickle"),
    ],
)
def test_an_edited_file_is_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=message):
        fastcs.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header["object"].update({"class": "os.system"}), "has no os.system"),
        (
            lambda header, arrays: arrays.update({entry(arrays, "lasting", "/n")[:-1] + "_address": np.array(8)}),
            "field",
        ),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "X"): np.array(1.0)}), "field"),
    ],
)
def test_matching_digests_admit_no_foreign_class_or_field(saved, change, message):
    rewrite(saved, change)
    rewrite(saved, lambda header, arrays: header.update(digests=storage._digests(header["object"], arrays)))
    with pytest.raises(ValueError, match=message):
        fastcs.load(saved)


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(3))
    np.save(tmp_path / "b.npy", np.arange(3))
    (tmp_path / "c").write_bytes(pickle.dumps([1]))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a fastcs file"):
            fastcs.load(path)
    with pytest.raises(FileNotFoundError):
        fastcs.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(objects, saved, monkeypatch):
    def full(descriptor):
        raise OSError("disk full")

    before = saved.read_bytes()
    own = fastcs.ConfidenceSequence(fastcs.Logistic(), dim=2, rule=rules.Forecaster(predict=lambda model, x: 0.5))
    with pytest.raises(TypeError, match="plug-in: use pickle"):
        policies.Optimistic(own).save(saved)
    with pytest.raises(FileNotFoundError, match="directory"):
        objects["Result"].save(saved.parent / "absent" / "result.npz")
    with pytest.raises(ValueError, match="not a regular file"):
        objects["Result"].save(saved.parent)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="disk full"):
        objects["Result"].save(saved)
    assert list(saved.parent.iterdir()) == [saved] and saved.read_bytes() == before
