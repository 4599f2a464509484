"""What `gaps` is asked to look at, checked against a table, and how each column is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, listing, printable
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.periods import Periods
from fairframe._groups.reference import Reference
from fairframe._groups.tally import as_score, as_weight
from fairframe._options import FLAG, require_count
from fairframe._tables.base import AnyTable
from fairframe._verdicts.breakdown import is_synthetic


@dataclass(frozen=True)
class Question:
    """With `chances`, which maps each group's name to a column, `groups` has one made-up key."""

    groups: Groups
    chances: Mapping[str, str]
    reference: Reference | None
    outcome: tuple[str, ...]
    is_duration: bool  # Then it is measured in seconds.
    hours: str | None
    variable: tuple[str, ...]
    weight: str | None
    person: str | None
    strata: Groups | None
    periods: Periods | None
    background: tuple[Key, ...]
    explain: tuple[Key, ...]
    pooled: bool
    min_cell: int

    def __post_init__(self) -> None:
        require_count("min_cell", self.min_cell)
        if self.chances and (self.columns or self.variable or self.person):
            raise FairframeError(
                "explain, background and variable need each row's own group, as does person, and "
                "sensitive gives only probabilities. Leave them out, or name a column of groups."
            )
        if self.variable and self.reference is None:
            raise FairframeError(
                "A pay report holds women against men, whoever earns more. Say how the table "
                "spells the men, as in reference='Male'."
            )
        used = [*self.outcome, *(self.chances.values() or self.groups.names)]
        used += [key.name for key in self.columns]
        if twice := sorted({name for name in used if used.count(name) > 1}):
            raise FairframeError(
                f"{listing(twice)} can be only one of sensitive, outcome, explain and background."
            )

    @property
    def columns(self) -> tuple[Key, ...]:
        """The explaining columns, in the order of a fit."""
        return (*self.background, *self.explain)

    @property
    def noun(self) -> str:
        """The outcome in words."""
        units = " in seconds" * self.is_duration + " per hour" * bool(self.hours)
        return printable(" + ".join(self.outcome) + units)

    def keys(self, table: AnyTable) -> list[pl.Expr]:
        """The encoded sensitive columns, then any `stratum` and `period`."""
        keys = [pl.lit(0).alias("key0")] if self.chances else self.groups.columns(table)
        if self.strata:
            keys.append(self.strata.columns(table)[0].alias("stratum"))
        return [*keys, self.periods.column(table)] if self.periods else keys

    def amount(self, table: AnyTable) -> pl.Expr:
        """A row's outcome: null without the first column, or without hours."""
        columns = map(table.column, self.outcome)
        first, *more = (
            c.dt.total_microseconds() / 1e6 if self.is_duration else as_score(c) for c in columns
        )
        total = sum((column.fill_null(0) for column in more), first)
        if self.hours is None:
            return total
        hours = as_score(table.column(self.hours))
        return pl.when(hours > 0).then(total / hours)

    def variable_pay(self, table: AnyTable) -> pl.Expr:
        """Null for someone who got none."""
        total = pl.sum_horizontal(as_score(table.column(name)) for name in self.variable)
        return pl.when(total > 0).then(total)

    def weights(self, table: AnyTable) -> pl.Expr | None:
        """None if every row counts the same. A synthetic row is nobody, so it counts for 0."""
        weights = as_weight(table, self.weight)
        if FLAG in table.schema:
            return pl.when(is_synthetic(table)).then(0.0).otherwise(weights)
        return None if self.weight is None else weights

    def explaining(self, table: AnyTable) -> dict[str, pl.Expr]:
        """Each explaining column as text if it is a category, and otherwise as floats."""
        return {key.name: _term(key, table.column(key.name)) for key in self.columns}

    def options(self) -> dict[str, Any]:
        """For a stored record."""
        keys = (*self.groups.keys, *self.columns, *(self.strata.keys if self.strata else ()))
        return {
            "sensitive": dict(self.chances) or self.groups.names,
            "outcome": self.outcome,
            "reference": self.reference and dict(self.reference.values),
            "explain": [key.name for key in self.explain],
            "background": [key.name for key in self.background],
            "pooled": self.pooled,
            "hours": self.hours,
            "variable": self.variable,
            "weight": self.weight,
            "person": self.person,
            "strata": self.strata and self.strata.names[0],
            "over": self.periods and self.periods.name,
            "period": self.periods and self.periods.period,
            "bins": {key.name: key.edges for key in keys if key.edges},
            "categorical": sorted({key.name for key in keys if key.is_code}),
            "unknown": self.groups.unknown,
            "min_share": self.groups.min_share,
            "min_cell": self.min_cell,
        }


def _term(key: Key, column: pl.Expr) -> pl.Expr:
    if key.is_text or key.is_code or key.edges:
        return key.encode(column).cast(pl.String)
    if not (
        key.dtype.is_numeric() or key.dtype.is_temporal() or key.dtype in (pl.Boolean, pl.Null)
    ):
        raise FairframeError(
            f"{key.name!r} holds {key.dtype}, which cannot explain a gap. "
            "Name columns of numbers, dates or text."
        )
    number = (column.to_physical() if key.dtype.is_temporal() else column).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)
