"""Runs the audit's SQL over the counts. Each table is made on first use, by group number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._groups.group_set import GroupSet
from fairframe._groups.outcome import NO, YES
from fairframe._groups.sql import query

MAX_PAIRED_GROUPS = 1_000
_SUMS = ("_ff_n", "_ff_w", "_ff_w2", "_ff_score")
# The columns that are null throughout when the decision is the label.
_NEED_PREDICTION = (
    "^(tpr|fpr|fnr|ppv|accuracy|equal|predictive|average|tp_to|.*theil|balanced|precision|recall"
    "|specificity|f1|f_beta).*$"
)


class Measures:
    """Everything that follows from the counts of `scan`, which are checked at once."""

    def __init__(self, subject: Subject, counts: pl.DataFrame) -> None:
        self.subject, self.counts = subject, counts
        _refuse_scores_as_predictions(counts, subject)
        self.census = Census.from_cells(_without(counts, "score", "stratum"), subject.spec)
        _check_label(self.census)
        cells = self.census.cells.drop("_ff_group").rename({"group": "_ff_group"})
        self._decisions = _decided(cells, subject)
        self._rates = query(
            "FROM _fair_rates('decisions', $predicted)",
            {"predicted": subject.prediction is not None},
            decisions=self._decisions,
        )

    @property
    def n_people(self) -> int:
        return int(self.counts.filter(~pl.col("_ff_synthetic"))["_ff_n"].sum())

    def by(self, names: Sequence[str]) -> "Measures":
        """The same counts, grouped by some of the sensitive columns."""
        spec = self.subject.spec
        aliases, fewer = (
            dict(zip(spec.groups.names, spec.groups.aliases, strict=True)),
            spec.groups.only(names),
        )
        kept = {new: aliases[name] for new, name in zip(fewer.aliases, names, strict=True)}
        counts = self.counts.select(pl.exclude(spec.groups.aliases), **kept)
        return Measures(replace(self.subject, spec=replace(spec, groups=fewer)), counts)

    @cached_property
    def groups(self) -> pl.DataFrame:
        share = {"share": float(self.subject.spec.groups.min_share)}
        groups = self._relevant(
            query("FROM _fair_groups('rates', $share)", share, rates=self._rates)
        )
        if self.subject.score is not None:
            groups = groups.join(self._scores(self._scored), "_ff_group", how="left")
        return groups.rename({"_ff_group": "group"}).sort("group")

    @cached_property
    def pairs(self) -> pl.DataFrame:
        self._refuse_many_pairs()
        pairs = query(
            "FROM _fair_pairs('rates', $gap) ORDER BY disparate_impact, unprivileged, privileged",
            {"gap": float(self.subject.opportunity_gap)},
            rates=self._rates,
        )
        if self.subject.strata is not None:
            on = ["unprivileged", "privileged"]
            pairs = pairs.join(self._conditional, on, how="left", maintain_order="left")
        return self._relevant(pairs)

    @cached_property
    def summary(self) -> pl.DataFrame:
        groups = self.groups
        worst = groups.drop_nulls("impact_ratio").sort("impact_ratio", -pl.col("n"), "group")[:1]
        summary = groups.select(
            pl.col("n", "n_synthetic", "n_missing").sum(),
            n_groups=pl.len().cast(pl.Int64),
            n_flagged=pl.col("is_flagged").sum().cast(pl.Int64),
            worst_group=pl.lit(next(iter(self.census.names(worst["group"])), None), pl.String),
            impact_ratio=pl.col("impact_ratio").min(),
        )
        beta = {"beta": float(self.subject.beta)}
        overall = query("FROM _fair_summary('rates', $beta)", beta, rates=self._rates)
        summary = summary.hstack(self._relevant(overall))
        if self.subject.strata is not None:
            summary = summary.hstack(self._conditional.select(pl.last().max()))
        if self.subject.score is not None:
            pooled = self._scores(self._scored.with_columns(_ff_group=0))
            summary = summary.hstack(pooled.select("auc", "calibration_error"))
            summary = summary.hstack(groups.select(pl.col("scoring_ratio").min()))
        return summary

    @cached_property
    def calibration(self) -> pl.DataFrame:
        tenths = query("FROM _fair_calibration('cells') ORDER BY score_up_to", cells=self._scored)
        return tenths.drop("total").rename({"_ff_group": "group"})

    @cached_property
    def strata(self) -> tuple[GroupSet, pl.DataFrame]:
        """The strata, numbered as groups are, and each group's rate in each."""
        if self.subject.strata is None:
            raise FairframeError("This audit has no strata. Name a column with strata=.")
        cells = self._refined(_without(self.counts, "score")).rename({"_ff_group": "owner"})
        cells = cells.select("owner", "selected", "_ff_synthetic", *_SUMS[:3], key0="stratum")
        strata = GroupSet.of(cells, self.subject.strata)
        cells = strata.cells.drop("_ff_group").rename({"owner": "_ff_group", "group": "stratum"})
        return strata, query("FROM _fair_strata('cells')", cells=cells)

    @cached_property
    def _conditional(self) -> pl.DataFrame:
        self._refuse_many_pairs()
        return query("FROM _fair_conditional('strata')", strata=self.strata[1])

    @cached_property
    def _scored(self) -> pl.DataFrame:
        if self.subject.score is None:
            raise FairframeError("This audit has no scores. Name a column with score=.")
        cells = self._refined(self.counts.drop_nulls("score"))
        return cells.select("_ff_group", "favorable", "score", "_ff_synthetic", *_SUMS)

    def _scores(self, cells: pl.DataFrame) -> pl.DataFrame:
        share = {"share": float(self.subject.spec.groups.min_share)}
        return query("FROM _fair_scores('cells', $share)", share, cells=cells)

    @cached_property
    def meanings(self) -> pl.DataFrame:
        """`_ff_group`, `favorable` and `selected` for each combination of the other columns."""
        keys = [*self.subject.spec.groups.aliases, "label"]
        keys += ["prediction"] if self.subject.prediction else []
        return self._decisions.select(*keys, "_ff_group", "favorable", "selected").unique()

    def _refined(self, counts: pl.DataFrame) -> pl.DataFrame:
        return counts.join(self.meanings, self.meanings.columns[:-3], nulls_equal=True)

    def _relevant(self, result: pl.DataFrame) -> pl.DataFrame:
        return result if self.subject.prediction else result.select(pl.exclude(_NEED_PREDICTION))

    def _refuse_many_pairs(self) -> None:
        if self._rates.height > MAX_PAIRED_GROUPS:
            raise FairframeError(
                f"{listing(self.subject.spec.groups.names)} make {self._rates.height:,} groups, "
                f"and at most {MAX_PAIRED_GROUPS:,} are compared in pairs. "
                "Read .groups, or pick fewer columns with .by()."
            )


