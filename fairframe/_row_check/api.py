"""`check_rows`, and its result."""

from typing import Any, Literal

import polars as pl

from fairframe import _options as default
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.rules import read_rules
from fairframe._options import Bins, Names, require_count
from fairframe._output.render import Reported
from fairframe._output.report import Report
from fairframe._output.stored import Format, Saving
from fairframe._row_check.findings import Findings
from fairframe._row_check.report import report
from fairframe._tables.table import open_table
from fairframe._types import LocalData, Rules

_FORMAT = Format("row-check", version=1)


def check_rows(
    balanced: LocalData,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    bins: Bins = None,
    categorical: Names = (),
    ignore: Names = (),
    keep: Names = (),
    carry: Names = (),
    key: Names | None = None,
    person: str | Literal[False] | None = None,
    weight: str | None = None,
    rules: Rules = (),
    unknown: Any = None,
    max_groups: int = default.MAX_GROUPS,
    seed: int = 0,
) -> "RowCheck":
    """Measure how valid, how realistic and how revealing the new rows of a table are.

    `balanced` is the whole result of `rebalance`, or any table whose Boolean `is_synthetic` column
    marks its new rows. It is read into memory. The other options are those of `rebalance`. Each
    figure stands beside the same figure for the real rows of the subgroup. With no
    `favorable`, each class of the label, or each of its `bins`, is a subgroup of its own.

    >>> import fairframe as ff
    >>> groups = {"sensitive": "sex", "label": "income", "favorable": ">50K"}
    >>> copied = ff.rebalance(ff.datasets.adult().head(300), **groups, method="duplicate")
    >>> check_rows(copied, **groups).subgroups.select("broken_ties", "copies").row(0)
    (0.0, 1.0)
    """
    options = dict(locals())
    require_count("seed", seed)
    table = open_table(balanced, keys=as_spelled(**options))
    spec = Spec.of(table, any_label=True, **options)
    found = Findings(table, spec, read_rules(rules, table.schema), seed)
    found.census.checked()
    return RowCheck(found)


class RowCheck(Reported):
    """What `check_rows` found. A column that ends in `_real` has the same figure for real rows."""

    def __init__(self, found: Findings) -> None:
        self._found = found

    @property
    def subgroups(self) -> pl.DataFrame:
        """One row for each subgroup that grew."""
        return self._found.census.show(self._found.subgroups)

    @property
    def columns(self) -> pl.DataFrame:
        """One row for each such subgroup and column: how far the distribution moved."""
        named = self._found.subgroups[:, :2][self._found.shifts["place"]]
        return self._found.census.show(named.hstack(self._found.shifts.drop("place")))

    @property
    def ties(self) -> pl.DataFrame:
        """One row for each tie between the columns of real rows, and how many rows break it."""
        return self._found.ties

    def to_json(self, path: Saving = None) -> str:
        """The tables as JSON text, which is also saved if given a `path`."""
        tables = {"subgroups": self.subgroups, "columns": self.columns, "ties": self.ties}
        found = self._found
        rest = {"null_in_new_rows": found.blank, "real_identifiers": found.borrowed}
        return _FORMAT.dump({**tables, **rest, "has_provenance": found.knows_parents}, path)

    def _report(self, min_cell: int | None) -> Report:
        return report(self._found, min_cell or 0)
