"""Draws test rows so that every subgroup keeps its share."""

from numbers import Real

import numpy as np
import polars as pl

from fairframe._errors import require
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._tables.table import Table


def require_test_size(test_size: float) -> None:
    require(isinstance(test_size, Real) and 0 < test_size < 1, "test_size", test_size, "in (0, 1)")


def draw_test_rows(table: Table, spec: Spec, test_size: float, seed: int) -> pl.Series:
    census = Census.count(table, spec)
    outcome = "outcome" if spec.outcome.favorable is None else "favorable"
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
