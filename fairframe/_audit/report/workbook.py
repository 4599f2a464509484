"""An audit as a workbook, with one sheet for each table."""

import re
from os import PathLike

import polars as pl

from fairframe._audit.local_law import LEAST_SHARE, local_law_tables
from fairframe._audit.report.findings import findings
from fairframe._audit.report.wording import provenance, scope
from fairframe._audit.tables import TABLES, Tables
from fairframe._errors import printable
from fairframe._tables.files.sheets import write_sheets

_LONGEST_NAME = 31


def save_workbook(results: Tables, title: str, path: str | PathLike[str]) -> None:
    said = [scope(results), provenance(results), *findings(results)]
    sheets = {"Findings": pl.DataFrame({title: [sentence for sentence in said if sentence]})}
    for name in TABLES:
        if (table := results.get(name)) is not None and table.width:
            sheets[name.replace("_", " ").capitalize()] = table
    if "Pairs" in sheets:  # A cell cannot hold a struct.
        sheets["Pairs"] = sheets["Pairs"].with_columns(
            pl.Series(side.name, results.sensitive.describe(side.struct.unnest()), pl.String)
            for side in sheets["Pairs"]["unprivileged", "privileged"]
        )
    names = results.sensitive.names
    more = {f"By {name}": results.by([name]).table("groups") for name in names if len(names) > 1}
    for heading, table in local_law_tables(results, LEAST_SHARE).items():
        more[f"LL144 {heading[0].lower()}{heading[1:]}"] = table
    for heading, table in more.items():
        sheets[_sheet_name(heading, taken=list(sheets))] = table
    write_sheets(sheets, path)


def _sheet_name(wanted: str, taken: list[str]) -> str:
    """Excel limits a name's length and characters, and ignores its case."""
    name = re.sub(r"[\[\]:*?/\\']", " ", printable(wanted))[:_LONGEST_NAME].strip()
    if name.lower() in map(str.lower, taken):
        return f"{name[: _LONGEST_NAME - 4]} {len(taken) + 1}"
    return name
