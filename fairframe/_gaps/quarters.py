"""Each group's share of each quarter of the outcome, by the rules of the UK's pay gap reports."""

from itertools import accumulate, pairwise

import polars as pl

QUARTERS = ("lower", "lower middle", "upper middle", "upper")
_SPARES_GO_TO = (0, 2, 1)  # Where the people left over go, when four does not divide their number.


def edges(cells: pl.DataFrame) -> pl.Series:
    """The values of `y` whose people may fall in two quarters."""
    spans, bounds = _spans(cells)
    crosses = (pl.lit(bound).is_between("start", "end") for bound in bounds[1:-1])
    return spans.filter(pl.any_horizontal(crosses))["y"]


def quarters(cells: pl.DataFrame) -> pl.DataFrame:
    """One row per quarter and group. People who tie across an edge are split in proportion."""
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
