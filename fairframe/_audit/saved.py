"""An audit as JSON: its tables for people to read, and its counts to judge it by again."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import polars as pl

from fairframe._audit.counts import EXTREMES, MEANING, SUMS, summed
from fairframe._audit.subject import Subject
from fairframe._audit.tables import TABLES, Tables
from fairframe._errors import FairframeError
from fairframe._groups.group_set import GroupSet
from fairframe._groups.keys import Key
from fairframe._groups.sql import query
from fairframe._output.stored import Format, Saving, stored_frame
from fairframe._verdicts.breakdown import Breakdown
from fairframe._verdicts.checks import Evidence

AUDIT = Format("audit", 3)
# JSON loses the dtype of a column of nulls, and of a table without rows.
_MEANING = pl.Schema(zip(MEANING, [pl.Boolean, pl.Boolean, pl.String, pl.String], strict=True))
_LINKS = {"one": pl.UInt32, "other": pl.UInt32, "link": pl.Float64, "repeats": pl.Float64}


def as_json(tables: Tables, findings: list[str], path: Saving) -> str:
    """An opened audit is written as it was stored."""
    if "format_version" in tables.record:
        return AUDIT.dump(tables.record, path)
    parts = {**tables.origin, "options": tables.options, "findings": findings}
    parts |= {name: tables.get(name) for name in TABLES}
    parts["by"] = {name: tables.by([name]).table("groups") for name in tables.sensitive.names}
    if not tables.has_counts:  # One column of an earlier release's audit has nothing newer.
        return AUDIT.dump({"format_version": 2, **parts}, path)
    parts["summary"] = tables.table("summary").row(0, named=True)
    parts["counts"] = {"cells": _stored(tables).to_dict(as_series=False), "links": tables.links}
    return AUDIT.dump(parts, path)


def _stored(tables: Tables) -> pl.DataFrame:
    """A step of the scores may be one person's, so those are summed away. A band is its number."""
    breakdown = tables.subject.breakdown
    cells = tables.scanned.select(pl.exclude("score", "is_above_median", "_ff_score", *EXTREMES))
    cells = summed(cells, cells.select(pl.exclude(SUMS)).columns).sort(pl.all())
    keys = dict(zip(breakdown.recorded.aliases, breakdown.recorded.keys, strict=True))
    if breakdown.strata:
        keys["stratum"] = breakdown.strata.keys[0]
    if breakdown.periods:
        keys["period"] = breakdown.periods.key
    decoded = (key.decode(cells[name]) for name, key in keys.items() if not key.edges)
    return cells.with_columns(decoded)


def opened(path: str | PathLike[str]) -> Tables:
    return AUDIT.load(path, _tables)


def _tables(record: dict[str, Any]) -> Tables:
    options, origin = record["options"], {name: record.get(name) for name in ("made_at", "input")}
    groups = stored_frame(record["groups"])
    if groups["n"].sum() < 0 or groups["impact_ratio"].dtype != pl.Float64:
        raise ValueError("its groups are not an audit's")
    dtypes = dict(zip(options["sensitive"], groups.dtypes, strict=False))
    if record["format_version"] == 1 and options["prediction"] is None:
        options = options | {"score": None}  # There, a score never made the decision.
    counts = record["counts"] if record["format_version"] >= 3 else None
    cells = stored_frame(counts["cells"]).cast(_MEANING) if counts else pl.DataFrame()
    parts = {"stratum": "strata", "period": "over"}
    dtypes |= {options[name]: cells[part].dtype for part, name in parts.items() if part in cells}
    subject = Subject.within(Breakdown.restored(options, dtypes), options)
    if counts is None:
        earlier = _Earlier(subject, cells, {}, origin, record)
        finest = "strata" if options["strata"] else "groups"
        return replace(earlier, scanned=earlier.rebuilt(finest))
    links = {name: pl.DataFrame(rows, _LINKS) for name, rows in counts["links"].items()}
    return Tables(subject, cells, links, origin, record)


@dataclass(frozen=True, eq=False)
class _Earlier(Tables):
    """An audit that release 0.1 or 0.2 saved. A check reads cells that are rebuilt from its tables.

    It has its groups by all the columns and by each alone. `scanned` is from its strata, if any.
    """

    has_counts = False

    def rebuilt(self, name: str) -> pl.DataFrame:
        """The cells of a stored table, each with the `row` that it comes from."""
        keys, rows = super().apart(name)
        owner = keys.with_row_index("row").hstack(rows.select("^stratum$")).to_struct()
        rows = rows.with_columns(_ff_group=owner, n_missing=pl.coalesce("^n_missing$", 0))
        sql = "FROM _fair_saved_cells('rows', $predicted)"
        cells = query(sql, {"predicted": self.subject.is_predicted}, rows=rows)
        return cells.drop("is_unknown").unnest("_ff_group")

    @cached_property
    def found(self) -> GroupSet:
        """A band was saved by its name, so it is text."""
        keys = (Key(key.name, pl.String()) if key.edges else key for key in self.sensitive.keys)
        return GroupSet.of(self.rebuilt("groups"), replace(self.sensitive, keys=tuple(keys)))

    @cached_property
    def evidence(self) -> Evidence:
        """The error rates stand as they were saved. Weights on a few rows may have been counts."""
        evidence, groups = super().evidence, self.apart()[1]
        is_tally = self.options["weight"] is not None and groups["n"].sum() < 30 * groups.height
        places = self.found.cells.unique("group").sort("group")["row"]
        rows, saved = evidence.rows, groups[places.gather(evidence.rows["_ff_group"])]
        for name in {"tpr", "fpr", "ppv"}.intersection(saved.columns):
            share = saved.select(rate=name, low=f"{name}_low", high=f"{name}_high")
            rows = rows.with_columns(share.to_struct(name))
        return replace(evidence, rows=rows.with_columns(is_tally=is_tally))

    @cached_property
    def strata(self) -> tuple[pl.Series, pl.DataFrame]:
        if self.options["weight"] is not None:
            raise FairframeError(
                "The strata cannot be checked: the release that saved this audit left out their "
                "weights. Audit the table again."
            )
        return super().strata

    @property
    def has_synthetic(self) -> bool:
        return self.apart()[1]["n_synthetic"].sum() > 0

    @cached_property
    def real(self) -> Tables | None:
        """Release 0.2 saved that of the whole audit only, and 0.1 never."""
        if rows := self.record.get("real_groups"):
            return replace(self, record={"groups": rows})
        return None if self.has_synthetic else self

    @property
    def comparisons(self) -> list[Tables]:
        return [own for own in super().comparisons if own.get("groups") is not None]

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """Release 0.2 saved neither a group's people nor its weight, and 0.1 saved less still."""
        keys, rest = super().apart(name)
        if "is_unknown" not in rest and name == "groups":
            is_unknown = self.found.cells.unique("row").sort("row")["is_unknown"]
            rest = rest.with_columns(is_unknown, shortfall=pl.lit(None, pl.Float64))
        if name.endswith("groups"):
            rest = rest.with_columns(n_people=pl.col("n") - pl.col("n_synthetic"), weight_share="n")
        return keys, rest
