"""The audit within each stratum, period or class, from the same counts."""

from functools import cached_property

import polars as pl

from fairframe._audit.measures import CELL, Measures
from fairframe._audit.scan import summed
from fairframe._errors import FairframeError
from fairframe._groups.groups import Groups
from fairframe._groups.periods import Periods, numbered_by
from fairframe._groups.sql import query

MOST_CLASSES = 20


class Strata:
    def __init__(self, measures: Measures, kind: Groups) -> None:
        self._measures = measures
        self._found, cells = numbered_by(measures.split("stratum"), "stratum", kind)
        self._cells = cells.select(*CELL, "stratum")

    @cached_property
    def rates(self) -> pl.DataFrame:
        """One row per stratum and group. The gap is to the best known group there."""
        rates = query(
            """
            SELECT _ff_group AS "group", stratum, share.n AS n, share.rate AS selection_rate,
                   share.rate - max(share.rate) FILTER (NOT is_unknown) OVER (PARTITION BY stratum)
                       AS demographic_parity_difference,
                   share.low AS selection_rate_low, share.high AS selection_rate_high
            FROM _fair_strata('cells') ORDER BY stratum
            """,
            cells=self._cells,
        )
        return self._decoded(rates, "stratum")

    @cached_property
    def pooled(self) -> pl.DataFrame:
        """The rows of `_fair_conditional`."""
        self._measures.refuse_many_pairs()
        sql = "WITH strata AS (FROM _fair_strata('cells')) FROM _fair_conditional('strata')"
        return self._decoded(query(sql, cells=self._cells), "widest_stratum")

    def _decoded(self, result: pl.DataFrame, column: str) -> pl.DataFrame:
        return result.with_columns(self._found.values(result[column]).to_series().alias(column))


def by_period(measures: Measures, periods: Periods) -> pl.DataFrame:
    """`groups` for each period, whose value is in `part`."""
    found, cells = periods.numbered(measures.split("period", "_ff_period_cell"))
    cells = measures.clustered(cells.with_columns(_ff_part="period"), "_ff_period_cell")
    return _labelled(measures.groups_of(cells), found.values().to_series())


class Classes:
    """The prediction's values if it has more than two, and otherwise the label's."""

    def __init__(self, measures: Measures) -> None:
        self._measures, subject = measures, measures.subject
        self._key, self._column = subject.spec.outcome.label, "label"
        self._cells = measures.cells.with_columns(decision="outcome")
        if subject.prediction:
            sql = "SELECT _fair_outcome(prediction) AS decision FROM cells"
            predicted = query(sql, cells=self._cells.select("prediction")).to_series()
            if predicted.drop_nulls().n_unique() > 2:
                self._key, self._column = subject.prediction, "prediction"
                self._cells = self._cells.with_columns(predicted)
        usage = summed(self._cells.drop_nulls("decision"), ["decision", self._column])
        usual = usage.sort("_ff_n", self._column).unique("decision", keep="last")
        self._found = usual.sort(self._column)

    def __len__(self) -> int:
        return self._found.height

    def groups(self) -> pl.DataFrame:
        """`groups` with each class in turn as the favorable one. Its value is in `part`."""
        if len(self) > MOST_CLASSES:
            raise FairframeError(
                f"{self._key.name!r} has {len(self):,} values, and at most {MOST_CLASSES} are "
                "audited as classes. Cut it into bands first, or pass it as score."
            )
        cells = pl.concat(
            self._cells.with_columns(
                _ff_part=place,
                favorable=pl.col("outcome") == pl.lit(decision),
                selected=pl.col("decision") == pl.lit(decision),
            )
            for place, decision in enumerate(self._found["decision"])
        )
        clustered = self._measures.clustered(cells)
        audits = self._measures.groups_of(clustered, is_predicted=self._column == "prediction")
        return _labelled(audits, self._key.decode(self._found[self._column]))


def _labelled(audits: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    return audits.with_columns(part=values.gather(audits["_ff_part"]))
