"""What `gaps` is asked to look at, and how a table's rows are read for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fairframe._columns.identifiers import is_named_as_code
from fairframe._columns.people import PERSON
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.tally import as_score, as_weight
from fairframe._options import FLAG, as_names, require_count
from fairframe._tables.base import AnyTable, Count, column_name
from fairframe._tables.table import Table, open_table
from fairframe._verdicts.breakdown import Breakdown, is_synthetic

# The amounts that are compared. The outcome is called pay, as it is in a pay report.
PAY, BASIC, VARIABLE = "pay", "basic pay", "variable pay"
ANNUAL, ANNUAL_BASIC, HOURLY_VARIABLE = "annual pay", "annual basic pay", "hourly variable pay"
WITH_MEDIANS = (PAY, ANNUAL, VARIABLE)  # Of the others, the law wants only means.
ERRORS = ("bias", "mae", "mse")  # Of a prediction: its error, and the size and square of that.
_STORED = ("outcome", "variable", "prediction", "hours", "pooled", "min_cell", "is_duration")
_ADDED_UP = ("first", "rest", "basic", "variable", "hours", "prediction")


@dataclass(frozen=True)
class Question:
    breakdown: Breakdown
    background: tuple[Key, ...]
    explain: tuple[Key, ...]
    outcome: tuple[str, ...]
    variable: tuple[str, ...]
    prediction: str | None
    hours: str | None
    pooled: bool
    min_cell: int
    is_duration: bool  # Then it is measured in seconds.

    @classmethod
    def of(cls, table: AnyTable, sensitive: Any, **options: Any) -> "Question":
        """From the arguments of `gaps`, checked against a table."""
        require_count("min_cell", options["min_cell"])
        outcome, variable = as_names(options["outcome"]), as_names(options["variable"])
        require(bool(outcome), "outcome", options["outcome"], "a column of numbers")
        prediction = column_name(table, "prediction", options["prediction"])
        measured = (*outcome, prediction) if prediction else outcome
        is_duration = all(table.schema.get(name) == pl.Duration for name in measured)
        amounts = {"outcome": outcome, "variable": variable, "prediction": measured[len(outcome) :]}
        for option, columns in {} if is_duration else amounts.items():
            for name in columns:  # A column of a file that is empty has no dtype.
                column_name(table, option, name, numeric=table.schema.get(name) != pl.Null)
        hours = column_name(table, "hours", options["hours"], numeric=True)
        background, explain = (_keys(table, role, options) for role in ("background", "explain"))
        fitted = [key.name for key in (*explain, *background)]
        if isinstance(bins := options["bins"], Mapping):
            unshared = set(fitted) - {options["strata"]}
            options["bins"] = {name: bins[name] for name in bins if str(name) not in unshared}
        used = (*measured, *variable, *fitted, *filter(None, [hours]))
        breakdown = Breakdown.of(table, sensitive, used, **options)

        names = [*measured, *fitted, *breakdown.recorded.names]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise FairframeError(
                f"{listing(twice)} can be only one of sensitive, outcome, prediction, explain and "
                "background."
            )
        if breakdown.chances and (fitted or variable):
            raise FairframeError(
                "explain, background and variable need each row's own group, and sensitive gives "
                "only probabilities. Leave them out, or name a column of groups."
            )
        own = (bool(options["pooled"]), options["min_cell"], is_duration)
        asked = cls(breakdown, background, explain, outcome, variable, prediction, hours, *own)
        if variable and not asked.is_named:
            raise FairframeError(
                "A pay report holds women against men, whoever earns more. Make their column the "
                "only sensitive one, and say how it spells the men, as in reference='Male'."
            )
        return asked

    @classmethod
    def restored(cls, options: Mapping[str, Any], dtypes: Mapping[str, pl.DataType]) -> "Question":
        """From stored `options`, and the dtypes that its columns came back in."""
        if isinstance(chances := options["sensitive"], Mapping):  # Version 1 of the JSON.
            options = {**options, "sensitive": ["group"], "probabilities": chances}
        background, explain = (tuple(map(Key, options[role])) for role in ("background", "explain"))
        own: dict[str, Any] = {name: options.get(name) for name in _STORED}
        own |= {"outcome": tuple(options["outcome"]), "variable": tuple(options["variable"])}
        return cls(Breakdown.restored(options, dtypes), background, explain, **own)

    def options(self) -> dict[str, Any]:
        """For a stored record."""
        shared = self.breakdown.options()
        return shared | {
            **{name: getattr(self, name) for name in _STORED},
            "explain": [key.name for key in self.explain],
            "background": [key.name for key in self.background],
            "bins": shared["bins"] | {key.name: key.edges for key in self.columns if key.edges},
            "categorical": sorted(key.name for key in self.columns if key.is_code),
        }

    def by(self, names: Sequence[str]) -> "Question":
        return replace(self, breakdown=self.breakdown.by(names))

    @property
    def part_names(self) -> dict[str, str]:
        """The columns of the strata and of the periods, where there are any."""
        options = self.breakdown.options()
        names = {"strata": options["strata"], "periods": options["over"]}
        return {view: name for view, name in names.items() if name is not None}

    @property
    def columns(self) -> tuple[Key, ...]:
        """The explaining columns, in the order of a fit."""
        return (*self.explain, *self.background)

    @property
    def kinds(self) -> list[str]:
        """Of pay. With hours, the EU wants each by the year and by the hour."""
        pairs = [(PAY, ANNUAL)]
        if self.variable:
            pairs += [(BASIC, ANNUAL_BASIC)] if self.basic else []
            pairs.append((VARIABLE, HOURLY_VARIABLE))
        return [kind for pair in pairs for kind in (pair if self.hours else pair[:1])]

    @property
    def basic(self) -> list[str]:
        return [name for name in self.outcome if name not in self.variable]

    @property
    def is_named(self) -> bool:
        """Whether the caller has named the reference, in every column."""
        return len(self.breakdown.reference or ()) == len(self.breakdown.groups.keys)

    @property
    def subject(self) -> str:
        """The table that a report leads with."""
        return "errors" if self.prediction else "groups"

    @property
    def noun(self) -> str:
        """The outcome in words."""
        noun = " + ".join(self.outcome) + (" in seconds" if self.is_duration else "")
        return f"{noun} per hour" if self.hours else noun

    def amount(self, kind: str) -> pl.Expr:
        """From the columns of a `Reader`. Pay is null without the first outcome, or hours."""
        first, variable = pl.col("first"), pl.col("variable")
        pay = first + pl.col("rest") if len(self.outcome) > 1 else first
        basic = pl.when(first.is_not_null()).then("basic")
        variable = pl.when(variable > 0).then(variable)
        as_paid = {ANNUAL: pay, ANNUAL_BASIC: basic, VARIABLE: variable}
        rates = {PAY: pay, BASIC: basic, HOURLY_VARIABLE: variable}
        rates["bias"] = pl.col("prediction") - pay
        if self.hours:
            hours = pl.when(pl.col("hours") > 0).then("hours")
            rates = {name: amount / hours for name, amount in rates.items()}
        return (as_paid | rates | {"mae": rates["bias"].abs(), "mse": rates["bias"] ** 2})[kind]


@dataclass(frozen=True)
class Reader:
    """A table's `columns` under fixed names. Rows of no weight, as synthetic ones are, drop out."""

    table: AnyTable
    columns: dict[str, pl.Expr]
    keys: list[str]  # The encoded sensitive columns, then any `stratum` and `period`.
    person: str | None  # The table's own name for `PERSON`, if a person may have several rows.
    merges: bool = False  # Whether a person's rows are added up into one.

    @classmethod
    def of(cls, table: AnyTable, question: Question, by_employee: bool) -> "Reader":
        """With `by_employee`, a person's rows are added up, and there are no periods."""
        breakdown = question.breakdown
        if merges := by_employee and breakdown.people.column is not None:
            breakdown = replace(breakdown, periods=None)

        def number(name: str) -> pl.Expr:
            column, is_duration = table.column(name), table.schema[name] == pl.Duration
            return column.dt.total_microseconds() / 1e6 if is_duration else as_score(column)

        keys = [*breakdown.recorded.columns(table), *breakdown.parts(table)]
        named = [*keys, *(breakdown.chances.read(table) if breakdown.chances else ())]
        columns = {column.meta.output_name(): column for column in named}
        columns["first"] = number(question.outcome[0])
        sums = {"rest": question.outcome[1:], "basic": question.basic}
        for alias, names in (sums | {"variable": question.variable}).items():
            if names:
                columns[alias] = pl.sum_horizontal(map(number, names))
        if question.prediction:
            columns["prediction"] = number(question.prediction)
        if question.hours:  # Those of a row without pay were not paid for.
            columns["hours"] = pl.when(columns["first"].is_not_null()).then(number(question.hours))
        for place, key in enumerate(question.columns):
            columns[f"x{place}"] = _term(key, table.column(key.name))
        if breakdown.roles.weight or FLAG in table.schema:
            weight = as_weight(table, breakdown.roles.weight)
            columns["weight"] = pl.when(is_synthetic(table)).then(0.0).otherwise(weight)
        if person := breakdown.people.column:
            columns[PERSON] = breakdown.people.key(table)

        reader = cls(table, columns, [key.meta.output_name() for key in keys], person, merges)
        if not (merges and isinstance(table, Table)):
            return reader
        # One machine merges the rows once, where a cluster does so in each read.
        rows = reader.tally(pl.col("first"), pl.LazyFrame.collect, beside=list(columns))
        return cls(open_table(rows), {name: pl.col(name) for name in columns}, reader.keys, None)

    @property
    def has_repeats(self) -> bool:
        return self.person is not None and not self.merges

    def tally(
        self, amount: pl.Expr, count: Count, beside: Sequence[str] = (), by: Sequence[str] = ()
    ) -> pl.DataFrame:
        """What `count` makes of the keys, `weight`, the columns `beside`, and `amount` as `y`.

        Its sums may go by those, and by columns of its own that are named in `by`.
        """
        table, merges = self.table, self.merges  # Spark ships `prepared`, so not `self`.
        wanted = {*self.keys, "weight", *amount.meta.root_names(), *beside}
        if self.person and (merges or PERSON in wanted):
            table, wanted = table.keeping_together(self.person), {*wanted, PERSON}

        def prepared(rows: pl.LazyFrame) -> pl.DataFrame:
            rows = rows.drop(*by)
            if "weight" in rows.collect_schema():
                rows = rows.filter(pl.col("weight") != 0)
            else:
                rows = rows.with_columns(weight=1.0)
            return count((_merged(rows) if merges else rows).with_columns(y=amount))

        columns = [column.alias(name) for name, column in self.columns.items() if name in wanted]
        return table.tally([*columns, *(pl.lit(0).alias(name) for name in by)], prepared)


