"""Named results as text: a summary to read, and a CSV file."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastcs._io import files
from fastcs._queries.summary import Summary
from fastcs.simulation import tidy


def summary(results: tidy.Results) -> Summary:
    table = tidy.table(results, "policy")
    covered = zip(table["coverage"], table["runs"], strict=True)
    columns = {
        "policy": list(results),
        "runs": list(map(str, table["runs"])),
        "rounds": [f"{rounds:,}" for rounds in table["round"]],
        "regret": _figures(table["regret"], 4),
        "std. error": _figures(table["standard_error"], 2),
        "difference": _figures(table["difference"], 4),
        "s.e.": _figures(table["difference_error"], 2),
        "covered": ["-" if np.isnan(share) else f"{round(share * runs)}/{runs}" for share, runs in covered],
        "radius": _figures(table["radius"], 3),
        "kappa*": _figures(table["kappa_star"], 3),
        "s/run": _figures(table["seconds"], 3),
    }
    if len(results) < 2 or np.isnan(table["difference"]).all():
        del columns["difference"], columns["s.e."]
    widths = [max(map(len, [head, *cells])) for head, cells in columns.items()]
    rows = list(columns), *zip(*columns.values(), strict=True)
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


def _figures(values: np.ndarray, digits: int) -> list[str]:
    return [_figure(value, digits) for value in values]


def _figure(value: float, digits: int) -> str:
    """At least `digits` significant digits, with no exponent for everyday sizes."""
    if np.isnan(value) or not value:
        return "-" if value else "0"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")
