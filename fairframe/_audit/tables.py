"""An audit's tables as users see them, each worked out from the counts on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from fairframe._audit.counts import MOST_CLASSES, Counts
from fairframe._audit.scores import Scores
from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError, listing
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.sql import query
from fairframe._output.stored import stored_frame

_MOST_PAIRED = 1_000  # So many groups make half a million pairs.
_MANY_GROUPS = 100  # With more, the pairs and the curve would dwarf the rest of a saved audit.
_IN_PARTS = ("curve", "periods", "classes")  # Their first column says which part a row is about.

Made = TypeVar("Made")


@dataclass(frozen=True)
class Tables:
    """An opened audit has the `record` that was stored, whose tables stand as they were.

    It has `counts` too, without the scores, unless a release before 0.3 saved it.
    """

    subject: Subject
    counts: Counts | None
    origin: Mapping[str, Any]  # When the audit was made, and from which input.
    record: Mapping[str, Any] = field(default_factory=dict)
    _made: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def sensitive(self) -> Groups:
        return self.subject.breakdown.groups

    @cached_property
    def options(self) -> dict[str, Any]:
        return self.subject.options()

    @cached_property
    def scores(self) -> Scores | None:
        return Scores(self.counts) if self.counts and "score" in self.counts.scanned else None

    @property
    def has_favorable(self) -> bool:
        return self.counts is None or self.counts.has_favorable

    @property
    def has_synthetic(self) -> bool:
        marks = self.counts.cells["_ff_synthetic"] if self.counts else self.named()["n_synthetic"]
        return marks.sum() > 0

    @cached_property
    def real(self) -> "Tables | None":
        """Without synthetic rows. Release 0.2 saved that of the whole audit only, and 0.1 never."""
        if not self.has_synthetic:
            return self
        if self.counts:
            return Tables(self.subject, self.counts.real, self.origin)
        rows = self.record.get("real_groups")
        return Tables(self.subject, None, self.origin, {"groups": rows}) if rows else None

    @property
    def comparisons(self) -> list[list[str]]:
        """Those of the breakdown that can be made."""
        wanted, whole = self.subject.breakdown.comparisons, len(self.sensitive.keys)
        return [names for names in wanted if self.counts or len(names) in (1, whole)]

    def by(self, names: list[str]) -> "Tables":
        if names == self.sensitive.names:
            return self
        if tuple(names) not in self._made:
            subject, alone = self.subject.by(names), self.record.get("by", {})
            record = {"groups": alone[names[0]]} if len(names) == 1 and alone else {}
            if self.counts is None and not record:
                raise FairframeError(
                    "An audit that an earlier release saved holds its sensitive columns together, "
                    "in their order, and each one alone. Audit the table again for other choices."
                )
            counts = self.counts and self.counts.by(subject)
            self._made[tuple(names)] = Tables(subject, counts, self.origin, record)
        return self._made[tuple(names)]

    def once(self, make: Callable[["Tables"], Made]) -> Made:
        """What a function makes of these tables, which is kept for the next call."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    def get(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, if the audit has it and it is small enough for a report."""
        if self.counts and self.record.get(name) is None:
            if name in ("pairs", "curve") and len(self.counts.census) > _MANY_GROUPS:
                return None
            if name == "classes" and not 2 < self.counts.classes.height <= MOST_CLASSES:
                return None
        return self._make(name)

    def table(self, name: str) -> pl.DataFrame:
        """A table that is asked for by name is made however long it is."""
        if (table := self._make(name)) is None:
            raise FairframeError(f"This audit has no {name}. That needs {TABLES[name][1]}.")
        return table

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """A table's sensitive columns, under the key aliases, and the rest, with any `part`."""
        columns = self.table(name).get_columns()
        part = [columns.pop(0).alias("part")] if name in _IN_PARTS else []
        keys = pl.DataFrame(list(map(pl.Series.alias, columns, self.sensitive.aliases)))
        rest = pl.DataFrame(part + columns[keys.width :])
        if name.endswith("groups") and "n_people" not in rest:
            rest = _with_newer_columns(rest, keys, self.sensitive)
        return keys, rest

    def named(self, name: str = "groups") -> pl.DataFrame:
        """A table with each group's `name` in place of its sensitive columns."""
        keys, rest = self.apart(name)
        return rest.with_columns(name=pl.Series(self.sensitive.describe(keys), dtype=pl.String))

    def _make(self, name: str) -> pl.DataFrame | None:
        if name not in self._made:
            if (rows := self.record.get(name)) is not None:
                self._made[name] = stored_frame([rows] if name == "summary" else rows)
            else:
                self._made[name] = self.counts and TABLES[name][0](self.counts, self.scores)
        return self._made[name]


