"""Fairness against accuracy, for the methods of a comparison and for the trials of a tuning."""

from itertools import cycle
from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairframe._errors import printable, require
from fairframe._options import require_choice
from fairframe._output.charts import BAND, BLUE, MUTED, RED, chart_style, plane
from fairframe._output.words import in_words
from fairframe._tables.files.places import replacing
from fairframe._tune.goals import Goal
from fairframe._types import FilePath

_FORMATS = (".png", ".svg", ".pdf")
_MARKERS = "so^Dv<>"  # Seven shapes and matplotlib's ten colours tell 70 methods apart.
# Each measure's title, and the span that is commonly taken for fair.
_MEASURES = {
    "worst_ratio": ("Lowest selection rate over the highest", (0.8, 1)),
    "disparate_impact": ("Disparate impact", (0.8, 1.25)),
    "average_odds_difference": ("Average odds difference", (-0.1, 0.1)),
    "equal_opportunity_difference": ("Equal opportunity difference", (-0.1, 0.1)),
}


def plot_methods(summary: pl.DataFrame, measure: str, cost: str, path: FilePath | None) -> Figure:
    require_choice("measure", measure, _MEASURES)
    shown = summary.drop_nulls([measure, cost]).fill_null(0)
    shown = shown["method", "is_one_sided", measure, cost, f"{measure}_std", f"{cost}_std"]
    with chart_style():
        axes = _plane(*_MEASURES[measure], cost, max(5, shown.height / 4))  # The legend must fit.
        for (name, is_one_sided, x, y, x_std, y_std), marker in zip(shown.rows(), cycle(_MARKERS)):
            label = printable(name) + (" (decides nearly all alike)" if is_one_sided else "")
            axes.errorbar(x, y, y_std, x_std, marker, elinewidth=0.6, label=label)
        return _finished(axes, path)


def plot_frontier(frontier: pl.DataFrame, goal: Goal, path: FilePath | None) -> Figure:
    trials = frontier.drop_nulls(goal.name).sort(goal.name)
    title = f"{in_words(goal.name)} (the goal is shaded)"
    best, chosen = trials.filter("is_best"), trials.filter("is_chosen")
    with chart_style():
        axes = _plane(title, (goal.limit, 1) if goal.is_ratio else (0, goal.limit), goal.cost)
        axes.plot(trials[goal.name], trials[goal.cost], "o", c=MUTED, mfc="white", label="Trial")
        axes.plot(best[goal.name], best[goal.cost], "o-", c=BLUE, label="Frontier")
        axes.plot(chosen[goal.name], chosen[goal.cost], "*", ms=16, c=RED, label="Chosen")
        return _finished(axes, path)


def check_picture(path: FilePath) -> str:
    """The format that a path's suffix names."""
    suffix = Path(path).suffix.lower()
    require(suffix in _FORMATS, "plot", str(path), f"a file that ends in {', '.join(_FORMATS)}")
    return suffix[1:]


def _plane(title: str, fair: tuple[float, float], cost: str, height: float = 4.2) -> Axes:
    axes = plane(height, xlabel=title, ylabel=in_words(cost), xmargin=0.08, ymargin=0.08)
    axes.axvspan(*fair, color=BAND, linewidth=0)
    if cost == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _finished(axes: Axes, path: FilePath | None) -> Figure:
    """Add the legend, and save."""
    figure = axes.figure.figure
    figure.legend(loc="outside right upper")
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=check_picture(path))
    return figure
