"""Named results as text: a summary to read, and a CSV file."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastcs._io import files
from fastcs._queries.summary import Summary
from fastcs.simulation import tidy

_HEADS = "policy", "runs", "rounds", "regret", "std. error", "covered", "radius", "kappa*", "s/run"
_PAIRED = "behind best", "std. error"


def summary(results: tidy.Results) -> Summary:
    rows = [[*_HEADS, *_PAIRED]]
    for name, piece in zip(results, tidy.pieces(results, "policy"), strict=True):
        row = {column: values[0] for column, values in piece.items()}
        runs, behind = row["runs"], row["difference"]
        cells = [name, str(runs), f"{row['round']:,}", _figure(row["regret"], 4), _figure(row["standard_error"], 2)]
        cells.append("-" if np.isnan(row["coverage"]) else f"{round(row['coverage'] * runs)}/{runs}")
        cells += [_figure(row[column], 3) for column in ("radius", "kappa_star", "seconds")]
        tied = behind == 0 and not row["difference_error"] > 0
        rows.append(cells + (["0", "-"] if tied else [_figure(behind, 4), _figure(row["difference_error"], 2)]))
    if len(results) < 2 or rows[1][len(_HEADS)] == "-":
        rows = [cells[: len(_HEADS)] for cells in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]) for cells in rows)
    return Summary("\n".join(lines))


def write_csv(pieces: Iterable[tidy.Table], path: files.Where) -> None:
    with files.output(path) as file:
        for i, piece in enumerate(pieces):
            writer = csv.writer(text := io.StringIO(newline=""))
            if not i:
                writer.writerow(map(_inert, piece))
            # A column of text has one value in a piece.
            columns = (x.tolist() if x.dtype.kind in "biuf" else [_inert(x[0])] * len(x) for x in piece.values())
            writer.writerows(zip(*columns, strict=True))
            file.write(text.getvalue().encode())


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe in front."""
    return "'" * cell.lstrip().startswith(tuple("=+-@")) + cell if isinstance(cell, str) else cell


def _figure(value: float, digits: int) -> str:
    """At least `digits` significant digits, with no exponent for everyday sizes."""
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")
