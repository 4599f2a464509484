"""From a path, a glob or a folder to the files that it means, and from a suffix to a format."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import unquote

from fairframe._errors import FairframeError, listing, suggestion
from fairframe._tables.files.places import PathLike, Place, Remote, Stamp, blaming, locate

Partitions: TypeAlias = dict[Place, dict[str, str | None]]  # What Hive folders say of each file.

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
# Such a table keeps old versions of rows in its files. Only its own records say which still count.
_LAKES = {"_delta_log": "Delta", "metadata": "Iceberg", ".hoodie": "Hudi"}


def compression_of(file: Place) -> str | None:
    return _COMPRESSIONS.get(file.path.suffix.lower())


def suffix_of(file: Place) -> str:
    """The suffix that names the format: `.csv` for `LOANS.CSV.gz`."""
    return PurePath(file.path.stem if compression_of(file) else file.path.name).suffix.lower()


def format_of(file: Place, among: Collection[str], way_out: str) -> str:
    found = FORMATS.get(suffix_of(file), "")
    if found not in among:
        suffixes = [suffix for suffix, name in FORMATS.items() if name in among]
        raise FairframeError(
            f"The suffix of {file} names no format that can be used here. "
            f"Choose from {listing(suffixes, most=25)}. {way_out}"
        )
    if compression_of(file) and found not in ("csv", "ndjson", "json"):
        raise FairframeError(f"{file}: only CSV and JSON files are compressed. Leave that off.")
    return found


def find_files(place: Place, any_suffix: bool) -> tuple[str, Partitions, dict[Place, Stamp]]:
    """The format of the files that a path means, and those files in the order of their names."""
    stamps = place.files()
    found: Partitions = {place: {}}
    if place not in stamps:
        top = place.top().path
        below = {file: file.path.relative_to(top) for file in sorted(stamps, key=lambda f: f.path)}
        _refuse_lakes(below)
        found = {f: partitions(n) for f, n in below.items() if not any(map(_is_hidden, n.parts))}
        # Spark and Hive leave an empty file for a task that had no rows.
        shown = [file for file in found if stamps[file][0] or not _PART.match(file.path.name)]
        files = [file for file in shown if _is_data(file, stamps[file][0])] or (
            shown if any_suffix else []
        )
        found = {file: found[file] for file in files}
    if not found:
        cause = "holds no table files" if stamps or place.is_dir() else "does not exist"
        raise FairframeError(f"{place} {cause}. Check the path.")
    kinds = {_stored_format(file, any_suffix): file for file in found}
    if len(kinds) > 1:
        raise FairframeError(
            f"{place} holds files of several formats, such as {listing(kinds.values())}. "
            "Pick one format with a glob."
        )
    for file in found:
        if not stamps[file][0]:
            raise FairframeError(f"{file} is empty. Check the step that made it.")
    return kinds.popitem()[0], found, {file: stamps[file] for file in found}


def _is_hidden(name: str) -> bool:
    """What tools leave beside the data: `_SUCCESS`, `_temporary`, `.crc`, `~$a.xlsx`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_data(file: Place, size: int) -> bool:
    """Whether a file in a folder is a part of its table, unlike a README or a backup."""
    if suffix_of(file) in FORMATS:
        return True
    if not size or FORMATS.keys() & set(file.path.suffixes):  # Such as part-0.parquet.bak.
        return False
    return bool(_PART.match(file.path.name)) or _begins_as_parquet(file)


def _begins_as_parquet(file: Place) -> bool:
    with file.open() as content:
        return content.read(4) == b"PAR1"


def _stored_format(file: Place, any_suffix: bool) -> str:
    if suffix_of(file) not in FORMATS and _begins_as_parquet(file):
        return "parquet"
    if suffix_of(file) not in FORMATS and any_suffix:
        return "csv"
    way_out = "Text with no header is read with columns=, whatever its suffix."
    return format_of(file, set(FORMATS.values()), way_out)


def lake_at(folder: Place) -> str | None:
    """The kind of versioned table that a folder is, if any."""
    for name, kind in _LAKES.items():
        records = folder / name
        if records.is_dir() and (kind != "Iceberg" or (records / "*.metadata.json").files()):
            return kind
    return None


def _refuse_lakes(files: Iterable[Place]) -> None:
    folders = {file.at(folder) for file in files for folder in file.path.parents}
    for folder in (folder for folder in folders if "=" not in folder.path.name):
        with suppress(OSError):  # The user may have no right to list a folder further up.
            if kind := lake_at(folder):
                way_out = "Export it first." if kind == "Hudi" else "Name the table's own folder."
                raise FairframeError(
                    f"{folder} is in {kind} format, so its files include deleted rows. {way_out}"
                )


def partitions(path: PurePath) -> dict[str, str | None]:
    """The values that a file's Hive folders give."""
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(k): None if v == NULL_PARTITION else unquote(v) for k, v in pairs}


def require_same_columns(columns: Mapping[Place, Collection[str]]) -> None:
    first = next(iter(columns))
    for file, names in columns.items():
        if odd := set(names) ^ set(columns[first]):
            raise FairframeError(
                f"{first} and {file} differ in the columns {listing(sorted(odd))}. "
                "Give the files the same columns, or narrow the glob."
            )


def choose(option: str, name: str | None, tables: Sequence[str], file: Place) -> str:
    """The sheet or table that was named, or else the only one. The largest comes first."""
    if name is not None and name not in tables:
        hint = suggestion(name, tables)
        raise FairframeError(f"{option}={name!r} is not a {option} of {file}. {hint}")
    if name is None and len(tables) != 1:
        way_out = f"Say which, as in {option}={tables[0]!r}." if tables else "Check the path."
        raise FairframeError(f"{file} holds {len(tables)} tables ({listing(tables)}). {way_out}")
    return name or tables[0]


def check_outputs(outputs: Sequence[PathLike], given: PathLike) -> None:
    """Refuse to write over the input, into it, or twice to one file."""
    source, targets = _resolved(given), [_resolved(output) for output in outputs]
    with blaming(locate(given)):
        files = source.files() if outputs and not isinstance(source, Remote) else {}
    inputs = [source.path, *(file.local.resolve() for file in files)]
    for output, target in zip(map(locate, outputs), targets, strict=True):
        output.require_writable()
        if targets.count(target) > 1:
            raise FairframeError(f"{output} is named for two outputs. Give each its own file.")
        if target.root != source.root:
            continue
        if any(path.is_relative_to(target.path) for path in inputs):
            raise FairframeError(f"{output} is the input, or holds it. Write to another place.")
        # The next run would take it for more rows.
        is_inside = source.path in target.path.parents or source.covers(target)
        if is_inside and suffix_of(target) in (*FORMATS, ".delta", ""):
            raise FairframeError(
                f"{output} would become part of {locate(given)}. Write to another folder."
            )


def _resolved(path: PathLike) -> Place:
    place = locate(path)
    return place if isinstance(place, Remote) else place.at(place.local.resolve())
