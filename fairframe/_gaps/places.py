"""Numbers the groups, strata and periods that a read has met, and compares groups within them."""

from dataclasses import dataclass

import polars as pl

from fairframe._gaps.question import ERRORS, PAY, PERIODS, STRATA, WHOLE, Question
from fairframe._groups.group_set import GroupSet
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query

CELL = ["_ff_part", "group"]
_FAR = 0.1  # Of the mean.
_FIRST = ["^(group|n|mean|median|mean_gap|median_gap|smd|p_.*|is_.*)$", "n_missing"]


@dataclass(frozen=True)
class Places:
    """`numbers` has the keys as they are spelled, `group`, and a part's number under each view."""

    question: Question
    groups: GroupSet
    parts: dict[str, GroupSet]
    numbers: pl.DataFrame

    @classmethod
    def of(cls, question: Question, cells: pl.DataFrame, keys: list[str]) -> "Places":
        """From row counts, `_ff_n`, by the keys of a `Reader`."""
        breakdown, aliases = question.breakdown, question.breakdown.groups.aliases
        if breakdown.chances:
            named = pl.DataFrame({aliases[-1]: list(breakdown.chances.columns)})
            cells, keys = cells.join(named, how="cross"), [*keys, aliases[-1]]
        counts, parts = cells.group_by(keys).agg(pl.sum("_ff_n")), {}
        groups = GroupSet.of(counts.group_by(aliases).agg(pl.sum("_ff_n")), breakdown.groups)
        spelled = groups.cells.select(*(pl.col(a).cast(counts[a].dtype) for a in aliases), "group")
        numbers = counts.select(keys).join(
            spelled, aliases, nulls_equal=True, maintain_order="left"
        )
        if breakdown.strata:
            parts[STRATA], counts = numbered_by(counts, "stratum", breakdown.strata)
            numbers = numbers.with_columns(counts["stratum"].alias(STRATA))
        if "period" in keys and breakdown.periods:
            parts[PERIODS], counts = breakdown.periods.numbered(counts)
            numbers = numbers.with_columns(counts["period"].alias(PERIODS))
        return cls(question, groups, parts, numbers.with_columns(pl.lit(0, pl.Int64).alias(WHOLE)))

    @property
    def views(self) -> list[str]:
        return [WHOLE, *self.parts]

    def compared(
        self,
        view: str,
        kind: str,
        amounts: pl.DataFrame,
        counts: pl.DataFrame,
        reference: int | None,
    ) -> pl.DataFrame:
        """One row per part and group, against the reference, or each part's own if that is None.

        `amounts` has the rows of `_fair_amounts`, with `n_people` and what one person weighs in
        them (see `Amounts.people`). `counts` has `n` and `n_missing` by `group` and every view.
        """
        rows = self._sizes(view, counts).join(amounts.drop("n"), CELL, how="left")
        people, is_known = pl.col("n_people").fill_null(0), ~pl.col("is_unknown")
        # Probabilities count parts of people, and a part of one is still someone.
        fewest = (people / pl.col("recurs")).round(6).floor().clip(people.sign())
        is_named = pl.col("group") == pl.lit(reference, pl.Int64)
        # A part that lacks the reference has one of its own, if it has two groups to compare.
        is_there = is_known & pl.col("mean").is_not_null()
        has_own = ~(is_named & is_there).any() & (is_there.sum() > 1) & (view != WHOLE)
        # One person's part of the variance. The mean tells as much of someone who is near it.
        is_far = pl.col("_ff_pull") * pl.col("n") > _FAR * pl.col("mean").abs()
        dominance = pl.col("_ff_pull") ** 2 * pl.col("recurs") / pl.col("variance")
        rows = rows.with_columns(
            pl.col("n", "n_missing").round().cast(pl.Int64),
            pl.col("_ff_top", "_ff_rows_each") * pl.col("recurs"),
            n_people=people.round().cast(pl.Int64),
            _ff_fewest=fewest.cast(pl.Int64),
            is_unknown=self.groups.is_unknown.gather(rows["group"]),
        ).with_columns(
            _ff_group="group",
            _ff_dominance=pl.when(is_far, pl.col("variance") > 0).then(dominance).otherwise(0),
            is_few=pl.col("_ff_fewest") < self.question.min_cell,
            is_named=pl.when(~has_own.over("_ff_part")).then(is_named),
        )
        question = self.question
        is_bare = kind == PAY and not (question.hours or question.is_duration)
        given = {"name": question.noun if is_bare else None, "best": -1 if kind in ERRORS else 1}
        share = {"share": float(question.breakdown.groups.min_share)}
        sql = "FROM _fair_amount_gaps('amounts', $share, $name, $best)"
        found = query(sql, {**given, **share}, amounts=rows)
        kept = "^(n_missing|n_people|weighted_mean|_ff_(fewest|top|rows_each|dominance))$"
        rows = found.rename({"_ff_group": "group"}).join(rows.select(*CELL, kept), CELL).sort(CELL)
        rows = rows.with_columns(pl.col("is_reference").fill_null(False))
        rows = rows.select(*_FIRST, pl.exclude(_FIRST))
        if view == WHOLE:
            return rows.with_columns(_ff_within=pl.lit(""))
        parts, numbers = self.parts[view], rows["_ff_part"]
        return rows.with_columns(
            _ff_value=parts.values(numbers).to_series(),
            _ff_within=pl.Series(parts.names()).gather(numbers),
        )

    def _sizes(self, view: str, counts: pl.DataFrame) -> pl.DataFrame:
        """`n`, `n_missing`, and how many times the same people may recur unseen in those rows.

        With no column of people, only those of the fullest period surely differ.
        """
        breakdown, sums = self.question.breakdown, pl.sum("n", "n_missing")
        may_recur = breakdown.periods and not breakdown.people.column
        period = PERIODS if may_recur and breakdown.roles.person is not False else WHOLE
        by_period = counts.group_by("group", _ff_part=view, period=period).agg(sums)
        return by_period.group_by(CELL).agg(sums, recurs=(pl.sum("n") / pl.max("n")).fill_nan(1))
