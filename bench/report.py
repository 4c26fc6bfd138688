"""Measured figures beside their targets."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.timing import figure


@dataclass(frozen=True)
class Row:
    case: str
    measured: float
    unit: str
    target: str
    verdict: str  # met, MISSED, unfinished, or nothing if there is no target
    detail: str

    @classmethod
    def judged(
        cls, case: str, measured: float, unit: str, detail: str, least: float | None = None, most: float | None = None
    ) -> "Row":
        if most is not None:
            target, met = f"<= {figure(most)}", measured <= most
        elif least is not None:
            target, met = f">= {figure(least)}", measured >= least
        else:
            return cls(case, float(measured), unit, "", "", detail)
        return cls(case, float(measured), unit, target, "met" if met else "MISSED", detail)

    def cells(self) -> list[str]:
        measured = "" if math.isnan(self.measured) else f"{figure(self.measured)} {self.unit}"
        return [self.case, measured, self.target, self.verdict, self.detail]


def markdown(header: list[str], lines: list[list[str]]) -> str:
    """A table that also reads well as plain text."""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    widths[-1] = len(header[-1])
    lines = [header, ["-" * width for width in widths], *lines]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def write(path: Path, rows: list[Row], setting: dict[str, Any]) -> str:
    """Write a .md and a .json file, and return the text of the first."""
    table = markdown(["case", "measured", "target", "verdict", "detail"], [row.cells() for row in rows])
    text = f"{table}\n\n" + ", ".join(f"{name} {value}" for name, value in setting.items()) + "\n"
    records = [asdict(row) | ({"measured": None} if math.isnan(row.measured) else {}) for row in rows]
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".md").write_text(text)
    path.with_suffix(".json").write_text(json.dumps({"setting": setting, "rows": records}, indent=1))
    return text
