"""What `gaps` is asked to look at, and how a table's rows are read for it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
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
PAY, ANNUAL, VARIABLE = "pay", "annual pay", "variable pay"
WITH_MEDIANS = (PAY, ANNUAL, VARIABLE)  # Of the others, the law wants only means.
ERRORS = ("bias", "mae", "mse")  # Of a prediction: its error, and the size and square of that.
_ROLES = ("explain", "background")
_STORED = ("outcome", "variable", "prediction", "hours", "pooled", "min_cell", "is_duration")
_ADDED_UP = ("first", "rest", "basic", "variable", "hours", "prediction")


class Question:
    """The arguments of `gaps`, checked against a table."""

    def __init__(self, table: AnyTable, sensitive: Any, **options: Any) -> None:
        require_count("min_cell", options["min_cell"])
        self.min_cell, self.pooled = int(options["min_cell"]), bool(options["pooled"])
        self.outcome, self.variable = (list(as_names(options[n])) for n in ("outcome", "variable"))
        require(bool(self.outcome), "outcome", options["outcome"], "a column of numbers")
        self.basic = [name for name in self.outcome if name not in self.variable]
        self.hours = column_name(table, "hours", options["hours"], numeric=True)
        self.prediction = column_name(table, "prediction", options["prediction"])
        measured = [*self.outcome, *filter(None, [self.prediction])]
        self.is_duration = all(table.schema.get(name) == pl.Duration for name in measured)
        for option in () if self.is_duration else ("outcome", "variable", "prediction"):
            for name in as_names(getattr(self, option) or ()):  # An empty column has no dtype.
                column_name(table, option, name, numeric=table.schema.get(name) != pl.Null)
        self.noun = " + ".join(self.outcome) + (" in seconds" if self.is_duration else "")
        self.noun += " per hour" if self.hours else ""
        self.subject = "errors" if self.prediction else "groups"  # The table that leads a report.

        self.explain, self.background = (_keys(table, role, options) for role in _ROLES)
        self.columns = (*self.explain, *self.background)
        fitted = [key.name for key in self.columns]
        if isinstance(bins := options["bins"], Mapping):
            unshared = set(fitted) - {options["strata"]}
            options["bins"] = {name: bins[name] for name in bins if str(name) not in unshared}
        used = (*measured, *self.variable, *fitted, *filter(None, [self.hours]))
        self.breakdown = breakdown = Breakdown.of(table, sensitive, used, **options)
        parts = {"strata": options["strata"], "periods": options["over"]}
        self.part_names = {view: str(name) for view, name in parts.items() if name is not None}

        names = [*measured, *fitted, *breakdown.recorded.names]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise FairframeError(
                f"{listing(twice)} can be only one of sensitive, outcome, prediction, explain and "
                "background."
            )
        if breakdown.chances and (fitted or self.variable):
            raise FairframeError(
                "explain, background and variable need each row's own group, and sensitive gives "
                "only probabilities. Leave them out, or name a column of groups."
            )
        if self.variable and not self.is_named:
            raise FairframeError(
                "A pay report holds women against men, whoever earns more. Make their column the "
                "only sensitive one, and say how it spells the men, as in reference='Male'."
            )

    def options(self) -> dict[str, Any]:
        """For a stored record."""
        shared = self.breakdown.options()
        return shared | {
            **{name: getattr(self, name) for name in _STORED},
            **{role: [key.name for key in getattr(self, role)] for role in _ROLES},
            "bins": shared["bins"] | {key.name: key.edges for key in self.columns if key.edges},
            "categorical": sorted(key.name for key in self.columns if key.is_code),
        }

    def by(self, names: Sequence[str]) -> "Question":
        other = copy(self)
        other.breakdown = self.breakdown.by(names)
        return other

    @property
    def is_named(self) -> bool:
        """Whether the caller has named the reference, in every column."""
        return len(self.breakdown.reference or ()) == len(self.breakdown.groups.keys)

    @property
    def amounts(self) -> dict[str, pl.Expr]:
        """Each kind of amount that is compared, from the columns of a `Reader`.

        Pay is null without the first outcome, or without hours. With hours, the EU wants each kind
        of pay by the year and by the hour.
        """
        first, hours = pl.col("first"), pl.when(pl.col("hours") > 0).then("hours")
        pay = first + pl.col("rest") if len(self.outcome) > 1 else first
        paid, kinds = {PAY: pay}, dict[str, pl.Expr]()
        if self.variable and self.basic:
            paid["basic pay"] = pl.when(first.is_not_null()).then("basic")
        for kind, amount in paid.items():
            kinds[kind] = amount / hours if self.hours else amount
            kinds |= {f"annual {kind}": amount} if self.hours else {}
        if self.variable:
            kinds[VARIABLE] = pl.when(pl.col("variable") > 0).then("variable")
            kinds |= {f"hourly {VARIABLE}": kinds[VARIABLE] / hours} if self.hours else {}
        if self.prediction:
            error = (pl.col("prediction") - pay) / (hours if self.hours else 1)
            kinds |= dict(zip(ERRORS, (error, error.abs(), error**2), strict=True))
        return kinds


class Reader:
    """A table's `columns` under fixed names. Rows of no weight, as synthetic ones are, drop out.

    With `by_employee`, a person's rows are added up into one, and there are no periods.
    """

    def __init__(self, table: AnyTable, question: Question, by_employee: bool) -> None:
        def number(name: str) -> pl.Expr:
            column, is_duration = table.column(name), table.schema[name] == pl.Duration
            return column.dt.total_microseconds() / 1e6 if is_duration else as_score(column)

        breakdown, self._table = question.breakdown, table
        self._person = breakdown.people.column
        self._merges = by_employee and self._person is not None
        self.has_repeats = self._person is not None and not by_employee
        parts = (replace(breakdown, periods=None) if self._merges else breakdown).parts(table)
        keys = [*breakdown.recorded.columns(table), *parts]
        self.keys = [key.meta.output_name() for key in keys]
        named = [*keys, *(breakdown.chances.read(table) if breakdown.chances else ())]
        self.columns = columns = {column.meta.output_name(): column for column in named}
        # The columns of any probabilities, and the key that names the groups that they are of.
        self.chances, self.guessed = list(columns)[len(keys) : -1], breakdown.groups.aliases[-1]
        columns["first"] = number(question.outcome[0])
        sums = {"rest": question.outcome[1:], "basic": question.basic}
        for alias, names in (sums | {"variable": question.variable}).items():
            columns |= {alias: pl.sum_horizontal(map(number, names))} if names else {}
        if question.prediction:
            columns["prediction"] = number(question.prediction)
        if question.hours:  # Those of a row without pay were not paid for.
            columns["hours"] = pl.when(columns["first"].is_not_null()).then(number(question.hours))
        for place, key in enumerate(question.columns):
            columns[f"x{place}"] = _term(key, table.column(key.name))
        if breakdown.roles.weight or FLAG in table.schema:
            weight = as_weight(table, breakdown.roles.weight)
            columns["weight"] = pl.when(is_synthetic(table)).then(0.0).otherwise(weight)
        if self._person:
            columns[PERSON] = breakdown.people.key(table)
        if self._merges and isinstance(table, Table):  # A cluster merges them anew in each read.
            self._table = open_table(self.tally(pl.col("first"), pl.LazyFrame.collect, [*columns]))
            self.columns, self._merges = {name: pl.col(name) for name in columns}, False

    def tally(
        self, amount: pl.Expr, count: Count, beside: Sequence[str] = (), by: Sequence[str] = ()
    ) -> pl.DataFrame:
        """What `count` makes of the keys, `weight`, the columns `beside`, and `amount` as `y`.

        Its sums may go by those, and by columns of its own that are named in `by`.
        """
        table, merges = self._table, self._merges  # Spark ships `prepared`, so not `self`.
        wanted = {*self.keys, "weight", *amount.meta.root_names(), *beside}
        if self._person and (merges or PERSON in wanted):
            table, wanted = table.keeping_together(self._person), {*wanted, PERSON}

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
