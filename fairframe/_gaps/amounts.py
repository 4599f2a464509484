"""Means, medians and quarters of one amount, where each row's group is known.

Nothing is sorted. The first read counts the rows in narrow steps of the amount, which gives every
mean and shows which steps hold a median or the edge of a quarter. The second takes the exact values
in those steps alone. sql/gaps.sql describes the cells.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import polars as pl

from fairframe._columns.people import PERSON
from fairframe._gaps.places import CELL, Places
from fairframe._gaps.question import WHOLE, Reader, weights
from fairframe._groups.sql import query
from fairframe._tables.table import require_unchanged

QUARTERS = ("lower", "lower middle", "upper middle", "upper")
_SPARES_GO_TO = (0, 2, 1)  # Where the people left over go, when four does not divide their number.
_SPLITTER = 2.0**43 + 1  # Leaves 10 of a float's 53 bits: 512 steps for each doubling.
_NUDGE = 1.00001  # Keeps a step from ending at a round amount, where it could part a tie.


def count_steps(reader: Reader, amount: pl.Expr, only: pl.DataFrame | None = None) -> pl.DataFrame:
    """One cell per step and combination of the keys, or per exact value in `only` some of them."""
    by = [*reader.keys, "y"]

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        nudged = pl.col("y") * _NUDGE
        large = nudged * _SPLITTER  # Veltkamp's split, which needs no range.
        rows = rows.with_columns(exact="y", y=large - (large - nudged))
        if only is not None:
            rows = rows.filter(pl.col("y").is_in(only["y"].unique().implode()))
            rows = rows.join(only.lazy(), by, how="semi", nulls_equal=True).with_columns(y="exact")
        d, n, w = pl.col("exact") - pl.col("y"), pl.len().cast(pl.Int64), pl.col("weight")
        if "weight" in rows.collect_schema():
            terms = {"w": w, "wd": w * d, "wd2": w * d * d}
            terms |= {"w2": w * w, "w2d": w * w * d, "w2d2": w * w * d * d}
            sums = {f"_ff_{name}": term.sum() for name, term in terms.items()}
            return rows.group_by(by).agg(_ff_n=n, **sums).collect(engine="streaming")
        cells = rows.group_by(by).agg(_ff_n=n, _ff_wd=d.sum(), _ff_wd2=(d * d).sum())
        w = pl.col("_ff_n").cast(pl.Float64)
        cells = cells.with_columns(_ff_w=w, _ff_w2=w, _ff_w2d="_ff_wd", _ff_w2d2="_ff_wd2")
        return cells.collect(engine="streaming")

    return reader.tally(amount, count, by=["y"])


class Amounts:
    """From the `steps` of `count_steps`. In `cells`, a null `y` marks the rows with no amount."""

    def __init__(
        self, reader: Reader, amount: pl.Expr, places: Places, steps: pl.DataFrame
    ) -> None:
        self._reader, self._amount, self._places = reader, amount, places
        self.cells = steps.join(places.numbers, reader.keys, nulls_equal=True)
        n, is_missing = pl.col("_ff_n").cast(pl.Float64), pl.col("y").is_null()
        by_place = self.cells.group_by("group", *places.views)
        self.counts = by_place.agg(
            n=n.filter(~is_missing).sum(), n_missing=n.filter(is_missing).sum()
        )
        self.people = self._people()

    def of_groups(self, groups: pl.Series) -> pl.DataFrame:
        return self.cells.drop_nulls("y").filter(pl.col("group").is_in(groups.implode()))

    def refine(self, views: Sequence[str], ranked: pl.Series | None = None) -> None:
        """Get exact values at the views' medians, and at the quarters of the `ranked` groups."""
        by, wanted = [*self._reader.keys, "y"], []
        for cells in map(self._within, views):
            sql = "SELECT _ff_part, _ff_group, unnest(marks) AS y FROM _fair_marks('cells')"
            marks = query(sql, cells=cells.select("y", "^_ff_.*$"))
            wanted.append(cells.join(marks, marks.columns, how="semi").select(by))
        if ranked is not None:
            spans, bounds = _spans(cells := self.of_groups(ranked))
            is_edge = (pl.lit(at).is_between("start", "end") for at in bounds[1:-1])
            wanted.append(cells.join(spans.filter(pl.any_horizontal(is_edge)), "y").select(by))
        coarse = self.cells.join(pl.concat(wanted), by, how="semi", nulls_equal=True)
        if (coarse := coarse.filter(pl.col("_ff_wd2") > 0)).height:
            exact = count_steps(self._reader, self._amount, only=coarse.select(by))
            require_unchanged(exact["_ff_n"].sum() == coarse["_ff_n"].sum())
            exact = exact.join(self._places.numbers, self._reader.keys, nulls_equal=True)
            self.cells = pl.concat([self.cells.join(coarse, by, "anti", nulls_equal=True), exact])

    def summary(self, view: str) -> pl.DataFrame:
        """What `Places.compared` reads."""
        cells = self._within(view).select("y", "^_ff_.*$")
        found = query("FROM _fair_amounts('cells')", cells=cells)
        return found.rename({"_ff_group": "group"}).join(self.people[view], CELL)

    def _people(self) -> dict[str, pl.DataFrame]:
        """For each view, one row per part and group, with its `n_people` and its `design` effect.

        That is how many times the mean's variance is that of independent rows. `_ff_top` is the
        most that one person adds to the mean, `_ff_pull` the most that one person moves it, and
        `_ff_rows_each` the most rows that one has.
        """
        w, w_each = pl.col("_ff_w"), pl.col("_ff_w2") / pl.col("_ff_w")
        y = pl.col("y") + pl.col("_ff_wd") / w
        mean, found = (w * y).sum() / w.sum(), {}
        for view in self._places.views:
            cells = self.cells.drop_nulls("y").group_by("group", _ff_part=view)
            found[view] = cells.agg(
                centre=mean,
                total=w.sum(),
                n_people=pl.sum("_ff_n").cast(pl.Float64),
                top_highest=(w_each * y.abs()).max(),
                pull_highest=(w_each * (y - mean).abs()).max(),
            ).with_columns(rows_highest=1.0, design=1.0)
        if self._reader.has_repeats:
            found = _count_people(self._reader, self._amount, self._places.numbers, found)
        top, pull = (pl.col(name) / pl.col("total") for name in ("top_highest", "pull_highest"))
        most = {"_ff_top": top, "_ff_pull": pull, "_ff_rows_each": pl.col("rows_highest")}
        return {v: rows.select(*CELL, "n_people", "design", **most) for v, rows in found.items()}

    def _within(self, view: str) -> pl.DataFrame:
        """The squared weights set every variance, so they bear the design effect."""
        cells = self.cells.drop_nulls("y").with_columns(_ff_part=view, _ff_group="group")
        cells = cells.join(self.people[view].select(*CELL, "design"), CELL)
        return cells.with_columns(pl.col("_ff_w2", "_ff_w2d", "_ff_w2d2") * pl.col("design"))


