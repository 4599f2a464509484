"""The audit's tables as text, for a terminal or a page."""

from textwrap import fill

import polars as pl

from fairframe._audit.report.findings import findings
from fairframe._audit.report.wording import scope, title
from fairframe._audit.tables import Tables
from fairframe._output.grid import Grid
from fairframe._output.words import cell_text, interval, p_text, percent, ratio_text

MOST_PRINTED = 20


def shortlist(groups: pl.DataFrame, most: int) -> pl.DataFrame:
    """At most so many ranked groups: the reference, then real gaps, then the lowest rates."""
    first = [~pl.col("is_reference"), ~(pl.col("is_significant") & pl.col("is_flagged"))]
    kept = groups.with_row_index().sort(*first, "index", nulls_last=True).head(most)
    return kept.sort("index").drop("index")


def group_grid(everyone: pl.DataFrame, most: int) -> Grid:
    """The rows of `Tables.ranked`, or of one part of the audit."""
    groups = shortlist(everyone, most)
    columns = {"group": groups["name"].to_list(), "n": list(map(cell_text, groups["n"]))}
    if everyone["n_synthetic"].sum():
        columns["synthetic"] = list(map(cell_text, groups["n_synthetic"]))
    columns |= {
        "rate": list(map(percent, groups["selection_rate"])),
        "ratio": list(map(ratio_text, groups["impact_ratio"])),
        "95% interval": list(
            map(interval, groups["impact_ratio_low"], groups["impact_ratio_high"])
        ),
        "adjusted p": list(map(p_text, groups["p_adjusted"])),
    }
    if groups["shortfall"].max():
        short = (None if n is None else round(n) for n in groups["shortfall"])
        columns["shortfall"] = list(map(cell_text, short))
    for name in ("tpr", "fpr"):
        if name in groups.columns:
            columns[name.upper()] = list(map(percent, groups[name]))
    if "auc" in groups.columns:
        columns["AUC"] = list(map(cell_text, groups["auc"]))
    if "scoring_rate" in groups.columns:
        columns["above median"] = list(map(percent, groups["scoring_rate"]))
    marks = {"is_reference": "reference", "is_flagged": "below 4/5", "is_small": "small"}
    marks["is_unknown"] = "unknown"
    columns["note"] = [
        ", ".join(word for word, applies in zip(marks.values(), row, strict=True) if applies)
        for row in groups.select(*marks).iter_rows()
    ]
    return Grid(
        headings=list(columns),
        numeric=[name not in ("group", "note") for name in columns],
        rows=[list(row) for row in zip(*columns.values(), strict=True)],
        flagged=groups["is_flagged"].fill_null(False).to_list(),
        n_omitted=everyone.height - groups.height,
    )


def as_text(results: Tables) -> str:
    """The finding, then the groups, then the rest."""
    grid = group_grid(results.ranked(), MOST_PRINTED)
    lines = grid.lines()
    if grid.n_omitted:
        lines.append(f"... and {grid.n_omitted:,} more")
    said = [fill(sentence, 96) for sentence in findings(results)]
    footing = fill(f"{title(results)}: {scope(results)}", 96)
    return "\n".join([*said[:2], "", *lines, "", *said[2:], footing])
