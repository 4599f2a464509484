"""A train and test split that keeps every subgroup's share, and every person on one side."""

from functools import cache, partial
from threading import Lock
from typing import Any, cast

import polars as pl

from fairframe import _options as default
from fairframe._columns.splitting import draw_test_rows, require_test_size
from fairframe._groups.spec import Spec, as_spelled
from fairframe._options import Bins, Names, Person, Sensitive, require_count
from fairframe._tables.table import open_table
from fairframe._tune import as_recorded
from fairframe._types import EagerData, Frame


def split(
    data: Frame | EagerData,
    sensitive: Sensitive,
    label: str,
    *,
    test_size: float = default.TEST_SIZE,
    seed: int = 0,
    person: Person = None,
    keep: Names = (),
    favorable: Any = None,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    max_groups: int = default.MAX_GROUPS,
) -> tuple[Frame, Frame]:
    """Split into (train, test), with `test_size` of each subgroup in the test part.

    Split first and rebalance the training part only: a synthetic row resembles its parents, so one
    in the test part inflates every score. Rows keep their order. Without `favorable`, each value
    or band of the label is a stratum of its own. A LazyFrame gives LazyFrames, which share one
    read of the table, held in memory from when the first of them runs.

    One person's rows all go to the same part. `person` names the column that says whose a row is.
    Without it, any identifier whose values repeat is taken for that, unless it is named in `keep`.
    With `False`, each row is a person. People are ranked by a hash, so the order of the rows
    changes nothing, and few of them change sides when the table grows.

    Examples
    --------
    >>> loans = pl.DataFrame({"sex": ["F", "M"] * 20, "repaid": [0, 0, 1, 1] * 10})
    >>> [len(part) for part in split(loans, "sex", "repaid")]
    [28, 12]
    """
    options = as_recorded(dict(locals()))
    require_test_size(test_size)
    require_count("seed", seed)
    table = open_table(data, keys=as_spelled(**options))
    spec = Spec.of(table, any_label=True, **options)

    # Both parts must come from one read: after a join, two reads can differ in order, and then the
    # parts would overlap.
    @cache
    def parts() -> tuple[pl.DataFrame, pl.DataFrame]:
        rows = table.rows.collect()
        is_test = draw_test_rows(open_table(rows), spec, test_size, seed)
        return rows.filter(~is_test), rows.filter(is_test)

    lock = Lock()

    def part(number: int) -> pl.DataFrame:
        with lock:
            return parts()[number]

    sides = [partial(part, number) for number in (0, 1)]
    train, test = (
        pl.defer(side, schema=table.schema) if table.is_lazy else side() for side in sides
    )
    return cast(tuple[Frame, Frame], (train, test))
