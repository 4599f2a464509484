"""A sampled column as small whole numbers, which NumPy can count whatever the dtype was."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """`codes` holds each sampled row's place in `values`, or `len(values)` where it is missing."""

    name: str
    source: pl.Expr  # Reads the column from any of the rows, sampled or not.
    is_number: bool
    values: pl.Series  # Distinct and sorted.
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, name: str, source: pl.Expr, sample: pl.DataFrame, is_number: bool) -> "CodedColumn":
        sampled = sample.select(source).to_series()
        if sampled.dtype.is_float():
            # Floats seldom repeat, so sorting beats looking up. NaN and null come last, as one
            # value, and adding 0 drops the sign of -0.0.
            floats, codes = np.unique(sampled.to_numpy() + 0.0, return_inverse=True)
            source, values = source.fill_nan(None), pl.Series(floats).drop_nans()
        else:
            values = sampled.unique().drop_nulls().sort()
            places = pl.int_range(len(values), eager=True)
            codes = sampled.replace_strict(values, places, default=len(values)).to_numpy()
        return cls(name, source, is_number, values, codes.astype(np.int32))

    def counts(self, weights: NDArray[np.float64] | None = None) -> np.ndarray:
        """The rows, or the sum of their weights, for each code."""
        return np.bincount(self.codes, weights, minlength=len(self.values) + 1)
