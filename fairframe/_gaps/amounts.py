"""Means, medians, quarters and distributions of one amount, where each row's group is known."""

from dataclasses import dataclass

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.places import Places
from fairframe._gaps.quarters import edges
from fairframe._gaps.steps import Steps
from fairframe._groups.sql import query

_FOR_SQL = ("y", "^_ff_.*$")


@dataclass(frozen=True)
class Amounts:
    """`cells` are those of `Steps` with their numbers. A null `y` marks the rows with no amount."""

    steps: Steps
    places: Places
    cells: pl.DataFrame

    @classmethod
    def of(cls, steps: Steps, places: Places, cells: pl.DataFrame) -> "Amounts":
        return cls(steps, places, cells.join(places.numbers, steps.names, nulls_equal=True))

    @property
    def present(self) -> pl.DataFrame:
        return self.cells.drop_nulls("y")

    @property
    def counts(self) -> pl.DataFrame:
        n, is_missing = pl.col("_ff_n").cast(pl.Float64), pl.col("y").is_null()
        by = self.cells.group_by("group", pl.col("^in_.*$"))
        return by.agg(n=(n * ~is_missing).sum(), n_missing=(n * is_missing).sum())

    def barely_changing(self, least: int) -> list[int]:
        """The groups whose amounts, from some period to the next, differ in under `least` rows."""
        n, period = pl.col("_ff_n"), pl.col("in_period")
        now = self.present.select("group", "y", period, n)
        steps = pl.concat([now, now.with_columns(period + 1, -n)])
        moved = steps.group_by("group", period, "y").agg(n.sum().abs())
        changes = moved.group_by("group", period).agg(n.sum())
        # A group's first or last period is a change from nothing, and is judged by its own size.
        pairs = changes.join(now, ["group", "in_period"], how="semi").join(
            now.with_columns(period + 1), ["group", "in_period"], how="semi"
        )
        return pairs.filter(n.is_between(1, least - 1))["group"].unique().to_list()

    def exact(self, views: list[str], rankings: list[pl.Expr]) -> "Amounts":
        """With exact values at the views' medians, and at the quarters of each ranking's groups."""
        present, keys = self.present, [*self.steps.names, "y"]
        wanted = []
        for view in views:
            cells = self._in(view)
            marks = query(
                "SELECT _ff_part, _ff_group, unnest(marks) AS y FROM _fair_marks('cells')",
                cells=cells.select(_FOR_SQL),
            )
            wanted.append(cells.join(marks, marks.columns, how="semi").select(keys))
        for ranked in rankings:
            at_edge = pl.col("y").is_in(edges(present.filter(ranked)).implode())
            wanted.append(present.filter(ranked, at_edge).select(keys))
        cells = self.cells.select(pl.exclude("group", "^in_.*$"))
        return Amounts.of(self.steps, self.places, self.steps.refine(cells, pl.concat(wanted)))

    def compared(self, views: list[str]) -> dict[str, pl.DataFrame]:
        amounts = {
            v: query("FROM _fair_amounts('cells')", cells=self._in(v).select(_FOR_SQL))
            for v in views
        }
        return self.places.views_compared(amounts, self.counts)

    def _in(self, view: str) -> pl.DataFrame:
        """The squared weights set every variance, so they bear the design effect."""
        cells = self.present.with_columns(_ff_part=f"in_{view}", _ff_group="group")
        cells = self.places.with_design(view, cells, "_ff_part")
        return cells.with_columns(pl.col("_ff_w2", "_ff_w2d", "_ff_w2d2") * pl.col("design"))


def require_finite(cells: pl.DataFrame, noun: str) -> None:
    if cells.select(~pl.col("y", "_ff_wd2").is_finite().all()).row(0) != (False, False):
        raise FairframeError(f"{noun} has infinite values. Use null for an unknown amount.")
