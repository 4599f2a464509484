"""The results of an audit that has its counts. Each table is worked out on first use."""

from functools import cached_property
from typing import Any

import polars as pl

from fairframe._audit.doubts import backwards_score, counts_as_weights
from fairframe._audit.measures import MAX_PAIRED_GROUPS, Measures
from fairframe._audit.parts import MOST_CLASSES, Classes, Strata, by_period
from fairframe._audit.report.findings import findings
from fairframe._audit.results import Results
from fairframe._audit.scores import Scores
from fairframe._errors import FairframeError, warn

_MOST_ON_A_CURVE = 100
_SIDES = ["unprivileged", "privileged"]


class Computed(Results):
    def __init__(self, measures: Measures, origin: dict[str, Any], hint: str | None) -> None:
        self.measures, self.origin, self._hint = measures, origin, hint
        self._subject, self._census = measures.subject, measures.census
        self.sensitive, self.options = self._census.groups, self._subject.options()
        self._made: dict[str, pl.DataFrame | None] = {}

    def get(self, name: str) -> pl.DataFrame | None:
        most = {"pairs": MAX_PAIRED_GROUPS, "curve": _MOST_ON_A_CURVE}.get(name, len(self._census))
        if len(self._census) > most:
            return None
        if name == "classes" and not 2 < len(self._found_classes) <= MOST_CLASSES:
            return None
        return self._make(name)

    def table(self, name: str) -> pl.DataFrame:
        """A table that is asked for by name is made however long it is."""
        table = self._make(name)
        return super().table(name) if table is None else table

    def findings(self) -> list[str]:
        doubts = [counts_as_weights(self.measures), backwards_score(self.measures, self.scores)]
        return [*findings(self, self.measures), *filter(None, [*doubts, self._hint])]

    def voice_doubts(self) -> None:
        """Warn of a likely slip. A backwards score that decides would turn the verdict round."""
        if doubt := counts_as_weights(self.measures):
            warn(doubt)
        if doubt := backwards_score(self.measures, self.scores):
            if self._subject.is_scored:
                raise FairframeError(f"{doubt} To audit it as it is, leave the label out.")
            warn(doubt)

    def by(self, names: list[str]) -> "Computed":
        if names == self.sensitive.names:
            return self
        return Computed(self.measures.by(names), self.origin, self._hint)

    @cached_property
    def scores(self) -> Scores | None:
        return None if self._subject.score is None else Scores(self.measures)

    @cached_property
    def _found_strata(self) -> Strata | None:
        return Strata(self.measures, self._subject.strata) if self._subject.strata else None

    @cached_property
    def _found_classes(self) -> Classes:
        return Classes(self.measures)

    def _make(self, name: str) -> pl.DataFrame | None:
        if name not in self._made:
            self._made[name] = getattr(self, f"_{name}")()
        return self._made[name]

    def _groups(self) -> pl.DataFrame:
        groups = self.measures.groups
        if self.scores:
            groups = groups.join(self.scores.groups, "group", how="left")
        return self._census.show(groups)

    def _real_groups(self) -> pl.DataFrame | None:
        """Synthetic rows close whatever gap the real ones have, so they cannot vouch for those."""
        cells, is_real = self.measures.cells, ~pl.col("_ff_synthetic")
        if not cells["_ff_synthetic"].any():
            return None
        real = cells.with_columns(pl.col("_ff_n", "_ff_w", "_ff_w2") * is_real)
        return self._census.show(self.measures.groups_of(real).drop("_ff_part"))

    def _pairs(self) -> pl.DataFrame:
        pairs = self.measures.pairs
        if self._found_strata:
            pairs = pairs.join(self._found_strata.pooled, _SIDES, how="left", maintain_order="left")
        return pairs.with_columns(map(self._census.structs, pairs[_SIDES]))

    def _summary(self) -> pl.DataFrame:
        summary = self.measures.summary
        if self._found_strata:
            gaps = pl.max("conditional_parity_difference"), pl.col("strata_differ").any()
            summary = summary.hstack(self._found_strata.pooled.select(gaps))
        return summary.hstack(self.scores.summary) if self.scores else summary

    def _calibration(self) -> pl.DataFrame | None:
        if self.scores is None or not self._subject.has_label:
            return None
        return self._census.show(self.scores.calibration)

    def _strata(self) -> pl.DataFrame | None:
        return None if self._found_strata is None else self._census.show(self._found_strata.rates)

    def _curve(self) -> pl.DataFrame | None:
        if self.scores is None:
            return None
        return self._in_parts(self.scores.curve.rename({"cutoff": "part"}), "cutoff")

    def _periods(self) -> pl.DataFrame | None:
        if (periods := self._subject.periods) is None:
            return None
        return self._in_parts(by_period(self.measures, periods), periods.name)

    def _classes(self) -> pl.DataFrame:
        return self._in_parts(self._found_classes.groups(), "class")

    def _in_parts(self, audits: pl.DataFrame, heading: str) -> pl.DataFrame:
        """The rows by part, whose value comes first, and then by group."""
        columns = self._census.show(audits.rename({"part": "_ff_value"})).get_columns()
        shown = {column.name: column for column in columns}
        order = shown.pop("_ff_part").to_frame().with_row_index().sort("_ff_part", "index")["index"]
        part = shown.pop("_ff_value")
        while heading in shown:
            heading += "_"
        return pl.DataFrame([part.alias(heading), *shown.values()])[order]
