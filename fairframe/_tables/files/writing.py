"""Tables as files."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import polars as pl
import pyarrow as pa

from fairframe._errors import FairframeError, require_among
from fairframe._options import Names, as_names, require_choice
from fairframe._tables.files import lakes, paths
from fairframe._tables.files.columnar import footer_of, require_alike
from fairframe._tables.files.paths import FORMATS, NULL_PARTITION, Partition, suffix_of
from fairframe._tables.files.places import Place, StorageOptions, Stored, blaming, locate, replacing
from fairframe._tables.files.reading import Reading, disarm
from fairframe._tables.files.scan import open_source
from fairframe._tables.table import open_table
from fairframe._types import FilePath, LocalData

TABS = (".tsv", ".tab")
# A sink runs the whole job, whose other errors are not the output's fault.
failing = partial(blaming, verb="write", kinds=(pl.exceptions.PolarsError, OSError))
_STREAMED = ("parquet", "csv", "ipc", "ndjson")
_WRITABLE = [*(suffix for suffix, kind in FORMATS.items() if kind in _STREAMED), ".xlsx"]
# Hive's escapes, and what Windows forbids in a name. Spark would misread an escaped accent.
_UNSAFE = re.compile(r"""[\x00-\x20\x7f"#%'*/:=?\\{\[\]^<>|]|^\.|\.$""")


