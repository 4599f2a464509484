"""What a score shows: how well it ranks and predicts, and who passes it at each cut-off."""

from functools import cached_property

import numpy as np
import polars as pl

from fairframe._audit.counts import MEANING, Counts, summed
from fairframe._groups.sql import query

_MOST_CUTOFFS = 100
_NEWTON_STEPS = 25  # A logistic fit of one column settles in about six, unless it has no optimum.
_SUREST = 1e-6  # A score of 0 or 1 has no logit, so it is taken to be this far inside.
_Z = 1.959963984540054  # Of a 95% interval.
_NONE = pl.lit(None, pl.String)


class Scores:
    """A risk is the chance of the unfavorable label, and its tables speak of that."""

    def __init__(self, counts: Counts) -> None:
        self._counts, subject = counts, counts.subject
        self.has_truth = subject.has_label and counts.has_favorable
        self.cells = counts.split("score", "is_above_median").drop_nulls("score")
        # The design effect is that of the base rate.
        design = pl.col("_ff_design").list.get(1).fill_null(1)
        self._steps = self.cells.select(
            *("_ff_group", "_ff_n", "_ff_w"),
            pl.col("_ff_w2") * design,
            pl.col("score", "_ff_score") * subject.sign,
            favorable=pl.col("favorable") != subject.is_risk,
        )

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The columns that a score adds to each `group`."""
        halves = self.cells.with_columns(selected="is_above_median", decision=_NONE)
        halves = summed(halves, [*MEANING, "_ff_synthetic"])
        scoring = self._counts.groups_of(halves, is_predicted=False).select(
            "group",
            scoring_rate="selection_rate",
            scoring_ratio="impact_ratio",
            scoring_rate_low="selection_rate_low",
            scoring_rate_high="selection_rate_high",
        )
        return self._measured(self._steps).join(scoring, "group")

    @cached_property
    def overall(self) -> pl.DataFrame:
        """One row: the measures that need a label, over the whole table."""
        return self._measured(self._steps.with_columns(_ff_group=0)).drop("group", "mean_score")

    @property
    def median(self) -> float | None:
        """It lies between the two middle scores if they part the rows evenly."""
        is_above = pl.col("is_above_median")
        below, above, is_even = self.cells.select(
            below=pl.col("_ff_highest").filter(~is_above).max(),
            above=pl.col("_ff_lowest").filter(is_above).min(),
            is_even=2 * pl.col("_ff_w").filter(is_above).sum() == pl.sum("_ff_w"),
        ).row(0)
        if below is None:
            return None
        return self._counts.subject.sign * ((below + above) / 2 if is_even else below)

    def calibration(self) -> pl.DataFrame:
        tenths = query("FROM _fair_calibration('cells') ORDER BY score_up_to", cells=self._steps)
        observed = "adverse_rate" if self._counts.subject.is_risk else "base_rate"
        return tenths.drop("total").rename({"_ff_group": "group", "base_rate": observed})

    def _measured(self, steps: pl.DataFrame) -> pl.DataFrame:
        found = query("FROM _fair_scores('cells')", cells=steps).rename({"_ff_group": "group"})
        if not self.has_truth:
            return found.select("group", "mean_score")
        return found.join(_slopes(steps), "group", how="left")

    def curve(self) -> tuple[pl.DataFrame, pl.Series]:
        """The audit at each cut-off, with the `share` that passes it, and those cut-offs."""
        steps = summed(self.cells, ["score"]).sort("score")
        steps = steps.with_columns(share=pl.col("_ff_w").cum_sum(reverse=True) / pl.sum("_ff_w"))
        if steps.height > 2 * _MOST_CUTOFFS:  # Then the first step in each hundredth of the rows.
            hundredth = (pl.col("share") * _MOST_CUTOFFS).round(9).ceil()
            steps = steps.filter(hundredth.is_first_distinct())
        cutoffs = steps["_ff_lowest"].alias("cutoff")
        parts = steps.select(pl.col("share").fill_nan(0)).with_row_index("_ff_part")

        owner, amounts = ["_ff_group", "_ff_synthetic"], pl.col("_ff_n", "_ff_w", "_ff_w2")
        place = cutoffs.search_sorted(self.cells["_ff_lowest"], side="right") - 1
        between = summed(self.cells.with_columns(_ff_part=place), [*owner, "_ff_part"])
        grid = (
            self.cells.select(*owner, "is_unknown", "is_named", "_ff_design")
            .unique(owner)
            .join(parts, how="cross")
            .join(between, [*owner, "_ff_part"], how="left")
            .with_columns(amounts.fill_null(0), favorable=False, outcome=pl.lit(""), decision=_NONE)
            .sort("_ff_part")
        )
        above = grid.with_columns(amounts.cum_sum(reverse=True).over(owner), selected=True)
        below = grid.with_columns(amounts.cum_sum().shift(fill_value=0).over(owner), selected=False)
        audits = self._counts.groups_of(pl.concat([above, below]), is_predicted=False)
        audits = audits.select(pl.exclude("^(base_rate|n_missing|n_undecided).*$"))
        return audits.join(parts, "_ff_part"), cutoffs * self._counts.subject.sign + 0.0


def _slopes(cells: pl.DataFrame) -> pl.DataFrame:
    """Each group's calibration slope, from a logistic fit of the label on the score's logit.

    It is 1 for a true probability, and less for one that is too sure of itself (Cox 1958).
    """
    steps = query("FROM _fair_score_steps('cells') WHERE p + u > 0", cells=cells)
    groups, group = np.unique(steps["_ff_group"].to_numpy(), return_inverse=True)
    p, u, p2, u2 = (steps[name].to_numpy() for name in ("p", "u", "p2", "u2"))
    score = (steps["labelled_points"].to_numpy() / (p + u)).clip(_SUREST, 1 - _SUREST)
    logit = np.log(score / (1 - score))

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, len(groups))

    level, slope = np.zeros((2, len(groups)))
    with np.errstate(all="ignore"):  # A group with one label or one score has no slope.
        for _ in range(_NEWTON_STEPS):
            fitted = 1 / (1 + np.exp(-level[group] - slope[group] * logit))
            miss, sharpness = p - (p + u) * fitted, (p + u) * fitted * (1 - fitted)
            centre = by_group(sharpness * logit) / by_group(sharpness)
            apart = logit - centre[group]
            spread = by_group(sharpness * apart**2)
            step = by_group(miss * apart) / spread
            slope += step
            level += by_group(miss) / by_group(sharpness) - step * centre
            if not (np.abs(step) > 1e-10).any():
                break
        noise = by_group((p2 * (1 - fitted) ** 2 + u2 * fitted**2) * apart**2)
        margin = _Z * np.sqrt(noise) / spread
    is_chance = cells["score"].is_between(0, 1).all()
    slope[~(np.abs(step) < 1e-6) | (spread < 1e-9 * by_group(p + u)) | (not is_chance)] = np.nan
    ends = {"": slope, "_low": slope - margin, "_high": slope + margin}
    slopes = pl.DataFrame({f"calibration_slope{end}": values for end, values in ends.items()})
    return slopes.fill_nan(None).with_columns(group=groups)
