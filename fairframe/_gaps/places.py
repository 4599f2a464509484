"""Numbers the groups, strata and periods that a read has met, and compares groups within them."""

from dataclasses import dataclass, replace

import polars as pl

from fairframe._gaps.question import ERRORS, PAY, Question
from fairframe._groups.group_set import GroupSet
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query

CELL = ["_ff_part", "group"]
_FAR = 0.1  # The mean itself tells as much of someone who is within this share of it.
_FIRST = ["^(group|n|mean|median|mean_gap|median_gap|smd|p_.*|is_.*)$", "n_missing"]


@dataclass(frozen=True)
class Places:
    """A part is the whole table, whose number is 0, a stratum or a period.

    `parts` has those of each view: "groups", "strata" or "periods". `numbers` leads from the keys,
    as they are spelled, to their `group`, their period (`cycle`) and each `_ff_part` they are in.
    """

    question: Question
    groups: GroupSet
    parts: dict[str, pl.DataFrame]
    numbers: pl.DataFrame

    @classmethod
    def of(cls, question: Question, cells: pl.DataFrame, keys: list[str]) -> "Places":
        """From row counts, `_ff_n`, by the keys of a `Reader`."""
        breakdown, aliases = question.breakdown, question.breakdown.groups.aliases
        if breakdown.chances:
            named = pl.DataFrame({aliases[-1]: list(breakdown.chances.columns)})
            cells, keys = cells.join(named, how="cross"), [*keys, aliases[-1]]
        counts, views = cells.group_by(keys).agg(pl.sum("_ff_n")), {}
        groups = GroupSet.of(counts.group_by(aliases).agg(pl.sum("_ff_n")), breakdown.groups)
        spelled = groups.cells.select(*(pl.col(a).cast(counts[a].dtype) for a in aliases), "group")
        whole = counts.select(keys).join(spelled, aliases, nulls_equal=True, maintain_order="left")
        if breakdown.strata:
            views["strata", "stratum"], counts = numbered_by(counts, "stratum", breakdown.strata)
        if "period" in keys and breakdown.periods:
            views["periods", "period"], counts = breakdown.periods.numbered(counts)
        whole = whole.with_columns(cycle=counts.get_column("period", default=0), _ff_part=0)
        parts, numbers = {"groups": pl.DataFrame({"_ff_part": [0], "_ff_within": ""})}, [whole]
        for (view, key), found in views.items():
            first = sum(map(len, parts.values()))
            numbers.append(whole.with_columns(_ff_part=first + counts[key]))
            names = {"_ff_value": found.values().to_series(), "_ff_within": found.names()}
            parts[view] = pl.DataFrame({"_ff_part": range(first, first + len(found)), **names})
        return cls(question, groups, parts, pl.concat(numbers, how="vertical_relaxed"))

    @property
    def whole(self) -> "Places":
        """Without the strata and periods."""
        numbers = self.numbers.filter(_ff_part=0)
        return replace(self, parts={"groups": self.parts["groups"]}, numbers=numbers)

    def compared(
        self, view: str, kind: str, amounts: pl.DataFrame, reference: int | None
    ) -> pl.DataFrame:
        """The groups in each part of a view, against the reference, or else the part's own.

        `amounts` comes from `sized`.
        """
        question, is_named = self.question, pl.col("group") == pl.lit(reference, pl.Int64)
        # A part that lacks the reference has one of its own, if it has two groups to compare.
        is_there = ~pl.col("is_unknown") & pl.col("mean").is_not_null()
        has_own = ~(is_named & is_there).any() & (is_there.sum() > 1) & (view != "groups")
        rows = amounts.join(self.parts[view], "_ff_part").with_columns(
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

    def sized(self, amounts: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
        """A summary of amounts, with every cell's counts and with what withholding goes by.

        `counts` is `numbers` with `n` and `n_missing`. `_ff_fewest` is how many people a cell
        surely holds, and `_ff_dominance` is the most of its variance that one person makes.
        """
        breakdown, sums = self.question.breakdown, pl.sum("n", "n_missing")
        # With no column of people, only those of the fullest period surely differ.
        may_recur = not breakdown.people.column and breakdown.roles.person is not False
        cycles = counts.group_by(*CELL, pl.col("cycle") * may_recur).agg(sums)
        rows = cycles.group_by(CELL).agg(sums, recurs=(pl.sum("n") / pl.max("n")).fill_nan(1))
        people, recurs = pl.col("n_people").fill_null(0), pl.col("recurs")
        is_far = pl.col("_ff_pull") * pl.col("n") > _FAR * pl.col("mean").abs()
        dominance = pl.col("_ff_pull") ** 2 * recurs / pl.col("variance")
        return rows.join(amounts.drop("n"), CELL, how="left").with_columns(
            pl.col("n", "n_missing").round().cast(pl.Int64),
            pl.col("_ff_top", "_ff_rows_each") * recurs,
            n_people=people.round().cast(pl.Int64),
            is_unknown=pl.lit(self.groups.is_unknown).gather("group"),
            # Probabilities count parts of people, and a part of one is still someone.
            _ff_fewest=(people / recurs).round(6).floor().clip(people.sign()).cast(pl.Int64),
            _ff_dominance=pl.when(is_far, pl.col("variance") > 0).then(dominance).otherwise(0),
        )
