"""A table of estimates and bounds, as text."""

from collections.abc import Mapping
from typing import Any


class Summary(str):
    """A table, which shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def summarise(title: str, table: Mapping[str, Any], *notes: str) -> Summary:
    """The table's first column holds names, and the others numbers."""
    (_, *words), (names, *columns) = table, table.values()
    width = max(map(len, names))
    lines = [title, " " * width + "".join(f"{word.replace('_', '-'):>14}" for word in words)]
    for name, *values in zip(names, *columns, strict=True):
        lines.append(name.ljust(width) + "".join(f"{value:14.6g}" for value in values))
    return Summary("\n".join([*lines, *notes]))
