"""Numbers the groups, strata and periods that a scan has met, and compares groups within them.

A view is one way to cut the table into parts: `whole`, `stratum` or `period`.
"""

from dataclasses import dataclass, field

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.subject import Question
from fairframe._groups.group_set import GroupSet
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query

WHOLE, STRATUM, PERIOD = "whole", "stratum", "period"


@dataclass(frozen=True)
class Places:
    """`numbers` has the keys as they are spelled, `group`, and a view's part as `in_<view>`."""

    subject: Question
    groups: GroupSet
    parts: dict[str, GroupSet]
    numbers: pl.DataFrame
    people: dict[str, pl.DataFrame] = field(default_factory=dict)  # Those of `count_people`.

    @classmethod
    def of(cls, subject: Question, cells: pl.DataFrame, keys: list[str]) -> "Places":
        """From row counts, `_ff_n`, by the `keys` that `Question.keys` makes."""
        counts = cells.group_by(keys).agg(pl.sum("_ff_n"))
        aliases, numbers = subject.groups.aliases, counts.select(keys).with_columns(in_whole=0)
        if subject.chances:
            named = pl.DataFrame({"key0": list(subject.chances), "_ff_n": 1})
            groups = GroupSet.of(named.clear() if counts.is_empty() else named, subject.groups)
        else:
            groups = GroupSet.of(counts.group_by(aliases).agg(pl.sum("_ff_n")), subject.groups)
            spelled = groups.cells.select(
                *(pl.col(a).cast(counts[a].dtype) for a in aliases), "group"
            )
            numbers = numbers.join(spelled, aliases, nulls_equal=True, maintain_order="left")
        parts = {}
        if subject.strata:
            parts[STRATUM], counts = numbered_by(counts, STRATUM, subject.strata)
        if subject.periods:
            parts[PERIOD], counts = subject.periods.numbered(counts)
        numbers = numbers.with_columns(counts[view].alias(f"in_{view}") for view in parts)
        return cls(subject, groups, parts, numbers)

    @property
    def views(self) -> list[str]:
        return [WHOLE, *self.parts]

    @property
    def is_unknown(self) -> pl.Expr:
        """Whether a row's `group` stands for "not known"."""
        return pl.lit(self.groups.is_unknown).gather(pl.col("group"))

    @property
    def least_rows(self) -> int:
        """So many rows are surely those of `min_cell` people, within one period."""
        rows_each = self.people[WHOLE]["rows_each"].to_numpy().max(initial=1) if self.people else 1
        return self.subject.min_cell * int(rows_each)

    def with_design(self, view: str, rows: pl.DataFrame, part: str) -> pl.DataFrame:
        """Rows that have a `group` and a part, with the `design` effect of those."""
        if not self.people:
            return rows.with_columns(design=1.0)
        designs = self.people[view].select(pl.col("part").alias(part), "group", "design")
        joined = rows.join(designs, [part, "group"], how="left", maintain_order="left")
        return joined.with_columns(pl.col("design").fill_null(1))

    def sizes(self, view: str, counts: pl.DataFrame) -> pl.DataFrame:
        """One row per `part` and `group`, with `n`, `n_missing` and `people`.

        Unless `person` tells them apart, the same people may recur in each period, so only the
        fullest period's surely differ.
        """
        period = "in_period" if PERIOD in self.parts else "in_whole"
        sums = pl.sum("n", "n_missing")
        by_period = counts.group_by("group", part=f"in_{view}", period=period).agg(sums)
        sizes = by_period.group_by("part", "group").agg(sums, people=pl.max("n"))
        if self.people:
            counted = self.people[view].select("part", "group", "people")
            sizes = sizes.drop("people").join(counted, ["part", "group"], how="left").fill_null(0)
        # Probabilities count parts of people, and a part of one is still someone.
        people = pl.col("people").floor().clip(pl.col("people").sign())
        return sizes.with_columns(pl.col("n", "n_missing").round(), people).cast(pl.Int64)

    def compared(
        self, view: str, amounts: pl.DataFrame, counts: pl.DataFrame, reference: int | None
    ) -> pl.DataFrame:
        """One row per `part` and `group`, against the reference, or each part's own if None.

        `amounts` has the rows of `_fair_amounts`. `counts` has `n` and `n_missing` for each `group`
        and part of each view.
        """
        sizes, on = self.sizes(view, counts), ["part", "group"]
        rows = amounts.join(
            sizes.drop("n"), left_on=["_ff_part", "_ff_group"], right_on=on, coalesce=False
        )
        rows = rows.with_columns(
            is_unknown=self.is_unknown,
            is_few=pl.col("people") < self.subject.min_cell,
            is_named=pl.col("group") == pl.lit(reference, pl.Int64),
        )
        share = {"share": float(self.subject.groups.min_share)}
        found = query("FROM _fair_amount_gaps('amounts', $share)", share, amounts=rows)
        found = found.rename({"_ff_part": "part", "_ff_group": "group"}).drop("n", "is_unknown")
        rows = sizes.join(found, on, how="left")
        rows = rows.with_columns(
            pl.col("is_reference").fill_null(False),
            pl.col("is_small").fill_null(True),
            is_unknown=self.is_unknown,
        )
        first = ["part", "group", "n", "mean", "median", "mean_gap", "median_gap", "smd", "^p_.*$"]
        first += ["^is_.*$", "n_missing"]
        return rows.select(*first, pl.exclude(first)).sort("part", "group")

    def views_compared(
        self, amounts: dict[str, pl.DataFrame], counts: pl.DataFrame
    ) -> dict[str, pl.DataFrame]:
        """Strata share the whole table's reference. Periods have their own, unless one is named."""
        subject = self.subject
        named = subject.reference.number_in(self.groups) if subject.reference else None
        whole = self.compared(WHOLE, amounts[WHOLE], counts, named)
        leader = next(iter(whole.filter("is_reference")["group"]), named)
        references = {STRATUM: leader, PERIOD: named}
        others = {
            v: self.compared(v, amounts[v], counts, references[v]) for v in amounts if v != WHOLE
        }
        return {WHOLE: whole, **others}


def reference_of(whole: pl.DataFrame, places: Places) -> int:
    """The whole table's reference, which must have a mean that a gap can be a share of."""
    noun, rows = places.subject.noun, whole.filter("is_reference")
    if rows.is_empty():
        who = "The reference" if places.subject.reference else "Every known group"
        raise FairframeError(f"{who} lacks values of {noun}. Check the column, and any filter.")
    mean, high = rows.select("mean", "mean_high").row(0)
    if abs(mean) <= 1e-9 * ((high or mean) - mean):
        raise FairframeError(
            f"The reference, {places.groups.names(rows['group'])[0]}, has a mean {noun} of 0, and "
            "a gap is a share of that mean. Name another group with reference=."
        )
    return rows["group"].item()
