"""A classification table from a CSV file. Every cell is read as text, so that nothing is guessed about its type."""

import collections
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

_FORM = "it must be a CSV file in UTF-8, whose first line names all the columns, with commas or else --separator"
_MISSING = "", "na", "n/a", "#n/a", "nan", "null", "?"
_TRUTH = {"true": "1", "false": "0"}


def read_table(path: Path, label: str, dropped: list[str], separator: str) -> tuple[np.ndarray, Any]:
    """The numbers and the labels. Messages count rows as a spreadsheet does, with the header as row 1."""
    cells = _cells(path, "\t" if separator in ("tab", r"\t") else separator)
    names = dict(zip(cells.columns, cells.row(0), strict=True))
    for name in label, *dropped:
        if name not in names.values():
            found = list(names.values())
            raise ValueError(f"{path} has no column {name!r}: its first line has {str(found)[:500]}, and {_FORM}")
    if label in dropped:
        raise ValueError(f"--drop cannot leave out the label, {label!r}")
    names = {key: name for key, name in names.items() if name not in dropped and (cells[key] != "").any()}
    if "" in names.values():
        raise ValueError(f"{path} has a column with no name: name it, or if it numbers the rows, pass --drop ''")
    if twice := [name for name, count in collections.Counter(names.values()).items() if count > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]!r}: rename one")
    filled = np.logical_or.reduce([(cells[key] != "").to_numpy() for key in names])
    rows = np.flatnonzero(filled)[1:]
    if not len(rows) or len(names) < 2:
        raise ValueError(f"{path} must have some rows below its first line, and a column besides the label")
    columns = {name: _Column(path, name, cells[key].gather(rows), rows) for key, name in names.items()}
    labels = columns.pop(label)
    return np.column_stack([column.numbers() for column in columns.values()]), labels.labels()


def _cells(path: Path, separator: str) -> Any:
    try:
        import polars as pl
    except ImportError:
        raise ImportError("--table needs polars: pip install 'fastcs-glm[table]'") from None
    if len(separator.encode()) != 1:
        raise ValueError(f"--separator must be one ASCII character or the word tab, not {separator!r}")
    data = path.read_bytes()
    try:
        cells = pl.read_csv(data, has_header=False, infer_schema=False, separator=separator)
    except pl.exceptions.PolarsError as error:
        start, cause = data[:60].decode(errors="replace"), str(error).partition("\n")[0][:200]
        cause = cause.replace("defined in 'Schema'", "the first line has")
        raise ValueError(f"cannot read {path}, which starts {start!r} ({cause}): {_FORM}") from error
    return cells.select(pl.all().fill_null("").str.strip_chars())


def _folded(label: str) -> str:
    """Without the differences that are more often slips than meant: capitals, spaces, widths and a full stop."""
    shown = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label)))
    return "".join(shown.casefold().split()).rstrip(".")


class _Column:
    def __init__(self, path: Path, name: str, cells: Any, rows: np.ndarray) -> None:
        self.path, self.name, self.cells, self.rows = path, name, cells, rows

    def numbers(self) -> np.ndarray:
        values = self.cells.cast(float, strict=False).to_numpy(writable=True)
        words = np.flatnonzero(np.isnan(values))
        values[words] = self.cells.gather(words).str.to_lowercase().replace(_TRUTH).cast(float, strict=False).to_numpy()
        self._refuse(~np.isfinite(values), "which is not a number such as 1234.5: correct it, or --drop the column")
        return values

    def labels(self) -> Any:
        folded = self.cells.replace({label: _folded(label) for label in self.cells.unique()})
        self._refuse(folded.is_in(_MISSING).to_numpy(), "which stands for a missing label: remove the row, or name it")
        respelt = self.cells.is_first_distinct() & ~folded.is_first_distinct()
        if respelt.any():
            earlier = self.cells.filter(folded == folded.filter(respelt)[0])[0]
            self._refuse(respelt.to_numpy(), f"and above it the almost alike {earlier!r}: correct or rename one")
        return self.cells

    def _refuse(self, wrong: np.ndarray, why: str) -> None:
        if wrong.any():
            i = int(wrong.argmax())
            found = f"{self.cells[i][:80]!r} in row {self.rows[i] + 1} of the column {self.name!r}"
            raise ValueError(f"{self.path} has {found}, {why}")
