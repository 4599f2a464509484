"""What all charts share. On a page a chart is an image, which cannot run a script."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from typing import TYPE_CHECKING, Any

import polars as pl

from fairframe._output.report import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, MUTED, RULE, BAND, BLUE, RED = "#1b2430", "#5d6877", "#e3e7ec", "#e2f0ea", "#22628f", "#c2412d"
# They differ in lightness too, for the colour-blind. Red is kept for what fails.
_COLORS = (BLUE, "#e08a00", "#00917c", "#9a5fb5", "#56b4e9", "#7a5230")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fairframe",  # The same audit gives the same file.
    "font.sans-serif": ["Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "legend.frameon": False,
    "axes.labelcolor": MUTED,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_WIDTH = 8.6  # In inches, as a page's text is.
_LONGEST_LABEL, _MOST_DOTS = 28, 40


def palette(names: Iterable[str]) -> dict[str, str]:
    """A colour for each of the first few groups. Make one for a whole report; others are grey."""
    return dict(zip(dict.fromkeys(names), _COLORS, strict=False))


@contextmanager
def chart_style() -> Iterator[None]:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def lines(
    rows: pl.DataFrame,
    colors: Mapping[str, str],
    band: tuple[float, float] | None = None,
    **settings: Any,
) -> "Figure":
    """A line through `x` and `y` for each `name` that has a colour, on axes with these settings."""
    axes, drawn = plane(3.2, **settings), {}
    for name in (name for name in colors if name in rows["name"]):
        x, y = (values.to_numpy() for values in rows.filter(name=name)["x", "y"])
        [drawn[name]] = axes.plot(x, y, ".-" if len(x) <= _MOST_DOTS else "-", color=colors[name])
    if band:
        axes.axhspan(*band, color=BAND, linewidth=0, zorder=0)
    labels = [fill(name, _LONGEST_LABEL, max_lines=2) for name in drawn]
    axes.figure.legend(drawn.values(), labels, loc="outside right upper")
    return axes.figure.figure


def plane(height: float, **settings: Any) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(_WIDTH, height), dpi=130, layout="constrained").add_subplot()
    axes.set(axisbelow=True, **settings)
    axes.grid(color=RULE, linewidth=0.8)
    return axes


def as_image(chart: Chart) -> str:
    svg = BytesIO()
    with chart_style():
        chart.draw().savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
