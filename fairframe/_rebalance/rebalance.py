"""`rebalance`: joins the original rows to the new ones."""

from os import PathLike
from typing import Any

from fairframe import _options as default
from fairframe._engines.engine import open_any, rebalanced
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.job import Job
from fairframe._options import Bins, Distance, Names, Person, Sensitive
from fairframe._tables.files.paths import check_outputs
from fairframe._tune import as_recorded, replaying
from fairframe._types import EagerData, FilePath, Frame, Method, Rules, Targets


def rebalance(
    data: Frame | EagerData,
    sensitive: Sensitive,
    label: str,
    *,
    favorable: Any = None,
    method: Method = default.METHOD,
    target: Targets = default.TARGET,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    keep: Names = (),
    carry: Names = (),
    key: Names | None = None,
    move: Names | None = None,
    person: Person = None,
    rules: Rules = (),
    distance: Distance = default.DISTANCE,
    provenance: bool = False,
    block_rows: int | None = default.BLOCK_ROWS,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    max_growth: float = default.MAX_GROWTH,
    record: FilePath | None = None,
    progress: bool = False,
) -> Frame:
    """Add synthetic rows until every group has the same share of each label.

    Parameters
    ----------
    data
        A Polars, pandas, Arrow, DuckDB or Spark table, or a path. It is never changed.
    sensitive
        The column or columns whose combinations are the groups. With targets that were tuned on
        probabilities, the same dict that `tune` was given.
    label
        The outcome column. A row with a null label is kept, and not counted.
    favorable
        The good outcome, a list of them, or a cut-off such as `">=70"` for a number. Without it,
        1, yes or true is favorable, and any other label is evened out class by class, up to 20.
    method
        How rows are made: `"dbscan"`, or any other in docs/methods.md. Some drop or relabel rows,
        and warn of how many. Or your own function, `(rows, quota) -> new rows`.
    target
        `"overall"` (the table's own ratio), `"max"` (that of the best-off large group),
        `"equal_size"`, a ratio, or a table with a `target_ratio` for each group, such as a plan.
    seed
        The same seed gives the same rows, from any container and at any thread count.
    bins
        Edges that cut a numeric sensitive column into bands, such as `{"age": [25, 60]}`. The bands
        of a numeric label are its classes.
    ignore
        Columns to leave out of the distance. They are null in new rows, as identifiers are.
    categorical
        Numeric columns that hold codes, not amounts.
    unknown
        Sensitive values that mean "not known", besides null. Such groups set no target, and are
        left alone. By default, a few usual spellings. With `[]`, every group is known.
    weight
        A column of sample weights. Ratios are weighted, and a new row has its parent's weight.
    keep
        Columns that look like identifiers, but are features.
    carry
        Columns to leave out of the distance, and to copy from the parent.
    key
        The column or columns that tell rows apart. New rows get fresh keys, which no real row and
        no other run has. A rerun gives the same ones.
    move
        The only amounts that may move, whatever ties they are in. No search for ties is made, and
        `[]` moves none. By default, those that are shown to be free. The record gives that list.
    person
        A column that says whose row it is. It is null in new rows, and no new row lies between two
        rows of one person. By default it is looked for. With `False`, each row is a person.
    rules
        Polars expressions or SQL conditions that every new row meets, such as `"debt <= limit"`.
    distance
        `"gower"`, or `"hvdm"`, by which categories with similar outcomes are near each other.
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
        `"massage"` also adds `is_relabeled`.
        A LazyFrame gives a LazyFrame, and nothing is read before it runs.
        A Spark frame gives a Spark frame: see docs/spark.md.

    Examples
    --------
    >>> import polars as pl
    >>> loans = pl.DataFrame({
    ...     "sex": list("FFFFFFMMMMMM"),
    ...     "income": [30.5, 32.5, 20.0, 21.0, 22.0, 23.0, 40.0, 41.0, 42.5, 44.0, 24.0, 25.0],
    ...     "repaid": [1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0],
    ... })
    >>> new = rebalance(loans, "sex", "repaid").filter("is_synthetic")
    >>> new.select("sex", "repaid").sort("sex").rows()
    [('F', 1), ('F', 1), ('M', 0), ('M', 0)]
    """
    options = as_recorded(dict(locals()))
    if record is not None and isinstance(data, str | PathLike):
        check_outputs([record], data)
    table = open_any(data, keys=as_spelled(**options))
    spec = Spec.of(table, any_label=True, **options)
    job = Job.of(table, spec, **options)
    return rebalanced(table, replaying(job))
