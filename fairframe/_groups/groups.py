"""How rows fall into groups: by sensitive columns, or just as well by strata or periods."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.keys import Key, encode
from fairframe._groups.sql import query
from fairframe._options import Bins, Names, as_names, as_tuple, require_count, require_share
from fairframe._tables.base import AnyTable


@dataclass(frozen=True)
class Groups:
    """The columns whose combinations are the groups. `GroupSet` holds those that a table has."""

    keys: tuple[Key, ...]
    min_share: float = default.MIN_SHARE  # Of the table, for a group to count as large.
    max_groups: int = default.MAX_GROUPS
    unknown: tuple[Any, ...] | None = None  # None stands for the usual spellings.
    option: str = "sensitive"  # The one that named the columns, for messages.

    def __post_init__(self) -> None:
        require_share("min_share", self.min_share)
        require_count("max_groups", self.max_groups, least=1)

    @classmethod
    def of(
        cls,
        table: AnyTable,
        sensitive: Names,
        bins: Bins = None,
        categorical: Names = (),
        min_share: float = default.MIN_SHARE,
        max_groups: int = default.MAX_GROUPS,
        unknown: Any = None,
        **_: Any,
    ) -> "Groups":
        """From a public function's arguments, checked against the schema. No row is read."""
        names, codes = as_names(sensitive), (*as_names(categorical), *table.coded)
        require(bool(names), "sensitive", sensitive, "one column or more")
        require(isinstance(bins, Mapping | None), "bins", bins, "a dict such as {'age': [25]}")
        edges = {str(name): as_tuple(cuts) for name, cuts in (bins or {}).items()}
        for option, columns in {"sensitive": names, "bins": edges, "categorical": codes}.items():
            for name in columns:
                table.column(name, option)
        for name in edges.keys() - set(names):
            raise FairframeError(f"bins names {name!r}: add it to sensitive, or drop its bins.")
        keys = (Key(name, edges=edges.get(name), is_code=name in codes) for name in names)
        not_known = None if unknown is None else as_tuple(unknown)
        return cls(tuple(keys), min_share, max_groups, not_known).on(table)

    def on(self, table: AnyTable) -> "Groups":
        """The same groups in another table, whose dtypes may differ."""
        for name in self.names:
            table.column(name, "sensitive")
        return replace(self, keys=tuple(k.on(table.schema[k.name]) for k in self.keys))

    def only(self, names: Iterable[str]) -> "Groups":
        return replace(self, keys=tuple(self.keys[self.names.index(name)] for name in names))

    def as_strata(self, name: str) -> "Groups":
        """One of the columns as strata, of which none is unknown."""
        return replace(self.only([name]), unknown=(), option="strata")

    @property
    def names(self) -> list[str]:
        return [key.name for key in self.keys]

    @property
    def aliases(self) -> list[str]:
        """What SQL calls the columns, whatever the user does."""
        return [f"key{position}" for position in range(len(self.keys))]

    def columns(self, table: AnyTable) -> list[pl.Expr]:
        """The encoded columns, under their aliases."""
        encoded = (key.encode(table.column(key.name), self.unknown or ()) for key in self.keys)
        return list(map(pl.Expr.alias, encoded, self.aliases))

    def decode(self, encoded: pl.DataFrame) -> pl.DataFrame:
        """Values as the user knows them, still under the aliases."""
        columns = zip(self.keys, encoded, strict=True)
        return pl.DataFrame([key.decode(column).alias(column.name) for key, column in columns])

    def describe(self, values: pl.DataFrame) -> list[str]:
        """Decoded values in words: `Black / age <25`."""
        return [" / ".join(map(Key.describe, self.keys, row)) for row in values.iter_rows()]

    def headings(self, beside: Collection[str]) -> list[str]:
        """The columns' names in a result. One that clashes gains an underscore."""
        headings: list[str] = []
        for name in self.names:
            taken = {*beside, *headings} | ({*self.names} - {name})
            while name in taken:
                name += "_"
            headings.append(name)
        return headings

    def refuse_many(self, n_groups: int) -> None:
        if n_groups > self.max_groups:
            raise FairframeError(
                f"There are more than {self.max_groups:,} groups of {listing(self.names)}. "
                "Use fewer sensitive columns or wider bins, or raise max_groups."
            )

    def look_up(self, values: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        """Match decoded values with stored ones, which may be in other spellings and dtypes.

        Each match is a row with the place in `values`, `group`, and the place in `known`.
        """
        comparable = [encode(pl.col(alias), dtype) for alias, dtype in values.schema.items()]
        return query(
            "FROM _fair_look_up('groups', 'stored', $attrs)",
            {"attrs": self.aliases},
            groups=values.select(comparable).with_row_index("group"),
            stored=_in_dtypes(known, values.schema).select(*comparable, "known"),
        )


def _in_dtypes(known: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The rows that other dtypes can hold, each with its place in `known`."""
    known = known.with_row_index("known")
    for alias, dtype in schema.items():
        before = known[alias]
        if is_text := before.dtype in (pl.String, pl.Enum, pl.Categorical):
            before = before.cast(pl.String)
        wanted = pl.String if dtype in (pl.Enum, pl.Categorical, pl.Null) else dtype
        try:
            after = before.cast(wanted, strict=False)
            intact = after.is_null() == before.is_null()
            if not (is_text or wanted == pl.String or dtype.is_float()):  # 1.5 is not 1.
                intact = after.cast(before.dtype, strict=False).eq_missing(before)
        except pl.exceptions.PolarsError:
            after, intact = before.clear(len(before)).cast(pl.Null).cast(wanted), before.is_null()
        known = known.with_columns(after).filter(intact)
    return known