def _merged(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Amounts are added up. Of a category or a grade, the commonest value stands."""

    def merge(name: str) -> pl.Expr:
        values = pl.col(name)
        if name in _ADDED_UP:
            return pl.when(values.count() > 0).then(values.sum())
        return values.mean() if name == "weight" else values.drop_nulls().mode().sort().last()

    rows, is_stranger = rows.collect().lazy(), pl.col(PERSON).is_null()
    others = [merge(name) for name in rows.collect_schema() if name != PERSON]
    people = rows.filter(~is_stranger).group_by(PERSON, maintain_order=True).agg(others)
    return pl.concat([people, rows.filter(is_stranger)], how="diagonal").collect().lazy()


def _keys(table: AnyTable, option: str, options: Mapping[str, Any]) -> tuple[Key, ...]:
    """Explaining columns take `bins` and `categorical` just as sensitive ones do."""
    names = [str(column_name(table, option, name)) for name in as_names(options[option])]
    bins = options["bins"] if isinstance(options["bins"], Mapping) else {}
    own = {name: edges for name, edges in bins.items() if str(name) in names}
    # A straight line through job codes would explain nothing.
    codes = [name for name in names if table.schema[name].is_numeric() and is_named_as_code(name)]
    codes += as_names(options["categorical"])
    return Groups.of(table, names, own, codes).keys if names else ()


def _term(key: Key, column: pl.Expr) -> pl.Expr:
    """An explaining column as text if it is a category, and otherwise as floats."""
    if key.is_text or key.is_code or key.edges:
        return key.encode(column).cast(pl.String)
    dtype = key.dtype
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null)):
        raise FairframeError(
            f"{key.name!r} holds {dtype}, which cannot explain a gap. "
            "Name columns of numbers, dates or text."
        )
    number = (column.to_physical() if dtype.is_temporal() else column).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)
