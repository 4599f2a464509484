"""A train and test split that keeps every subgroup's share."""

from functools import cache, partial
from numbers import Real
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._errors import require
from fairframe._groups.census import Census
from fairframe._groups.grouping import Grouping
from fairframe._options import Bins, Names, require_count
from fairframe._tables.table import Table, open_table


def split(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    test_size: float = default.TEST_SIZE,
    seed: int = 0,
    favorable: Any = None,
    bins: Bins = None,
    categorical: Names = (),
    max_groups: int = default.MAX_GROUPS,
) -> tuple[Any, Any]:
    """Split into (train, test), with `test_size` of each subgroup in the test part.

    Split first and rebalance the training part only: a synthetic row resembles its parents, so one
    in the test part inflates every score. Rows keep their order. Without `favorable`, each value
    of the label is a stratum of its own. A LazyFrame gives LazyFrames, which share one read of the
    table, held in memory from when the first of them runs.

    >>> loans = pl.DataFrame({"sex": ["F", "M"] * 20, "repaid": [0, 0, 1, 1] * 10})
    >>> [len(part) for part in split(loans, "sex", "repaid")]
    [28, 12]
    """
    require(isinstance(test_size, Real) and 0 < test_size < 1, "test_size", test_size, "in (0, 1)")
    require_count("seed", seed)
    table = open_table(data)
    grouping = Grouping.of(table, sensitive, label, favorable, bins, categorical, max_groups)

    # Both parts must come from one read: after a join, two reads can differ in order, and then the
    # parts would overlap.
    @cache
    def parts() -> tuple[pl.DataFrame, pl.DataFrame]:
        rows = table.rows.collect()
        is_test = _draw_test_rows(open_table(rows), grouping, test_size, seed)
        return rows.filter(~is_test), rows.filter(is_test)

    if not table.is_lazy:
        return parts()
    lock = Lock()

    def part(number: int) -> pl.DataFrame:
        with lock:
            return parts()[number]

    train, test = (pl.defer(partial(part, number), schema=table.schema) for number in (0, 1))
    return train, test


def _draw_test_rows(table: Table, grouping: Grouping, test_size: float, seed: int) -> pl.Series:
    census = Census.count(table, grouping)
    outcome = "outcome" if grouping.favorable is None else "favorable"
    stratum = pl.struct("group", outcome).rank("dense").cast(pl.Int64) - 1
    strata = census.by_row(table, stratum.alias("stratum")).collect().to_series().to_numpy()
    sizes = np.bincount(strata)
    # Largest remainders: each stratum is within a row of its share, and so is the whole.
    n_train = len(strata) - int(np.ceil(round(len(strata) * test_size, 6)))
    kept, remainders = np.divmod(sizes * n_train, len(strata))
    random = np.random.default_rng(seed)
    kept[np.lexsort((random.random(len(sizes)), -remainders))[: n_train - kept.sum()]] += 1
    shuffled = random.permutation(len(strata))
    narrow = strata.astype(np.min_scalar_type(len(sizes)))  # numpy radix-sorts narrow integers.
    by_stratum = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    is_test = np.empty(len(strata), dtype=bool)
    runs = np.column_stack([kept, sizes - kept]).ravel()
    is_test[by_stratum] = np.repeat(np.tile([False, True], len(sizes)), runs)
    return pl.Series(is_test)
