"""What a score shows: how well it ranks and predicts, and who passes it at each cut-off."""

from functools import cached_property
from math import sqrt

import polars as pl

from fairframe._audit.measures import CELL, Measures, lowest_ratios
from fairframe._audit.scan import summed
from fairframe._groups.sql import query

_MOST_CUTOFFS = 100


class Scores:
    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._cells = measures.split("score", "is_above_median").drop_nulls("score")
        self._steps = self._cells.select(*CELL, "score", "_ff_score").drop("_ff_design")
        self._of_labels = ["auc", "calibration_error"] * measures.subject.has_label

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The columns that a score adds to each `group`."""
        ranking = query("FROM _fair_scores('cells')", cells=self._steps)
        halves = summed(self._cells.with_columns(selected="is_above_median"), CELL[:8])
        scoring = self._measures.groups_of(halves, is_predicted=False).select(
            "group",
            scoring_rate="selection_rate",
            scoring_ratio="impact_ratio",
            scoring_rate_low="selection_rate_low",
            scoring_rate_high="selection_rate_high",
        )
        return ranking.select("mean_score", *self._of_labels, group="_ff_group").join(
            scoring, "group"
        )

    @cached_property
    def overall(self) -> pl.DataFrame:
        """One row: the measures that need a label, over the whole table."""
        everyone = self._steps.with_columns(_ff_group=0)
        return query("FROM _fair_scores('cells')", cells=everyone).select(self._of_labels)

    @cached_property
    def summary(self) -> pl.DataFrame:
        lowest = lowest_ratios(self._measures.groups.join(self.groups, "group"), "scoring_ratio")
        return pl.DataFrame([*self.overall, *lowest.select(pl.min("scoring_ratio"))])

    @cached_property
    def calibration(self) -> pl.DataFrame:
        tenths = query("FROM _fair_calibration('cells') ORDER BY score_up_to", cells=self._steps)
        return tenths.drop("total").rename({"_ff_group": "group"})

    def backwards_auc(self) -> float | None:
        """The AUC, if the score is lower for favorable rows by more than chance."""
        if not self._measures.subject.has_label:
            return None
        n, is_favorable = pl.col("_ff_n"), pl.col("favorable")
        sides = self._cells.select(p=n.filter(is_favorable).sum(), u=n.filter(~is_favorable).sum())
        auc = self.overall["auc"].item()
        return auc if auc is not None and is_backwards(auc, *sides.row(0)) else None

    @cached_property
    def curve(self) -> pl.DataFrame:
        """The audit at each cut-off, which is a part: `cutoff`, and the `share` that passes it."""
        steps = summed(self._cells, ["score"]).sort("score")
        steps = steps.with_columns(share=pl.col("_ff_w").cum_sum(reverse=True) / pl.sum("_ff_w"))
        if steps.height > 2 * _MOST_CUTOFFS:  # Then the first step in each hundredth of the rows.
            hundredth = (pl.col("share") * _MOST_CUTOFFS).round(9).ceil()
            steps = steps.filter(hundredth.is_first_distinct())
        cutoffs = steps.select(pl.col("share").fill_nan(0), cutoff="_ff_lowest").with_row_index(
            "_ff_part"
        )
        place = cutoffs["cutoff"].search_sorted(self._cells["_ff_lowest"], side="right") - 1

        owner = ["_ff_group", "_ff_synthetic"]
        amounts = pl.col("_ff_n", "_ff_w", "_ff_w2")
        between = self._cells.with_columns(_ff_part=place).group_by(*owner, "_ff_part")
        grid = (
            self._cells.select(*owner, "is_unknown", "is_named", "_ff_design")
            .unique(owner)
            .join(cutoffs.select("_ff_part"), how="cross")
            .join(between.agg(amounts.sum()), [*owner, "_ff_part"], how="left")
            .with_columns(amounts.fill_null(0), favorable=False)
            .sort("_ff_part")
        )
        above = grid.with_columns(amounts.cum_sum(reverse=True).over(owner), selected=True)
        below = grid.with_columns(amounts.cum_sum().shift(fill_value=0).over(owner), selected=False)
        audits = self._measures.groups_of(pl.concat([above, below]), is_predicted=False)
        return audits.select(pl.exclude("^(base_rate|n_missing).*$")).join(cutoffs, "_ff_part")


def is_backwards(auc: float, n_favorable: float, n_unfavorable: float) -> bool:
    """Whether an AUC is three standard errors below that of a score that knows nothing."""
    pairs = n_favorable * n_unfavorable
    return auc < 0.5 - 3 * sqrt((n_favorable + n_unfavorable + 1) / (12 * pairs))
