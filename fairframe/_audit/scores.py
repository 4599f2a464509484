"""What a score shows: how well it ranks and predicts, and who passes it at each cut-off."""

from functools import cached_property

import numpy as np
import polars as pl

from fairframe._audit.counts import GROUP, NEED_PREDICTION, Counts, summed

_MOST_CUTOFFS = 100
_NEWTON_STEPS = 25  # A logistic fit of one column settles in about six, unless it has no optimum.
_SUREST = 1e-6  # A score of 0 or 1 has no logit, so it is taken to be this far inside.
_Z = 1.959963984540054  # Of a 95% interval.
_OWNER = ["_ff_group", "_ff_synthetic"]
_P, _U, _P2, _U2 = map(pl.col, ("p", "u", "p2", "u2"))


class Scores:
    """A risk is the chance of the unfavorable label, and its tables speak of that.

    A cell's `score` is the top of a narrow step of scores, and `_ff_score` is the weighted sum of
    the exact ones.
    """

    def __init__(self, counts: Counts) -> None:
        self._counts, self._sign = counts, counts.subject.sign
        self.has_truth = counts.subject.label is not None and counts.has_favorable
        self.cells = counts.split("score", "is_above_median").drop_nulls("score")
        self._is_chance = (self.cells["score"] * self._sign).is_between(0, 1).all()

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The columns that a score adds to each `group`."""
        mean = self._sign * pl.sum("_ff_score") / pl.sum("_ff_w")
        found = self.cells.group_by(group="_ff_group").agg(mean_score=mean.fill_nan(None))
        if self.has_truth:
            found = found.join(self._measured(pl.col("_ff_group")), "group", "left")
        halves = self.cells.with_columns(selected="is_above_median")
        halves = summed(halves, [*GROUP, "_ff_synthetic", "selected"])
        scoring = self._counts.groups_of(halves).select(
            "group",
            scoring_rate="selection_rate",
            scoring_ratio="impact_ratio",
            scoring_rate_low="selection_rate_low",
            scoring_rate_high="selection_rate_high",
        )
        return found.join(scoring, "group")

    @cached_property
    def overall(self) -> pl.DataFrame:
        """One row: the measures that need a label, over the whole table."""
        if not self.has_truth:
            return pl.DataFrame()
        return self._measured(0 * pl.col("_ff_group")).drop("group").select(pl.all().first())

    @property
    def median(self) -> pl.Series:
        """It lies between the two middle scores if they part the rows evenly."""
        is_above = pl.col("is_above_median")
        below = pl.col("_ff_highest").filter(~is_above).max()
        above = pl.col("_ff_lowest").filter(is_above).min()
        is_even = 2 * pl.col("_ff_w").filter(is_above).sum() == pl.sum("_ff_w")
        median = pl.when(is_even).then((below + above) / 2).otherwise(below)
        return self.cells.select(median_score=self._sign * median).to_series()

    def calibration(self) -> pl.DataFrame:
        tenths = self._tenths(self._steps(pl.col("_ff_group"))).drop("tenth", "total")
        return tenths.rename({"rate": "base_rate" if self._sign > 0 else "adverse_rate"})

    def _steps(self, group: pl.Expr) -> pl.DataFrame:
        """One row per group and step of its labelled rows, from the lowest.

        `p` is the weight of the rows that have the label which the column predicts, and `u` that of
        the others. `p2` and `u2` are their squares, times the base rate's design effect.
        """
        has, w = pl.col("favorable") == (self._sign > 0), pl.col("_ff_w")
        w2 = pl.col("_ff_w2") * pl.col("_ff_design").list.get(1).fill_null(1)
        sums = {"p": w * has, "u": w * ~has, "p2": w2 * has, "u2": w2 * ~has, "n": pl.col("_ff_n")}
        score, points = self._sign * pl.col("score"), self._sign * pl.col("_ff_score")
        cells = self.cells.drop_nulls("favorable")
        steps = cells.select(group=group, score=score, points=points, **sums)
        return steps.group_by("group", "score").sum().filter(_P + _U > 0).sort("score", "group")

    def _tenths(self, steps: pl.DataFrame) -> pl.DataFrame:
        """One row per group and tenth of its weight. There are none unless scores are chances."""
        total, ahead = (_P + _U).sum(), (_P + _U).cum_sum() - _P - _U
        tenth = (10 * ahead / total).round(9).floor().over("group")
        steps = steps.with_columns(tenth=tenth).filter(self._is_chance)
        return steps.group_by("group", "tenth", maintain_order=True).agg(
            score_up_to=pl.max("score"),
            n=pl.sum("n"),
            mean_score=pl.sum("points") / total,
            rate=_P.sum() / total,
            total=total,
        )

    def _measured(self, group: pl.Expr) -> pl.DataFrame:
        """One row per group: how well its scores rank and predict."""
        steps, miss = self._steps(group), (pl.col("mean_score") - pl.col("rate")).abs()
        error = (miss * pl.col("total")).sum() / pl.sum("total")
        errors = self._tenths(steps).group_by("group").agg(calibration_error=error)
        found = _areas(steps).join(errors, "group", "left")
        return found.join(_slopes(steps.filter(self._is_chance)), "group", "left").fill_nan(None)

    def curve(self) -> tuple[pl.DataFrame, pl.Series]:
        """The audit at each cut-off, with the `share` that passes it, and those cut-offs."""
        steps = summed(self.cells, ["score"]).sort("score")
        steps = steps.with_columns(share=pl.col("_ff_w").cum_sum(reverse=True) / pl.sum("_ff_w"))
        if steps.height > 2 * _MOST_CUTOFFS:  # Then the first step in each hundredth of the rows.
            hundredth = (pl.col("share") * _MOST_CUTOFFS).round(9).ceil()
            steps = steps.filter(hundredth.is_first_distinct())
        cutoffs = steps["_ff_lowest"].alias("cutoff")
        parts = steps.select(pl.col("share").fill_nan(0)).with_row_index("_ff_part")

        place = cutoffs.search_sorted(self.cells["_ff_lowest"], side="right") - 1
        between = summed(self.cells.with_columns(_ff_part=place), [*_OWNER, "_ff_part"])
        grid = self.cells.select(*GROUP, "_ff_synthetic").unique(_OWNER).join(parts, how="cross")
        grid = grid.join(between, [*_OWNER, "_ff_part"], "left").sort("_ff_part")
        sums = pl.col("_ff_n", "_ff_w", "_ff_w2").fill_null(0)
        above = grid.with_columns(sums.cum_sum(reverse=True).over(_OWNER), selected=True)
        below = grid.with_columns(sums.cum_sum().shift(fill_value=0).over(_OWNER), selected=False)
        audits = self._counts.groups_of(pl.concat([above, below]))
        audits = audits.select(pl.exclude(NEED_PREDICTION, "^(base_rate|n_missing|n_undecided).*$"))
        return audits.join(parts, "_ff_part"), cutoffs * self._sign + 0.0


def _areas(steps: pl.DataFrame) -> pl.DataFrame:
    """Each group's AUC. Its interval has DeLong's variance, on the logit scale to stay below 1."""
    beats = (_U.cum_sum() - _U / 2) / _U.sum()
    is_beaten = (_P.cum_sum(reverse=True) - _P / 2) / _P.sum()
    area = (_P * beats).sum() / _P.sum()
    variance = (_P2 * (beats - area) ** 2).sum() / (_P.sum() ** 2 - _P2.sum())
    variance += (_U2 * (is_beaten - area) ** 2).sum() / (_U.sum() ** 2 - _U2.sum())
    found = steps.group_by("group").agg(auc=area, error=variance.sqrt())
    auc, error = pl.col("auc"), pl.col("error")
    has_interval = (error > 0) & error.is_finite() & auc.is_between(0, 1, closed="none")
    stretch = pl.when(has_interval).then((_Z * error / auc / (1 - auc)).exp())
    low, high = (auc / (auc + (1 - auc) * stretch**power) for power in (1, -1))
    return found.select("group", auc, auc_low=low, auc_high=high)


def _slopes(steps: pl.DataFrame) -> pl.DataFrame:
    """Each group's calibration slope, from a logistic fit of the label on the score's logit.

    It is 1 for a true probability, and less for one that is too sure of itself (Cox 1958).
    """
    groups, group = np.unique(steps["group"].to_numpy(), return_inverse=True)
    p, u, p2, u2, points = steps["p", "u", "p2", "u2", "points"].to_numpy().T
    score = (points / (p + u)).clip(_SUREST, 1 - _SUREST)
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
    has_both_labels = (by_group(p) > 0) & (by_group(u) > 0)
    slope[~has_both_labels | ~(np.abs(step) < 1e-6) | (spread < 1e-9 * by_group(p + u))] = np.nan
    ends = {"": slope, "_low": slope - margin, "_high": slope + margin}
    slopes = {f"calibration_slope{end}": values for end, values in ends.items()}
    return pl.DataFrame({"group": groups, **slopes})
