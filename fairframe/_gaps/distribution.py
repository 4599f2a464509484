"""How an amount is spread in each group, in bars too coarse to show any one person."""

from itertools import pairwise
from math import ceil, floor, log10

import numpy as np
import polars as pl

_ABOUT_BARS = 24
_TAIL = 0.025


def distribution(cells: pl.DataFrame, least: int) -> pl.DataFrame:
    """One row per `group` and bar, with its `low` and `high` ends and its `share` of the group.

    Each bar holds `least` rows or more, since thinner ones are merged. The outer bars are open,
    so the axis does not tell the lowest and the highest amounts either.
    """
    schema = {"group": pl.Int64, "low": pl.Float64, "high": pl.Float64, "share": pl.Float64}
    edges = _edges(cells, least)
    if len(edges) < 2:
        return pl.DataFrame(schema=schema)
    bar = pl.lit(pl.Series(edges[1:-1])).search_sorted(pl.col("y"), side="right")
    counts = cells.group_by("group", bar=bar).agg(pl.sum("_ff_n", "_ff_w")).sort("group", "bar")
    bars = []
    for (group,), own in counts.group_by("group", maintain_order=True):
        n, weights = np.zeros((2, len(edges) - 1))
        n[own["bar"]], weights[own["bar"]] = own["_ff_n"], own["_ff_w"]
        cuts = [0]
        for place in range(1, len(n)):
            if min(n[cuts[-1] : place].sum(), n[place:].sum()) >= max(least, 1):
                cuts.append(place)
        for start, stop in pairwise([*cuts, len(n)]):
            bars.append(
                (group, edges[start], edges[stop], weights[start:stop].sum() / weights.sum())
            )
    return pl.DataFrame(bars, schema, orient="row")


def _edges(cells: pl.DataFrame, least: int) -> list[float]:
    """Round numbers, over a range that leaves out both tails."""
    values = cells.group_by("y").agg(pl.sum("_ff_n")).sort("y")
    passed, total = values["_ff_n"].cum_sum(), int(values["_ff_n"].sum())
    tail = max(least, ceil(_TAIL * total))
    if total < 2 * tail + 1:
        return []
    low, high = (values["y"][passed.search_sorted(rank)] for rank in (tail, total + 1 - tail))
    if low == high:
        return []
    rough = (high - low) / min(_ABOUT_BARS, max(4, total // 15))
    scale = 10.0 ** floor(log10(rough))
    step = next(scale * factor for factor in (1, 2, 2.5, 5, 10) if scale * factor >= rough)
    return [step * place for place in range(floor(low / step), floor(high / step) + 2)]
