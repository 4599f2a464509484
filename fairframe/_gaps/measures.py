"""Reads a table, and works out the tables of one comparison, each on first use."""

from functools import cached_property
from math import isclose, isfinite
from typing import Any

import numpy as np
import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.amounts import Amounts, count_steps, quarters
from fairframe._gaps.chances import count_chances, fit_chances
from fairframe._gaps.design import Design
from fairframe._gaps.figures import TABLES, Figures
from fairframe._gaps.places import Places
from fairframe._gaps.question import (
    ANNUAL,
    ERRORS,
    PAY,
    PERIODS,
    STRATA,
    VARIABLE,
    WHOLE,
    Question,
    Reader,
)
from fairframe._gaps.split import split
from fairframe._groups.tally import require_weights
from fairframe._tables.base import AnyTable
from fairframe._tables.origin import origin
from fairframe._tables.table import require_unchanged

_MOST_EXPLAINED_GROUPS = 200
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
        facts = origin(table, int(cells["_ff_n"].sum()))
        if self._chances:
            facts["is_binary"] = not cells["not_binary"].sum()
            facts["n_unplaced"] = cells.filter(pl.col("_ff_placed").is_null())["_ff_n"].sum()
        else:
            facts["is_binary"] = cells["y"].is_in([0.0, 1.0]).all() and not cells["_ff_wd2"].sum()
        super().__init__(question, facts, self._places.groups.values())
        if self.table()["is_reference"].any():
            return
        if self._chances and self.table()["n"].sum():
            raise FairframeError(
                "The probabilities are the same in every row, so they cannot tell the groups apart."
            )
        who = "The reference" if question.is_named else "Every known group"
        raise FairframeError(
            f"{who} lacks values of {question.noun}. Check the column, and any filter."
        )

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
        if name in self._places.views and (of in question.kinds or of in ERRORS):
            self._compare_amounts(of)
            return self._tables[name, of]
        if name == PERIODS and name in question.part_names:  # They go by row, as payslips do.
            rows = Measured(self._table, question, by_employee=False).table(PERIODS).drop("group")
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
        return Amounts(self._reader, self.question.amount(PAY), self._places, self._cells)

    @cached_property
    def _ranked(self) -> pl.Series:
        """The groups that fill the quarters. Against the men, the law ranks men and women alone.

        The women are the group that is spelled so, or else the largest other.
        """
        found, group, is_sex = self._places.groups, pl.col("group"), self.names.str.contains(_SEXES)
        people = self._pay.people[WHOLE].filter(~pl.lit(found.is_unknown).gather(group))
        is_by_sex = pl.Series(self.sensitive.names).str.contains(_SEX_COLUMN).all()
        if not (self.question.is_named and (is_by_sex or is_sex.sum() > 1)):
            return people["group"]
        men = self.question.breakdown.reference_in(found)
        first = [group != men, ~pl.lit(is_sex).gather(group), -pl.col("n_people"), group]
        return people.sort(first)["group"].head(2)

    def _compare_amounts(self, kind: str) -> None:
        """In each view. Strata share the whole table's reference, and periods have their own."""
        question, places, amount = self.question, self._places, self.question.amount(kind)
        views = [WHOLE] if kind in ERRORS else places.views
        cells = self._cells if kind == PAY else self._count(kind)
        if self._chances:
            found = {view: fit_chances(self._reader, amount, places, cells, view) for view in views}
        else:
            amounts = self._pay if kind == PAY else Amounts(self._reader, amount, places, cells)
            if kind == PAY:
                amounts.refine(views, self._ranked)
            elif kind in (ANNUAL, VARIABLE):  # The others are wanted only for their means.
                amounts.refine([WHOLE])
            found = {view: (amounts.summary(view), amounts.counts) for view in views}
        named = question.breakdown.reference_in(places.groups)
        whole = places.compared(WHOLE, kind, *found.pop(WHOLE), named)
        leader = next(iter(whole.filter("is_reference")["group"]), named)
        for view, given in found.items():
            reference = leader if view == STRATA else named
            self._tables[view, kind] = places.compared(view, kind, *given, reference)
        if kind == VARIABLE:  # It is compared among those who get any.
            weight = pl.col("_ff_w")
            share = weight.filter(pl.col("y").is_not_null()).sum() / weight.sum()
            shares = amounts.cells.group_by("group").agg(share=share).sort("group")
            whole = whole.drop("n_missing").insert_column(2, shares["share"])
        self._tables[WHOLE, kind] = whole

    @cached_property
    def _split(self) -> dict[str, pl.DataFrame]:
        """Fits the known groups, which are numbered afresh for it."""
        question, difference = self.question, pl.col("difference")
        fitted = self.table().filter(~pl.col("is_unknown"), pl.col("n") > 0)
        if fitted.height > _MOST_EXPLAINED_GROUPS:
            raise FairframeError(
                f"There are {fitted.height:,} groups, and at most {_MOST_EXPLAINED_GROUPS} are "
                "explained. Use fewer sensitive columns or wider bins."
            )
        numbers = self._places.numbers.join(fitted, "group", how="semi")
        numbers = numbers.select(*self.sensitive.aliases, pl.col("group").rank("dense") - 1)
        names, n_background = [key.name for key in question.columns], len(question.background)
        design = Design.of(self._reader, question.amount(PAY), numbers.unique(), names)
        people, reference = fitted["n_people"].to_numpy(), fitted["is_reference"].arg_true()[0]
        has_zero = fitted["scale"][reference] not in ("signed", "log")
        has_log = has_zero and not self.facts["is_binary"]
        parts, amounts = split(design, people, reference, n_background, question.pooled, has_log)
        most_apart = pl.Series(names).gather(parts["most_apart"])
        parts = parts.with_columns(fitted["group"], most_apart=most_apart)
        shares = pl.concat(
            parts.select("group", difference, column=pl.lit(names[place])).with_columns(
                part=pl.lit("spurious" if place < n_background else "indirect"),
                amount=pl.Series(amounts[:, place]).fill_nan(None),
            )
            for place in np.roll(range(len(names)), -n_background)
        )
        share = pl.when(difference != 0).then(pl.col("amount") / difference)
        shares = shares.with_columns(share=share).drop("difference")
        is_other = pl.col("group") != fitted["group"][reference]
        return {"explained": parts.filter(is_other), "contributions": shares.filter(is_other)}


def _size(cells: pl.DataFrame) -> float:
    """The weighted sum of the amounts without their signs."""
    size = pl.col("size") if "size" in cells else pl.col("_ff_w") * pl.col("y") + pl.col("_ff_wd")
    return cells.select(size.abs().sum()).item()
