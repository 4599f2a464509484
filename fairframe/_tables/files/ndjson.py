"""JSON records, which DuckDB parses without guessing at any of their values."""

import glob
import json
import re
from collections.abc import Iterator

import duckdb
import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.files.columnar import connect
from fairframe._tables.files.places import Place
from fairframe._tables.files.reading import RECORD, TYPED, Cells, Reading

_MOST_KEYS, _MOST_SPARSE_KEYS = 10_000, 1_000
_RECORDS = "read_json_objects({}, format = 'auto', hive_partitioning = false)"
_WAY_OUT = "Each line must be one JSON object of at most 16 MB, in UTF-8."
# One record of each layout stands for all of them.
_LAYOUTS = r"""
    CREATE TEMP TABLE layouts AS
    SELECT min(json) AS record, count(*) AS n, json_keys(json) AS keys,
           CASE WHEN regexp_matches(json, ':\s*[\[{]') THEN json_structure(json) END AS nesting,
           nesting IS NOT NULL AND regexp_matches(json, '[\[:,]\s*-?\d{16}') AS has_long,
           starts_with(json, '{') AS is_object
"""


class Keys:
    """Picks the values of some keys out of records."""

    def __init__(self, names: list[str], nested: dict[int, str]) -> None:
        self._paths = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        self._nested = nested

    def query(self, source: str) -> str:
        typed = "".join(
            f', json_transform(raw[{at + 1}], {_literal(structure)}) AS "{TYPED}{at}"'
            for at, structure in self._nested.items()
        )
        raw = ", ".join(f'raw[{at + 1}] AS "{at}"' for at in range(len(self._paths)))
        extract = f"json_extract(json, [{', '.join(map(_literal, self._paths))}]) AS raw"
        return f"FROM (FROM {source} SELECT json, {extract}) SELECT json AS {RECORD}, {raw}{typed}"

    def cells(self, raw: pl.DataFrame) -> pl.DataFrame:
        found = (_decode(raw[str(at)], at in self._nested) for at in range(len(self._paths)))
        return raw.with_columns(column for columns in found for column in columns)


def read(path: Place, reading: Reading) -> Cells:
    records = _RECORDS.format(_literal(glob.escape(str(path.local))))
    with connect(path, _WAY_OUT) as connection:
        connection.sql(f"{_LAYOUTS} FROM {records} GROUP BY ALL ORDER BY n DESC, record")
        layouts = connection.sql("SELECT keys, is_object FROM layouts").fetchall()
        if not layouts or any(not is_object or len(set(k)) < len(k) for k, is_object in layouts):
            raise FairframeError(f"Cannot read {path}. {_WAY_OUT} No key may come twice.")
        names = list(dict.fromkeys(key for keys, _ in layouts for key in keys))
        most = min(_MOST_KEYS, max(_MOST_SPARSE_KEYS, 100 * max(len(k) for k, _ in layouts)))
        if not 0 < len(names) <= most:
            raise FairframeError(
                f"{path} has {len(names):,} different keys, where records like these may have 1 "
                f"to {most:,}. Move the keys that vary into a nested value."
            )
        keys = Keys(names, _find_nested(connection, names))

    def batches() -> Iterator[pl.DataFrame]:
        with connect(path, _WAY_OUT) as connection:
            result = connection.sql(keys.query(records))
            for batch in result.arrow(max(100, 1_500_000 // len(names))):
                yield keys.cells(pl.DataFrame(batch))

    return Cells(names, batches, keys)


def _find_nested(connection: duckdb.DuckDBPyConnection, names: list[str]) -> dict[int, str]:
    """The structure of each nested column that one dtype holds whole. Others stay JSON text."""
    query = "SELECT json_group_structure(record), bool_or(has_long) FROM layouts"
    [(merged, has_long)] = connection.sql(query).fetchall()
    nested, structures = {}, json.loads(merged)
    for at, name in enumerate(names):
        structure = json.dumps(structures[name])
        keys = re.findall(r'"(?:[^"\\]|\\.)*":', structure)
        is_ragged = re.search(
            '"(JSON|DOUBLE|HUGEINT|UBIGINT)"' if has_long else '"JSON"', structure
        )
        is_clear = len({key.lower() for key in keys}) == len(set(keys)) and '"":' not in keys
        if structure[0] != '"' and not is_ragged and is_clear and len(keys) <= _MOST_SPARSE_KEYS:
            nested[at] = re.sub('"(UBIG|HUGE)INT"', '"BIGINT"', structure)
    return nested


def _decode(raw: pl.Series, is_nested: bool) -> list[pl.Series]:
    """A key's text, and its numbers or Booleans. A float could round a number of 16 digits."""
    text = others = raw = raw.set(raw == "null", None)
    if not is_nested and (is_string := raw.str.starts_with('"')).any():
        others, text = raw.set(is_string, None), raw.str.strip_chars('"')
        if len(escaped := (is_string & raw.str.contains("\\", literal=True)).arg_true()):
            text = text.scatter(escaped, raw[escaped].str.json_decode(pl.String))
    if is_nested or not others.count():
        return [text]
    others = others.set(others.str.contains(r"^-?[0-9]{16,}$"), None)
    typed = others.cast(pl.Int64, strict=False)
    if typed.count() < others.count():
        typed = others.cast(pl.Float64, strict=False)
    if not typed.count():
        typed = (others == "true").set(~others.is_in(["true", "false"]), None)
    return [text, typed.alias(TYPED + raw.name)]


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
