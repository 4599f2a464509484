"""Fairness against accuracy, for the methods of a comparison and for the trials of a tuning."""

from collections.abc import Iterable
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Bbox

from fairframe._errors import FairframeError, printable, require, suggestion
from fairframe._output.charts import BAND, BLUE, INK, MUTED, RED, RULE, chart_style
from fairframe._output.stored import Saving
from fairframe._tables.files.atomic import replacing
from fairframe._tune.goals import Goal

_FORMATS = (".png", ".svg", ".pdf")
_STAGES = {
    "none": ("No mitigation", INK, "s"),
    "data": ("Changes the data", BLUE, "o"),
    "model": ("Changes the model", "#b7791f", "^"),
    "decisions": ("Changes the decisions", "#3f8f6b", "D"),
}
# Each measure's title, and the span that is commonly taken for fair.
_MEASURES = {
    "worst_ratio": ("Lowest selection rate over the highest", (0.8, 1)),
    "disparate_impact": ("Disparate impact", (0.8, 1.25)),
    "average_odds_difference": ("Average odds difference", (-0.1, 0.1)),
    "equal_opportunity_difference": ("Equal opportunity difference", (-0.1, 0.1)),
}


def plot_methods(summary: pl.DataFrame, measure: str, by_auc: bool, path: Saving) -> Figure:
    if measure not in _MEASURES:
        raise FairframeError(f"measure={measure!r} is unknown. {suggestion(measure, _MEASURES)}")
    cost = "auc" if by_auc else "accuracy"
    shown = summary.drop_nulls([measure, cost]).fill_null(0)
    with chart_style():
        axes = _plane(*_MEASURES[measure], cost)
        for stage, (label, color, marker) in _STAGES.items():
            if (rows := shown.filter(stage=stage)).height:
                point = rows[measure], rows[cost]
                spreads = rows[f"{cost}_std"], rows[f"{measure}_std"]
                axes.errorbar(*point, *spreads, fmt="none", color=color, alpha=0.25, lw=1)
                axes.plot(*point, marker, color=color, label=label)
        if (rows := shown.filter("is_one_sided")).height:
            label = "Accepts nearly everyone or no one"
            axes.plot(rows[measure], rows[cost], "o", ms=13, mfc="none", c=RED, label=label)
        return _finished(axes, shown["method", measure, cost].rows(), path)


def plot_frontier(frontier: pl.DataFrame, goal: Goal, path: Saving, width: float = 8) -> Figure:
    trials = frontier.drop_nulls(goal.name).sort(goal.name)
    title = goal.name.replace("_", " ").capitalize() + " (the goal is shaded)"
    with chart_style():
        axes = _plane(
            title, (goal.limit, 1) if goal.is_ratio else (0, goal.limit), goal.cost, width
        )
        marks = [
            (trials, {"marker": "o", "ls": "", "c": MUTED, "mfc": "white", "label": "Trial"}),
            (trials.filter("is_best"), {"marker": "o", "c": BLUE, "label": "Frontier"}),
            (
                trials.filter("is_chosen"),
                {"marker": "*", "ls": "", "ms": 16, "c": RED, "label": "Chosen"},
            ),
        ]
        for rows, style in marks:
            axes.plot(rows[goal.name], rows[goal.cost], **style)  # type: ignore[arg-type]
        points = trials["is_changed", "rows_added", "rows_relabeled", goal.name, goal.cost].rows()
        return _finished(axes, [(_change(*change), x, y) for *change, x, y in points], path)


def _change(is_changed: bool, added: int, relabeled: int) -> str:
    if added or relabeled:
        return f"+{added:,} rows" if added else f"{relabeled:,} labels"
    return "" if is_changed else "as it is"


def check_picture(path: str | PathLike[str]) -> str:
    """The format that a path's suffix names."""
    suffix = Path(path).suffix.lower()
    require(suffix in _FORMATS, "plot", str(path), f"a file that ends in {', '.join(_FORMATS)}")
    return suffix[1:]


def _plane(title: str, fair: tuple[float, float], cost: str, width: float = 8) -> Axes:
    axes = Figure(figsize=(width, 5.2), dpi=130, layout="constrained").add_subplot()
    axes.axvspan(*fair, color=BAND, linewidth=0)
    axes.set(xlabel=title, ylabel="AUC" if cost == "auc" else "Accuracy", axisbelow=True)
    if cost == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color=RULE, linewidth=0.8)
    axes.margins(0.08)
    return axes


def _finished(axes: Axes, labels: Iterable[tuple[str, float, float]], path: Saving) -> Figure:
    """Name each point on the nearest spot that is free, and save."""
    figure = axes.figure.figure
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.draw_without_rendering()
    labels = list(labels)
    points = [axes.transData.transform((x, y)) for _, x, y in labels]
    taken = [Bbox([point - 7, point + 7]) for point in points]
    for name, x, y in (label for label in labels if label[0]):
        line = {"arrowstyle": "-", "color": MUTED, "lw": 0.5, "shrinkA": 0, "shrinkB": 3}
        for rise, side in product((0, 10, -10, 20, -20, 32, -32, 44, -44), (1, -1)):
            place = {"xytext": (9 * side, rise), "ha": "left" if side > 0 else "right"}
            style: dict[str, Any] = {
                "textcoords": "offset points",
                "va": "center",
                "fontsize": 8.5,
                **place,
            }
            text = axes.annotate(printable(name), (x, y), **style)
            box = text.get_window_extent()
            text.remove()
            if not box.count_overlaps(taken) and box.x1 < axes.bbox.x1 and box.x0 > axes.bbox.x0:
                break
        taken.append(box)
        axes.annotate(printable(name), (x, y), arrowprops=line if rise else None, **style)
    if path is not None:
        kind = check_picture(path)
        with replacing(path) as draft:
            figure.savefig(draft, format=kind)
    return figure
