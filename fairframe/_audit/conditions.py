"""The conditions that a subgroup can be made of.

They follow from the columns alone. Ones that followed the outcome would bias the test.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.features import CodedColumn
from fairframe._errors import printable

LEAST_ROWS = 30
_MOST_VALUES = 50  # Of one category, the commonest.


class Condition(NamedTuple):
    """Among the sampled rows, it holds for the codes from `start` to just below `stop`."""

    column: CodedColumn
    relation: Literal["=", "<=", ">", "is missing"]
    value: pl.Series  # Of one item at most: a Python value would lose nanoseconds and the dtype.
    start: int
    stop: int

    def holds(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For these rows of the sample."""
        codes = self.column.codes.take(rows)
        return (self.start <= codes) & (codes < self.stop)

    def test(self) -> pl.Expr:
        """For the rows of the whole table."""
        source, value = self.column.source, pl.lit(self.value).first()
        tests = {"=": source == value, "<=": source <= value, ">": source > value}
        return tests.get(self.relation, source.is_null()).fill_null(False)

    def __str__(self) -> str:
        is_float_cut = self.value.dtype.is_float() and self.relation != "="
        shown = self.value.cast(pl.String) if is_float_cut else self.value
        return printable(" ".join(map(str, [self.column.name, self.relation, *shown.to_list()])))


def conditions_on(column: CodedColumn) -> Iterator[Condition]:
    values, counts = column.values, column.counts()
    known, missing = counts[:-1], len(values)
    if counts[missing] >= LEAST_ROWS:
        yield Condition(column, "is missing", values.clear(), missing, missing + 1)
    if column.is_number and np.count_nonzero(known) > 2:
        cuts = _cuts(values, known)
        for i, split in enumerate(values.search_sorted(cuts, side="right")):
            cut = cuts.slice(i, 1)
            yield Condition(column, "<=", cut, 0, split)
            yield Condition(column, ">", cut, split, missing)
    else:
        for code in np.argsort(-known, kind="stable")[:_MOST_VALUES].tolist():
            if known[code] >= LEAST_ROWS:
                yield Condition(column, "=", values.slice(code, 1), code, code + 1)


def _cuts(values: pl.Series, counts: NDArray[np.intp]) -> pl.Series:
    """The deciles, each with some value above it."""
    n_rows, present = counts.sum(), np.flatnonzero(counts)
    tenths = counts.cumsum().searchsorted(n_rows * np.arange(1, 10) // 10, side="right")
    cuts = values.gather(np.unique(np.minimum(tenths, present[-2])))
    if values.dtype.is_float() and len(present) > n_rows / 10:
        rounded = cuts.round_sig_figs(4)  # Easier to read, and nobody's own value.
        return rounded if rounded.n_unique() == len(cuts) else cuts
    return cuts
