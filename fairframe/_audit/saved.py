"""An audit as JSON, and the results that such a record holds."""

from typing import Any

import polars as pl

from fairframe._audit.results import TABLES, Results
from fairframe._errors import FairframeError
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._output.stored import Format, Saving

AUDIT = Format("audit", 2)
_FLAGS = ("is_flagged", "strata_differ")


def as_json(results: Results, path: Saving) -> str:
    if isinstance(results, Saved):
        return AUDIT.dump(results.record, path)
    tables = {name: results.get(name) for name in TABLES}
    parts = {
        **results.origin,
        "options": results.options,
        "findings": results.findings(),
        "summary": results.table("summary").row(0, named=True),
        "groups": results.table("groups"),
        "by": {name: results.by([name]).table("groups") for name in results.sensitive.names},
        **{name: table for name, table in tables.items() if name not in ("summary", "groups")},
    }
    return AUDIT.dump(parts, path)


class Saved(Results):
    """The tables of a record of any version, as they were stored. Dates have become text."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record, self.options = record, record["options"]
        self.origin = {name: record.get(name) for name in ("made_at", "input")}
        groups, names = _frame(record["groups"]), self.options["sensitive"]
        dtypes = dict(zip(names, groups.dtypes, strict=False))
        dtypes |= {name: pl.Float64() for name in names if name in self.options["bins"]}
        self.sensitive = Groups(
            tuple(Key(name, dtype, None, True) for name, dtype in dtypes.items()),
            max_groups=groups.height,
        )
        self._findings: list[str] = record["findings"]
        self._tables = {"groups": groups}
        for name in TABLES.keys() - {"groups"}:
            if (rows := record.get(name)) is not None:
                self._tables[name] = _frame([rows] if name == "summary" else rows)
        if groups["n"].sum() < 0 or groups["impact_ratio"].dtype != pl.Float64:
            raise ValueError("its groups are not an audit's")

    def get(self, name: str) -> pl.DataFrame | None:
        return self._tables.get(name)

    def findings(self) -> list[str]:
        return self._findings

    def by(self, names: list[str]) -> "Saved":
        if names == self.sensitive.names:
            return self
        if len(names) > 1:
            raise FairframeError(
                "A saved audit holds its sensitive columns together, in their order, and each "
                "one alone. Audit the table again for any other choice."
            )
        groups = self.record["by"][names[0]]
        options = {**self.options, "sensitive": names}
        kept = {"options": options, "findings": [], "groups": groups, "by": {names[0]: groups}}
        return Saved({"format_version": self.record["format_version"], **self.origin, **kept})

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """Version 1 did not mark the unknown groups, and had no shortfall."""
        keys, rest = super().apart(name)
        if name == "groups" and "is_unknown" not in rest.columns:
            found = GroupSet.of(keys.with_row_index().with_columns(_ff_n=1), self.sensitive)
            is_unknown = found.cells.sort("index")["is_unknown"]
            rest = rest.with_columns(is_unknown, shortfall=pl.lit(None, pl.Float64))
        return keys, rest


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """A column of nulls alone has lost its dtype. It is a flag or a rate."""
    frame = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    return pl.DataFrame(
        column.cast(pl.Boolean if column.name in _FLAGS else pl.Float64)
        if column.dtype == pl.Null
        else column
        for column in frame
    )
