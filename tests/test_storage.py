"""Files, pickles and copies."""

import copy
import errno
import gzip
import io
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastcs
from fastcs import _checks, policies, rules, storage
from fastcs._saving import objects as saving
from tests.saved import others
from tests.saved.make import answers, rows, samples, variants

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
    found = answers(fastcs.load(path), widened=path.parent.name != "format1")
    np.testing.assert_allclose(found, json.loads(path.with_suffix(".json").read_text()), rtol=1e-5)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.pickle.gz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_pickles_of_every_format_give_their_answers(path):
    expected = json.loads(path.with_name(path.name.replace(".pickle.gz", ".json")).read_text())
    value = pickle.loads(gzip.decompress(path.read_bytes()))
    np.testing.assert_allclose(others.answers(value, path.parent.name != "format1-pickles"), expected, rtol=1e-5)


def test_every_kind_has_a_sample_file(objects):
    assert all((others.PICKLES / f"{name}.pickle.gz").exists() for name in objects | others.parts())
    assert {*objects, *variants()} <= {path.stem for path in SAVED.glob(f"format{storage.FORMAT}/*.npz")}


def test_every_kind_goes_on_exactly(tmp_path):
    for name, value in (samples() | variants()).items():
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
    monkeypatch.setattr(saving, "sources", lambda: "another release")
    for name, value in originals.items():
        rebuilt = answers(fastcs.load(tmp_path / name))
        assert rebuilt == answers(pickle.loads(pickles[name])), name
        assert rebuilt == answers(value), name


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
        (lambda header, arrays: header.update(format=3), "newer format 3"),
        (lambda header, arrays: header.pop("format"), "not a fastcs file"),
        (lambda header, arrays: header["object"].update({"class": "os.system"}), "altered"),
        (lambda header, arrays: arrays.update({entry(arrays, "working", "/count"): 10**9}), "altered"),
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
            lambda header, arrays: arrays.update({entry(arrays, "working", "/n")[:-1] + "_address": np.array(8)}),
            "no field _address",
        ),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "/n") + "ew": np.array(8)}), "no key new"),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "/n"): np.array(8.0)}), "n has .* float64"),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "means"): np.zeros((1, 1))}), "shape"),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "X"): np.zeros((3, 2))}), "shapes"),
        (lambda header, arrays: arrays.pop(entry(arrays, "lasting", "X")), "key rows/X is missing"),
        (lambda header, arrays: header["object"]["settings"].pop("tol"), "setting tol of Optimistic is missing"),
        (lambda header, arrays: arrays.update({entry(arrays, "lasting", "X"): np.array(1.0)}), "0 axes"),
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


def test_a_failure_of_the_disk_is_raised_as_itself_wherever_it_strikes(objects, tmp_path, monkeypatch):
    class Failing(io.FileIO):
        def readinto(self, buffer):
            if self.tell() <= place < self.tell() + len(buffer):
                raise OSError(errno.EIO, "Input/output error")
            return super().readinto(buffer)

    storage.save({"a": np.zeros(10**4)}, path := tmp_path / "a")
    monkeypatch.setattr(io, "FileIO", Failing)
    for place in np.linspace(0, path.stat().st_size - 1, 5, dtype=int):  # noqa: B007
        with pytest.raises(OSError, match="Input/output"):
            fastcs.load(path)


def test_lack_of_memory_is_not_damage_unless_damage_asks_for_it(tmp_path, monkeypatch):
    def short(*args, **options):
        raise MemoryError

    storage.save({"a": np.zeros(10**4)}, path := tmp_path / "a")
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(np.lib.format, "read_array", short)
        fastcs.load(path)
    path.write_bytes(path.read_bytes().replace(b"(10000,), }" + 13 * b" ", b"(10000" + 13 * b"0" + b",), }"))
    with pytest.raises(ValueError, match="checksum"):
        fastcs.load(path)


def test_what_saves_loads_at_any_size_but_a_packed_file_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_checks, "MAX_BYTES", 1000)
    storage.save({"a": np.zeros(10**4)}, path := tmp_path / "a.npz")
    assert fastcs.load(path)["a"].shape == (10**4,)
    with np.load(path) as archive:
        entries = dict(archive)
    np.savez_compressed(path, **entries)
    with pytest.raises(ValueError, match=r"^unpacking .* the limit"):
        fastcs.load(path)


@pytest.mark.parametrize("form", ["save", "to_csv"])
def test_a_file_is_replaced_whole_and_keeps_its_mode_and_links(form, objects, tmp_path):
    resource = pytest.importorskip("resource")
    write, path, link = getattr(objects["Comparison"], form), tmp_path / "file", tmp_path / "link"
    path.write_bytes(b"old")
    link.symlink_to(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            write(link)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"
    for mode in 0o600, 0o664:
        path.chmod(mode)
        write(link)
        assert path.stat().st_mode & 0o777 == mode and path.stat().st_size > 100 and link.is_symlink()
    assert set(tmp_path.iterdir()) == {path, link}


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