def _with_newer_columns(groups: pl.DataFrame, keys: pl.DataFrame, by: Groups) -> pl.DataFrame:
    """Release 0.2 saved neither a group's people nor its weight, and 0.1 saved less still."""
    if "is_unknown" not in groups:
        spelled = replace(by, keys=tuple(replace(key, edges=None) for key in by.keys))
        found = GroupSet.of(keys.with_row_index().with_columns(_ff_n=1), spelled)
        is_unknown = found.cells.sort("index")["is_unknown"]
        groups = groups.with_columns(is_unknown, shortfall=pl.lit(None, pl.Float64))
    return groups.with_columns(n_people=pl.col("n") - pl.col("n_synthetic"), weight_share="n")


def _groups(counts: Counts, scores: Scores | None) -> pl.DataFrame:
    groups = counts.groups.join(scores.groups, "group", how="left") if scores else counts.groups
    return counts.census.show(groups)


def _real_groups(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    return _groups(counts.real, None) if counts.cells["_ff_synthetic"].any() else None


def _pairs(counts: Counts, _: Scores | None) -> pl.DataFrame:
    census, sides = counts.census, ["unprivileged", "privileged"]
    if len(census) > _MOST_PAIRED:
        raise FairframeError(
            f"{listing(census.groups.names)} make {len(census):,} groups, and at most "
            f"{_MOST_PAIRED:,} are compared in pairs. Read .groups, or pick fewer columns with "
            ".by()."
        )
    sql = "FROM _fair_pairs('rates', $gap) ORDER BY disparate_impact, unprivileged, privileged"
    pairs = counts.measure(sql, counts.cells, gap=float(counts.subject.opportunity_gap))
    if counts.subject.breakdown.strata:
        pairs = pairs.join(counts.conditional(_MOST_PAIRED), sides, "left", maintain_order="left")
    return pairs.with_columns(map(census.structs, pairs[sides]))


def _summary(counts: Counts, scores: Scores | None) -> pl.DataFrame:
    worst, beta = lowest_ratios(counts.groups).head(1), float(counts.subject.beta)
    totals = counts.groups.select(
        pl.col("n", "n_synthetic", "n_missing").sum(),
        n_unknown=pl.col("n").filter("is_unknown").sum(),
        n_groups=pl.len().cast(pl.Int64),
        n_flagged=pl.col("is_flagged").sum().cast(pl.Int64),
        worst_group=pl.lit(next(iter(counts.census.names(worst["group"])), None), pl.String),
        impact_ratio=pl.lit(worst["impact_ratio"].min(), pl.Float64),
    )
    overall = counts.measure("FROM _fair_summary('rates', $beta)", counts.cells, beta=beta)
    parts = [*totals, *overall]
    if counts.subject.breakdown.strata:
        gaps = pl.max("conditional_parity_difference"), pl.col("strata_differ").any()
        parts.extend(counts.conditional(_MANY_GROUPS).select(gaps))
    if scores:
        lowest = lowest_ratios(counts.groups.join(scores.groups, "group"), "scoring_ratio")
        parts += [*scores.overall, *lowest.select(pl.min("scoring_ratio"))]
        parts.append(pl.Series("median_score", [scores.median], pl.Float64))
    return pl.DataFrame(parts)


def lowest_ratios(groups: pl.DataFrame, ratio: str = "impact_ratio") -> pl.DataFrame:
    """The known groups that have a ratio, the lowest first. One alone has nobody to compare."""
    rated = groups.filter(~pl.col("is_unknown"), pl.col(ratio).is_not_null())
    return rated.sort(ratio, -pl.col("n"), maintain_order=True) if rated.height > 1 else rated[:0]


def _calibration(counts: Counts, scores: Scores | None) -> pl.DataFrame | None:
    return counts.census.show(scores.calibration()) if scores and scores.has_truth else None


def _curve(counts: Counts, scores: Scores | None) -> pl.DataFrame | None:
    return _in_parts(counts, *scores.curve()) if scores else None


def _strata(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    """The gap is to the best known group in the stratum."""
    if counts.subject.breakdown.strata is None:
        return None
    strata, cells = counts.strata
    rates = query(
        """
        SELECT _ff_group AS "group", stratum, share.n AS n, share.rate AS selection_rate,
               share.rate - max(share.rate) FILTER (NOT is_unknown) OVER (PARTITION BY stratum)
                   AS demographic_parity_difference,
               share.low AS selection_rate_low, share.high AS selection_rate_high
        FROM _fair_strata('cells') ORDER BY stratum
        """,
        cells=cells,
    )
    return counts.census.show(rates.with_columns(stratum=strata.gather(rates["stratum"])))


def _periods(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    if (periods := counts.subject.breakdown.periods) is None:
        return None
    found, cells = periods.numbered(counts.split("period", "_ff_period_cell"))
    cells = counts.clustered(cells.with_columns(_ff_part="period"), "_ff_period_cell")
    return _in_parts(counts, counts.groups_of(cells), found.values()[:, 0].alias(periods.name))


def _classes(counts: Counts, _: Scores | None) -> pl.DataFrame:
    """Each class in turn is the favorable one."""
    counts.refuse_many_classes()
    cells = pl.concat(
        counts.cells.with_columns(
            _ff_part=place,
            favorable=pl.col("outcome") == pl.lit(word),
            selected=pl.col("decision" if counts.has_classes else "outcome") == pl.lit(word),
            decision=pl.lit(None, pl.String),
        )
        for place, word in enumerate(counts.classes["word"])
    )
    audits = counts.groups_of(counts.clustered(cells), counts.has_classes)
    return _in_parts(counts, audits, counts.classes["value"].alias("class"))


def _in_parts(counts: Counts, audits: pl.DataFrame, parts: pl.Series) -> pl.DataFrame:
    """The rows by part and then by group. Each `_ff_part` is a place in `parts`."""
    rows = counts.census.show(audits)
    rows = rows[rows["_ff_part"].to_frame().with_row_index().sort("_ff_part", "index")["index"]]
    while parts.name in rows:
        parts = parts.alias(f"{parts.name}_")
    return rows.insert_column(0, parts.gather(rows.drop_in_place("_ff_part")))


_WHOLE = "all the sensitive columns, if an earlier release saved it"
# What makes each table, and what an audit needs in order to have it.
TABLES: dict[str, tuple[Callable[[Counts, Scores | None], pl.DataFrame | None], str]] = {
    "summary": (_summary, _WHOLE),
    "groups": (_groups, ""),
    "real_groups": (_real_groups, "synthetic rows"),
    "pairs": (_pairs, _WHOLE),
    "calibration": (_calibration, "score= and a label"),
    "curve": (_curve, "score="),
    "strata": (_strata, "strata="),
    "periods": (_periods, "over="),
    "classes": (_classes, "a label or a prediction with 3 to 20 values"),
}
