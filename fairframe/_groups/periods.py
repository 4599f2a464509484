"""How rows fall into periods: by the values of a column, or by a date's month, say."""

from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from fairframe._errors import FairframeError, require
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._tables.base import AnyTable, column_name

PERIODS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
MOST_PERIODS = 5_000
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CALENDAR_DAYS = 146_097  # Dates and weekdays repeat every 400 years.


@dataclass(frozen=True)
class Periods:
    """With a `period`, a row's value is the first day of its own. A week starts on Monday."""

    key: Key
    period: str | None = None

    @classmethod
    def of(cls, table: AnyTable, over: str | None, period: str | None) -> "Periods | None":
        """Check the options against the table's schema. No row is read."""
        name = column_name(table, "over", over)
        if name is None:
            require(period is None, "period", period, "given with over=, a column of dates")
            return None
        dtype = table.schema[name]
        require(period in (None, *PERIODS), "period", period, f"one of {', '.join(PERIODS)}")
        if period and dtype not in (pl.Date, pl.Datetime):
            raise FairframeError(f"over={name!r} holds {dtype}, not dates. Cast it or drop period.")
        return cls(Key(name, dtype if period is None else pl.Date(), None, True), period)

    @property
    def name(self) -> str:
        return self.key.name

    def column(self, table: AnyTable) -> pl.Expr:
        """Each row's encoded period, as `period`."""
        column = table.column(self.name)
        if self.period is not None:
            first_days = partial(_first_days, period=self.period)
            days = column.dt.date() if table.schema[self.name] == pl.Datetime else column
            column = days.map_batches(first_days, pl.Date, is_elementwise=True)
        return self.key.encode(column).alias("period")

    def refuse_many(self, periods: pl.Series) -> None:
        if periods.n_unique() > MOST_PERIODS:
            raise FairframeError(
                f"over={self.name!r} has more than {MOST_PERIODS:,} values. If it holds dates, "
                "name a longer period, as in period='month'."
            )

    def numbered(self, counts: pl.DataFrame) -> tuple[GroupSet, pl.DataFrame]:
        """The periods, in order and with their spellings merged, and the counts with their number.

        `counts` has `period` and `_ff_n`, and the number takes the place of `period`.
        """
        self.refuse_many(counts["period"])
        found, counts = numbered_by(counts, "period", Groups((self.key,), max_groups=MOST_PERIODS))
        if not self.key.is_text:
            return found, counts
        places = _in_time(found.values().to_series().cast(pl.String))
        cells = found.cells.with_columns(group=places.gather(found.cells["group"]))
        counts = counts.with_columns(period=places.gather(counts["period"]))
        return replace(found, cells=cells), counts


def _in_time(names: pl.Series) -> pl.Series:
    """Each name's place by its year, its month and its other numbers, and not by its letters.

    >>> _in_time(pl.Series(["Apr 2025", "Dec 2024", "Jan 2025"])).to_list()
    [2, 0, 1]
    """
    name = pl.first().str.to_lowercase()
    month = name.str.extract(f"(?:^|[^a-z])({'|'.join(_MONTHS)})")
    keys = names.to_frame().select(
        is_missing=name.is_null(),
        year=name.str.extract(r"((?:19|20)\d\d)"),
        month=month.replace_strict(_MONTHS, range(12), default=None),
        numbers=name.str.extract_all(r"\d+").list.eval(pl.element().str.zfill(20)).list.join(""),
        name=name,
    )
    return keys.with_row_index().sort(keys.columns)["index"].arg_sort().cast(pl.Int64)


def _first_days(days: pl.Series, period: str) -> pl.Series:
    """By looking up, which is several times as quick as `dt.truncate`."""
    numbers = days.to_physical()
    return (numbers - _days_into(period).gather(numbers % _CALENDAR_DAYS)).cast(pl.Date)


@cache
def _days_into(period: str) -> pl.Series:
    numbers = pl.int_range(_CALENDAR_DAYS, dtype=pl.Int32, eager=True)
    return numbers - numbers.cast(pl.Date).dt.truncate(PERIODS[period]).to_physical()


def numbered_by(counts: pl.DataFrame, column: str, kind: Groups) -> tuple[GroupSet, pl.DataFrame]:
    """The values of one more key of the counts, as groups, and the counts with their numbers."""
    found = GroupSet.of(counts.group_by(key0=column).agg(pl.sum("_ff_n")), kind)
    numbers = found.cells.select(pl.col("key0").cast(counts[column].dtype).alias(column), "group")
    joined = counts.select(column).join(numbers, column, nulls_equal=True, maintain_order="left")
    return found, counts.with_columns(joined["group"].alias(column))
