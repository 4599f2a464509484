"""When a result was made, and from which input."""

import weakref
from datetime import UTC, datetime
from typing import Any

import polars as pl

from fairframe._tables.base import AnyTable

# By the frame's id, since a LazyFrame has no hash. A frame that is derived from it has no files.
_scanned: dict[int, list[dict[str, Any]]] = {}


def remember_files(rows: pl.LazyFrame, files: list[dict[str, Any]]) -> None:
    """Note what a scan reads: each file's `name` and `size`."""
    _scanned[id(rows)] = files
    weakref.finalize(rows, _scanned.pop, id(rows), None)


def origin(table: AnyTable, n_rows: int) -> dict[str, Any]:
    """The fields `made_at` and `input` of a stored record. Only a scan has files."""
    files = _scanned.get(id(getattr(table, "rows", None)), [])
    return {
        "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": {"files": files, "columns": table.schema.names(), "rows": n_rows},
    }