def write(
    data: LocalData,
    path: FilePath,
    *,
    partition_by: Names = (),
    mode: Literal["overwrite", "partitions", "append"] | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Stream a table to a Parquet, CSV, TSV, Arrow IPC, NDJSON or Excel file, or to Delta.

    The suffix picks the format. A path that ends in `.delta`, or holds a Delta table, is one. An
    error, a full disk or a kill leaves `path` as it was. Add `.gz` or `.zst` to compress CSV or
    NDJSON. In a CSV file, text that a spreadsheet would run as a formula gains an apostrophe,
    which `scan` takes off again.

    Parameters
    ----------
    partition_by
        Columns to partition by. Unless `path` is a Delta table, it becomes a folder of Parquet
        files, with a Hive folder such as `year=2024` for each value.
    mode
        What may be replaced: `"overwrite"` everything, or `"partitions"`, only those that `data`
        has rows in. Or `"append"` to a Delta table. With no mode, a file is replaced, and a write
        that would delete other partitions, or an unpartitioned Delta table's rows, is refused.
    storage_options
        For a URL such as `s3://bucket/key`: the store's settings and credentials, as in Polars.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> write(pl.DataFrame({"zip": ["01234"], "note": ["=1+1"]}), path)
    >>> path.read_text().splitlines()
    ['zip,note', "01234,'=1+1"]
    """
    output = Output(locate(path, storage_options), partition_by, mode)
    if isinstance(data, str | os.PathLike):
        source = open_source(locate(data, storage_options), Reading())
        rows, required = source.rows, source.required
    else:
        fields = data.schema if isinstance(data, pa.Table | pa.RecordBatch) else ()
        rows, required = open_table(data).rows, [f.name for f in fields if not f.nullable]
    output.save(rows, required)


class Output:
    """Where and how a table is written. An unfit one is refused at once, before any job runs."""

    def __init__(self, place: Place, partition_by: Names = (), mode: str | None = None) -> None:
        self.place, self.keys, self.mode = place, as_names(partition_by), mode
        if place.root.startswith(("http://", "https://", "hf://")):
            raise FairframeError(f"Cannot write {place}: such an address can only be read.")
        if mode is not None:
            require_choice("mode", mode, ("overwrite", "partitions", "append"))
        with blaming(place, "write"):
            self.kind = "delta" if lakes.is_delta(place) else self._plain_kind()
        # For a sink of text, whose draft does not have the suffix that would say so.
        compression = paths.compression_of(place) or "uncompressed"
        self.compressing: dict[str, Any] = {"compression": compression, "check_extension": False}

    def _plain_kind(self) -> str:
        place = self.place
        if self.mode == "append":
            raise FairframeError(f"Only a Delta table can be appended to, and {place} is none.")
        if self.mode == "partitions" and not self.keys:
            raise FairframeError("mode='partitions' needs the columns. Name them in partition_by=.")
        if not self.keys:
            return paths.format_of(place, _WRITABLE, "A new Delta table's name ends in '.delta'.")
        if FORMATS.get(suffix_of(place), "parquet") != "parquet":
            raise FairframeError(f"partition_by= writes a folder of Parquet files, not {place}.")
        return "hive"

    def save(self, rows: pl.LazyFrame, required: Collection[str] = ()) -> None:
        """In Parquet, the `required` columns are declared not null if they have no null."""
        schema, kind = rows.collect_schema(), self.kind
        for key in self.keys:
            require_among("partition_by", key, schema)
            if schema[key].is_nested() or schema[key] == pl.Binary or len(self.keys) == len(schema):
                raise FairframeError(f"partition_by={key!r} must name plain columns, and not all.")
        for name, dtype in schema.items() if kind in ("csv", "ndjson", "excel") else ():
            if dtype in (pl.Binary, pl.Object) or (dtype.is_nested() and kind != "ndjson"):
                raise FairframeError(
                    f"{self.place} cannot hold the nested or binary values in {name!r}. "
                    "Write a Parquet file instead."
                )
        with failing(self.place):
            if kind == "delta":
                lakes.write_delta(rows, self.place, self.keys, self.mode)
            elif kind == "hive":
                self._write_folder(rows, required)
            else:
                with replacing(self.place) as draft:
                    self._write_file(rows, draft, required)

    def _write_file(self, rows: pl.LazyFrame, draft: Path, required: Collection[str]) -> None:
        schema = rows.collect_schema()
        if self.kind == "parquet":
            rows.sink_parquet(draft)
            _tighten([draft], schema, required)
        elif self.kind == "ipc":
            rows.sink_ipc(draft, compat_level=pl.CompatLevel.oldest())  # Any Arrow reads it.
        elif self.kind == "excel":
            from fairframe._tables.files.sheets import write_sheet

            draft.write_bytes(write_sheet(rows))
        elif self.kind == "ndjson":
            rows.sink_ndjson(draft, **self.compressing)
        else:
            names = pl.select(
                disarm(pl.lit(pl.Series(schema.names(), dtype=pl.String)))
            ).to_series()
            columns = enumerate(zip(names, schema.values(), strict=True))
            cells = rows.select(csv_text(pl.nth(at), dtype).alias(n) for at, (n, dtype) in columns)
            separator = "\t" if suffix_of(self.place) in TABS else ","
            cells.sink_csv(draft, separator=separator, **self.compressing)

    def _write_folder(self, rows: pl.LazyFrame, required: Collection[str]) -> None:
        """Hive's layout. Nothing that is there is touched until every new file is whole."""
        place, old, is_partial = self.place, _old_files(self.place), self.mode == "partitions"
        data = {file: values for file, values in old.items() if suffix_of(file) == ".parquet"}
        with place.staging() as draft:
            held = _sink_partitions(rows, draft, self.keys)
            _tighten(drafts := list(draft.rglob("*.parquet")), rows.collect_schema(), required)
            lakes.check_partitions(place, held, [] if self.mode else list(data.values()))
            if is_partial and data and drafts:
                pair = {place: next(iter(data)), "the new rows": locate(drafts[0])}
                lakes.require_same_keys(place, list(data[pair[place]]), self.keys)
                require_alike({name: footer_of("parquet", f).schema for name, f in pair.items()})
            kept = {file: old[file] for file in old if is_partial and old[file] not in held}
            _require_distinct([*held, *kept.values()])
            if not (is_partial or isinstance(place, Stored)):
                place.put(draft)
                return
            new = {place / file.relative_to(draft).as_posix(): file for file in drafts}
            with blaming(place, "write"):
                for file, written in new.items():
                    file.put(written)
                for file in old.keys() - kept.keys() - new.keys():
                    file.delete()


def csv_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A column in a dtype that CSV can hold, with no formula among its text."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return disarm(column.cast(pl.String))
    return column.dt.to_string("iso") if dtype == pl.Duration else column


def _sink_partitions(rows: pl.LazyFrame, folder: Path, keys: Sequence[str]) -> list[Partition]:
    held: list[Partition] = []

    def name_file(file: Any) -> str:
        held.append({key.name: key.cast(pl.String).item() for key in file.partition_keys})
        return f"{_hive_folder(held[-1])}/{file.index_in_partition:08x}.parquet"

    folder.mkdir()
    layout = pl.PartitionBy(folder, key=keys, include_key=False, file_path_provider=name_file)
    rows.sink_parquet(layout, mkdir=True)
    return held


def _old_files(folder: Place) -> dict[Place, Partition]:
    """The files in a folder, which may be replaced only if they are all Parquet partitions."""
    with blaming(folder, "write"):
        files = folder.files() if folder.top() == folder else {}
    names = {file: file.path.relative_to(folder.path) for file in files}
    for name in names.values():
        is_partition = name.suffix == ".parquet" and len(name.parts) > 1
        is_mark = name.name == "_SUCCESS" or name.suffix == ".crc"
        if not (is_partition or is_mark) or any("=" not in part for part in name.parent.parts):
            raise FairframeError(
                f"Cannot write {folder}: it exists, and is not a folder of Parquet partitions, "
                "which alone would be replaced. Name a new folder."
            )
    return {file: paths.partitions(name) for file, name in names.items()}


def _hive_folder(values: Partition) -> str:
    """A partition's folder, as Hive names it. Polars leaves `/`, `>` and the like unescaped."""

    def escaped(text: str) -> str:
        return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)

    pairs = ((key, NULL_PARTITION if text is None else text) for key, text in values.items())
    return "/".join(f"{escaped(key)}={escaped(text)}" for key, text in pairs)


