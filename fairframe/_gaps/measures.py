"""Reads a table, and works out the tables of one comparison, each on first use."""

from functools import cached_property
from math import isclose, isfinite
from typing import Any

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.amounts import Amounts, count_steps, quarters
from fairframe._gaps.chances import count_chances, fit_chances
from fairframe._gaps.design import Design
from fairframe._gaps.figures import TABLES, Figures
from fairframe._gaps.places import Places
from fairframe._gaps.question import ERRORS, PAY, VARIABLE, WITH_MEDIANS, Question, Reader
from fairframe._gaps.split import split
from fairframe._groups.tally import require_weights
from fairframe._tables.base import AnyTable
from fairframe._tables.table import require_unchanged

_SEX_COLUMN = r"(?i)sex|gender|geschlecht|genre|g.nero|sesso|geslacht"
_SEXES = r"(?i)^\s*(f|m|(fe)?male|(wo)?m[ae]n)\s*$"


class Measured(Figures):
    """With `by_employee`, as in a pay report, a person's rows are added up."""

    def __init__(self, table: AnyTable, question: Question, by_employee: bool) -> None:
        self._table, self._by_employee, self.question = table, by_employee, question
        self._reader = Reader.of(table, question, by_employee)
        self._chances = question.breakdown.chances
        self._cells = cells = self._count(PAY)
        self._places = Places.of(question, cells, self._reader.keys)
        facts = table.origin(int(cells["_ff_n"].sum()))
        if self._chances:
            facts["is_binary"] = not cells["not_binary"].sum()
            facts["n_unplaced"] = cells.filter(pl.col("_ff_placed").is_null())["_ff_n"].sum()
        else:
            facts["is_binary"] = cells["y"].is_in([0.0, 1.0]).all() and not cells["_ff_wd2"].sum()
        super().__init__(question, facts, self._places.groups.values())
        if not self.table()["is_reference"].any():
            who = "The reference" if question.is_named else "Every known group"
            why = f"{who} lacks values of {question.noun}. Check the column, and any filter."
            if self._chances and self.table()["n"].sum():
                why = "The probabilities are the same in every row, so they tell no groups apart."
            raise FairframeError(why)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has every table of every comparison, and no rows."""
        for name in TABLES:
            self.get(name)
        others = {frozenset(c.sensitive.names): c for c in self.comparisons if c is not self}
        state = {"_tables": self._tables, "_others": others}
        return Figures, (self.question, self.facts, self.values), state

    def _compare(self, question: Question) -> Figures:
        other = Measured(self._table, question, self._by_employee)
        require_unchanged(isclose(_size(other._cells), _size(self._cells)))
        return other

    def _make(self, name: str, of: str) -> pl.DataFrame | None:
        question, is_plain = self.question, self._chances is None
        if name in self._places.parts and (of in question.kinds or of in ERRORS):
            self._compare_amounts(of)
            return self._tables[name, of]
        if name == "periods" and name in question.part_names:  # They go by row, as payslips do.
            rows = Measured(self._table, question, by_employee=False).table("periods").drop("group")
            numbers = self.table().select("name", "group")
            return rows.join(numbers, "name", maintain_order="left").drop("name")
        if name == "quartiles" and is_plain:
            # An hourly rate comes from a division, whose last digits must not part a tie.
            dtypes = [self._table.schema.get(n) for n in (*question.outcome, question.hours or "")]
            return quarters(self._pay.of_groups(self._ranked), 6 if pl.Float32 in dtypes else 14)
        if name == "pay_report" and is_plain and question.is_named:
            if self._reader.has_repeats:
                return Measured(self._table, question, by_employee=True).get(name)
            return self._pay_report(self._ranked)
        if name in ("explained", "contributions") and question.columns:
            return self._split[name]
        return self._errors() if name == "errors" and question.prediction else None

    def _count(self, kind: str) -> pl.DataFrame:
        reader, amount, chances = self._reader, self.question.amount(kind), self._chances
        cells = count_chances(reader, amount, chances) if chances else count_steps(reader, amount)
        require_weights(cells, self.question.breakdown.roles.weight)
        if not isfinite(_size(cells)):
            noun = {PAY: self.question.noun, ERRORS[0]: self.question.prediction}.get(kind, kind)
            raise FairframeError(f"{noun} has infinite values. Use null for an unknown amount.")
        return cells

    @cached_property
    def _pay(self) -> Amounts:
        return Amounts(self._reader, PAY, self._places, self._cells)

    @cached_property
    def _ranked(self) -> pl.Series:
        """The groups that fill the quarters. Against the men, the law ranks men and women alone.

        The women are the group that is spelled so, or else the largest other.
        """
        found, is_sex = self._places.groups, self.names.str.contains(_SEXES)
        sizes = found.cells.group_by("group").agg(n=pl.sum("_ff_n")).sort("group")
        known = sizes.with_columns(is_sex=is_sex).filter(~found.is_unknown)
        is_by_sex = pl.Series(self.sensitive.names).str.contains(_SEX_COLUMN).all()
        if not (self.question.is_named and (is_by_sex or is_sex.sum() > 1)):
            return known["group"]
        is_men = pl.col("group") == self.question.breakdown.reference_in(found)
        return known.sort(~is_men, ~pl.col("is_sex"), -pl.col("n"), "group")["group"].head(2)

    def _compare_amounts(self, kind: str) -> None:
        """In each view. Strata share the whole table's reference, and periods have their own."""
        places = self._places.whole if kind in ERRORS else self._places
        cells = self._cells if kind == PAY else self._count(kind)
        if self._chances:
            summary = fit_chances(self._reader, kind, places, cells, self._chances)
        else:
            amounts = self._pay if kind == PAY else Amounts(self._reader, kind, places, cells)
            if kind in WITH_MEDIANS:
                amounts.refine(self._ranked if kind == PAY else None)
            summary = amounts.summary()
        named = leader = self.question.breakdown.reference_in(places.groups)
        for view in places.parts:
            rows = places.compared(view, kind, summary, leader if view == "strata" else named)
            if view == "groups":
                leader = next(iter(rows.filter("is_reference")["group"]), named)
            if (view, kind) == ("groups", VARIABLE):  # It is compared among those who get any.
                rows = rows.drop("n_missing").insert_column(2, amounts.share_paid())
            self._tables[view, kind] = rows

    @cached_property
    def _split(self) -> dict[str, pl.DataFrame]:
        """Fits the known groups, which are numbered afresh for it."""
        fitted = self.table().filter(~pl.col("is_unknown"), pl.col("n") > 0)
        numbers = self._places.numbers.join(fitted, "group", how="semi")
        numbers = numbers.select(*self.sensitive.aliases, pl.col("group").rank("dense") - 1)
        design = Design.of(self._reader, self.question, numbers.unique())
        has_zero = fitted.filter("is_reference")["scale"].item() not in ("signed", "log")
        return split(design, self.question, fitted, has_zero and not self.facts["is_binary"])


def _size(cells: pl.DataFrame) -> float:
    """The weighted sum of the amounts without their signs."""
    size = pl.col("size") if "size" in cells else pl.col("_ff_w") * pl.col("y") + pl.col("_ff_wd")
    return cells.select(size.abs().sum()).item()
