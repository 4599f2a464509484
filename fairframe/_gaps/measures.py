"""Reads a table, and works out the tables of one comparison, each on first use."""

from functools import cached_property
from math import isclose, isfinite
from typing import Any

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.amounts import CELL, Amounts, count_steps
from fairframe._gaps.chances import count_chances, fit_chances
from fairframe._gaps.design import Design
from fairframe._gaps.figures import TABLES, Figures
from fairframe._gaps.question import ERRORS, PAY, VARIABLE, WITH_MEDIANS, Question, Reader
from fairframe._gaps.split import split
from fairframe._groups.group_set import GroupSet
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query
from fairframe._groups.tally import require_weights
from fairframe._tables.base import AnyTable
from fairframe._tables.table import require_unchanged

_SEX_COLUMN = r"(?i)sex|gender|geschlecht|genre|g.nero|sesso|geslacht"
_SEXES = r"(?i)^\s*(f|m|(fe)?male|(wo)?m[ae]n)\s*$"
_FAR = 0.1  # The mean itself tells as much of someone who is within this share of it.
_FIRST = ["^(group|n|mean|median|mean_gap|median_gap|smd|p_.*|is_.*)$", "n_missing"]


class Measured(Figures):
    """With `by_employee`, as in a pay report, a person's rows are added up.

    A part is the whole table, whose number is 0, a stratum or a period. `_parts` has those of each
    view: "groups", "strata" or "periods". `_numbers` leads from the keys, as they are spelled, to
    their `group`, their period (`cycle`) and each `_ff_part` that they are in.
    """

    def __init__(self, table: AnyTable, question: Question, by_employee: bool) -> None:
        self._table, self._by_employee, self.question = table, by_employee, question
        self._reader, breakdown = Reader(table, question, by_employee), question.breakdown
        self._keys = list(dict.fromkeys([*breakdown.groups.aliases, *self._reader.keys]))
        self._cells = cells = self._count(PAY)
        self._pay: Amounts  # Once the groups have been compared.
        self._number(cells.group_by(self._keys).agg(pl.sum("_ff_n")))
        facts = table.origin(round(cells["_ff_n"].sum()))
        facts["is_binary"] = not cells["not_binary"].sum()
        if breakdown.chances:
            facts["n_unplaced"] = round(cells.filter(pl.col("_ff_placed").is_null())["_ff_n"].sum())
        super().__init__(question, facts, self._groups.values())
        if not self.table()["is_reference"].any():
            who = "The reference" if question.is_named else "Every known group"
            why = f"{who} lacks values of {question.noun}. Check the column, and any filter."
            if breakdown.chances and self.table()["n"].sum():
                why = "The probabilities are the same in every row, so they tell no groups apart."
            raise FairframeError(why)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has every table of every comparison, and no rows."""
        for name in TABLES:
            self.table(name)
        others = {frozenset(c.sensitive.names): c for c in self.comparisons if c is not self}
        state = {"_tables": self._tables, "_others": others}
        return Figures, (self.question, self.facts, self.values), state

    def _compare(self, question: Question) -> Figures:
        other = Measured(self._table, question, self._by_employee)
        require_unchanged(isclose(other._cells["size"].sum(), self._cells["size"].sum()))
        return other

    def _make(self, name: str, of: str) -> pl.DataFrame | None:
        question, is_plain = self.question, self.question.breakdown.chances is None
        if name in self._parts and of in question.amounts:
            self._compare_amounts(of)
            return self._tables[name, of]
        if name == "quartiles" and is_plain:
            # An hourly rate comes from a division, whose last digits must not part a tie.
            dtypes = [self._table.schema.get(n) for n in (*question.outcome, question.hours or "")]
            return self._pay.quarters(self._ranked, 6 if pl.Float32 in dtypes else 14)
        if name == "periods" and name in question.part_names:  # They go by row, as payslips do.
            rows = Measured(self._table, question, by_employee=False).table("periods").drop("group")
            return rows.join(self.table()["name", "group"], "name", maintain_order="left")
        if name == "pay_report" and is_plain and question.is_named:
            if self._reader.has_repeats:
                return Measured(self._table, question, by_employee=True).table(name)
            return self._pay_report(self._ranked)
        if name in ("explained", "contributions") and question.columns:
            return self._split[name]
        return self._errors() if name == "errors" and question.prediction else None

    def _count(self, kind: str) -> pl.DataFrame:
        """The first read: cells by the keys, with their `n`, `n_missing` and absolute `size`."""
        breakdown, amount = self.question.breakdown, self.question.amounts[kind]
        if breakdown.chances:
            cells = count_chances(self._reader, amount, breakdown.chances)
        else:
            cells = count_steps(self._reader, amount)
        require_weights(cells, breakdown.roles.weight)
        if not isfinite(cells["size"].sum()):
            noun = {PAY: self.question.noun, ERRORS[0]: self.question.prediction}.get(kind, kind)
            raise FairframeError(f"{noun} has infinite values. Use null for an unknown amount.")
        return cells

    def _number(self, counts: pl.DataFrame) -> None:
        """Number the groups and the parts that the first read has met."""
        breakdown, aliases = self.question.breakdown, self.question.breakdown.groups.aliases
        self._groups = GroupSet.of(counts.group_by(aliases).agg(pl.sum("_ff_n")), breakdown.groups)
        spelled = self._groups.cells.select(*aliases, "group").cast(counts[aliases].schema)
        whole = counts.drop("_ff_n").join(spelled, aliases, nulls_equal=True, maintain_order="left")
        views, parts = {}, {"groups": pl.DataFrame({"_ff_part": [0], "_ff_within": ""})}
        if breakdown.strata:
            views["strata", "stratum"], counts = numbered_by(counts, "stratum", breakdown.strata)
        if "period" in counts and breakdown.periods:
            views["periods", "period"], counts = breakdown.periods.numbered(counts)
        numbers = [whole.with_columns(cycle=counts.get_column("period", default=0), _ff_part=0)]
        for (view, key), found in views.items():
            first = sum(map(len, parts.values()))
            numbers.append(numbers[0].with_columns(_ff_part=first + counts[key]))
            names = {"_ff_value": found.values().to_series(), "_ff_within": found.names()}
            parts[view] = pl.DataFrame({"_ff_part": range(first, first + len(found)), **names})
        self._parts, self._numbers = parts, pl.concat(numbers, how="vertical_relaxed")

    @cached_property
    def _ranked(self) -> list[int]:
        """The groups that fill the quarters. Against the men, the law ranks men and women alone.

        The women are the group that is spelled so, or else the largest other.
        """
        found, is_sex = self._groups, self.names.str.contains(_SEXES)
        sizes = found.cells.group_by("group").agg(n=pl.sum("_ff_n")).sort("group")
        known = sizes.with_columns(is_sex=is_sex).filter(~found.is_unknown)
        is_by_sex = pl.Series(self.sensitive.names).str.contains(_SEX_COLUMN).all()
        if self.question.is_named and (is_by_sex or is_sex.sum() > 1):
            is_men = pl.col("group") == self.question.breakdown.reference_in(found)
            known = known.sort(~is_men, ~pl.col("is_sex"), -pl.col("n"), "group").head(2)
        return known["group"].to_list()

    def _compare_amounts(self, kind: str) -> None:
        """In each view. Strata share the whole table's reference, and periods have their own."""
        question, amount, reader = self.question, self.question.amounts[kind], self._reader
        views = ["groups"] if kind in ERRORS else self._parts
        numbers = self._numbers.filter(_ff_part=0) if kind in ERRORS else self._numbers
        cells = self._cells if kind == PAY else self._count(kind)
        if chances := question.breakdown.chances:
            summary = fit_chances(reader, amount, numbers, cells, chances)
        else:
            amounts = Amounts(reader, amount, numbers, cells)
            if kind in WITH_MEDIANS:
                amounts.refine(self._ranked if kind == PAY else ())
            if kind == PAY:
                self._pay = amounts
            summary = amounts.summary()
        counts = cells.select(*self._keys, "^(n|n_missing|_ff_w)$")
        counts = counts.join(numbers, self._keys, nulls_equal=True)
        summary = self._sized(summary, counts)
        named = leader = question.breakdown.reference_in(self._groups)
        for view in views:
            rows = self._compared(view, kind, summary, leader if view == "strata" else named)
            if view == "groups":
                leader = next(iter(rows.filter("is_reference")["group"]), named)
            if (view, kind) == ("groups", VARIABLE):  # It is compared among those who get any.
                share = pl.col("_ff_w").filter(pl.col("n") > 0).sum() / pl.sum("_ff_w")
                paid = counts.filter(_ff_part=0).group_by("group").agg(share=share).sort("group")
                rows = rows.drop("n_missing").insert_column(2, paid["share"])
            self._tables[view, kind] = self._named(rows)

    def _sized(self, summary: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
        """A summary of amounts, with every cell's counts and with what withholding goes by.

        `_ff_fewest` is how many people a cell surely holds, and `_ff_dominance` is the most of its
        variance that one person makes.
        """
        breakdown, sums = self.question.breakdown, pl.sum("n", "n_missing")
        # With no column of people, only those of the fullest period surely differ.
        may_recur = not breakdown.people.column and breakdown.roles.person is not False
        cycles = counts.group_by(*CELL, pl.col("cycle") * may_recur).agg(sums)
        rows = cycles.group_by(CELL).agg(sums, recurs=(pl.sum("n") / pl.max("n")).fill_nan(1))
        people, recurs = pl.col("n_people").fill_null(0), pl.col("recurs")
        is_far = pl.col("_ff_pull") * pl.col("n") > _FAR * pl.col("mean").abs()
        dominance = pl.col("_ff_pull") ** 2 * recurs / pl.col("variance")
        return rows.join(summary.drop("n"), CELL, how="left").with_columns(
            pl.col("n", "n_missing").round().cast(pl.Int64),
            pl.col("_ff_top", "_ff_rows_each") * recurs,
            n_people=people.round().cast(pl.Int64),
            is_unknown=pl.lit(self._groups.is_unknown).gather("group"),
            # Probabilities count parts of people, and a part of one is still someone.
            _ff_fewest=(people / recurs).round(6).floor().clip(people.sign()).cast(pl.Int64),
            _ff_dominance=pl.when(is_far, pl.col("variance") > 0).then(dominance).otherwise(0),
        )

    def _compared(
        self, view: str, kind: str, summary: pl.DataFrame, reference: int | None
    ) -> pl.DataFrame:
        """The groups in each part of a view, against the reference, or else the part's own."""
        question, is_named = self.question, pl.col("group") == pl.lit(reference, pl.Int64)
        # A part that lacks the reference has one of its own, if it has two groups to compare.
        is_there = ~pl.col("is_unknown") & pl.col("mean").is_not_null()
        has_own = ~(is_named & is_there).any() & (is_there.sum() > 1) & (view != "groups")
        rows = summary.join(self._parts[view], "_ff_part").with_columns(
            _ff_group="group",
            is_few=pl.col("_ff_fewest") < question.min_cell,
            is_named=pl.when(~has_own.over("_ff_part")).then(is_named),
        )
        is_bare = kind == PAY and not (question.hours or question.is_duration)
        given = {"name": question.noun if is_bare else None, "best": -1 if kind in ERRORS else 1}
        found = query(
            "FROM _fair_amount_gaps('amounts', $share, $name, $best)",
            {**given, "share": float(question.breakdown.groups.min_share)},
            amounts=rows.select(pl.exclude("_ff_value")),
        )
        kept = rows.select("^(group|n_missing|n_people|weighted_mean|_ff_.*)$")
        rows = found.join(kept, ["_ff_part", "_ff_group"]).sort(CELL)
        return rows.select(*_FIRST, pl.exclude(_FIRST))

    @cached_property
    def _split(self) -> dict[str, pl.DataFrame]:
        """Fits the known groups, which are numbered afresh for it."""
        fitted = self.table().filter(~pl.col("is_unknown"), pl.col("n") > 0)
        numbers = self._numbers.join(fitted, "group", how="semi")
        numbers = numbers.select(*self.sensitive.aliases, pl.col("group").rank("dense") - 1)
        design = Design(self._reader, self.question, numbers.unique())
        has_zero = fitted.filter("is_reference")["scale"].item() not in ("signed", "log")
        return split(design, self.question, fitted, has_zero and not self.facts["is_binary"])
