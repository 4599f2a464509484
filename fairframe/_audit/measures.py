"""Runs the audit's SQL over the counts. Groups go by number here, in the column `group`."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from fairframe._audit.scan import Counts, deciding_keys, summed
from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._groups.outcome import NO, YES
from fairframe._groups.sql import query

MAX_PAIRED_GROUPS = 1_000
# What `_fair_rates` reads.
CELL = (
    *("_ff_part", "_ff_group", "is_unknown", "is_named", "favorable", "selected"),
    *("_ff_design", "_ff_synthetic", "_ff_n", "_ff_w", "_ff_w2"),
)
# The columns that are null throughout when the decision is the label.
_NEED_PREDICTION = (
    "^(tpr|fpr|fnr|ppv|accuracy|equal|predictive|average|tp_to|.*theil|balanced|precision|recall"
    "|specificity|f1|f_beta).*$"
)


class Measures:
    """What follows from the counts of `scan`, which are checked at once.

    `cells` has the columns of `CELL` and of the census. Other tables split it further by `split`,
    or put other decisions in its `selected`, and then ask `groups_of`.
    """

    def __init__(self, subject: Subject, counts: Counts) -> None:
        self.subject, self.counts, self.keys = subject, counts, deciding_keys(subject)
        _refuse_scores_as_predictions(counts.cells, subject)
        whole = counts.cells
        if subject.score is not None or subject.strata or subject.periods:
            whole = summed(whole, [*self.keys, "_ff_synthetic", "_ff_cell"])
        self.census = Census.from_cells(whole, subject.spec)
        _check_label(self.census)
        named = subject.reference.number_in(self.census) if subject.reference else None
        cells = self.census.cells.with_columns(
            _ff_part=0,
            _ff_group="group",
            is_named=pl.lit(None, pl.Boolean) if named is None else pl.col("group") == named,
            selected=_selected(self.census.cells, subject),
        )
        _refuse_blank_as_no(cells["selected"], subject)
        if named is not None and cells.filter("is_named")["is_unknown"].any():
            raise FairframeError(
                f"reference={self.census.names()[named]!r} means that the group is not known. "
                "Name another, or say which values are not known with unknown=."
            )
        self.cells = self.clustered(cells)

    @property
    def n_people(self) -> int:
        return int(self.cells.filter(~pl.col("_ff_synthetic"))["_ff_n"].sum())

    def by(self, names: list[str]) -> "Measures":
        """The same counts, grouped by some of the sensitive columns."""
        groups, fewer = self.subject.spec.groups, self.subject.by(names)
        aliases = dict(zip(groups.names, groups.aliases, strict=True))
        kept = {new: aliases[name] for new, name in zip(groups.aliases, names, strict=False)}
        cells = self.counts.cells.select(pl.exclude(groups.aliases), **kept)
        return Measures(fewer, replace(self.counts, cells=cells))

    @cached_property
    def rates(self) -> pl.DataFrame:
        """The rows of `_fair_rates`."""
        return self._query("FROM rates", self.cells, self.subject.is_predicted)

    @cached_property
    def groups(self) -> pl.DataFrame:
        return self.groups_of(self.cells).drop("_ff_part")

    @cached_property
    def pairs(self) -> pl.DataFrame:
        self.refuse_many_pairs()
        return self._over_rates(
            "FROM _fair_pairs('rates', $gap) ORDER BY disparate_impact, unprivileged, privileged",
            self.cells,
            gap=float(self.subject.opportunity_gap),
        )

    @cached_property
    def summary(self) -> pl.DataFrame:
        worst = lowest_ratios(self.groups).head(1)
        totals = self.groups.select(
            pl.col("n", "n_synthetic", "n_missing").sum(),
            n_unknown=pl.col("n").filter("is_unknown").sum(),
            n_groups=pl.len().cast(pl.Int64),
            n_flagged=pl.col("is_flagged").sum().cast(pl.Int64),
            worst_group=pl.lit(next(iter(self.census.names(worst["group"])), None), pl.String),
            impact_ratio=pl.lit(worst["impact_ratio"].min(), pl.Float64),
        )
        beta = float(self.subject.beta)
        overall = self._over_rates("FROM _fair_summary('rates', $beta)", self.cells, beta=beta)
        return totals.hstack(overall)

    @cached_property
    def meanings(self) -> pl.DataFrame:
        """What each combination of `keys` means: its group, its label and its decision."""
        return self.cells.select(*self.keys, *CELL[:7]).unique(self.keys)

    def split(self, *by: str) -> pl.DataFrame:
        """The cells, split further by other columns of the counts."""
        counts = summed(self.counts.cells, [*self.keys, "_ff_synthetic", *by])
        return counts.join(self.meanings, self.keys, nulls_equal=True)

    def clustered(self, cells: pl.DataFrame, number: str = "_ff_cell") -> pl.DataFrame:
        """The cells with their `_ff_design`, for which a person's rows count as a cluster."""
        if not self.counts.links:
            return cells.with_columns(_ff_design=pl.lit(None, pl.List(pl.Float64)))
        bare = cells.select(*(name for name in CELL if name != "_ff_design"), _ff_cell=number)
        designs = query(
            "SELECT DISTINCT _ff_part, _ff_group, _ff_design "
            "FROM _fair_clustered('cells', 'links')",
            cells=bare,
            links=self.counts.links[number],
        )
        return cells.drop("_ff_design", strict=False).join(designs, ["_ff_part", "_ff_group"])

    def groups_of(self, cells: pl.DataFrame, is_predicted: bool = True) -> pl.DataFrame:
        """One row per part and group: the audit of any cells."""
        return self._over_rates(
            "SELECT * RENAME (_ff_group AS \"group\") FROM _fair_groups('rates') ORDER BY 1, 2",
            cells,
            is_predicted,
        )

    def refuse_many_pairs(self) -> None:
        if len(self.census) > MAX_PAIRED_GROUPS:
            raise FairframeError(
                f"{listing(self.census.groups.names)} make {len(self.census):,} groups, "
                f"and at most {MAX_PAIRED_GROUPS:,} are compared in pairs. "
                "Read .groups, or pick fewer columns with .by()."
            )

    def _over_rates(
        self, sql: str, cells: pl.DataFrame, is_predicted: bool = True, **parameters: object
    ) -> pl.DataFrame:
        """Run a query that reads `rates`. The columns that it cannot fill are left out."""
        is_predicted &= self.subject.is_predicted
        result = self._query(sql, cells, is_predicted, **parameters)
        if not self.subject.has_label:
            result = result.select(pl.exclude("^base_rate.*$"))
        return result if is_predicted else result.select(pl.exclude(_NEED_PREDICTION))

    def _query(
        self, sql: str, cells: pl.DataFrame, is_predicted: bool, **parameters: object
    ) -> pl.DataFrame:
        share = float(self.census.groups.min_share)
        return query(
            f"WITH rates AS (FROM _fair_rates('cells', true, $predicted, $share)) {sql}",
            {"predicted": is_predicted, "share": share, **parameters},
            cells=cells.select(CELL),
        )


