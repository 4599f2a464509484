"""From a path, a glob or a folder to the files that it means, and from a suffix to a format."""

import glob
import os
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from fairframe._errors import FairframeError, listing

PathLike: TypeAlias = str | os.PathLike[str]

FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".arrow", ".ipc", ".feather"], "ipc"),
    **dict.fromkeys([".ndjson", ".jsonl"], "ndjson"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".duckdb", ".ddb", ".db"], "duckdb"),
    ".json": "json",
}
WRITABLE = ("parquet", "csv", "ipc", "ndjson")
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def compression_of(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def suffix_of(path: Path) -> str:
    """The suffix that names the format: `.csv` for `LOANS.CSV.gz`."""
    return Path(path.stem if compression_of(path) else path.name).suffix.lower()


def format_of(path: Path, among: Collection[str] = frozenset(FORMATS.values())) -> str:
    found = FORMATS.get(suffix_of(path), "")
    if found not in among:
        suffixes = [suffix for suffix, name in FORMATS.items() if name in among]
        raise FairframeError(
            f"The suffix of {path} names no format that can be used here. "
            f"Choose from {listing(suffixes, most=20)}."
        )
    if compression_of(path) and found not in ("csv", "ndjson", "json"):
        raise FairframeError(f"{path}: only CSV and JSON files take {path.suffix}. Leave it off.")
    return found


def find_files(path: PathLike) -> list[Path]:
    """The files that a path means, in the order of their names."""
    if "://" in str(path):
        raise FairframeError(
            f"{path} is not a local path. Download it, or pass a Polars LazyFrame that scans it."
        )
    place = Path(path).expanduser()
    if place.is_file():  # Before globbing, as a name such as "loans [2].csv" is no pattern.
        return [place]
    if place.exists() and not place.is_dir():
        raise FairframeError(f"{path} can be read only once, like a pipe. Save it to a file first.")
    matches = [place] if place.is_dir() else map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
    files = sorted({file for match in matches for file in _data_files(match)})
    if not files:
        cause = "holds no table files" if place.is_dir() else "does not exist"
        raise FairframeError(f"{path} {cause}. Check the path.")
    if len({format_of(file) for file in files}) > 1:
        suffixes = sorted({suffix_of(file) for file in files})
        raise FairframeError(
            f"{path} holds files of several formats ({listing(suffixes)}). "
            f"Pick one with a glob, such as '*{suffixes[0]}'."
        )
    return files


def partitions(file: Path) -> dict[str, str | None]:
    """The values that Hive folders, such as `year=2024/`, give to the rows of a file."""
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _data_files(place: Path) -> list[Path]:
    """Those at or below a place, less what tools leave there: `_SUCCESS`, `.crc`, `~$a.xlsx`."""
    if not place.is_dir():
        return [place] if _is_data(place) else []
    if (place / "_delta_log").is_dir() or any(place.glob("metadata/*.metadata.json")):
        raise FairframeError(
            f"{place} is a Delta or Iceberg table, whose files include deleted rows. "
            "Pass the LazyFrame that pl.scan_delta or pl.scan_iceberg gives."
        )
    return [file for child in filter(_is_data, place.iterdir()) for file in _data_files(child)]


def _is_data(place: Path) -> bool:
    hidden = place.name.startswith((".", "_", "~$")) and "=" not in place.name
    return not hidden and (place.is_dir() or suffix_of(place) in FORMATS)


def check_outputs(outputs: Sequence[Path], given: PathLike) -> None:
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
