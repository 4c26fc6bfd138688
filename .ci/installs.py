"""Install fastcs as users do, into new environments, and run it from outside the checkout.

The wheel goes with the lowest dependencies that pyproject.toml allows, which need the lowest Python that it allows.
The install from git, which sees only what is committed, goes with the newest.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
# The engine against its twins, the round loop, saved files, tables, and all that leans on Numba's extensions.
LOWEST_TESTS = [
    "sequence",
    "sequence_queries",
    "rows",
    "optimism",
    "storage",
    "plugins",
    "jit",
    "kernels",
    "input_tables",
]
TEST_TOOLS = ["pytest", "pytest-xdist", "hypothesis", "mpmath", "pandas", "polars", "pyarrow", "statsmodels"]
CHECK = """
import csv, pathlib, sys
import fastcs
package = pathlib.Path(fastcs.__file__).resolve().parent
assert package.is_relative_to(pathlib.Path(sys.prefix).resolve()), package
assert (package / "py.typed").exists(), "py.typed is not shipped"
*_, last = csv.DictReader(open("regret.csv"))
assert int(last["round"]) == 10**6 and 100 < float(last["regret"]) < 2000, last
"""


def run(folder: Path, *command: object) -> None:
    words = list(map(str, command))
    environment = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(f"{folder.name}$ {shlex.join(words)}\n{done.stdout}", flush=True)
    done.check_returncode()


def install_and_play(folder: Path, *requirements: object) -> Path:
    """Run a million rounds of OFULog+ in a new environment, and return its Python."""
    venv.create(folder / "env", with_pip=True)
    python = folder / "env/bin/python"
    run(folder, python, "-m", "pip", "install", "--quiet", *requirements)
    run(folder, python.with_name("fastcs"), "simulate", "--policy=OFULog+", "--horizon=1e6", "--out=regret.csv")
    (folder / "check.py").write_text(CHECK)
    run(folder, python, "check.py")
    return python


def from_git(folder: Path) -> None:
    install_and_play(folder, f"git+{ROOT.as_uri()}")


def from_wheel(folder: Path) -> None:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [f"{name}=={version}" for name, version in (dependency.split(">=") for dependency in dependencies)]
    run(ROOT, sys.executable, "-m", "build", "--quiet", "--outdir", folder)  # by way of the source distribution
    (wheel,) = folder.glob("*.whl")
    python = install_and_play(folder, wheel, *lowest)
    run(folder, python, "-m", "pip", "install", "--quiet", *lowest, *TEST_TOOLS)
    shutil.copytree(ROOT / "tests", folder / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    run(folder, python, "-m", "pytest", "-q", "-n", "auto", *(f"tests/test_{name}.py" for name in LOWEST_TESTS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        jobs = [pool.submit(check, Path(scratch, check.__name__)) for check in (from_wheel, from_git)]
        for job in jobs:
            job.result()
