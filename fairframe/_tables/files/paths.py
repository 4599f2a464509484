"""From a path, a glob or a folder to the files that it means, and from a suffix to a format."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeAlias
from urllib.parse import unquote

from fairframe._errors import FairframeError, listing, require_among
from fairframe._tables.files.places import Place, Stamp, Stored, blaming, locate
from fairframe._types import FilePath

Partition: TypeAlias = dict[str, str | None]  # What a file's Hive folders say.
Partitions: TypeAlias = dict[Place, Partition]

FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".arrow", ".ipc", ".feather"], "ipc"),
    **dict.fromkeys([".ndjson", ".jsonl"], "ndjson"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".duckdb", ".ddb", ".db"], "duckdb"),
    **dict.fromkeys([".dta", ".sav", ".zsav"], "labelled"),
    ".json": "json",
}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_PART = re.compile(r"part-\d|\d+_\d")  # How Spark and Hive begin the name of a table's file.
# What tools leave beside the data, such as _SUCCESS, _temporary, .crc and ~$a.xlsx.
_HIDDEN = re.compile(r"\.|~\$|_[^=]*$")
# Such a table keeps old versions of rows in its files. Only its own records say which still count.
_LAKES = {
    "_delta_log": "Name the Delta table's own folder.",
    "metadata": "Name the Iceberg table's current .metadata.json file.",
    ".hoodie": "Export the Hudi table first.",
}


def compression_of(file: Place) -> str | None:
    return _COMPRESSIONS.get(file.path.suffix.lower())


def suffix_of(file: Place) -> str:
    """The suffix that names the format: `.csv` for `LOANS.CSV.gz`."""
    return PurePath(file.path.stem if compression_of(file) else file.path.name).suffix.lower()


def format_of(file: Place, suffixes: Collection[str], way_out: str) -> str:
    if suffix_of(file) not in suffixes:
        raise FairframeError(
            f"The suffix of {file} names no format that can be used here. "
            f"Choose from {listing(suffixes, most=25)}. {way_out}"
        )
    if compression_of(file) and FORMATS[suffix_of(file)] not in ("csv", "ndjson", "json"):
        raise FairframeError(f"{file}: only CSV and JSON files are compressed. Leave that off.")
    return FORMATS[suffix_of(file)]


def find_files(
    place: Place, stamps: Mapping[Place, Stamp], any_suffix: bool
) -> tuple[str, Partitions]:
    """The format of a table, and those among `place.files()` that hold it, in order of name."""
    files = {place: {}} if place in stamps else _parts(place.top(), stamps, any_suffix)
    if not files:
        cause = "holds no table files" if stamps or place.is_dir() else "does not exist"
        raise FairframeError(f"{place} {cause}. Check the path.")
    kinds = {_stored_format(file, any_suffix): file for file in files}
    if len(kinds) > 1:
        raise FairframeError(
            f"{place} holds files of several formats, such as {listing(kinds.values())}. "
            "Pick one format with a glob."
        )
    for file in files:
        if not stamps[file][0]:
            raise FairframeError(f"{file} is empty. Check the step that made it.")
    return kinds.popitem()[0], files


def _parts(folder: Place, stamps: Mapping[Place, Stamp], any_suffix: bool) -> Partitions:
    """The files in a folder that are parts of its table, unlike a README or a backup."""
    _refuse_lakes(stamps)
    parts: Partitions = {}
    others: Partitions = {}
    for file in sorted(stamps, key=lambda file: file.path):
        name, size = file.path.relative_to(folder.path), stamps[file][0]
        # Spark and Hive leave an empty file for a task that had no rows.
        if any(map(_HIDDEN.match, name.parts)) or (_PART.match(name.name) and not size):
            continue
        is_part = suffix_of(file) in FORMATS
        if size and not FORMATS.keys() & set(name.suffixes):  # Unlike part-0.parquet.bak.
            is_part = is_part or bool(_PART.match(name.name)) or _begins_as_parquet(file)
        (parts if is_part else others)[file] = partitions(name)
    return parts or (others if any_suffix else {})


def _begins_as_parquet(file: Place) -> bool:
    with file.open() as content:
        return content.read(4) == b"PAR1"


def _stored_format(file: Place, any_suffix: bool) -> str:
    if suffix_of(file) not in FORMATS and _begins_as_parquet(file):
        return "parquet"
    if suffix_of(file) not in FORMATS and any_suffix:
        return "csv"
    return format_of(file, FORMATS, "Text with no header is read with columns=, whatever its name.")


def _refuse_lakes(files: Iterable[Place]) -> None:
    folders = {file.at(folder) for file in files for folder in file.path.parents}
    for folder in (folder for folder in folders if "=" not in folder.path.name):
        with suppress(OSError):  # The user may have no right to list a folder further up.
            for name, way_out in _LAKES.items():
                found = map(str, (folder / name).files()) if (folder / name).is_dir() else ()
                if any(name != "metadata" or file.endswith(".metadata.json") for file in found):
                    raise FairframeError(f"The files in {folder} include deleted rows. {way_out}")


def partitions(path: PurePath) -> Partition:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(k): None if v == NULL_PARTITION else unquote(v) for k, v in pairs}


def require_same_columns(columns: Mapping[Any, Collection[str]]) -> None:
    first = next(iter(columns))
    for file, names in columns.items():
        if odd := set(names) ^ set(columns[first]):
            raise FairframeError(
                f"{first} and {file} differ in the columns {listing(sorted(odd))}. "
                "The parts of one table must have the same ones."
            )


def choose(option: str, name: str | None, tables: Sequence[str], file: Place) -> str:
    """The sheet or table that was named, or else the only one. The largest comes first."""
    if name is not None:
        require_among(option, name, tables, f"a {option} of {file}")
    elif len(tables) != 1:
        way_out = f"Say which, as in {option}={tables[0]!r}." if tables else "Check the path."
        raise FairframeError(f"{file} holds {len(tables)} tables ({listing(tables)}). {way_out}")
    return name or tables[0]


def check_outputs(outputs: Sequence[FilePath], given: FilePath) -> None:
    """Refuse to write over the input, into it, or twice to one file."""
    source, targets = _resolved(given), [_resolved(output) for output in outputs]
    with blaming(locate(given)):
        files = source.files() if outputs and not isinstance(source, Stored) else {}
    inputs = [source.path, *(file.local.resolve() for file in files)]
    for output, target in zip(outputs, targets, strict=True):
        if targets.count(target) > 1:
            raise FairframeError(f"{output} is named for two outputs. Give each its own file.")
        if target.root != source.root:
            continue
        if any(path.is_relative_to(target.path) for path in inputs):
            raise FairframeError(f"{output} is the input, or holds it. Write to another place.")
        # The next run would take it for more rows.
        is_inside = source.path in target.path.parents or source.covers(target)
        if is_inside and suffix_of(target) in (*FORMATS, ".delta", ""):
            raise FairframeError(f"{output} would become part of {given}. Write to another folder.")


def _resolved(path: FilePath) -> Place:
    place = locate(path)
    return place if isinstance(place, Stored) else place.at(place.local.resolve())