def _count_people(
    reader: Reader, amount: pl.Expr, numbers: pl.DataFrame, means: dict[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    """One more read. Someone who is in two groups of a part counts partly in each."""
    keys, origin = reader.keys, means[WHOLE]["centre"].mean() or 0.0  # It keeps squares small.
    w, y, n = pl.col("weight"), pl.col("y") - origin, pl.col("n")
    terms = {"w": w, "wy": w * y, "w2": w * w, "w2y": w * w * y, "w2y2": (w * y) ** 2}
    centre = pl.col("centre") - origin
    miss = pl.col("wy") - centre * pl.col("w")
    apart = pl.col("w2y2") - 2 * centre * pl.col("w2y") + centre**2 * pl.col("w2")
    stranger = pl.when(pl.col(PERSON).is_null()).then(pl.row_index())

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        rows = rows.with_columns(weight=weights(rows), stranger=stranger).drop_nulls("y")
        sums = {name: term.sum() for name, term in (terms | {"top": w * pl.col("y").abs()}).items()}
        own = rows.group_by(*keys, PERSON, "stranger").agg(n=pl.len(), **sums)
        placed, found = own.collect(engine="streaming").join(numbers, keys, nulls_equal=True), []
        for view, centres in means.items():
            each = placed.with_columns(_ff_part=view).join(centres.select(*CELL, "centre"), CELL)
            people = each.group_by(*CELL, PERSON, "stranger").agg(
                pl.sum("n", "top"), miss=miss.sum(), apart=apart.sum()
            )
            people = people.with_columns(share=n / n.sum().over("_ff_part", PERSON, "stranger"))
            totals = people.group_by(*CELL, view=pl.lit(view)).agg(
                n_people=pl.sum("share"),
                apart=pl.sum("apart"),
                together=(pl.col("miss") ** 2).sum(),
                top_highest=pl.max("top"),
                pull_highest=pl.col("miss").abs().max(),
                rows_highest=n.max().cast(pl.Float64),
            )
            found.append(totals)
        return pl.concat(found)

    sums = reader.tally(amount, count, beside=[PERSON], by=["view", *CELL])
    sums = sums.with_columns(
        design=(pl.col("together") / pl.col("apart")).fill_nan(1).clip(1, "rows_highest")
    )
    return {
        v: sums.filter(view=v).join(own.select(*CELL, "total"), CELL) for v, own in means.items()
    }


def quarters(cells: pl.DataFrame, digits: int) -> pl.DataFrame:
    """One row per quarter and group, by the rules of the UK's pay gap reports.

    People whose amounts agree in so many `digits` tie, and are split across an edge in proportion.
    """
    cells = cells.with_columns(pl.col("y").round_sig_figs(digits))
    spans, bounds = _spans(cells)
    start, end = pl.col("start"), pl.col("end")
    inside = {
        name: pl.col("_ff_w") * (end.clip(low, high) - start.clip(low, high)) / pl.col("width")
        for name, (low, high) in zip(QUARTERS, pairwise(bounds), strict=True)
    }
    sums = cells.join(spans, "y").group_by("group").agg(**{k: n.sum() for k, n in inside.items()})
    found = sums.unpivot(index="group", variable_name="quarter", value_name="n")
    return found.with_columns(
        pl.col("quarter").cast(pl.Enum(QUARTERS)),
        share=(pl.col("n") / pl.sum("n").over("quarter")).fill_nan(None),
    ).sort("group", "quarter")


def _spans(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[float]]:
    """Where each value's people start and end in the ranking, and where the quarters do."""
    values = cells.group_by("y").agg(width=pl.sum("_ff_w")).sort("y")
    end = pl.col("width").cum_sum()
    total, n = float(values["width"].sum()), int(cells["_ff_n"].sum())
    sizes = [total / 4] * 4
    if total == n:
        sizes = [n // 4 + (place in _SPARES_GO_TO[: n % 4]) for place in range(4)]
    return values.with_columns(start=end - pl.col("width"), end=end), [0.0, *accumulate(sizes)]
