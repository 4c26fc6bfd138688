"""The file `study.npz`, which says whose results a checkpoint directory holds."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastcs import storage
from fastcs._persistent import Persistent
from fastcs.simulation.fingerprint import fingerprint

VERSION = 2

# Version 1 hashed the lasting arrays of every policy, trained or not. These are their names, by that of their holder.
_ARRAYS_1 = {
    "": "W centre diameter excess factor falls fitted gram mean n offset previous rises shape size span "
    "spanning theta travel",
    "beliefs": "means roots",
    "fit": "factor",
    "history": "X counts y",
    "lead": "lost rounded",
    "log_det": "lost rounded",
    "names": "columns",
    "record": "falls n offset previous rises travel",
    "rng": "counter inner outer",
    "squares": "lost rounded",
    "stream": "factor falls n offset previous rises size travel",
    "threshold": "events first gram kept lags later log_means mean moment norms peak pseudo rank rows scatter "
    "seen sites slope turn",
}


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
    for path, text in fingerprint(study, _rows_seen_1).items():
        if path.endswith(".dispersion") and text == "None":  # `Poisson()` stood for this
            found[path] = "1.0"
        elif path in old or not (text == "None" or text.startswith("a tuple of ")):  # an unused new setting; a length
            found[path] = text
    return found | {"policies": repr(study["policies"])}  # in full, however long


def _rows_seen_1(value: Persistent) -> str:
    arrays = {}
    for path, array in value._contents().lasting.items():
        *_, holder, name = "", *path.split(".")
        if name in _ARRAYS_1.get(holder, "").split():
            arrays[path] = array
    return f"of the hash {storage.digest(arrays)[:16]}"
