"""The `key` option: values for new rows that no other row has, in this table or in another."""

import hashlib
import re
from dataclasses import dataclass
from uuid import UUID

import polars as pl

from fairframe._columns.identifiers import Judge
from fairframe._columns.roles import Roles
from fairframe._errors import FairframeError, listing, warn
from fairframe._groups.spec import Spec
from fairframe._tables.base import AnyTable
from fairframe._tables.table import values_of

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_EXACT = 2**53  # Up to here, a key survives a float, as in pandas or JSON.
_WIDE = 2**49  # In so many values, two runs of a million keys overlap once in 280 million.
_TEXT = (pl.String, pl.Categorical, pl.Binary, pl.Object)


@dataclass(frozen=True)
class _Column:
    """One column's fresh values: `room` in turn, from a place that the run's hash sets."""

    dtype: pl.DataType
    room: range | None = None  # For numbers: those that no real key comes near.
    is_uuid: bool = False

    @property
    def is_wide(self) -> bool:
        return self.room is None or len(self.room) >= _WIDE

    def values(self, run: int, serials: pl.Series) -> pl.Series:
        if self.room is not None:
            places = (serials + run % len(self.room)) % len(self.room)
            numbers = places.cast(pl.Int128) + pl.Series([self.room.start], dtype=pl.Int128)
            return numbers.cast(self.dtype)
        digits = f"{run:032x}"
        if not self.is_uuid:
            return (f"synthetic-{digits[:16]}-" + serials.cast(pl.String)).cast(self.dtype)
        # Version 8 is kept for UUIDs of one's own making, so no database hands it out.
        start = f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-8{digits[15:18]}-"
        uuids = start + serials.cast(pl.String).str.zfill(12)
        if self.dtype == pl.Object:
            return pl.Series([UUID(text) for text in uuids], dtype=pl.Object)
        if self.dtype == pl.Binary:
            return uuids.str.replace_all("-", "").str.decode("hex")
        return uuids.cast(self.dtype)


@dataclass(frozen=True)
class FreshKeys:
    """New rows are numbered from a hash of the table and the job, so only a rerun repeats them."""

    columns: dict[str, _Column]
    run: int

    @classmethod
    def of(
        cls, table: AnyTable, spec: Spec, roles: Roles, sample: pl.DataFrame, n_rows: int, job: str
    ) -> "FreshKeys":
        """Of several key columns, those that name someone are fresh. The rest are the parent's."""
        names = [name for name in spec.roles.key if _can_be_fresh(table.schema[name])]
        fresh = [max(names, key=lambda name: values_of(sample, name).n_unique())]
        if len(names) > 1:
            judge = Judge.of(sample, spec.groups, n_rows)
            personal = (roles.people.column, *roles.ignored)
            fresh = [n for n in names if n in personal or judge.is_identifier(sample[n])] or fresh
        facts, columns = _facts(table, fresh), {}
        for at, name in enumerate(fresh):
            dtype = table.schema[name]
            if dtype.is_numeric():
                room = _room(dtype, facts[f"{at}_lowest"] or 0, facts[f"{at}_highest"] or 0)
                columns[name] = _Column(dtype, room)
            else:
                specimens = values_of(sample, name).drop_nulls().head(100).to_list()
                is_uuid = dtype in (pl.Binary, pl.Object) or all(map(_UUID.fullmatch, specimens))
                columns[name] = _Column(dtype, is_uuid=is_uuid)
        digest = hashlib.sha256(f"{facts['contents']} {job}".encode()).digest()
        return cls(columns, int.from_bytes(digest[:16]))

    def announce(self) -> None:
        if not any(column.is_wide for column in self.columns.values()):
            warn(
                f"The key {listing(self.columns)} has too narrow a dtype to keep runs apart. New "
                "keys are unique in this table, but another run may use them too. Cast it to Int64."
            )

    def given(self, rows: pl.DataFrame, n_before: int) -> pl.DataFrame:
        """Some new rows with their keys, when `n_before` other new rows come first."""
        end = n_before + rows.height
        for name, column in self.columns.items():
            if column.room is not None and end > len(column.room):
                raise FairframeError(
                    f"key={name!r} is {column.dtype}, which has only {len(column.room):,} values "
                    "to spare. Cast it to a wider type, or to text."
                )
        serials = pl.int_range(n_before, end, eager=True)
        keys = {name: column.values(self.run, serials) for name, column in self.columns.items()}
        return pl.DataFrame({column.name: keys.get(column.name, column) for column in rows})


def require_key(table: AnyTable, spec: Spec) -> None:
    names = spec.roles.key
    for name in {*spec.names, *spec.roles.carry, spec.roles.weight}.intersection(names):
        raise FairframeError(f"{name!r} is used by another option, so it cannot be the key.")
    if names and not any(_can_be_fresh(table.schema[name]) for name in names):
        raise FairframeError(
            f"key={names[0]!r} holds {table.schema[names[0]]}. A key must be numbers, text or "
            "bytes, or have one such column among several."
        )


def _can_be_fresh(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in _TEXT


def _facts(table: AnyTable, fresh: list[str]) -> dict[str, int]:
    """From one read: a hash of all rows, in any order, and the ends of each numeric key."""
    hashes = [
        (table.column(name).cast(pl.String) if dtype == pl.Categorical else table.column(name))
        .hash()
        .alias(f"hash{at}")
        for at, (name, dtype) in enumerate(table.schema.items())
        if dtype != pl.Object and not dtype.is_nested()
    ]
    keys = {
        str(at): table.column(name).cast(pl.Int128, strict=False)
        for at, name in enumerate(fresh)
        if table.schema[name].is_numeric()
    }

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        return rows.select(
            *(pl.min(at).alias(f"{at}_lowest") for at in keys),
            *(pl.max(at).alias(f"{at}_highest") for at in keys),
            contents=(pl.struct("^hash.*$").hash() % 2**32).sum(),
        ).collect(engine="streaming")

    columns = [*hashes, *(key.alias(at) for at, key in keys.items())]
    return table.tally(columns, count).row(0, named=True)


def _room(dtype: pl.DataType, lowest: int, highest: int) -> range:
    """Real keys count up from 0, so fresh ones are negative or, failing that, very large."""
    if isinstance(dtype, pl.Decimal):
        most = 10 ** ((dtype.precision or 38) - dtype.scale) - 1
    elif dtype.is_float():
        most = 2**11 if dtype == pl.Float16 else 2**24 if dtype == pl.Float32 else _EXACT
    else:
        most = pl.Series([0], dtype=dtype).upper_bound().item()
    least = 0 if dtype.is_unsigned_integer() else -most
    are_hashes = lowest < -_EXACT // 2
    if most > _EXACT and (least == 0 or are_hashes):
        return range(most // 4, most // 4 + _EXACT)
    below = range(max(least, -_EXACT), min(lowest, 0))
    above = range(max(highest + 1, 0), min(most, _EXACT) + 1)
    return below if len(below) >= len(above) / 2 else above
