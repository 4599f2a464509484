"""From a path, a glob or a folder to the files that it means, and from a suffix to a format."""

import glob
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from fairframe._errors import FairframeError, listing, suggestion

PathLike: TypeAlias = str | os.PathLike[str]
Partitions: TypeAlias = dict[Path, dict[str, str | None]]  # What Hive folders say of each file.

FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".arrow", ".ipc", ".feather"], "ipc"),
    **dict.fromkeys([".ndjson", ".jsonl"], "ndjson"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".duckdb", ".ddb", ".db"], "duckdb"),
    ".json": "json",
}
WRITABLE = ("parquet", "csv", "ipc", "ndjson", "excel")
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
            + " Text with no header is read with columns=, whatever its suffix."
            * ("json" in among)
        )
    if compression_of(path) and found not in ("csv", "ndjson", "json"):
        raise FairframeError(f"{path}: only CSV and JSON files take {path.suffix}. Leave it off.")
    return found


def find_files(path: PathLike, any_suffix: bool = False) -> Partitions:
    """The files that a path means, in the order of their names."""
    if "://" in str(path):
        raise FairframeError(
            f"{path} is not a local path. Download it, or pass a Polars LazyFrame that scans it."
        )
    place = Path(path).expanduser()
    if place.is_file():  # Before globbing, as a name such as "loans [2].csv" is no pattern.
        return {place: {}}
    if place.exists() and not place.is_dir():
        raise FairframeError(f"{path} can be read only once, like a pipe. Save it to a file first.")
    is_folder = place.is_dir()
    root = place if is_folder else Path(*takewhile(lambda p: glob.escape(p) == p, place.parts))
    matches = [place] if is_folder else map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207
    found = {f for match in matches for f in (_below(match) if match.is_dir() else [match])}
    for folder in {folder for file in found for folder in file.parents}:
        if (folder / "_delta_log").is_dir() or any(folder.glob("metadata/*.metadata.json")):
            raise FairframeError(
                f"{folder} is a Delta or Iceberg table, whose files include deleted rows. "
                "Pass the LazyFrame that pl.scan_delta or pl.scan_iceberg gives."
            )
    found = {file for file in found if not any(map(_is_hidden, file.relative_to(root).parts))}
    files = sorted([f for f in found if suffix_of(f) in FORMATS] or (found if any_suffix else []))
    if not files:
        cause = "holds no table files" if is_folder or found else "does not exist"
        raise FairframeError(f"{path} {cause}. Check the path.")
    if len({FORMATS.get(suffix_of(file)) for file in files}) > 1:
        suffixes = sorted({suffix_of(file) for file in files})
        raise FairframeError(
            f"{path} holds files of several formats ({listing(suffixes)}). "
            f"Pick one with a glob, such as '*{suffixes[0]}'."
        )
    return {file: _partitions(file.parent.relative_to(root)) for file in files}


def _below(folder: Path) -> Iterator[Path]:
    for child in folder.iterdir():
        yield from _below(child) if child.is_dir() and not _is_hidden(child.name) else [child]


def _is_hidden(name: str) -> bool:
    """What tools leave beside the data: `_SUCCESS`, `_temporary`, `.crc`, `~$a.xlsx`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _partitions(folders: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders.parts if "=" in folder)
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def require_same_columns(columns: Mapping[Path, Collection[str]]) -> None:
    first = next(iter(columns))
    for file, names in columns.items():
        if odd := set(names) ^ set(columns[first]):
            raise FairframeError(
                f"{first} and {file} differ in the columns {listing(sorted(odd))}. "
                "Give the files the same columns, or narrow the glob."
            )


def choose(
    option: str, name: str | None, names: Collection[str], tables: Collection[str], path: Path
) -> str:
    """The sheet or table that was named, or else the only one of `tables`."""
    if name is not None and name not in names:
        hint = suggestion(name, names)
        raise FairframeError(f"{option}={name!r} is not a {option} of {path}. {hint}")
    if name is None and len(tables) != 1:
        way_out = f"Say which, as in {option}={min(tables)!r}." if tables else "Check the path."
        raise FairframeError(f"{path} holds {len(tables)} tables ({listing(tables)}). {way_out}")
    return name or min(tables)


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Turns a library's error into ours."""
    import pyarrow as pa
    from polars.exceptions import PolarsError

    try:
        yield
    except (OSError, RecursionError, UnicodeError, pa.ArrowException, PolarsError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise FairframeError(
            f"Cannot read {path}: {cause}. Check that it is whole, and is what its suffix says."
        ) from error


def check_outputs(outputs: Sequence[Path], given: PathLike) -> None:
    """Refuse to write over the input, into it, or twice to one file."""
    files, pattern = find_files(given, any_suffix=True), Path(given).expanduser().resolve()
    targets = [Path(os.path.realpath(output.expanduser())) for output in outputs]
    for output, target in zip(outputs, targets, strict=True):
        if target.is_dir() and any(target in file.resolve().parents for file in files):
            raise FairframeError(f"{output} holds the input. Write to another folder.")
        if target.exists() and any(map(target.samefile, files)):
            raise FairframeError(f"{output} is the input. Write to another file.")
        # The next run would take it for more rows.
        if suffix_of(target) in (*FORMATS, "") and any(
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
