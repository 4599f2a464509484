"""An audit's counts, and the SQL over them. Groups go by number here, in `_ff_group`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.periods import numbered_by
from fairframe._groups.sql import query
from fairframe._verdicts.checks import Evidence

MOST_CLASSES = 20  # Each class is a whole audit.
EXTREMES = {"_ff_lowest": pl.min, "_ff_highest": pl.max}
SUMS = "^_ff_(n|w|w2|score|pp_.*|qq_.*)$"
MEANING = ["favorable", "selected", "outcome", "decision"]
GROUP = ["_ff_group", "is_unknown", "is_named", "_ff_design"]
# What `_fair_rates` reads, and what stands in for a column that some cells lack.
_NEEDED = ["_ff_group", "selected", "_ff_n", "_ff_w", "_ff_w2"]
_OPTIONAL = {
    "_ff_part": pl.lit(0),
    "_ff_synthetic": pl.lit(False),
    "is_unknown": pl.lit(False),
    "is_named": pl.lit(None, pl.Boolean),
    "_ff_design": pl.lit(None, pl.List(pl.Float64)),
    "favorable": pl.lit(None, pl.Boolean),
    "outcome": pl.lit(""),
    "decision": pl.lit(None, pl.String),
}
# The columns that are null throughout when the decision is the label.
NEED_PREDICTION = (
    "^(tpr|fpr|fnr|ppv|accuracy|equal|predictive|average|tp_to|.*theil|balanced|precision|recall"
    "|specificity|f1|f_beta).*$"
)


@dataclass(frozen=True, eq=False)
class Counts:
    """All that an audit keeps of a table.

    `scanned` has the sums of `count_cells` by `Subject.columns`, with their `MEANING` and `class`,
    by `_ff_synthetic`, and by `stratum`, `period`, `score` and `is_above_median` where there are
    any. With people, `links` holds the rows of `_fair_links` for each of two numberings of those
    cells: `_ff_cell`, and `_ff_period_cell`, which tells periods apart.
    """

    subject: Subject
    scanned: pl.DataFrame
    links: Mapping[str, pl.DataFrame]

    @property
    def sensitive(self) -> Groups:
        return self.subject.breakdown.groups

    @cached_property
    def found(self) -> GroupSet:
        return GroupSet.of(self._summed(), self.sensitive)

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The sums by `GROUP` and `MEANING`."""
        cells = self.found.cells.with_columns(_ff_group="group")
        if (named := self.subject.breakdown.reference_in(self.found)) is not None:
            cells = cells.with_columns(is_named=pl.col("group") == named)
        if self.subject.breakdown.chances:
            blur = pl.col("_ff_blur").fill_null(1).max().over("group")
            cells = cells.with_columns(_ff_design=pl.concat_list([blur] * 7))
        return self.clustered(_complete(cells).hstack(cells[self.sensitive.aliases]))

    def split(self, *by: str) -> pl.DataFrame:
        """The cells, split further by other columns of the counts."""
        aliases = self.sensitive.aliases
        groups = self.cells.select(*aliases, *GROUP).unique(aliases)
        return self._summed(*by).join(groups, aliases, nulls_equal=True)

    def _summed(self, *by: str) -> pl.DataFrame:
        aliases = self.sensitive.aliases
        kept = [*aliases, *MEANING, "_ff_synthetic", "_ff_cell", "_ff_placed", *by]
        cells = summed(self.scanned, kept)
        if chances := self.subject.breakdown.chances:
            return chances.spread(cells.filter(pl.col("_ff_n") > 0), aliases[-1], MEANING)
        return cells

    def clustered(self, cells: pl.DataFrame, number: str = "_ff_cell") -> pl.DataFrame:
        """The cells with the `_ff_design` for which a person's rows count as a cluster."""
        if (links := self.links.get(number)) is None:
            return cells
        numbered = _complete(cells).with_columns(_ff_cell=cells[number])
        designs = query("FROM _fair_designs('cells', 'links')", cells=numbered, links=links)
        return cells.drop("_ff_design").join(designs, ["_ff_part", "_ff_group"])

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

    @cached_property
    def classes(self) -> pl.DataFrame:
        """Each class as it is compared, `word`, and in its commonest spelling, `class`."""
        word = "decision" if self.has_classes else "outcome"
        usage = summed(self.scanned, [word, "class"]).rename({word: "word"}).drop_nulls("word")
        return usage.sort("_ff_n", "class").unique("word", keep="last").sort("class")

    def cases(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The rows of `_fair_cases`: the cells once for each part that a check judges."""
        if cells["decision"].count() and self.classes.height > MOST_CLASSES:
            raise FairframeError(
                f"{self.subject.prediction or self.subject.label!r} has {self.classes.height:,} "
                f"values, and at most {MOST_CLASSES} are audited as classes. Cut it into bands "
                "first, or pass it as score."
            )
        cells = _complete(cells).with_columns(_ff_by=pl.lit(self.sensitive.names))
        return self.clustered(query("FROM _fair_cases('cells')", cells=cells))

    @cached_property
    def evidence(self) -> Evidence:
        """The rows of `_fair_rates` for those cases."""
        rates = self.measure("FROM rates", self.cases(self.cells))
        return Evidence(self.sensitive, self.found.values(), rates)

    @cached_property
    def strata(self) -> tuple[pl.Series, pl.DataFrame]:
        """The strata's values, and the cells split by their places in those, in `stratum`."""
        assert self.subject.breakdown.strata
        found, cells = numbered_by(self.split("stratum"), "stratum", self.subject.breakdown.strata)
        return found.values().to_series(), _complete(cells)

    def conditional(self, n_largest: int) -> pl.DataFrame:
        """The rows of `_fair_conditional`, with the widest stratum's own value."""
        strata, cells = self.strata
        sql = "WITH strata AS (FROM _fair_strata('cells')) FROM _fair_conditional('strata', $most)"
        pooled = query(sql, {"most": n_largest}, cells=cells).drop("_ff_part", "_ff_p_differ")
        return pooled.with_columns(widest_stratum=strata.gather(pooled["widest_stratum"]))

    @cached_property
    def groups(self) -> pl.DataFrame:
        return self.groups_of(self.cells).drop("_ff_part")

    def groups_of(self, cells: pl.DataFrame) -> pl.DataFrame:
        """One row per part and `group`: the audit of any cells."""
        sql = "SELECT * RENAME (_ff_group AS \"group\") FROM _fair_groups('rates') ORDER BY 1, 2"
        return self.filled(self.measure(sql, cells))

    def measure(self, sql: str, cells: pl.DataFrame, **given: object) -> pl.DataFrame:
        """Run a query that reads the cells' `rates`."""
        given |= {"predicted": self.subject.is_predicted, "share": float(self.sensitive.min_share)}
        sql = f"WITH rates AS (FROM _fair_rates('cells', $predicted, $share)) {sql}"
        return query(sql, given, cells=_complete(cells))

    def filled(self, result: pl.DataFrame) -> pl.DataFrame:
        """Without the columns that need a label or a prediction, if there is none."""
        if self.subject.label is None:
            result = result.select(pl.exclude("^base_rate.*$"))
        return result if self.subject.is_predicted else result.select(pl.exclude(NEED_PREDICTION))


def _complete(cells: pl.DataFrame) -> pl.DataFrame:
    """Just what the SQL reads, always in one order, so that DuckDB can use a plan again."""
    held = set(cells.columns)
    optional = (name if name in held else usual.alias(name) for name, usual in _OPTIONAL.items())
    return cells.select(*_NEEDED, *optional, "^(_ff_cell|stratum)$")


def summed(cells: pl.DataFrame, keys: Iterable[str]) -> pl.DataFrame:
    """The counts by those of `keys` that they have."""
    extremes = [extreme(name) for name, extreme in EXTREMES.items() if name in cells]
    return cells.group_by(key for key in keys if key in cells).agg(pl.col(SUMS).sum(), *extremes)
