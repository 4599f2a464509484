"""An audit as JSON: its tables for people to read, and its counts to judge it by again."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import polars as pl

from fairframe._audit.counts import Counts, summed
from fairframe._audit.subject import Subject
from fairframe._audit.tables import TABLES, Tables
from fairframe._groups.keys import Key
from fairframe._output.stored import Format, Saving, stored_frame

AUDIT = Format("audit", 3)
_OWN = "_ff_"  # Marks the counts' working columns, which are stored without it.


def as_json(tables: Tables, findings: list[str], path: Saving) -> str:
    """An opened audit is written as it was stored."""
    if "format_version" in tables.record:
        return AUDIT.dump(tables.record, path)
    found = {name: tables.get(name) for name in TABLES}
    summary = found.pop("summary")
    parts = {
        **tables.origin,
        "options": tables.options,
        "findings": findings,
        "summary": None if summary is None else summary.row(0, named=True),
        **found,
        "by": {name: tables.by([name]).table("groups") for name in tables.sensitive.names},
    }
    if tables.counts is None:  # One column of an earlier release's audit has nothing newer.
        return AUDIT.dump({"format_version": 2, **parts}, path)
    return AUDIT.dump({**parts, "counts": _stored(tables.counts)}, path)


def opened(path: str | PathLike[str]) -> Tables:
    return AUDIT.load(path, _tables)


def _keys(subject: Subject) -> dict[str, Key]:
    """The columns of the counts that hold a value of the table's."""
    breakdown = subject.breakdown
    keys = dict(zip(breakdown.recorded.aliases, breakdown.recorded.keys, strict=True))
    if breakdown.strata:
        keys["stratum"] = breakdown.strata.keys[0]
    if breakdown.periods:
        keys["period"] = breakdown.periods.key
    return keys


def _stored(counts: Counts) -> dict[str, Any]:
    """A step of the scores may be one person's, so those are summed away. A band is its number."""
    of_scores = ("score", "is_above_median", "_ff_score", "_ff_lowest", "_ff_highest")
    cells = summed(counts.scanned.drop(of_scores, strict=False))
    keys = _keys(counts.subject)
    cells = cells.sort(cells.columns)
    cells = cells.with_columns(key.decode(cells[n]) for n, key in keys.items() if not key.edges)
    return {
        "cells": {column.name.removeprefix(_OWN): column.to_list() for column in cells},
        "links": {name.removeprefix(_OWN): links for name, links in counts.links.items()},
        "lowest_selected": counts.lowest_selected,
    }


def _tables(record: dict[str, Any]) -> Tables:
    options, origin = record["options"], {name: record.get(name) for name in ("made_at", "input")}
    groups = stored_frame(record["groups"])
    if groups["n"].sum() < 0 or groups["impact_ratio"].dtype != pl.Float64:
        raise ValueError("its groups are not an audit's")
    dtypes = dict(zip(options["sensitive"], groups.dtypes, strict=False))
    if record["format_version"] < 3:
        return Tables(Subject.restored(options, dtypes), None, origin, record)

    stored = record["counts"]
    cells = _cells(stored["cells"])
    sources = {"label": "label", "prediction": "prediction", "strata": "stratum", "over": "period"}
    dtypes |= {options[o]: cells[c].dtype for o, c in sources.items() if options[o] is not None}
    subject, lowest = Subject.restored(options, dtypes), stored["lowest_selected"]
    ends = {"one": pl.UInt32, "other": pl.UInt32, "link": pl.Float64, "repeats": pl.Float64}
    links = {_OWN + name: pl.DataFrame(rows, ends) for name, rows in stored["links"].items()}
    counts = Counts(subject, cells, links, None if lowest is None else float(lowest))
    return Tables(subject, counts, origin, record)


def _cells(stored: Mapping[str, list[Any]]) -> pl.DataFrame:
    values = ("label", "prediction", "stratum", "period")
    names = {name: _OWN + name for name in stored if name not in values and name[:3] != "key"}
    return stored_frame(stored).rename(names)
