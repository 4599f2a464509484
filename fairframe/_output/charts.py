"""What all charts share. On a page a chart is an image, which cannot run a script."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from fairframe._output.report import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, MUTED, RULE, BAND, BLUE, RED = "#1b2430", "#5d6877", "#e3e7ec", "#e2f0ea", "#22628f", "#c2412d"
GREY = "#8a94a1"
# They differ in lightness too, for the colour-blind. Red is kept for what fails.
_COLORS = (BLUE, "#e08a00", "#00917c", "#9a5fb5", "#56b4e9", "#7a5230")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fairframe",  # The same audit gives the same file.
    "font.sans-serif": ["Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_LONGEST_LABEL, _INCHES_A_LABEL = 28, 2.8
_MOST_DOTS = 40


def palette(names: Iterable[str]) -> dict[str, str]:
    """A colour for each of the first few groups. Make one for a whole report; others are GREY."""
    return dict(zip(dict.fromkeys(names), _COLORS, strict=False))


@contextmanager
def chart_style() -> Iterator[None]:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def lines(rows: pl.DataFrame, colors: Mapping[str, str], width: float) -> "Axes":
    """A line through `x` and `y` for each `name` that has a colour, under a legend."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, 3.2), layout="constrained")
    axes, drawn = figure.add_subplot(axisbelow=True), {}
    for name in (name for name in colors if name in rows["name"]):
        x, y = (values.to_numpy() for values in rows.filter(name=name)["x", "y"])
        [drawn[name]] = axes.plot(x, y, ".-" if len(x) <= _MOST_DOTS else "-", color=colors[name])
    labels = [fill(name, _LONGEST_LABEL, max_lines=2) for name in drawn]
    n_columns = max(1, int(width // _INCHES_A_LABEL))
    figure.legend(drawn.values(), labels, ncols=n_columns, frameon=False, loc="outside upper left")
    axes.tick_params(pad=7)
    axes.grid(axis="y", color=RULE, linewidth=0.8)
    return axes


def as_image(chart: Chart, width: float) -> str:
    svg = BytesIO()
    with chart_style():
        figure = chart.draw(width).figure.figure
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
