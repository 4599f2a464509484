"""`check_rows`."""

from typing import Any, Literal

from fairframe import _options as default
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.rules import read_rules
from fairframe._options import Bins, Names, require_count
from fairframe._row_check.findings import Findings
from fairframe._row_check.result import RowCheck
from fairframe._tables.table import open_table
from fairframe._types import LocalData, Rules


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
) -> RowCheck:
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
    found = Findings.of(table, spec, read_rules(rules, table.schema), seed)
    found.census.checked()
    return RowCheck(found)
