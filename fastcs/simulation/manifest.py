"""The file `study.npz`, which says whose results a checkpoint directory holds."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastcs import storage
from fastcs._saving import format1
from fastcs._saving.objects import Portable
from fastcs.arms import Fixed, Given
from fastcs.simulation.fingerprint import fingerprint

VERSION = 2


def claim(path: Path, study: Mapping[str, Any]) -> str:
    """Write a study's manifest, or check it against the one that is there. Returns the label of the study's files."""
    try:
        manifest = storage.load(path)
    except FileNotFoundError:
        manifest = {"version": VERSION, "settings": fingerprint(study)}
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.save(manifest, path)
    else:
        _check(f"checkpoint={path.parent}", manifest, study)
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:12]


def _check(where: str, manifest: Any, study: Mapping[str, Any]) -> None:
    fault = "is from other settings"
    match manifest:
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"{where} is from a newer release: upgrade")
        case {"version": int(), "settings": dict(old)}:
            new = fingerprint(study)
        case {"horizon": str()}:
            old, new = manifest, _as_version_1(study, manifest)
            fault += ", or from a plug-in, whose data release 0.1.0 did not record"
        case _:
            raise ValueError(f"{where} holds a study.npz that is not a study's settings")
    if changed := [path for path in new | old if old.get(path) != new.get(path)]:
        found = [f"{path} was {old.get(path, 'absent')} and is now {new.get(path, 'absent')}" for path in changed[:3]]
        raise ValueError(f"{where} {fault}: {'; '.join(found)}. Use another directory")


def _as_version_1(study: Mapping[str, Any], old: dict[str, str]) -> dict[str, str]:
    """The fingerprint in the terms of release 0.1.0, as far as the study is made of built-in parts."""
    found = {}
    for path, text in fingerprint(study, _parts_1).items():
        if path.endswith(".dispersion") and text == "None":  # `Poisson()` stood for this
            found[path] = "1.0"
        elif path in old or not (text == "None" or text.startswith("a tuple of ")):  # an unused new setting; a length
            found[path] = text
    return found | {"policies": repr(study["policies"])}  # in full, however long


def _parts_1(value: Portable | storage.Savable) -> dict[str, Any]:
    if isinstance(value, Fixed | Given):
        return {"rows": value.rows, "starts": value.starts}
    if isinstance(value, storage.Savable):
        arrays = format1.downgrade(value._contents().lasting)
        return value._settings() | {"rows seen": f"of the hash {storage.digest(arrays)[:16]}"}
    return value._settings()
