"""An audit's tables as users see them, each worked out from the counts on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from fairframe._audit.counts import MAX_PAIRED_GROUPS, MOST_CLASSES, Counts
from fairframe._audit.scores import Scores
from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.sql import query
from fairframe._output.stored import stored_frame
from fairframe._verdicts.breakdown import ALPHA

# Each table, and what an audit needs in order to have it.
TABLES = {
    "summary": "all the sensitive columns, if an earlier release saved it",
    "groups": "",
    "real_groups": "synthetic rows",
    "pairs": "all the sensitive columns, if an earlier release saved it",
    "calibration": "score= and a label",
    "curve": "score=",
    "strata": "strata=",
    "periods": "over=",
    "classes": "a label or a prediction with 3 to 20 values",
}
# In these, the first column says which part a row is about. The sensitive columns follow it.
_IN_PARTS = ("curve", "periods", "classes")
MANY_GROUPS = 100  # With more, the pairs and the curve would dwarf the rest of a saved audit.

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
    hint: str | None = None  # A sentence about the table that its counts do not tell.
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
            counts = self.counts and self.counts.by(names)
            self._made[tuple(names)] = replace(self, subject=subject, counts=counts, record=record)
        return self._made[tuple(names)]

    def once(self, make: Callable[["Tables"], Made]) -> Made:
        """What a function makes of these tables, which is kept for the next call."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    @property
    def comparisons(self) -> list[list[str]]:
        """Those of the breakdown that can be made."""
        whole = len(self.sensitive.keys)
        wanted = self.subject.breakdown.comparisons
        return [names for names in wanted if self.counts or len(names) in (1, whole)]

    def get(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, if the audit has it and it is small enough for a report."""
        if self.counts and self.record.get(name) is None:
            if name in ("pairs", "curve") and len(self.counts.census) > MANY_GROUPS:
                return None
            if name == "classes" and not 2 < self.counts.classes.height <= MOST_CLASSES:
                return None
        return self._make(name)

    def table(self, name: str) -> pl.DataFrame:
        """A table that is asked for by name is made however long it is."""
        if (table := self._make(name)) is None:
            raise FairframeError(f"This audit has no {name}. That needs {TABLES[name]}.")
        return table

    def apart(self, name: str = "groups") -> tuple[pl.DataFrame, pl.DataFrame]:
        """A table's sensitive columns, under the key aliases, and the rest, with any `part`."""
        columns = self.table(name).get_columns()
        part = [columns.pop(0).alias("part")] if name in _IN_PARTS else []
        keys = pl.DataFrame(list(map(pl.Series.alias, columns, self.sensitive.aliases)))
        rest = pl.DataFrame(part + columns[keys.width :])
        if name == "groups" and "is_unknown" not in rest.columns:  # Version 1 of the JSON.
            spelled = replace(
                self.sensitive, keys=tuple(replace(k, edges=None) for k in self.sensitive.keys)
            )
            found = GroupSet.of(keys.with_row_index().with_columns(_ff_n=1), spelled)
            is_unknown = found.cells.sort("index")["is_unknown"]
            rest = rest.with_columns(is_unknown, shortfall=pl.lit(None, pl.Float64))
        return keys, rest

    def named(self, name: str = "groups") -> pl.DataFrame:
        """A table with each group's `name` in place of its sensitive columns."""
        keys, rest = self.apart(name)
        return rest.with_columns(name=pl.Series(self.sensitive.describe(keys), dtype=pl.String))

    def ranked(self, name: str = "groups") -> pl.DataFrame:
        """The named groups with `is_significant`: the lowest rate first, and the unknown last."""
        order = ["is_unknown", "selection_rate", "is_reference"]
        groups = self.named(name).sort(order, nulls_last=True, maintain_order=True)
        if self.subject.is_scored:  # The decision's own rate is the one to show.
            groups = groups.drop("scoring_rate", strict=False)
        return groups.with_columns(is_significant=(pl.col("p_adjusted") < ALPHA).fill_null(False))

    def _make(self, name: str) -> pl.DataFrame | None:
        if name not in self._made:
            if (rows := self.record.get(name)) is not None:
                self._made[name] = stored_frame([rows] if name == "summary" else rows)
            else:
                self._made[name] = self.counts and _MAKERS[name](self.counts, self.scores)
        return self._made[name]


def _groups(counts: Counts, scores: Scores | None) -> pl.DataFrame:
    groups = counts.groups.join(scores.groups, "group", how="left") if scores else counts.groups
    return counts.census.show(groups)


def _real_groups(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    """Synthetic rows close whatever gap the real ones have, so they cannot vouch for those."""
    if not counts.cells["_ff_synthetic"].any():
        return None
    return counts.census.show(counts.groups_of(counts.without_synthetic()).drop("_ff_part"))


def _pairs(counts: Counts, _: Scores | None) -> pl.DataFrame:
    pairs, sides = counts.pairs, ["unprivileged", "privileged"]
    if counts.subject.breakdown.strata:
        pooled = counts.conditional(MAX_PAIRED_GROUPS)
        pairs = pairs.join(pooled, sides, how="left", maintain_order="left")
    return pairs.with_columns(map(counts.census.structs, pairs[sides]))


def _summary(counts: Counts, scores: Scores | None) -> pl.DataFrame:
    summary = counts.summary
    if counts.subject.breakdown.strata:
        gaps = pl.max("conditional_parity_difference"), pl.col("strata_differ").any()
        summary = summary.hstack(counts.conditional(MANY_GROUPS).select(gaps))
    return summary.hstack(scores.summary) if scores else summary


def _calibration(counts: Counts, scores: Scores | None) -> pl.DataFrame | None:
    return counts.census.show(scores.calibration) if scores and scores.has_truth else None


def _curve(counts: Counts, scores: Scores | None) -> pl.DataFrame | None:
    return _in_parts(counts, scores.curve.rename({"cutoff": "part"}), "cutoff") if scores else None


def _strata(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    """The gap is to the best known group in the stratum."""
    if counts.subject.breakdown.strata is None:
        return None
    found, cells = counts.strata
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
    return counts.census.show(
        rates.with_columns(stratum=found.values(rates["stratum"]).to_series())
    )


def _periods(counts: Counts, _: Scores | None) -> pl.DataFrame | None:
    periods = counts.subject.breakdown.periods
    return None if periods is None else _in_parts(counts, counts.periods(), periods.name)


def _in_parts(counts: Counts, audits: pl.DataFrame, heading: str) -> pl.DataFrame:
    """The rows by part, whose value comes first, and then by group."""
    columns = counts.census.show(audits.rename({"part": "_ff_value"})).get_columns()
    shown = {column.name: column for column in columns}
    order = shown.pop("_ff_part").to_frame().with_row_index().sort("_ff_part", "index")["index"]
    part = shown.pop("_ff_value")
    while heading in shown:
        heading += "_"
    return pl.DataFrame([part.alias(heading), *shown.values()])[order]


_MAKERS: dict[str, Callable[[Counts, Scores | None], pl.DataFrame | None]] = {
    "summary": _summary,
    "groups": _groups,
    "real_groups": _real_groups,
    "pairs": _pairs,
    "calibration": _calibration,
    "curve": _curve,
    "strata": _strata,
    "periods": _periods,
    "classes": lambda counts, _: _in_parts(counts, counts.by_class(), "class"),
}
