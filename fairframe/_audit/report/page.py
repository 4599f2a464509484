"""An audit as one HTML file that needs no network, and as a notebook's output."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._audit.measures import Measures
from fairframe._audit.report.findings import findings, ranked, scope, title
from fairframe._audit.report.tables import MOST_PRINTED, group_grid, shortlist
from fairframe._errors import printable
from fairframe._output.grid import Grid
from fairframe._output.html import render
from fairframe._output.words import cell_text, p_text, percent, ratio_text

_MOST_DRAWN = 80
_MOST_LISTED = 500
_MOST_PROXIES = 6
_WIDE, _NARROW = 9.2, 3.5  # Inches.


def as_snippet(measures: Measures) -> str:
    return render(
        __package__,
        "snippet.html",
        findings=findings(measures),
        grid=group_grid(measures, MOST_PRINTED),
        footing=f"{title(measures)}: {scope(measures)}",
    )


def as_page(
    audits: Mapping[str, Measures],
    proxies: pl.DataFrame | None,
    subgroups: pl.DataFrame | None,
    checks: Mapping[str, pl.DataFrame],
) -> str:
    """`audits` holds one audit under an empty name, or two under "Before" and "After"."""
    first = next(iter(audits.values()))
    # One scale for both audits, or the eye would compare unlike things.
    drawn = {name: shortlist(ranked(measures), _MOST_DRAWN) for name, measures in audits.items()}
    reach = pl.max_horizontal("selection_rate", "selection_rate_high", 0.05).max()
    top = min(1, 1.03 * max(groups.select(reach).item() for groups in drawn.values()))
    order = {name: place for place, name in enumerate(next(iter(drawn.values()))["name"])}
    place = pl.col("name").replace_strict(order, default=len(order))
    sides = [
        _side(name, measures, drawn[name].sort(place, maintain_order=True), top, len(audits))
        for name, measures in audits.items()
    ]
    return render(
        __package__,
        "page.html",
        title=title(first),
        sides=sides,
        proxies=None if proxies is None else _strongest(proxies),
        subgroups=None if subgroups is None else _subgroup_grid(subgroups),
        checks={name: Grid.of(table, _MOST_LISTED) for name, table in checks.items()},
        version=__version__,
    )


def _side(
    name: str, measures: Measures, drawn: pl.DataFrame, top: float, n_sides: int
) -> dict[str, Any]:
    from fairframe._audit.report import charts  # A notebook's snippet needs no matplotlib.

    summary, sensitive = measures.summary.row(0, named=True), measures.subject.spec.groups.names
    reference = drawn.filter("is_reference")["selection_rate"].item() or 0
    is_paired = 1 < summary["n_groups"] <= _MOST_DRAWN
    tiles = {
        "lowest impact ratio": ratio_text(summary["impact_ratio"]),
        "groups below 4/5": f"{summary['n_flagged']:,} of {summary['n_groups']:,}",
        "favorable overall": percent(summary["selection_rate"]),
    }
    if "accuracy" in summary:
        tiles["accuracy"] = percent(summary["accuracy"])
    return {
        "name": name,
        "scope": scope(measures),
        "findings": findings(measures),
        "tiles": tiles,
        "is_flagged": summary["n_flagged"] > 0,
        "wide": charts.rates(drawn, reference, top, _WIDE if n_sides == 1 else 4.6),
        "narrow": charts.rates(drawn, reference, top, _NARROW),
        "n_undrawn": summary["n_groups"] - drawn.height,
        "heat_map": charts.heat_map(drawn, measures.pairs) if is_paired else None,
        "groups": group_grid(measures, _MOST_LISTED),
        "by": {
            printable(column): group_grid(measures.by([column]), _MOST_LISTED)
            for column in (sensitive if len(sensitive) > 1 else ())
        },
        "summary": {key: cell_text(value) for key, value in summary.items()},
    }


def _strongest(proxies: pl.DataFrame) -> dict[str, list[tuple[str, float]]]:
    return {
        printable(sensitive): [
            (printable(column), strength)
            for _, column, strength in rows.filter(pl.col("strength") >= 0.005)
            .head(_MOST_PROXIES)
            .rows()
        ]
        for (sensitive,), rows in proxies.group_by("sensitive", maintain_order=True)
    }


def _subgroup_grid(subgroups: pl.DataFrame) -> Grid:
    rows = [
        [printable(who), f"{n:,}", percent(rate), percent(elsewhere), ratio_text(ratio), p_text(p)]
        for who, n, rate, elsewhere, ratio, p in subgroups.iter_rows()
    ]
    headings = ["subgroup", "n", "rate", "everyone else", "ratio", "adjusted p"]
    return replace(Grid.of(subgroups, len(rows)), headings=headings, rows=rows)
