"""An audit as one HTML file that needs no network, and as a notebook's output."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._audit.report.findings import findings
from fairframe._audit.report.tables import MOST_PRINTED, group_grid, shortlist
from fairframe._audit.report.wording import provenance, scope, title
from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output.grid import Grid
from fairframe._output.html import render
from fairframe._output.words import cell_text, p_text, percent, ratio_text

_MOST_DRAWN = 80
_MOST_LISTED = 500
_MOST_PROXIES = 6
_WIDE, _NARROW = 10, 3.5  # Inches.


def as_snippet(results: Tables) -> str:
    return render(
        __package__,
        "snippet.html",
        findings=findings(results),
        grid=group_grid(results.ranked(), MOST_PRINTED),
        footing=f"{title(results)}: {scope(results)}",
    )


def as_page(
    heading: str,
    audits: Mapping[str, Tables],
    proxies: pl.DataFrame | None,
    subgroups: pl.DataFrame | None,
    checks: Mapping[str, pl.DataFrame],
    new_rows: str,
) -> str:
    """`audits` holds one audit under an empty name, or two under "Before" and "After"."""
    # One scale for both audits, or the eye would compare unlike things.
    drawn = {name: shortlist(results.ranked(), _MOST_DRAWN) for name, results in audits.items()}
    reach = pl.max_horizontal("selection_rate", "selection_rate_high", 0.05).max()
    top = min(1, 1.03 * max(groups.select(reach).item() for groups in drawn.values()))
    order = {name: place for place, name in enumerate(next(iter(drawn.values()))["name"])}
    place = pl.col("name").replace_strict(order, default=len(order))
    sides = [
        _side(name, results, drawn[name].sort(place, maintain_order=True), top, len(audits))
        for name, results in audits.items()
    ]
    return render(
        __package__,
        "page.html",
        title=heading,
        sides=sides,
        proxies=None if proxies is None else _strongest(proxies),
        subgroups=None if subgroups is None else _subgroup_grid(subgroups),
        checks={name: Grid.of(table, _MOST_LISTED) for name, table in checks.items()},
        new_rows=new_rows,
        version=__version__,
    )


def _side(
    name: str, results: Tables, drawn: pl.DataFrame, top: float, n_sides: int
) -> dict[str, Any]:
    from fairframe._audit.report import charts  # A notebook's snippet needs no matplotlib.

    summary, sensitive = results.table("summary").row(0, named=True), results.sensitive.names
    reference = float(drawn.filter("is_reference")["selection_rate"].sum())
    groups = results.ranked()
    known = drawn.filter(~pl.col("is_unknown"))
    is_paired = known.height > 1 and groups.height <= _MOST_DRAWN
    tiles = {
        "lowest impact ratio": ratio_text(summary["impact_ratio"]),
        "groups below 4/5": f"{summary['n_flagged']:,} of {(~groups['is_unknown']).sum():,}",
        "favorable overall": percent(summary["selection_rate"]),
    }
    if "accuracy" in summary:
        tiles["accuracy"] = percent(summary["accuracy"])
    widths = {"wide": _WIDE if n_sides == 1 else 4.6, "narrow": _NARROW}
    return {
        "name": name,
        "scope": f"{scope(results)} {provenance(results)}",
        "findings": findings(results),
        "tiles": tiles,
        "is_flagged": summary["n_flagged"] > 0,
        "rates": {size: charts.rates(drawn, reference, top, w) for size, w in widths.items()},
        "n_undrawn": groups.height - drawn.height,
        "heat_map": charts.heat_map(known) if is_paired else None,
        "groups": group_grid(groups, _MOST_LISTED),
        "by": {
            printable(column): group_grid(results.by([column]).ranked(), _MOST_LISTED)
            for column in (sensitive if len(sensitive) > 1 else ())
        },
        "lines": _line_charts(results, known, widths),
        "classes": _class_grids(results),
        "strata": _strata_grid(results),
        "summary": {key: cell_text(value) for key, value in summary.items()},
    }


def _line_charts(
    results: Tables, known: pl.DataFrame, widths: Mapping[str, float]
) -> dict[str, dict[str, Any]]:
    """The lines are the reference's, then those of the large groups that do worst."""
    from fairframe._audit.report import lines

    first = known.sort(~pl.col("is_reference"), "is_small", "selection_rate", nulls_last=True)
    names = first.head(lines.MOST_LINES).sort("selection_rate")["name"].to_list()
    used = results.table("summary")["selection_rate"].item() if results.subject.is_scored else None
    painters: dict[str, Callable[[pl.DataFrame, float], str]] = {
        "periods": lambda rows, width: lines.trend(rows, names, width),
        "curve": lambda rows, width: lines.curve(rows, names, used, width),
        "calibration": lambda rows, width: lines.calibration(rows, names, width),
    }
    n_known = int((~results.named()["is_unknown"]).sum())
    return {
        name: {size: paint(results.named(name), width) for size, width in widths.items()}
        | {"n_undrawn": n_known - len(names)}
        for name, paint in painters.items()
        if names and (table := results.get(name)) is not None and table.height
    }


def _class_grids(results: Tables) -> dict[str, Grid]:
    if results.get("classes") is None:
        return {}
    classes = results.ranked("classes").sort("part", maintain_order=True)
    return {
        printable(value): group_grid(groups, _MOST_DRAWN)
        for (value,), groups in classes.group_by("part", maintain_order=True)
    }


def _strata_grid(results: Tables) -> Grid | None:
    if results.get("strata") is None:
        return None
    strata = results.named("strata").sort("stratum", maintain_order=True, nulls_last=True)
    shown = strata.head(_MOST_LISTED)
    cells = shown["stratum", "name", "n", "selection_rate", "demographic_parity_difference"]
    rows = [
        [cell_text(stratum), name, f"{n:,}", percent(rate), percent(gap)]
        for stratum, name, n, rate, gap in cells.iter_rows()
    ]
    headings = [printable(results.options["strata"]), "group", "n", "rate", "gap to the best"]
    numeric = [False, False, True, True, True]
    return Grid(headings, numeric, rows, [False] * len(rows), strata.height - len(rows))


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
