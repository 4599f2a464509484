"""Means, medians and quarters of one amount, where each row's group is known.

Nothing is sorted. The first read counts the rows in narrow steps of the amount, which gives every
mean and shows which steps hold a median or the edge of a quarter. The second takes the exact values
in those steps alone. sql/gaps.sql describes the cells.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import polars as pl

from fairframe._columns.people import PERSON
from fairframe._gaps.question import Reader
from fairframe._groups.sql import query
from fairframe._tables.table import require_unchanged

CELL = ["_ff_part", "group"]
QUARTERS = ("lower", "lower middle", "upper middle", "upper")
_SPARES_GO_TO = (0, 2, 1)  # Where the people left over go, when four does not divide their number.
_SPLITTER = 2.0**43 + 1  # Leaves 10 of a float's 53 bits: 512 steps for each doubling.
_NUDGE = 1.00001  # Keeps a step from ending at a round amount, where it could part a tie.


def count_steps(reader: Reader, amount: pl.Expr, only: pl.DataFrame | None = None) -> pl.DataFrame:
    """One cell per step and combination of the keys, or per exact value in `only` some of them."""
    by, is_weighted = [*reader.keys, "y"], "weight" in reader.columns

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        nudged = pl.col("y") * _NUDGE
        large = nudged * _SPLITTER  # Veltkamp's split, which needs no range.
        rows = rows.with_columns(exact="y", y=large - (large - nudged))
        if only is not None:
            rows = rows.filter(pl.col("y").is_in(only["y"].unique().implode()))
            rows = rows.join(only.lazy(), by, how="semi", nulls_equal=True).with_columns(y="exact")
        d, n, w = pl.col("exact") - pl.col("y"), pl.len().cast(pl.Int64), pl.col("weight")
        if is_weighted:
            terms = {"w": w, "wd": w * d, "wd2": w * d * d}
            terms |= {"w2": w * w, "w2d": w * w * d, "w2d2": w * w * d * d}
            sums = {f"_ff_{name}": term.sum() for name, term in terms.items()}
            return rows.group_by(by).agg(_ff_n=n, **sums).collect(engine="streaming")
        cells = rows.group_by(by).agg(_ff_n=n, _ff_wd=d.sum(), _ff_wd2=(d * d).sum())
        w = pl.col("_ff_n").cast(pl.Float64)
        cells = cells.with_columns(_ff_w=w, _ff_w2=w, _ff_w2d="_ff_wd", _ff_w2d2="_ff_wd2")
        return cells.collect(engine="streaming")

    y, n = pl.col("y"), pl.col("_ff_n")
    return reader.tally(amount, count, by=["y"]).with_columns(
        n=n * y.is_not_null(),
        n_missing=n * y.is_null(),
        size=(pl.col("_ff_w") * y + pl.col("_ff_wd")).abs(),
        not_binary=~y.is_in([0.0, 1.0]) | (pl.col("_ff_wd2") > 0),
    )


class Amounts:
    """From the `steps` of `count_steps`, and the `numbers` of each key's group and parts."""

    def __init__(
        self, reader: Reader, amount: pl.Expr, numbers: pl.DataFrame, steps: pl.DataFrame
    ) -> None:
        self._reader, self._amount, self._numbers = reader, amount, numbers
        self._steps = steps.drop_nulls("y")
        self._people = self._count_people()

    def refine(self, ranked: Sequence[int] = ()) -> None:
        """Get exact values at the medians, and at the quarters of the `ranked` groups."""
        by, cells = [*self._reader.keys, "y"], self._evidence()
        sql = "SELECT _ff_part, _ff_group, unnest(marks) AS y FROM _fair_marks('cells')"
        marks = query(sql, cells=cells.select("y", "^_ff_.*$"))
        wanted = [cells.join(marks, marks.columns, how="semi").select(by)]
        if ranked:
            spans, bounds = _spans(cells := self._cells_of(ranked))
            is_edge = (pl.lit(at).is_between("start", "end") for at in bounds[1:-1])
            wanted.append(cells.join(spans.filter(pl.any_horizontal(is_edge)), "y").select(by))
        coarse = self._steps.join(pl.concat(wanted), by, how="semi", nulls_equal=True)
        if (coarse := coarse.filter(pl.col("_ff_wd2") > 0)).height:
            exact = count_steps(self._reader, self._amount, only=coarse.select(by))
            require_unchanged(exact["_ff_n"].sum() == coarse["_ff_n"].sum())
            self._steps = pl.concat([self._steps.join(coarse, by, "anti", nulls_equal=True), exact])

    def summary(self) -> pl.DataFrame:
        """One row per part and group that has an amount."""
        found = query("FROM _fair_amounts('cells')", cells=self._evidence().select("y", "^_ff_.*$"))
        return found.rename({"_ff_group": "group"}).join(self._people, CELL)

    def quarters(self, ranked: Sequence[int], digits: int) -> pl.DataFrame:
        """One row per quarter and `ranked` group, by the rules of the UK's pay gap reports.

        Amounts that agree in so many `digits` tie, and are split across an edge in proportion.
        """
        cells = self._cells_of(ranked).with_columns(pl.col("y").round_sig_figs(digits))
        spans, bounds = _spans(cells)
        start, end, w, width = map(pl.col, ("start", "end", "_ff_w", "width"))
        inside = {
            name: (w * (end.clip(low, high) - start.clip(low, high)) / width).sum()
            for name, (low, high) in zip(QUARTERS, pairwise(bounds), strict=True)
        }
        sums = cells.join(spans, "y").group_by("group").agg(**inside)
        found = sums.unpivot(index="group", variable_name="quarter", value_name="n")
        return found.with_columns(
            pl.col("quarter").cast(pl.Enum(QUARTERS)),
            share=(pl.col("n") / pl.sum("n").over("quarter")).fill_nan(None),
        ).sort("group", "quarter")

    def _cells(self) -> pl.DataFrame:
        """The steps, once for each part that they are in."""
        return self._steps.join(self._numbers, self._reader.keys, nulls_equal=True)

    def _cells_of(self, groups: Sequence[int]) -> pl.DataFrame:
        return self._cells().filter(pl.col("group").is_in(groups), _ff_part=0)

    def _evidence(self) -> pl.DataFrame:
        """The squared weights set every variance, so they bear the design effect."""
        cells = self._cells().join(self._people.select(*CELL, "design"), CELL)
        squares = pl.col("_ff_w2", "_ff_w2d", "_ff_w2d2")
        return cells.with_columns(squares * pl.col("design"), _ff_group="group")

    def _count_people(self) -> pl.DataFrame:
        """One row per part and group, with its `n_people` and its `design` effect.

        That is how many times the mean's variance is that of independent rows. `_ff_top` is the
        most that one person adds to the mean, `_ff_pull` the most that one person moves it, and
        `_ff_rows_each` the most rows that one has.
        """
        w, y = pl.col("_ff_w"), pl.col("y") + pl.col("_ff_wd") / pl.col("_ff_w")
        mean, share = (w * y).sum() / w.sum(), pl.col("_ff_w2") / w / w.sum()
        found = (self._cells().group_by(CELL)).agg(
            centre=mean,
            total=w.sum(),
            n_people=pl.sum("_ff_n").cast(pl.Float64),
            _ff_top=(share * y.abs()).max(),
            _ff_pull=(share * (y - mean).abs()).max(),
        )
        if not self._reader.has_repeats:
            return found.with_columns(_ff_rows_each=1.0, design=1.0)
        means = self._numbers.join(found.select(*CELL, "centre", "total"), CELL)
        sums = _by_person(self._reader, self._amount, means)
        design = (pl.col("together") / pl.col("apart")).fill_nan(1).clip(1, "_ff_rows_each")
        return sums.with_columns(design=design)


