"""The gaps as one HTML file that needs no network, and as a notebook's output."""

from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._errors import printable
from fairframe._gaps.check import reaches
from fairframe._gaps.measures import MOST_DRAWN, Figures
from fairframe._gaps.places import WHOLE
from fairframe._gaps.quarters import QUARTERS
from fairframe._gaps.report.findings import findings
from fairframe._gaps.report.grids import MOST_PRINTED, explained_grid, group_grid, pay_grid
from fairframe._gaps.report.wording import amount_text, named, scope, title, widest
from fairframe._gaps.tables import column_shares
from fairframe._output.html import render
from fairframe._output.words import percent

_MOST_LISTED = 500
_WIDE, _NARROW = 9.2, 3.5  # Inches.


def as_snippet(measures: Figures) -> str:
    return render(
        __package__,
        "snippet.html",
        findings=findings(measures),
        grid=group_grid(measures, WHOLE, MOST_PRINTED),
        footing=f"{title(measures)}: {scope(measures)}",
    )


def as_page(measures: Figures) -> str:
    others = widest(measures, measures.outcome[WHOLE])
    return render(
        __package__,
        "page.html",
        title=title(measures),
        scope=scope(measures),
        findings=findings(measures),
        is_flagged=others.select(reaches("mean_gap").any()).item(),
        tiles=_tiles(measures, others),
        min_cell=measures.subject.min_cell,
        charts=_charts(measures),
        groups=group_grid(measures, WHOLE, _MOST_LISTED),
        quarters=_quarters(measures),
        explained=measures.split and explained_grid(measures, _MOST_LISTED),
        columns=_columns(measures) if measures.split else {},
        parts={
            printable(parts.groups.names[0]): group_grid(measures, view, _MOST_LISTED)
            for view, parts in measures.places.parts.items()
        },
        pay=pay_grid(measures, _MOST_LISTED) if measures.variable else None,
        version=__version__,
    )


def _tiles(measures: Figures, others: pl.DataFrame) -> dict[str, str]:
    """The figures of the group that the finding is about."""
    worst = others.head(1)
    tiles = {"mean gap": worst["mean_gap"]}
    if not measures.is_binary:
        tiles["median gap"] = worst["median_gap"]
    if measures.split:
        tiles["adjusted gap"] = measures.split.parts.join(worst, "group", how="semi")[
            "adjusted_gap"
        ]
    return {name: percent(values.item()) for name, values in tiles.items() if values.count()}


def _charts(measures: Figures) -> dict[str, str] | None:
    bars = measures.distribution
    if bars is None or bars.is_empty() or measures.is_binary:
        return None
    from fairframe._gaps.report.chart import distributions  # A notebook needs no matplotlib.

    drawn = measures.outcome[WHOLE].join(bars, "group", how="semi")
    drawn = named(measures, drawn.sort("is_reference", "mean", "group", descending=True))
    return {
        "wide": distributions(bars, drawn, _WIDE),
        "narrow": distributions(bars, drawn, _NARROW),
    }


def _quarters(measures: Figures) -> dict[str, list[tuple[str, float | None]]]:
    """For each of the largest groups, its share of each quarter."""
    if measures.quarters is None or measures.is_binary or measures.quarters.height <= len(QUARTERS):
        return {}
    largest = measures.quarters.filter(
        pl.sum("n").over("group").rank("dense", descending=True) <= MOST_DRAWN
    ).head(MOST_DRAWN * len(QUARTERS))
    return {
        rows["name"][0]: rows.select("quarter", "share").rows()
        for rows in named(measures, largest).partition_by("group")
    }


def _columns(measures: Figures) -> dict[str, list[dict[str, Any]]]:
    """For each group, a bar for each column's amount and one for what is left, on one scale."""
    assert measures.split
    shares = (
        column_shares(measures).drop_nulls("amount").select("group", "column", "amount", "part")
    )
    left = measures.split.parts.join(shares, "group", how="semi").select(
        "group", column=pl.lit("what is left"), amount="direct", part=pl.lit("direct")
    )
    rows = named(measures, pl.concat([shares, left]))
    low, high = pl.min("amount").clip(upper_bound=0), pl.max("amount").clip(lower_bound=0)
    amount = pl.col("amount")
    rows = rows.with_columns(
        start=((amount.clip(upper_bound=0) - low) / (high - low)).fill_nan(0),
        width=(amount.abs() / (high - low)).fill_nan(0),
    )
    return {
        own["name"][0]: [
            row
            | {
                "column": printable(row["column"]),
                "text": amount_text(row["amount"], measures, True),
            }
            for row in own.iter_rows(named=True)
        ]
        for own in rows.partition_by("group")[:MOST_DRAWN]
    }
