"""The caller's choice of sensitive columns and label, checked against a table."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._groups.keys import Key
from fairframe._options import MAX_GROUPS, Bins, Names, as_names, require_count
from fairframe._tables.table import Table


@dataclass(frozen=True)
class Grouping:
    """How rows fall into groups (by `keys`) and subgroups (by `label` too)."""

    keys: tuple[Key, ...]
    label: Key
    favorable: tuple[Any, ...] | None
    categorical: tuple[str, ...]
    max_groups: int

    @classmethod
    def of(
        cls,
        table: Table,
        sensitive: Names,
        label: str,
        favorable: Any = None,
        bins: Bins = None,
        categorical: Names = (),
        max_groups: int = MAX_GROUPS,
    ) -> "Grouping":
        """Check the options against the table's schema. No row is read."""
        names, codes, label = as_names(sensitive), as_names(categorical), str(label)
        require(bool(names), "sensitive", sensitive, "one column or more")
        require(isinstance(bins, Mapping | None), "bins", bins, "a dict such as {'age': [25]}")
        require_count("max_groups", max_groups, least=1)
        edges = {name: as_tuple(cuts) for name, cuts in (bins or {}).items()}
        wanted = None if favorable is None else as_tuple(favorable)
        require(wanted != (), "favorable", favorable, "one value or more")
        named = {"sensitive": names, "label": [label], "bins": edges, "categorical": codes}
        for option, columns in named.items():
            for name in columns:
                table.column(name, option)
        if label in names:
            raise FairframeError(f"{label!r} is the label, so leave it out of sensitive.")
        for name in edges.keys() - set(names):
            raise FairframeError(f"bins names {name!r}: add it to sensitive, or drop its bins.")
        return cls(
            keys=tuple(Key(name, table.schema[name], edges.get(name)) for name in names),
            label=Key(label, table.schema[label]),
            favorable=wanted,
            categorical=(*codes, *(name for name in table.coded if name not in edges)),
            max_groups=max_groups,
        )

    @property
    def sensitive(self) -> list[str]:
        return [key.name for key in self.keys]

    @property
    def aliases(self) -> list[str]:
        """What SQL calls the sensitive columns, whatever the user does."""
        return [f"key{position}" for position in range(len(self.keys))]

    def columns(self, table: Table) -> list[pl.Expr]:
        """The encoded sensitive columns under their aliases, then `label`."""
        named = zip([*self.keys, self.label], [*self.aliases, "label"], strict=True)
        return [key.encode(table.column(key.name)).alias(alias) for key, alias in named]

    def headings(self, beside: Collection[str]) -> list[str]:
        """The sensitive columns' names in a result. One that clashes gains an underscore."""
        headings: list[str] = []
        for name in self.sensitive:
            others = {*beside, *headings, *self.sensitive} - {name}
            heading = name if name not in beside else f"{name}_"
            while heading in others:
                heading += "_"
            headings.append(heading)
        return headings


def as_tuple(values: Any) -> tuple[Any, ...]:
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return tuple(values) if many else (values,)
