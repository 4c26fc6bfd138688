"""The forms in which the command writes a study: checked before it, and written each on its own after it."""

import argparse
import functools
import io
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastcs import plot
from fastcs._io import files
from fastcs._io.errors import reason
from fastcs.simulation import Comparison
from fastcs.simulation.checkpoint import MANIFEST

_PICTURES = {"plot": "regret", "plot_time": "regret_against_time"}  # each flag's function in `plot`


def check(options: argparse.Namespace) -> None:
    """Refuse what could not be written, or would be written over."""
    paths = {_flag(form): path for form in ("save", "out", *_PICTURES) if (path := getattr(options, form))}
    for flag, path in paths.items():
        if flag == "--save" or not files.is_stream(path):
            files.replaceable(path)
        elif not os.access(path, os.W_OK):
            raise PermissionError(f"cannot write {path}")
    taken = [(flag, os.path.realpath(path)) for flag, path in paths.items()]
    for flag, real in taken if options.table else ():
        if os.path.normcase(real) == os.path.normcase(os.path.realpath(options.table)):
            raise ValueError(f"{flag} would write over --table: give it a path of its own")
    if options.checkpoint:
        manifest = Path(os.path.realpath(options.checkpoint), MANIFEST)
        taken += [("--checkpoint", str(path)) for path in (manifest, *manifest.parents)]
    for (first, one), (second, other) in itertools.combinations(taken, 2):
        if os.path.normcase(one) == os.path.normcase(other):
            raise ValueError(f"{first} and {second} would both write {one}: give each a path of its own")
    for form in filter(vars(options).get, _PICTURES):
        _try_drawing(_flag(form), getattr(options, form))


def write(results: Comparison, options: argparse.Namespace) -> list[str]:
    """Write every form that can be written, the most complete first. Returns what to say of those that failed."""
    saved = results if options.command == "compare" or len(results) > 1 else next(iter(results.values()))
    forms: dict[str, Callable[[Any], None]] = {
        "save": saved.save,
        "summary": lambda stream: print(results.summary(), file=stream, flush=True),
        "out": lambda path: results.to_csv(path, options.per),
    }
    forms |= {form: functools.partial(_draw, getattr(plot, name), results) for form, name in _PICTURES.items()}
    places, failed, lost = vars(options) | {"summary": sys.stdout}, {}, False
    for form in filter(places.get, forms):
        try:
            forms[form](places[form])
        except Exception as error:
            what = "the summary" if form == "summary" else f"{_flag(form)} {places[form]}"
            failed[form] = f"could not write {what}: {reason(error)}"
            lost |= form != "summary" and not isinstance(error, BrokenPipeError)  # whose reader had enough
    whole = any(places[form] and form not in failed for form in ("save", "out"))
    return [*failed.values(), *([_rescue(saved.save)] if lost and not whole else [])]


def _flag(form: str) -> str:
    return "--" + form.replace("_", "-")


def _rescue(save: Callable[[Path], None]) -> str:
    """Save the results on what may be another disk."""
    try:
        save(path := Path(tempfile.mkdtemp(prefix="fastcs-"), "results.npz"))
    except (OSError, MemoryError) as error:
        return f"could not save the results in a temporary folder either: {reason(error)}"
    return f"the results are in {path} instead, for fastcs.load"


def _figure() -> Any:
    from matplotlib.figure import Figure

    return Figure(**plot.FIGURE)


def _draw(picture: Callable[..., Any], results: Comparison, path: Path) -> None:
    picture(results, ax=(figure := _figure()).subplots())
    with files.output(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _try_drawing(flag: str, path: Path) -> None:
    """Some formats need other programs, as .pgf needs LaTeX."""
    figure, kind = _figure(), path.suffix[1:].lower()
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{flag} must end in a picture format, such as .png, .pdf or .svg, not {path.name!r}")
    figure.subplots()
    try:
        figure.savefig(io.BytesIO(), format=kind)
    except Exception as error:
        raise ValueError(f"{flag} cannot draw {path.name!r} here: {reason(error)}") from error
