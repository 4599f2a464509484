"""Each group's distribution, one above another on one scale."""

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from fairframe._output.charts import BLUE, INK, MUTED, RULE, as_image, chart_style, placed_axes

_MOST_LETTERS = 44


def distributions(bars: pl.DataFrame, groups: pl.DataFrame, width: float) -> str:
    """`groups` has each drawn group's `name`, `mean` and `median`. A bar's area is its share."""
    bars = bars.with_columns(height=pl.col("share") / (pl.col("high") - pl.col("low")))
    start, end, tallest = bars.select(pl.min("low"), pl.max("high"), pl.max("height")).row(0)
    pitch = 1.15 if groups.height <= 4 else 0.8
    with chart_style():
        axes = placed_axes(width, 0.3, 0.3, pitch * groups.height, above=0.05, below=0.35)
        for place, group in enumerate(groups.iter_rows(named=True)):
            own, floor = bars.filter(group=group["group"]), groups.height - 1 - place
            color = MUTED if group["is_reference"] else BLUE
            tops = floor + 0.68 * own["height"].to_numpy() / tallest
            edges = np.append(own["low"], own["high"][-1])
            axes.stairs(tops, edges, baseline=floor, fill=True, color=color, alpha=0.45, lw=0)
            axes.hlines(floor, start, end, color, lw=0.8)
            for middle, style in (("median", "solid"), ("mean", (0, (2, 1.5)))):
                axes.plot([group[middle]] * 2, [floor, floor + 0.72], color=INK, lw=1.2, ls=style)
            name = group["name"]
            shortened = name if len(name) <= _MOST_LETTERS else f"{name[: _MOST_LETTERS - 1]}…"
            axes.text(start, floor + 0.76, shortened, color=color, weight="bold", va="bottom")
        axes.set(xlim=(start, end), ylim=(-0.02, groups.height), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(4 if width < 5 else 9, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.tick_params(pad=6)
        axes.grid(axis="x", color=RULE, linewidth=0.8)
        axes.set_axisbelow(True)
        return as_image(axes)
