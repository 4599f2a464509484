"""The charts of an audit's page."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, TwoSlopeNorm
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import offset_copy

from fairframe._output.charts import (
    BAND,
    BLUE,
    MUTED,
    RED,
    RULE,
    as_image,
    chart_style,
    placed_axes,
)
from fairframe._output.words import percent, ratio_text

_INCHES_PER_LETTER = 0.075


def rates(groups: pl.DataFrame, reference: float, top: float, width: float) -> str:
    """Selection rates and their intervals, against the band from four fifths of the reference."""
    narrow = width < 5  # Then a name stands above its mark, not beside it.
    names = shortened(groups["name"], 46 if narrow else 38)
    pitch = 0.42 if narrow else 0.29 if len(names) <= 20 else 0.21
    left = 0.15 if narrow else _room(names)
    with chart_style():
        axes = placed_axes(width, left, 0.6, pitch * (len(names) + 0.4), above=0.3, below=0.3)
        axes.axvspan(0.8 * reference, reference, color=BAND, linewidth=0)
        axes.axvline(0.8 * reference, color="#5c9c80", linewidth=1, linestyle=(0, (3, 2)))
        if narrow:
            for place, name in enumerate(names):
                axes.text(0, place - 0.25, name, fontsize=9.5)
        _name_rows(axes, [] if narrow else names, first=0, size=10)
        _mark_rates(axes, groups, top)
        axes.set(xlim=(0, top), ylim=(len(names) - 0.4, -0.8))
        axes.xaxis.set_major_locator(MaxNLocator(4 if narrow else 6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.tick_params(labeltop=len(names) > 20, pad=7)
        axes.grid(axis="x", color=RULE, linewidth=0.8)
        axes.set_axisbelow(True)
        return as_image(axes)


def heat_map(groups: pl.DataFrame) -> str:
    """Each row's selection rate over each column's."""
    n = groups.height
    chosen = groups["selection_rate"].to_numpy()
    with np.errstate(all="ignore"):  # A ratio to a rate of 0 has no value, but it has a colour.
        ratios = np.divide.outer(chosen, chosen)
    np.fill_diagonal(ratios, np.nan)
    names = [f"{name} ({i})" for i, name in enumerate(shortened(groups["name"], 38), start=1)]
    side = min(0.56, 7 / n) if n <= 14 else max(0.125, 6.2 / n)
    size = 10 if n <= 25 else 7
    left = _room(names) * size / 10
    colors = LinearSegmentedColormap.from_list("ratio", ["#dd6a52", "#f7f7f5", "#6aa3cc"])
    with chart_style():
        axes = placed_axes(
            left + side * n + 0.1, left, 0.1, min(side, 0.34) * n, above=0.3, below=0.05
        )
        shades = np.log(np.clip(ratios, 0.25, 4))
        norm = TwoSlopeNorm(0, np.log(0.25), np.log(4))
        axes.pcolormesh(shades, cmap=colors, norm=norm, edgecolors="white", linewidth=size / 14)
        for row, column in np.argwhere(np.isfinite(ratios)) if n <= 14 else ():
            text = ratio_text(ratios[row, column])
            axes.text(column + 0.5, row + 0.55, text, ha="center", va="center", fontsize=9)
        _name_rows(axes, names, first=0.5, size=size)
        marked = [i for i in range(1, n + 1) if n <= 25 or i % 5 == 0]
        axes.set_xticks(np.array(marked) - 0.5, list(map(str, marked)), fontsize=size)
        axes.tick_params(labeltop=True, labelbottom=False)
        axes.invert_yaxis()
        return as_image(axes)


def _mark_rates(axes: Axes, groups: pl.DataFrame, top: float) -> None:
    """Each kind of mark is drawn for all the groups at once, which is much quicker."""
    rated = groups.with_row_index("place").drop_nulls("selection_rate")
    places, rates = rated["place"].to_numpy(), rated["selection_rate"].to_numpy()
    colors = [
        MUTED if is_unknown else RED if is_flagged else BLUE
        for is_unknown, is_flagged in rated["is_unknown", "is_flagged"].iter_rows()
    ]
    fills = np.where(rated["is_small"], "white", colors)
    ends = rated["selection_rate_low"].to_numpy(), rated["selection_rate_high"].to_numpy()
    axes.hlines(places, 0, rates, colors, alpha=0.25, lw=0.7)
    axes.hlines(places, *ends, colors, alpha=0.35, lw=4)
    axes.scatter(rates, places, 6.5**2, fills, edgecolors=colors, lw=1.4, clip_on=False, zorder=3)
    for place, rate, color in zip(places, rates, colors, strict=True):
        axes.text(top * 1.025, place, percent(rate), va="center", color=color)


def _name_rows(axes: Axes, names: Sequence[str], first: float, size: float) -> None:
    """As plain text: a tick costs several times as much to draw."""
    axes.set_yticks([])
    beside = offset_copy(axes.get_yaxis_transform(), axes.figure.figure, x=-6, units="points")
    for place, name in enumerate(names):
        axes.text(0, first + place, name, size=size, ha="right", va="center", transform=beside)


def shortened(names: Iterable[str], most: int) -> list[str]:
    half = most // 2
    return [name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}" for name in names]


def _room(names: Sequence[str]) -> float:
    """Inches for the longest name. Capitals and East Asian letters are wider than the rest."""
    widths = [sum(1.9 if c >= "\u2e80" else 1.3 if c.isupper() else 1 for c in n) for n in names]
    return min(0.2 + _INCHES_PER_LETTER * max(widths), 4.5)
