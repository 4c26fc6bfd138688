"""A directory from which a study resumes: its settings, each finished run, and the last point of each run under way."""

import copy
import hashlib
import json
import os
import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastcs import storage
from fastcs._persistent import sources
from fastcs.policies.base import Policy
from fastcs.simulation.fingerprint import fingerprint
from fastcs.simulation.run import Plan, Record, Run


class Checkpoint:
    def __init__(
        self, directory: str | os.PathLike[str], plan: Plan, runs: int, policies: Mapping[str, Policy]
    ) -> None:
        """Take up a directory, or refuse it if it holds a study with other settings."""
        parts = {**vars(plan), "runs": runs, "policies": repr(list(policies))}
        for name, template in policies.items():
            parts[name if name not in parts else f"policy {name}"] = policy = copy.deepcopy(template)
            policy._reseed(np.random.SeedSequence(0))  # runs never use the template's own random numbers
        settings = {path: text for name, part in parts.items() for path, text in fingerprint(name, part)}
        self.directory = Path(directory).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        if (manifest := self.directory / "study.npz").exists():
            _compare(directory, storage.load(manifest), settings)
        else:
            storage.save(settings, manifest)
        self.label = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]

    def slot(self, policy: int, run: int) -> "Slot":
        return Slot(self.directory / f"{self.label}-policy{policy}-run{run}")

    def tidy(self) -> None:
        """Remove what killed writes left behind."""
        for path in self.directory.glob(f"{self.label}-*.tmp"):
            path.unlink(missing_ok=True)


def _compare(directory: Any, old: Any, new: dict[str, str]) -> None:
    if not isinstance(old, dict):
        raise ValueError(f"checkpoint={directory} holds a study.npz that is not a study's settings")
    changed = [path for path in new | old if old.get(path) != new.get(path)]
    if changed:
        found = [f"{path} was {old.get(path, 'absent')} and is now {new.get(path, 'absent')}" for path in changed[:3]]
        raise ValueError(f"checkpoint={directory} is from other settings: {'; '.join(found)}. Use another directory")


class Slot:
    """The files of one run."""

    def __init__(self, stem: Path) -> None:
        self.done, self.partial = stem.with_suffix(".npz"), stem.with_suffix(".partial.npz")

    def finished(self) -> Record | None:
        return _read(self.done)

    def finish(self, record: Record) -> None:
        if not self.done.exists():
            self._write(record, self.done)
        self.partial.unlink(missing_ok=True)

    def resume(self, plan: Plan, template: Policy, index: int) -> Run | None:
        """The run as last kept, unless other code kept it: then only starting again gives an unbroken run's result."""
        kept = _read(self.partial)
        if kept is None or kept["sources"] != sources():
            return None
        policy = kept["policy"] if _savable(template) else pickle.loads(kept["policy"].tobytes())
        return Run.resume(plan, policy, index, kept["position"])

    def keep(self, run: Run, template: Policy) -> None:
        try:
            policy = run.policy if _savable(template) else np.frombuffer(pickle.dumps(run.policy), np.uint8)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            warnings.warn(f"the checkpoint keeps only finished runs of this plug-in: {error}", RuntimeWarning, 2)
            return
        self._write({"sources": sources(), "policy": policy, "position": run.position()}, self.partial)

    def _write(self, value: Any, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)  # a cluster's worker may not share the caller's disk
        storage.save(value, path)


def _savable(policy: Policy) -> bool:
    """Judged by the caller's policy and never by the file, so that a study without plug-ins runs no pickle."""
    try:
        storage.encode(policy, {})
    except storage.NotSavable:
        return False
    return True


def _read(path: Path) -> Any:
    try:
        return storage.load(path)
    except FileNotFoundError:
        return None
    except ValueError as error:
        warnings.warn(f"{error}; its run starts again", RuntimeWarning, 2)
        path.unlink(missing_ok=True)
        return None
