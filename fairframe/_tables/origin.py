"""When a result was made, and from which input."""

import os
import weakref
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table

File = dict[str, Any]

# By the frame's id, since a LazyFrame has no hash. A frame that is derived from it has no files.
_scanned: dict[int, list[File]] = {}


def remember_files(rows: pl.LazyFrame, files: Sequence[Path]) -> None:
    """Note what a scan reads. Names start below the files' common folder, which may be private."""
    folder = os.path.commonpath([file.absolute().parent for file in files])
    _scanned[id(rows)] = [
        {"name": file.absolute().relative_to(folder).as_posix(), "size": file.stat().st_size}
        for file in files
    ]
    weakref.finalize(rows, _scanned.pop, id(rows), None)


def origin(table: AnyTable, n_rows: int) -> dict[str, Any]:
    """The fields `made_at` and `input` of a stored record. Only a scan has files."""
    files = _scanned.get(id(table.rows), []) if isinstance(table, Table) else []
    return {
        "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": {"files": files, "columns": table.schema.names(), "rows": n_rows},
    }