def lowest_ratios(groups: pl.DataFrame, ratio: str = "impact_ratio") -> pl.DataFrame:
    """The known groups that have a ratio, the lowest first. One alone has nobody to compare."""
    rated = groups.filter(~pl.col("is_unknown"), pl.col(ratio).is_not_null())
    return rated.sort(ratio, -pl.col("n"), maintain_order=True) if rated.height > 1 else rated[:0]


def _selected(cells: pl.DataFrame, subject: Subject) -> pl.Series:
    if subject.prediction is None:
        return cells["prediction" if subject.is_predicted else "favorable"]
    spellings = [cells[name] for name in ("label", "outcome", "prediction")]
    if any(column.dtype.is_nested() for column in spellings):
        raise FairframeError("The label and the prediction must each hold one plain value a row.")
    rows = list(zip(*(column.to_list() for column in spellings), strict=True))
    schema = tuple((column.name, column.dtype) for column in spellings)
    wanted = tuple(cells["wanted_outcomes"][0])
    selected, refusal = _reading(frozenset(rows), schema, wanted)
    if refusal:
        raise FairframeError(f"prediction={subject.prediction.name!r} {refusal}")
    return pl.Series([selected[row] for row in rows], dtype=pl.Boolean)


@lru_cache(maxsize=32)  # Audits of one model differ in their counts, and not in their spellings.
def _reading(
    rows: frozenset[tuple[Any, ...]], schema: tuple[tuple[str, Any], ...], wanted: tuple[str, ...]
) -> tuple[dict[tuple[Any, ...], bool | None], str | None]:
    """Whether each (label, outcome, prediction) is selected, or why that cannot be said."""
    listed = list(rows)
    cells = pl.DataFrame(listed, list(schema), orient="row").with_row_index()
    decided = query(
        "SELECT selected, refusal FROM _fair_decided('cells') ORDER BY index",
        cells=cells.with_columns(wanted_outcomes=pl.lit(list(wanted), pl.List(pl.String))),
    )
    return dict(zip(listed, decided["selected"], strict=True)), decided["refusal"][0]


def _refuse_scores_as_predictions(counts: pl.DataFrame, subject: Subject) -> None:
    """The SQL would refuse them too, but only after a long census of every value."""
    if subject.prediction is None or counts.height <= 100:
        return
    if (n := counts["prediction"].n_unique()) > 100 + 10 * counts["label"].n_unique():
        raise FairframeError(
            f"prediction={subject.prediction.name!r} has {n:,} values, far more than the "
            "label. Name a column of decisions, and pass a probability as score."
        )


def _check_label(census: Census) -> None:
    """A plan needs both outcomes, but an audit may well find that everyone got the same one."""
    outcomes = set(census.cells["outcome"].to_list()) - {None}
    if len(outcomes) != 1:
        census.checked()
    elif census.outcome.favorable is None and not outcomes <= {YES, NO}:
        raise FairframeError(
            f"label={census.outcome.name!r} has one value, {listing(outcomes)}. "
            "Name the favorable value with favorable=, even if no row has it."
        )


def _refuse_blank_as_no(selected: pl.Series, subject: Subject) -> None:
    """Where only the favorable cells are filled in, every group would seem to be at 100%."""
    if subject.is_scored or not (selected.has_nulls() and selected.any() and selected.all()):
        return
    option = "prediction" if subject.prediction else "label"
    name = (subject.prediction or subject.spec.outcome).name
    raise FairframeError(
        f"{option}={name!r} is favorable wherever it is not blank. If a blank means no, fill it "
        "in. If it means undecided, filter those rows out."
    )
