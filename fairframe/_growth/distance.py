"""The `distance` option: Gower's, or HVDM (Wilson and Martinez 1997)."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.roles import Roles
from fairframe._groups.census import Census
from fairframe._neighbors.features import MISSING, Features
from fairframe._neighbors.leaves import Points
from fairframe._tables.table import Table


@dataclass(frozen=True)
class HvdmRoles(Roles):
    """Roles, with what HVDM learns from the whole table. It travels wherever they do."""

    deviations: NDArray[np.float64]  # For each number.
    # For each category column: its values' hashes, sorted, and each one's share of favorable rows.
    rates: tuple[tuple[NDArray[np.uint64], NDArray[np.float64]], ...]

    @classmethod
    def learn(cls, roles: Roles, table: Table, census: Census) -> "HvdmRoles":
        spreads = [_deviation(table.column(name)).alias(name) for name in roles.numbers]
        deviations = table.rows.select(spreads).collect().row(0) if spreads else ()
        hashes = [
            _hash(table.column(name), table.schema[name]).alias(str(at))
            for at, name in enumerate(roles.categories)
        ]
        both = census.by_row(table, pl.col("favorable"), beside=hashes)
        by_value = pl.collect_all(
            both.group_by(value=str(at)).agg(rate=pl.col("favorable").mean()).sort("value")
            for at in range(len(hashes))
        )
        return cls(
            **vars(roles),
            # The last digits depend on how the sums were shared among threads.
            deviations=np.array([float(f"{value or 0:.6g}") for value in deviations]),
            rates=tuple((part["value"].to_numpy(), part["rate"].to_numpy()) for part in by_value),
        )


def points(
    rows: pl.DataFrame, features: Features, roles: Roles, edges: NDArray[np.int64] | None = None
) -> Points:
    """Rows as points. Their distance is the mean gap of their columns, each at most 1."""
    if not isinstance(roles, HvdmRoles):
        return features.points(edges)
    halves = features.numbers / 2  # The range of two finite floats can overflow.
    halves -= np.fmin.reduce(halves, axis=1, keepdims=True)
    numbers = halves / np.where(roles.deviations > 0, roles.deviations, np.inf)[:, None] / 2
    categories = np.empty(features.codes.shape)
    for place, name, (known, rates) in zip(categories, roles.categories, roles.rates, strict=True):
        column = rows.get_column(name)
        hashes = pl.select(_hash(pl.lit(column), column.dtype)).to_series().to_numpy()
        # The distributions (p, 1 - p) and (q, 1 - q) lie sqrt(2) * |p - q| apart.
        place[:] = np.sqrt(2) * rates.take(np.searchsorted(known, hashes), mode="clip")
        place[column.is_null().to_numpy()] = np.nan
    return np.fmax(np.concatenate([numbers, categories]), MISSING).astype(np.float32)


def _deviation(column: pl.Expr) -> pl.Expr:
    values = column.to_physical().cast(pl.Float64)
    values = pl.when(values.is_finite()).then(values)
    unit = values.abs().max()  # Squares of large floats overflow.
    return ((values / unit).std(ddof=0) * unit).fill_nan(0)


def _hash(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The same in every process, as a Categorical's own codes are not."""
    return (column.cast(pl.String) if dtype == pl.Categorical else column).hash()
