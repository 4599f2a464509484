"""An audit's counts, and the SQL over them. Groups go by number here, in the column `group`."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError, listing
from fairframe._groups.census import Census
from fairframe._groups.group_set import GroupSet
from fairframe._groups.outcome import NO, YES
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query

MOST_CLASSES = 20  # Each class is a whole audit.
EXTREMES = {"_ff_lowest": pl.min, "_ff_highest": pl.max}
# What `_fair_rates` reads: what a cell means, and how much it holds.
MEANING = (
    *("_ff_part", "_ff_group", "is_unknown", "is_named", "favorable", "selected"),
    *("outcome", "decision", "_ff_design"),
)
CELL = (*MEANING, "_ff_synthetic", "_ff_n", "_ff_w", "_ff_w2")
_RATES = "FROM _fair_rates('cells', true, $predicted, $share)"
_SUMS = "^_ff_(n|w|w2|score|pp_.*|qq_.*)$"
# The columns that are null throughout when the decision is the label.
_NEED_PREDICTION = (
    "^(tpr|fpr|fnr|ppv|accuracy|equal|predictive|average|tp_to|.*theil|balanced|precision|recall"
    "|specificity|f1|f_beta).*$"
)


class Counts:
    """All that an audit keeps of a table, and what follows from it.

    `scanned` has the sums of `count_cells` by the columns of `Subject.columns` and `_ff_synthetic`,
    and by `stratum`, `period`, `score` and `is_above_median` where there are any. With people,
    `links` holds the rows of `_fair_links` for each of two numberings of those cells: `_ff_cell`,
    and `_ff_period_cell`, which tells periods apart.

    `cells` has the columns of `CELL` and of the census. Other tables split it further by `split`,
    or put other decisions in its `selected`, and then ask `groups_of`.
    """

    def __init__(
        self,
        subject: Subject,
        scanned: pl.DataFrame,
        links: Mapping[str, pl.DataFrame],
        lowest_selected: float | None,  # If the score makes the decision.
    ) -> None:
        self.subject, self.scanned = subject, scanned
        self.links, self.lowest_selected = links, lowest_selected
        self.keys = [*subject.breakdown.groups.aliases, *subject.deciding]
        _refuse_numbers_as_predictions(scanned, subject)
        is_split = any(key in scanned for key in ("score", "stratum", "period", "_ff_placed"))
        whole = self._summed("_ff_cell") if is_split else scanned
        self.census = Census.from_cells(whole, subject.spec)
        cells = _decided(self.census, subject)
        named = subject.breakdown.reference_in(self.census)
        cells = cells.with_columns(
            _ff_part=0,
            _ff_group="group",
            is_named=pl.lit(None, pl.Boolean) if named is None else pl.col("group") == named,
            _ff_design=pl.lit(None, pl.List(pl.Float64)),
        )
        if subject.breakdown.chances:
            blur = pl.col("_ff_blur").fill_null(1).max().over("group")
            cells = cells.with_columns(_ff_design=pl.concat_list([blur] * 7))
        self.cells = self.clustered(cells)

    @property
    def n_real(self) -> int:
        return round(self.cells.filter(~pl.col("_ff_synthetic"))["_ff_n"].sum())

    @property
    def has_classes(self) -> bool:
        """Whether the decision is a prediction of several classes."""
        return self.cells["decision"].count() > 0

    @property
    def has_favorable(self) -> bool:
        """False for several classes, none of which was named as the good one."""
        return self.cells["selected"].count() > 0 or not self.has_classes

    def by(self, fewer: Subject) -> "Counts":
        """The same counts, for the same subject by some of its sensitive columns."""
        groups, kept = self.subject.breakdown.groups, fewer.breakdown.recorded
        keys = (pl.col(groups.aliases[groups.names.index(name)]) for name in kept.names)
        renamed = map(pl.Expr.alias, keys, kept.aliases)
        cells = self.scanned.select(pl.exclude(groups.aliases), *renamed)
        if fewer.breakdown.chances is None:
            cells = cells.select(pl.exclude("^_ff_(placed|pp_.*|qq_.*)$"))
        return Counts(fewer, cells, self.links, self.lowest_selected)

    def reweighed(self, *sums: pl.Expr) -> "Counts":
        """The same cells with other sums."""
        cells = self.scanned.with_columns(sums)
        return Counts(self.subject, cells, self.links, self.lowest_selected)

    @cached_property
    def real(self) -> "Counts":
        """Synthetic rows close whatever gap the real ones have, so here they count for nothing."""
        return self.reweighed(pl.col(_SUMS) * ~pl.col("_ff_synthetic"))

    @cached_property
    def groups(self) -> pl.DataFrame:
        return self.groups_of(self.cells).drop("_ff_part")

    @cached_property
    def strata(self) -> tuple[pl.Series, pl.DataFrame]:
        """The strata's values, and the cells split by their places in those, in `stratum`."""
        assert self.subject.breakdown.strata
        found, cells = numbered_by(self.split("stratum"), "stratum", self.subject.breakdown.strata)
        return found.values().to_series(), cells.select(*CELL, "stratum")

    def conditional(self, n_largest: int) -> pl.DataFrame:
        """The rows of `_fair_conditional`, with the widest stratum's own value."""
        strata, cells = self.strata
        pooled = query(
            "WITH strata AS (FROM _fair_strata('cells')) SELECT * EXCLUDE (_ff_part, _ff_p_differ) "
            "FROM _fair_conditional('strata', $most)",
            {"most": n_largest},
            cells=cells,
        )
        return pooled.with_columns(widest_stratum=strata.gather(pooled["widest_stratum"]))

    @cached_property
    def classes(self) -> pl.DataFrame:
        """Each class as it is compared, `word`, and as it is usually spelled, `value`.

        They are the prediction's if that has several, and otherwise the label's.
        """
        word, column, key = "outcome", "label", self.subject.outcome.label
        if self.subject.prediction and self.has_classes:
            word, column, key = "decision", "prediction", self.subject.prediction
        usage = self.cells.drop_nulls(word).group_by(word, column).agg(pl.sum("_ff_n"))
        usual = usage.sort("_ff_n", column).unique(word, keep="last").sort(column)
        return pl.DataFrame({"word": usual[word], "value": key.decode(usual[column])})

    def refuse_many_classes(self) -> None:
        if self.classes.height > MOST_CLASSES:
            name = (self.subject.prediction or self.subject.outcome).name
            raise FairframeError(
                f"{name!r} has {self.classes.height:,} values, and at most {MOST_CLASSES} are "
                "audited as classes. Cut it into bands first, or pass it as score."
            )

    @cached_property
    def meanings(self) -> pl.DataFrame:
        """What each combination of `keys` means: its group, its label and its decision."""
        return self.cells.select(*self.keys, *MEANING).unique(self.keys)

    def split(self, *by: str) -> pl.DataFrame:
        """The cells, split further by other columns of the counts."""
        return self._summed(*by).join(self.meanings, self.keys, nulls_equal=True)

    def clustered(self, cells: pl.DataFrame, number: str = "_ff_cell") -> pl.DataFrame:
        """The cells with the `_ff_design` for which a person's rows count as a cluster."""
        if not self.links:
            return cells
        designs = query(
            "SELECT DISTINCT _ff_part, _ff_group, _ff_design "
            "FROM _fair_clustered('cells', 'links')",
            cells=cells.select(*CELL, _ff_cell=number).drop("_ff_design"),
            links=self.links[number],
        )
        return cells.drop("_ff_design").join(designs, ["_ff_part", "_ff_group"])

    def rates_of(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The rows of `_fair_rates` for any cells."""
        share = float(self.census.groups.min_share)
        given = {"predicted": self.subject.is_predicted, "share": share}
        return query(_RATES, given, cells=cells.select(CELL))

    def groups_of(self, cells: pl.DataFrame, is_predicted: bool = True) -> pl.DataFrame:
        """One row per part and group: the audit of any cells."""
        sql = "SELECT * RENAME (_ff_group AS \"group\") FROM _fair_groups('rates') ORDER BY 1, 2"
        return self.measure(sql, cells, is_predicted)

    def measure(
        self, sql: str, cells: pl.DataFrame, is_predicted: bool = True, **given: object
    ) -> pl.DataFrame:
        """Run a query that reads the cells' `rates`. The columns it cannot fill are left out."""
        is_predicted &= self.subject.is_predicted
        given |= {"predicted": is_predicted, "share": float(self.census.groups.min_share)}
        result = query(f"WITH rates AS ({_RATES}) {sql}", given, cells=cells.select(CELL))
        if not self.subject.has_label:
            result = result.select(pl.exclude("^base_rate.*$"))
        return result if is_predicted else result.select(pl.exclude(_NEED_PREDICTION))

    def _summed(self, *by: str) -> pl.DataFrame:
        cells = summed(self.scanned, [*self.keys, "_ff_synthetic", "_ff_placed", *by])
        breakdown = self.subject.breakdown
        if breakdown.chances is None or cells.is_empty():
            return cells
        cells = cells.filter(pl.col("_ff_n") > 0)
        if breakdown.recorded.keys:  # A rare spelling has too few rows for a fit of its own.
            spelled = GroupSet.of(cells, breakdown.recorded).cells
            respelled = spelled.drop(*breakdown.recorded.aliases, "group", "is_unknown")
            cells = summed(respelled.unnest("_ff_group"))
        return breakdown.chances.spread(cells, breakdown.groups.aliases[-1], self.subject.deciding)


def summed(cells: pl.DataFrame, keys: Iterable[str] | None = None) -> pl.DataFrame:
    """The counts by those of `keys` that they have, or by all of their keys."""
    known = cells.clear().select(pl.exclude(_SUMS, *EXTREMES)).columns
    kept = known if keys is None else [name for name in keys if name in known]
    extremes = [extreme(name) for name, extreme in EXTREMES.items() if name in cells.columns]
    return cells.group_by(kept).agg(pl.col(_SUMS).sum(), *extremes)


def _decided(census: Census, subject: Subject) -> pl.DataFrame:
    """The census's cells with `selected` and `decision`, once the label and those make sense."""
    cells, no_class = census.cells, pl.lit(None, pl.String)
    outcomes = set(cells["outcome"].to_list()) - {None}
    wanted = tuple(cells["wanted_outcomes"][0])
    has_classes = subject.prediction is not None and 2 < len(outcomes) <= MOST_CLASSES
    if has_classes and subject.outcome.favorable is None:
        cells, wanted = cells.with_columns(favorable=pl.lit(None, pl.Boolean)), ()
    elif not outcomes and subject.breakdown.chances:
        raise FairframeError(
            "The probabilities are the same in every row, so they cannot tell the groups apart."
        )
    elif len(outcomes) != 1:  # An audit may well find that everyone got the same outcome.
        census.checked()
    elif subject.outcome.favorable is None and not outcomes <= {YES, NO}:
        raise FairframeError(
            f"label={subject.outcome.name!r} has one value, {listing(outcomes)}. "
            "Name the favorable value with favorable=, even if no row has it."
        )
    if subject.prediction is None:
        selected = "prediction" if subject.is_predicted else "favorable"
        cells = cells.with_columns(selected=selected, decision=no_class)
    else:
        cells = cells.hstack(_predicted(cells, wanted, subject.prediction.name))
    # Where only the favorable cells are filled in, every group would seem to be at 100%.
    chosen = cells["selected"]
    if not subject.is_scored and chosen.has_nulls() and chosen.any() and chosen.all():
        option = "prediction" if subject.prediction else "label"
        raise FairframeError(
            f"{option}={(subject.prediction or subject.outcome).name!r} is favorable wherever it "
            "is not blank. If a blank means no, fill it in. If it means undecided, filter those "
            "rows out."
        )
    return cells


def _predicted(cells: pl.DataFrame, wanted: tuple[str, ...], name: str) -> pl.DataFrame:
    spellings = cells["label", "outcome", "prediction"]
    if any(dtype.is_nested() for dtype in spellings.dtypes):
        raise FairframeError("The label and the prediction must each hold one plain value a row.")
    rows = spellings.rows()
    meanings, refusal = _reading(frozenset(rows), tuple(spellings.schema.items()), wanted)
    if refusal:
        raise FairframeError(f"prediction={name!r} {refusal}")
    dtypes = {"selected": pl.Boolean, "decision": pl.String}
    return pl.DataFrame([meanings[row] for row in rows], dtypes, orient="row")


@lru_cache(maxsize=32)  # Audits of one model differ in their counts, and not in their spellings.
def _reading(
    rows: frozenset[tuple[Any, ...]], schema: tuple[tuple[str, Any], ...], wanted: tuple[str, ...]
) -> tuple[dict[tuple[Any, ...], tuple[Any, ...]], str | None]:
    """`selected` and `decision` for each (label, outcome, prediction), or why there are none."""
    listed = list(rows)
    cells = pl.DataFrame(listed, list(schema), orient="row").with_row_index()
    decided = query(
        "SELECT selected, decision, refusal FROM _fair_decided('cells') ORDER BY index",
        cells=cells.with_columns(wanted_outcomes=pl.lit(list(wanted), pl.List(pl.String))),
    )
    return dict(zip(listed, decided.drop("refusal").rows(), strict=True)), decided["refusal"][0]


def _refuse_numbers_as_predictions(counts: pl.DataFrame, subject: Subject) -> None:
    """The SQL would refuse them too, but only after a long census of every value."""
    if subject.prediction is None or counts.height <= MOST_CLASSES:
        return
    n_predicted, n_labels = counts["prediction"].n_unique(), counts["label"].n_unique()
    is_regression = subject.prediction.dtype.is_numeric() and subject.outcome.favorable is None
    if n_predicted > 100 + 10 * n_labels or (is_regression and n_predicted > MOST_CLASSES + 1):
        raise FairframeError(
            f"prediction={subject.prediction.name!r} has {n_predicted:,} values, too many for "
            "decisions. If it predicts a number, ff.gaps(..., prediction=) gives its errors by "
            "group. If it is a probability, pass it as score."
        )
