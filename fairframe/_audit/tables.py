"""An audit's tables as users see them, each worked out from the counts on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from fairframe._audit.counts import MOST_CLASSES, NEED_PREDICTION, SUMS, Counts
from fairframe._audit.scores import Scores
from fairframe._errors import FairframeError, listing
from fairframe._groups.sql import query
from fairframe._output.stored import stored_frame

_MOST_PAIRED = 1_000  # So many groups make half a million pairs.
_MANY_GROUPS = 100  # With more, the pairs and the curve would dwarf the rest of a saved audit.
_IN_PARTS = ("curve", "periods", "classes")  # Their first column says which part a row is about.


@dataclass(frozen=True, eq=False)
class Tables(Counts):
    """An opened audit has no scores, and the `record` that was stored, whose tables stand."""

    origin: Mapping[str, Any]  # When the audit was made, and from which input.
    record: Mapping[str, Any] = field(default_factory=dict)
    _made: dict[Any, Any] = field(default_factory=dict, init=False)
    has_counts: ClassVar[bool] = True  # Releases 0.1 and 0.2 saved only tables.

    @cached_property
    def options(self) -> dict[str, Any]:
        return self.subject.options()

    @cached_property
    def scores(self) -> Scores | None:
        return Scores(self) if "score" in self.scanned else None

    @property
    def has_synthetic(self) -> bool:
        return self.scanned["_ff_synthetic"].any()

    @cached_property
    def real(self) -> "Tables | None":
        """Synthetic rows close any gap, so here they count for nothing. None if all rows are."""
        if not self.has_synthetic:
            return self
        return self.reweighed(pl.col(SUMS) * ~pl.col("_ff_synthetic")) if self.n_real else None

    def reweighed(self, *sums: pl.Expr) -> "Tables":
        return replace(self, scanned=self.scanned.with_columns(sums), record={})

    @property
    def comparisons(self) -> list["Tables"]:
        """The audit by each choice of columns that a verdict covers."""
        return [self.by(names) for names in self.subject.breakdown.comparisons]

    def by(self, names: list[str]) -> "Tables":
        """The same audit by some of its sensitive columns."""
        if names == self.sensitive.names:
            return self
        if tuple(names) not in self._made:
            fewer, whole = self.subject.breakdown.by(names), self.sensitive
            keys = (pl.col(whole.aliases[whole.names.index(name)]) for name in fewer.recorded.names)
            renamed = map(pl.Expr.alias, keys, fewer.recorded.aliases)
            chances = [] if fewer.chances else ["^_ff_(placed|pp_.*|qq_.*)$"]
            cells = self.scanned.select(pl.exclude(*whole.aliases, *chances), *renamed)
            groups = self.record.get("by", {}).get(names[0]) if len(names) == 1 else None
            subject = replace(self.subject, breakdown=fewer)
            own = replace(self, subject=subject, scanned=cells, record={"groups": groups})
            self._made[tuple(names)] = own
        return self._made[tuple(names)]

    def get(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, if the audit has it and it is small enough for a report."""
        if self.has_counts and self.record.get(name) is None:
            if name in ("pairs", "curve") and len(self.found) > _MANY_GROUPS:
                return None
            if name == "classes" and not 2 < self.classes.height <= MOST_CLASSES:
                return None
        return self._make(name)

    def table(self, name: str) -> pl.DataFrame:
        """A table that is asked for by name is made however long it is."""
        if (table := self._make(name)) is None:
            raise FairframeError(f"This audit has no {name}. That needs {TABLES[name][1]}.")
        return table

    def _make(self, name: str) -> pl.DataFrame | None:
        if name not in self._made:
            if (rows := self.record.get(name)) is not None:
                self._made[name] = stored_frame([rows] if name == "summary" else rows)
            else:
                self._made[name] = TABLES[name][0](self) if self.has_counts else None
        return self._made[name]

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """A table's sensitive columns, under the key aliases, and the rest, with any `part`."""
        columns = self.table(name).get_columns()
        part = [columns.pop(0).alias("part")] if name in _IN_PARTS else []
        keys = pl.DataFrame(list(map(pl.Series.alias, columns, self.sensitive.aliases)))
        return keys, pl.DataFrame(part + columns[keys.width :])

    def named(self, name: str = "groups") -> pl.DataFrame:
        """A table with each group's `name` in place of its sensitive columns."""
        keys, rest = self.apart(name)
        return rest.with_columns(name=pl.Series(self.sensitive.describe(keys), dtype=pl.String))


def lowest_ratios(groups: pl.DataFrame, ratio: str = "impact_ratio") -> pl.DataFrame:
    """The known groups that have a ratio, the lowest first. One alone has nobody to compare."""
    rated = groups.filter(~pl.col("is_unknown"), pl.col(ratio).is_not_null())
    return rated.sort(ratio, -pl.col("n"), maintain_order=True) if rated.height > 1 else rated[:0]


def _groups(audit: Tables) -> pl.DataFrame:
    if audit.scores is None:
        return audit.found.show(audit.groups)
    return audit.found.show(audit.groups.join(audit.scores.groups, "group", "left"))


def _real_groups(audit: Tables) -> pl.DataFrame | None:
    return audit.real.found.show(audit.real.groups) if audit.real and audit.has_synthetic else None


