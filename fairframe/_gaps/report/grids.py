"""The gaps' tables as text, for a terminal or a page."""

from collections.abc import Callable, Mapping
from functools import partial
from textwrap import fill

import polars as pl

from fairframe._errors import printable
from fairframe._gaps.check import LIMIT, reaches
from fairframe._gaps.measures import Figures
from fairframe._gaps.places import STRATUM, WHOLE
from fairframe._gaps.report.findings import findings
from fairframe._gaps.report.wording import amount_text, named, scope, title
from fairframe._gaps.tables import pay_figures
from fairframe._output.grid import Grid
from fairframe._output.words import UNDEFINED, cell_text, p_text, percent

MOST_PRINTED = 20


def group_grid(measures: Figures, view: str, most: int) -> Grid:
    """Where not all fit, the reference and the widest gaps are kept. Parts list known groups."""
    every = measures.outcome[view].filter(~pl.col("is_unknown") | (view == WHOLE)).with_row_index()
    every = every.with_columns(
        is_wide=(reaches("mean_gap") & ~pl.col("is_unknown")).fill_null(False)
    )
    first = [~pl.col("is_reference"), -pl.col("mean_gap").abs()] if view == WHOLE else ["index"]
    rows = named(
        measures, every.sort(first, nulls_last=True, maintain_order=True).head(most).sort("index")
    )
    amount = partial(amount_text, measures=measures)
    rows = rows.with_columns(
        pl.when(~pl.col("is_reference")).then("^(mean|median)_gap.*$").name.keep()
    )
    words = {"group": rows["name"].to_list()}
    if view != WHOLE:
        parts = measures.places.parts[view]
        # The space keeps a column's name apart from the other headings.
        words = {f"{printable(parts.groups.names[0])} ": parts.names(rows["part"]), **words}
    figures = {
        "n": list(map(cell_text, rows["n"])),
        "rate" if measures.is_binary else "mean": list(map(amount, rows["mean"])),
        "gap": list(map(percent, rows["mean_gap"])),
        "95% interval": _spans(rows, "mean_gap", percent),
        "adjusted p": list(map(p_text, rows["p_adjusted"])),
    }
    if measures.subject.chances:
        figures["weighted mean"] = list(map(amount, rows["weighted_mean"]))
    elif not measures.is_binary:
        figures["median"] = list(map(amount, rows["median"]))
        figures["median gap"] = list(map(percent, rows["median_gap"]))
    marks = {"is_reference": "reference", "is_wide": f"{LIMIT:.0%} or more"}
    marks |= {"is_unknown": "unknown", "is_withheld": "withheld"}
    notes = [
        ", ".join(word for word, applies in zip(marks.values(), row, strict=True) if applies)
        for row in rows.select(*marks).iter_rows()
    ]
    return _grid(words, figures, {"note": notes}, rows["is_wide"], every.height)


def explained_grid(measures: Figures, most: int) -> Grid:
    assert measures.split
    subject, rows = measures.subject, named(measures, measures.split.parts.head(most))
    step = partial(amount_text, measures=measures, is_step=True)
    parts = [
        "difference",
        *["indirect"] * bool(subject.explain),
        *["spurious"] * bool(subject.background),
    ]
    figures = {part: list(map(step, rows[part])) for part in [*parts, "direct"]}
    figures["its 95% interval"] = _spans(rows, "direct", step)
    if not measures.is_binary:
        figures["adjusted gap"] = list(map(percent, rows["adjusted_gap"]))
        figures["95% interval"] = _spans(rows, "adjusted_gap", percent)
    notes = [
        "withheld" if is_withheld else "no split" if direct is None else ""
        for is_withheld, direct in rows.select("is_withheld", "direct").rows()
    ]
    return _grid(
        {"group": rows["name"].to_list()},
        figures,
        {"note": notes},
        None,
        measures.split.parts.height,
    )


def pay_grid(measures: Figures, most: int) -> Grid:
    every = pay_figures(measures)
    rows = named(measures, every.head(most))
    words = {"figure": rows["figure"].to_list()}
    if STRATUM in measures.outcome:
        words["category"] = rows["category"].fill_null("everyone").to_list()
    words["group"] = rows["name"].to_list()
    values = {"value": list(map(percent, rows["value"]))}
    return _grid(words, values, {"required by": rows["required_by"].to_list()}, None, every.height)


def as_text(measures: Figures) -> str:
    """The finding, then the groups, then the rest."""
    grid = group_grid(measures, WHOLE, MOST_PRINTED)
    lines = grid.lines() + [f"... and {grid.n_omitted:,} more"] * bool(grid.n_omitted)
    lead, *said = (fill(sentence, 96) for sentence in findings(measures))
    footing = fill(f"{title(measures)}: {scope(measures)}", 96)
    return "\n".join([lead, "", *lines, "", *said, footing])


def _spans(rows: pl.DataFrame, column: str, text: Callable[[float], str]) -> list[str]:
    ends = rows.select(f"{column}_low", f"{column}_high").rows()
    return [UNDEFINED if low is None else f"{text(low)} to {text(high)}" for low, high in ends]


def _grid(
    words: Mapping[str, list[str]],
    figures: Mapping[str, list[str]],
    notes: Mapping[str, list[str]],
    flagged: pl.Series | None,
    n_rows: int,
) -> Grid:
    columns = {**words, **figures, **notes}
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    marks = [False] * len(rows) if flagged is None else flagged.to_list()
    return Grid(
        list(columns), [name in figures for name in columns], rows, marks, n_rows - len(rows)
    )
