"""What all charts share. On a page a chart is an image, which cannot run a script."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, RULE, BAND, BLUE, RED = "#1b2430", "#5d6877", "#e3e7ec", "#e2f0ea", "#22628f", "#c2412d"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fairframe",  # The same audit gives the same file.
    "font.sans-serif": ["Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "xtick.color": MUTED,
    "xtick.major.size": 0,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}


@contextmanager
def chart_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def placed_axes(
    width: float, left: float, right: float, height: float, above: float, below: float
) -> Axes:
    """Axes placed in inches, so that a row is as tall in a long chart as in a short one."""
    total = above + height + below
    box = (left / width, below / total, 1 - (left + right) / width, height / total)
    return Figure(figsize=(width, total)).add_axes(box)


def as_image(axes: Axes) -> str:
    svg = BytesIO()
    axes.figure.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