def _require_distinct(held: list[Partition]) -> None:
    """Refuse two folders that would be one on Windows or macOS, and so lose rows."""
    seen: dict[str, str] = {}
    for values in held:
        for folder in accumulate(_hive_folder(values).split("/"), "{}/{}".format):
            rival = seen.setdefault(unicodedata.normalize("NFC", folder).casefold(), folder)
            if rival != folder:
                raise FairframeError(
                    f"The partitions {rival!r} and {folder!r} are one folder on a disk that "
                    "ignores case. Give the values one spelling, or write a Delta table."
                )


def _tighten(files: list[Path], schema: pl.Schema, required: Collection[str]) -> None:
    """Copy Parquet files under a tighter schema, where the written rows show that it fits.

    Columns in `required` that have no null are declared so. Nanoseconds that are all 0 become
    microseconds, the finest that Spark reads.
    """
    has_nanoseconds = any(getattr(dtype, "time_unit", "") == "ns" for dtype in schema.values())
    if not (files and (required or has_nanoseconds)):
        return
    scan = partial(pl.scan_parquet, glob=False, hive_partitioning=False)
    n_nulls = scan(files).null_count().collect().row(0, named=True)
    whole = {name for name in required if n_nulls.get(name) == 0}
    is_round = (pl.selectors.datetime("ns").dt.nanosecond() % 1000 == 0).all()
    coarse = [column.name for column in scan(files).select(is_round).collect() if column.item()]
    for file in files if whole or coarse else ():
        rows = scan(file).with_columns(pl.selectors.by_name(*coarse).dt.cast_time_unit("us"))
        stored = rows.clear().collect().to_arrow(compat_level=pl.CompatLevel.newest()).schema
        declared = pa.schema([field.with_nullable(field.name not in whole) for field in stored])
        with replacing(file) as copy:
            rows.sink_parquet(copy, arrow_schema=declared)