def _without(counts: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The counts, summed over some of their keys."""
    if not set(keys) & set(counts.columns):
        return counts
    sums = [name for name in _SUMS if name in counts.columns]
    return counts.group_by(pl.exclude(*keys, *sums)).agg(pl.col(sums).sum())


def _decided(cells: pl.DataFrame, subject: Subject) -> pl.DataFrame:
    """The cells, and whether each is `selected`."""
    if subject.prediction is None:
        return cells.with_columns(selected="favorable")
    cells = query("FROM _fair_decided('cells')", cells=cells)
    if refusal := cells["refusal"][0]:
        raise FairframeError(f"prediction={subject.prediction.name!r} {refusal}")
    return cells


def _refuse_scores_as_predictions(counts: pl.DataFrame, subject: Subject) -> None:
    """The SQL would refuse them too, but only after a long census of every value."""
    if subject.prediction is None:
        return
    if (n := counts["prediction"].n_unique()) > 100 + 10 * counts["label"].n_unique():
        raise FairframeError(
            f"prediction={subject.prediction.name!r} has {n:,} values, far more than the "
            "label. Name a column of decisions, and pass a probability as score."
        )


def _check_label(census: Census) -> None:
    """A plan needs both outcomes, but an audit may well find that everyone got the same one."""
    outcomes = set(census.cells["outcome"].drop_nulls().unique())
    if len(outcomes) != 1:
        census.checked()
    elif census.outcome.favorable is None and not outcomes <= {YES, NO}:
        raise FairframeError(
            f"label={census.outcome.name!r} has one value, {listing(outcomes)}. "
            "Name the favorable value with favorable=, even if no row has it."
        )