def _pairs(audit: Tables) -> pl.DataFrame:
    sides = ["unprivileged", "privileged"]
    if len(audit.found) > _MOST_PAIRED:
        raise FairframeError(
            f"{listing(audit.sensitive.names)} make {len(audit.found):,} groups, and at most "
            f"{_MOST_PAIRED:,} are compared in pairs. Read .groups, or pick fewer with .by()."
        )
    sql = "FROM _fair_pairs('rates', $gap) ORDER BY disparate_impact, unprivileged, privileged"
    pairs = audit.filled(audit.measure(sql, audit.cells, gap=float(audit.subject.opportunity_gap)))
    if audit.subject.breakdown.strata:
        pairs = pairs.join(audit.conditional(_MOST_PAIRED), sides, "left", maintain_order="left")
    return pairs.with_columns(map(audit.found.structs, pairs[sides]))


def _summary(audit: Tables) -> pl.DataFrame:
    worst, beta = lowest_ratios(audit.groups).head(1), float(audit.subject.beta)
    totals = audit.groups.select(
        pl.col("n", "n_synthetic", "n_missing").sum(),
        n_unknown=pl.col("n").filter("is_unknown").sum(),
        n_groups=pl.len().cast(pl.Int64),
        n_flagged=pl.col("is_flagged").sum().cast(pl.Int64),
        worst_group=pl.lit(next(iter(audit.found.names(worst["group"])), None), pl.String),
        impact_ratio=pl.lit(worst["impact_ratio"].min(), pl.Float64),
    )
    overall = audit.measure("FROM _fair_summary('rates', $beta)", audit.cells, beta=beta)
    parts = [*totals, *audit.filled(overall)]
    if audit.subject.breakdown.strata:
        gaps = pl.max("conditional_parity_difference"), pl.col("strata_differ").any()
        parts.extend(audit.conditional(_MANY_GROUPS).select(gaps))
    if scores := audit.scores:
        lowest = lowest_ratios(audit.groups.join(scores.groups, "group"), "scoring_ratio")
        parts += [*scores.overall, *lowest.select(pl.min("scoring_ratio")), scores.median]
    return pl.DataFrame(parts)


def _calibration(audit: Tables) -> pl.DataFrame | None:
    scores = audit.scores
    return audit.found.show(scores.calibration()) if scores and scores.has_truth else None


def _curve(audit: Tables) -> pl.DataFrame | None:
    return _in_parts(audit, *audit.scores.curve()) if audit.scores else None


def _strata(audit: Tables) -> pl.DataFrame | None:
    """The gap is to the best known group in the stratum."""
    if audit.subject.breakdown.strata is None:
        return None
    strata, cells = audit.strata
    sql = """
        SELECT _ff_group AS "group", stratum, share.n AS n, share.rate AS selection_rate,
               share.rate - max(share.rate) FILTER (NOT is_unknown) OVER (PARTITION BY stratum)
                   AS demographic_parity_difference,
               share.low AS selection_rate_low, share.high AS selection_rate_high
        FROM _fair_strata('cells') ORDER BY stratum
    """
    rates = query(sql, cells=cells)
    return audit.found.show(rates.with_columns(stratum=strata.gather(rates["stratum"])))


def _periods(audit: Tables) -> pl.DataFrame | None:
    if (periods := audit.subject.breakdown.periods) is None:
        return None
    found, cells = periods.numbered(audit.split("period", "_ff_period_cell"))
    cells = audit.clustered(cells.with_columns(_ff_part="period"), "_ff_period_cell")
    return _in_parts(audit, audit.groups_of(cells), found.values()[:, 0].alias(periods.name))


def _classes(audit: Tables) -> pl.DataFrame:
    """Each class in turn is the favorable one."""
    words, part = audit.classes["word"], pl.col("_ff_part").struct
    cells = audit.cells if audit.has_classes else audit.cells.with_columns(decision="outcome")
    cells = audit.cases(cells).filter(part["within"] != "", part["undecided"] == "")
    cells = cells.with_columns(_ff_part=part["within"].replace_strict(words, range(len(words))))
    groups = audit.groups_of(cells).select(pl.exclude([] if audit.has_classes else NEED_PREDICTION))
    return _in_parts(audit, groups, audit.classes["class"])


def _in_parts(audit: Tables, groups: pl.DataFrame, parts: pl.Series) -> pl.DataFrame:
    """The rows by part and then by group. Each `_ff_part` is a place in `parts`."""
    rows = audit.found.show(groups)
    rows = rows[rows["_ff_part"].to_frame().with_row_index().sort("_ff_part", "index")["index"]]
    while parts.name in rows:
        parts = parts.alias(f"{parts.name}_")
    return rows.insert_column(0, parts.gather(rows.drop_in_place("_ff_part")))


_WHOLE = "a new audit: an earlier release saved it only for all the sensitive columns"
# What makes each table, and what an audit needs in order to have it.
TABLES: dict[str, tuple[Callable[[Tables], pl.DataFrame | None], str]] = {
    "summary": (_summary, _WHOLE),
    "groups": (_groups, f"{_WHOLE}, or just one"),
    "real_groups": (_real_groups, "synthetic rows"),
    "pairs": (_pairs, _WHOLE),
    "calibration": (_calibration, "score= and a label"),
    "curve": (_curve, "score="),
    "strata": (_strata, "strata="),
    "periods": (_periods, "over="),
    "classes": (_classes, "a label or a prediction with 3 to 20 values"),
}
