"""Line charts with a line for each group: over time, over cut-offs, and of calibration."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairframe._audit.report.charts import shortened
from fairframe._errors import printable
from fairframe._output.charts import BAND, MUTED, RULE, as_image, chart_style, placed_axes
from fairframe._verdicts.breakdown import FOUR_FIFTHS

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLORS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1b2430", "#8c8c8c"]
MOST_LINES = len(_COLORS)
_MOST_BANDS = 3


def trend(periods: pl.DataFrame, names: Sequence[str], width: float) -> str:
    """Each group's impact ratio in each period."""
    periods = periods.drop_nulls("part")
    order = periods["part"].unique(maintain_order=True)
    places = periods["part"].is_first_distinct().cum_sum().cast(pl.Float64) - 1
    step = -(-len(order) // (3 if width < 5 else 7)) or 1

    def finish(axes: Axes) -> None:
        labels = shortened([printable(part) for part in order.gather_every(step)], 14)
        axes.set_xticks(range(0, len(order), step), labels)
        axes.set_xlabel("period", color=MUTED)
        axes.set_xlim(-0.5, max(len(order), 1) - 0.5)

    return _ratios(periods.with_columns(x=places), names, width, finish)


def curve(cutoffs: pl.DataFrame, names: Sequence[str], used: float | None, width: float) -> str:
    """Each group's impact ratio, from a cut-off that everyone passes to one that few do."""

    def finish(axes: Axes) -> None:
        if used is not None:
            axes.axvline(used, color=MUTED, linewidth=1, linestyle=(0, (1, 2)))
        axes.set_xlim(1, 0)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("share of everyone that passes the cut-off", color=MUTED)

    return _ratios(cutoffs.with_columns(x="share"), names, width, finish)


def calibration(tenths: pl.DataFrame, names: Sequence[str], width: float) -> str:
    """The share of favorable labels against the mean score. A true score follows the diagonal."""
    with chart_style():
        axes = _lines(tenths.with_columns(x="mean_score"), "base_rate", names, width)
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle=(0, (3, 2)), zorder=1)
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("mean score", color=MUTED)
        return as_image(axes)


def _ratios(
    rows: pl.DataFrame, names: Sequence[str], width: float, finish: Callable[[Axes], None]
) -> str:
    with chart_style():
        axes = _lines(rows, "impact_ratio", names, width)
        axes.axhspan(FOUR_FIFTHS, 1, color=BAND, linewidth=0, zorder=0)
        highest = rows.filter(pl.col("name").is_in(names)).select(pl.max("impact_ratio")).item()
        axes.set_ylim(0, min(max(highest or 1, 1), 2) * 1.04)
        finish(axes)
        return as_image(axes)


def _lines(rows: pl.DataFrame, y: str, names: Sequence[str], width: float) -> Axes:
    """The legend stands above the axes, in as many columns as fit."""
    narrow = width < 5
    labels = shortened(names, 40 if narrow else 34)
    n_columns = max(1, int((width - 0.6) // (0.75 + 0.075 * max(map(len, labels)))))
    above = 0.15 + 0.22 * -(-len(names) // n_columns)
    axes = placed_axes(width, 0.5, 0.25, 2.2 if narrow else 2.8, above=above, below=0.6)
    handles = []
    for name, color in zip(names, _COLORS, strict=False):
        own = rows.filter(pl.col("name") == name)
        x, marker = own["x"].to_numpy(), "o" if own.height <= 40 else ""
        handles += axes.plot(x, own[y].to_numpy(), color=color, lw=1.8, marker=marker, ms=3.5)
        if len(names) <= _MOST_BANDS and f"{y}_low" in own.columns:
            low, high = (own[f"{y}_{end}"].fill_null(np.nan).to_numpy() for end in ("low", "high"))
            axes.fill_between(x, low, high, color=color, alpha=0.14, linewidth=0)
    axes.legend(
        handles, labels, ncols=n_columns, frameon=False, loc="lower left", bbox_to_anchor=(-0.02, 1)
    )
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="x", pad=9)
    axes.tick_params(axis="y", length=0, labelcolor=MUTED)
    axes.grid(axis="y", color=RULE, linewidth=0.8)
    axes.set_axisbelow(True)
    return axes
