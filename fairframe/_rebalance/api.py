"""`rebalance`: checks the options, and joins the original rows to the new ones."""

from numbers import Real
from os import PathLike
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._errors import require
from fairframe._groups.grouping import Grouping
from fairframe._groups.plan import Target
from fairframe._options import FLAG, Bins, Names, require_count
from fairframe._rebalance.job import PROVENANCE, Job
from fairframe._rebalance.methods import find_method
from fairframe._tables.deferred import deferred
from fairframe._tables.roles import Overrides
from fairframe._tables.table import open_table


def rebalance(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    method: str = default.METHOD,
    target: Any = default.TARGET,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    keep: Names = (),
    provenance: bool = False,
    block_rows: int | None = default.BLOCK_ROWS,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    max_growth: float = default.MAX_GROWTH,
    record: str | PathLike[str] | None = None,
    progress: bool = False,
) -> Any:
    """Add synthetic rows until every group has the same ratio of favorable to unfavorable labels.

    Parameters
    ----------
    data
        A Polars, pandas, Arrow or DuckDB table, or a path. It is never changed.
    sensitive
        The column or columns whose combinations are the groups.
    label
        The outcome column. A row with a null label is kept, and not counted.
    favorable
        The good outcome, or a list of them. Needed unless labels are 0/1, yes/no or true/false.
    method
        How rows are made: `"dbscan"`, or any other in docs/methods.md.
    target
        `"max"` (the ratio of the best-off large group), `"overall"`, `"equal_size"`, a ratio, or
        a table with a `target_ratio` for each group, such as a plan.
    seed
        The same seed gives the same rows, from any container and at any thread count.
    bins
        Edges that cut a numeric sensitive column into bands, such as `{"age": [25, 60]}`.
    ignore
        Columns to leave out of the distance. They are null in new rows, as identifiers are.
    categorical
        Numeric columns that hold codes, not amounts.
    keep
        Columns that look like identifiers, but are features.
    provenance
        Add `parent_row` and `neighbor_row`: the input rows that each new row came from.
    block_rows
        A larger subgroup is cut into blocks, which keeps time linear. `None` never cuts.
    min_share
        The share of the table that a group needs, besides 30 rows, to set the `"max"` target.
    max_groups, max_growth
        Refuse more groups than this, or a plan that adds more than this many times the table.
    record
        A path for a JSON record of the options, the plan and what was found in each subgroup.
    progress
        Show a progress bar on stderr.

    Returns
    -------
    polars.DataFrame or polars.LazyFrame
        The original rows, in order, then the new ones, with a Boolean `is_synthetic` column.
        A LazyFrame gives a LazyFrame, and nothing is read before it runs.

    Examples
    --------
    >>> loans = pl.DataFrame({
    ...     "sex": list("FFFFFFMMMM"),
    ...     "income": [30.5, 32.5, 20.0, 21.0, 22.0, 23.0, 40.0, 41.0, 24.0, 25.0],
    ...     "repaid": [1, 1, 0, 0, 0, 0, 1, 1, 0, 0],
    ... })
    >>> new = rebalance(loans, "sex", "repaid").filter("is_synthetic")
    >>> new.select("sex", pl.col("income").is_between(30.5, 32.5), "repaid").rows()
    [('F', True, 1), ('F', True, 1)]
    """
    options = {name: value for name, value in locals().items() if name not in _NOT_RECORDED}
    require_count("seed", seed)
    if block_rows is not None:
        require_count("block_rows", block_rows, least=2)
    require(isinstance(max_growth, Real) and max_growth >= 0, "max_growth", max_growth, "0 or more")
    table = open_table(data)
    table.require_free(FLAG, "Rebalance the original rows instead, or drop that column first.")
    for name in PROVENANCE if provenance else ():
        table.require_free(name)
    grouping = Grouping.of(
        table,
        sensitive,
        label,
        favorable=favorable,
        bins=bins,
        categorical=categorical,
        max_groups=max_groups,
    )
    goal = Target.of(target, grouping, min_share)
    job = Job(
        grouping=grouping,
        target=goal,
        overrides=Overrides.of(table, grouping, ignore, keep),
        method=find_method(method),
        seed=seed,
        provenance=provenance,
        block_rows=block_rows,
        max_growth=max_growth,
        record=record,
        progress=progress,
        options=options | {"sensitive": grouping.sensitive, "target": goal.goal},
    )
    originals = job.originals(table)
    if table.is_lazy:
        new_rows = deferred(lambda: job.new_rows(table), originals.collect_schema())
        return pl.concat([originals, new_rows])
    return pl.concat([originals.collect(), *job.new_rows(table)], rechunk=False)


_NOT_RECORDED = ("data", "record", "progress")
