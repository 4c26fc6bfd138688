"""A directory from which a study resumes: its settings, each finished run, and the last point of each run under way."""

import contextlib
import copy
import os
import pickle
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastcs import storage
from fastcs._io.errors import reason
from fastcs._saving.objects import sources
from fastcs.policies.base import Policy
from fastcs.simulation.manifest import claim
from fastcs.simulation.run import Plan, Record, Run

MANIFEST = "study.npz"


class Checkpoint:
    def __init__(
        self, directory: str | os.PathLike[str], plan: Plan, runs: int, policies: Mapping[str, Policy]
    ) -> None:
        """Take up a directory, or refuse it if it holds a study with other settings."""
        parts = {**vars(plan), "runs": runs, "policies": repr(list(policies))}
        for name, template in policies.items():
            parts[name if name not in parts else f"policy {name}"] = policy = copy.deepcopy(template)
            policy._reseed(np.random.SeedSequence(0))  # runs never use the template's own random numbers
        self.directory = Path(directory).resolve()
        self.label = claim(self.directory / MANIFEST, parts)

    def slot(self, policy: int, run: int) -> "Slot":
        return Slot(self.directory / f"{self.label}-policy{policy}-run{run}")

    def tidy(self) -> None:
        """Remove what killed writes left behind."""
        with contextlib.suppress(OSError):  # which is not worth a finished study
            for path in self.directory.glob(f"{self.label}-*.tmp"):
                path.unlink(missing_ok=True)


class Slot:
    """The files of one run. A failure to read them is raised. A failure to write them is only a warning."""

    def __init__(self, stem: Path) -> None:
        self.done, self.partial = stem.with_suffix(".npz"), stem.with_suffix(".partial.npz")

    def finished(self) -> Record | None:
        return _read(self.done)

    def finish(self, record: Record) -> None:
        with self._writing():
            if not self.done.exists():
                storage.save(record, self.done)
            self.partial.unlink(missing_ok=True)

    def resume(self, plan: Plan, template: Policy, index: int) -> Run | None:
        """The run as last kept, unless other code kept it: then only starting again gives an unbroken run's result."""
        kept = _read(self.partial)
        if kept is None or kept["sources"] != sources():
            return None
        policy = kept["policy"] if _savable(template) else pickle.loads(kept["policy"].tobytes())
        return Run.resume(plan, policy, index, kept["position"])

    def keep(self, run: Run, template: Policy) -> None:
        with self._writing():
            policy = run.policy if _savable(template) else _pickled(run.policy)
            if policy is not None:
                storage.save({"sources": sources(), "policy": policy, "position": run.position()}, self.partial)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.done.parent.mkdir(parents=True, exist_ok=True)  # a cluster's worker may not share the caller's disk
            yield
        except (OSError, MemoryError, ValueError) as error:
            # Without the file's name, Python shows the warning once and not for every run.
            cause = getattr(error, "strerror", None) or reason(error).rpartition(": ")[2]
            found = f"could not write to checkpoint={self.done.parent} ({cause})"
            warnings.warn(f"{found}: the study goes on, but would lose that work if stopped", RuntimeWarning, 1)


def _pickled(policy: Policy) -> np.ndarray | None:
    try:
        return np.frombuffer(pickle.dumps(policy), np.uint8)
    except Exception as error:
        warnings.warn(f"the checkpoint keeps only finished runs of this plug-in: {reason(error)}", RuntimeWarning, 2)
        return None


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
    except (FileNotFoundError, NotADirectoryError):
        return None
    except storage.Damaged as error:
        warnings.warn(f"{error}; it is set aside as .damaged, and its run starts again", RuntimeWarning, 2)
        with contextlib.suppress(OSError):
            path.replace(path.with_suffix(".damaged"))
        return None
