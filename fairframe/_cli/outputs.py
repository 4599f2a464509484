"""Where results go: files that are safe to write, and tables on stdout."""

import os
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import polars as pl

from fairframe._audit.report.tables import Grid
from fairframe._errors import FairframeError
from fairframe._tables.paths import FORMATS, find_files, suffix_of


def check_outputs(outputs: Sequence[Path], given: str) -> None:
    """Refuse to write over the input, into it, or twice to one file."""
    files, pattern = find_files(given), Path(given).expanduser().resolve()
    targets = [Path(os.path.realpath(output.expanduser())) for output in outputs]
    for output, target in zip(outputs, targets, strict=True):
        if target.exists() and any(map(target.samefile, files)):
            raise FairframeError(f"{output} is the input. Write to another file.")
        # The next run would take it for more rows.
        if suffix_of(target) in FORMATS and any(
            _matches(place, pattern) for place in (target, *target.parents)
        ):
            raise FairframeError(f"{output} would become part of {given}. Write to another folder.")
        if targets.count(target) > 1:
            raise FairframeError(f"{output} is named for two outputs. Give each its own file.")


def _matches(place: Path, pattern: Path) -> bool:
    if pattern.exists():
        return place == pattern
    if "**" in pattern.parts:
        return fnmatch(str(place), str(pattern).replace(f"**{os.sep}", "*"))
    return place.match(str(pattern))


def table_text(frame: pl.DataFrame) -> str:
    """Every row, in aligned columns."""
    grid = Grid.of(frame, frame.height)
    columns = [
        [cell.rjust(width) if numeric else cell.ljust(width) for cell in cells]
        for cells, numeric in zip(
            zip(grid.headings, *grid.rows, strict=True), grid.numeric, strict=True
        )
        for width in [max(map(len, cells))]
    ]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