def _by_person(reader: Reader, amount: pl.Expr, means: pl.DataFrame) -> pl.DataFrame:
    """One more read. Someone who is in two groups of a part counts partly in each."""
    keys, who, n = reader.keys, [PERSON, "stranger"], pl.col("n")
    share = pl.col("weight") / pl.col("total")
    top, pull = share * pl.col("y").abs(), share * (pl.col("y") - pl.col("centre"))
    own = {"n": pl.len(), "top": top.sum(), "pull": pull.sum(), "apart": (pull**2).sum()}

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        rows = rows.with_columns(stranger=pl.when(pl.col(PERSON).is_null()).then(pl.row_index()))
        rows = rows.drop_nulls("y").join(means.lazy(), keys, nulls_equal=True)
        people = rows.group_by(*CELL, *who).agg(**own).collect(engine="streaming")
        people = people.with_columns(n_all=n.sum().over("_ff_part", *who))
        return people.group_by(CELL).agg(
            n_people=(n / pl.col("n_all")).sum(),
            apart=pl.sum("apart"),
            together=(pl.col("pull") ** 2).sum(),
            _ff_top_highest=pl.max("top"),
            _ff_pull_highest=pl.col("pull").abs().max(),
            _ff_rows_each_highest=n.max().cast(pl.Float64),
        )

    sums = reader.tally(amount, count, beside=[PERSON], by=CELL)
    return sums.rename(lambda name: name.removesuffix("_highest"))


def _spans(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[float]]:
    """Where each value's people start and end in the ranking, and where the quarters do."""
    values = cells.group_by("y").agg(width=pl.sum("_ff_w")).sort("y")
    end = pl.col("width").cum_sum()
    total, n = float(values["width"].sum()), int(cells["_ff_n"].sum())
    sizes = [total / 4] * 4
    if total == n:
        sizes = [n // 4 + (place in _SPARES_GO_TO[: n % 4]) for place in range(4)]
    return values.with_columns(start=end - pl.col("width"), end=end), [0.0, *accumulate(sizes)]
