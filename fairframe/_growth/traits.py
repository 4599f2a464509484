"""What is learned about a table's columns once, and travels with each of its blocks."""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairframe._columns.amounts import Counts, Floats
from fairframe._columns.roles import Roles
from fairframe._columns.ties import Ties, Values
from fairframe._groups.census import Census
from fairframe._growth.keys import FreshKeys
from fairframe._neighbors.features import MISSING, Features
from fairframe._neighbors.leaves import Points
from fairframe._tables.table import Table


@dataclass(frozen=True)
class Hvdm:
    """The distance of Wilson and Martinez (1997), in which categories differ by their outcomes."""

    deviations: dict[str, float]  # Of each number.
    # For each category: the sorted `Values.numbers` of its values, and their favorable shares.
    rates: dict[str, tuple[Floats, Floats]]

    @classmethod
    def learn(cls, roles: Roles, table: Table, census: Census) -> "Hvdm":
        spreads = [_deviation(table.column(name)).alias(name) for name in roles.numbers]
        found = table.rows.select(spreads).collect()
        # The last digits depend on how the sums were shared among threads.
        deviations = {column.name: float(f"{column.item() or 0:.6g}") for column in found}
        rates = {}
        for name in roles.categories:
            rows = census.by_row(table, pl.col("favorable"), beside=[table.column(name).alias("x")])
            shares = Values(rows.group_by("x").agg(pl.mean("favorable")).collect())
            order = np.argsort(shares.numbers("x"))
            rates[name] = shares.numbers("x")[order], shares.numbers("favorable")[order]
        return cls(deviations, rates)

    def points(self, rows: Values) -> Points:
        columns = []
        for name, deviation in self.deviations.items():
            halves = rows.numbers(name) / 2  # The range of two finite floats can overflow.
            columns.append((halves - np.fmin.reduce(halves)) / (deviation or np.inf) / 2)
        for name, (known, rates) in self.rates.items():
            own = rates.take(np.searchsorted(known, rows.numbers(name)), mode="clip")
            # The distributions (p, 1 - p) and (q, 1 - q) lie sqrt(2) * |p - q| apart.
            columns.append(np.where(np.isnan(rows.numbers(name)), np.nan, np.sqrt(2) * own))
        return np.fmax(columns, MISSING).astype(np.float32).reshape(-1, rows.height)


def _deviation(column: pl.Expr) -> pl.Expr:
    values = column.to_physical().cast(pl.Float64)
    values = pl.when(values.is_finite()).then(values)
    unit = values.abs().max()  # Squares of large floats overflow.
    return ((values / unit).std(ddof=0) * unit).fill_nan(0)


@dataclass(frozen=True)
class Traits:
    roles: Roles
    sought_ties: Ties | Future[Ties]  # On one machine, the first blocks need not wait for them.
    keys: FreshKeys | None = None
    weight: str | None = None
    hvdm: Hvdm | None = None  # Without it, the distance is Gower's.

    @property
    def ties(self) -> Ties:
        return self.sought_ties if isinstance(self.sought_ties, Ties) else self.sought_ties.result()

    @property
    def is_pending(self) -> bool:
        return isinstance(self.sought_ties, Future) and not self.sought_ties.done()

    def points(self, rows: pl.DataFrame, edges: Counts | None = None) -> Points:
        """(columns, rows). The distance of two rows is the mean of their gaps, each at most 1."""
        if self.hvdm:
            return self.hvdm.points(Values(rows))
        return Features.of(rows, self.roles.numbers, self.roles.categories).points(edges)
