"""`fairframe gaps`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairframe import _options as default
from fairframe._cli import audit_options, options
from fairframe._cli.options import column_option, columns_option, option
from fairframe._errors import FairframeError

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source

_CHECK: dict[str, Any] = {"section": "Checks (exit with 1 if one fails)"}
_GAPS = ("mean_gap", "median_gap", "adjusted_gap", "strata_gap", "mean_difference")
_MEASURES = (*_GAPS, "mae_ratio", "bias", "mae", "rmse")


@options.table_command(
    columns_option("--outcome", required=True, help="The number. Several columns are added up."),
    column_option("--prediction", help="What a model predicts for it. Adds the errors by group."),
    audit_options.reference,
    audit_options.intersect,
    columns_option("--explain", help="What the group may affect, such as a job level."),
    columns_option("--background", help="What merely goes with the group, such as age."),
    option("--pooled", is_flag=True, help="Split by one fit of everyone, not of each group."),
    column_option("--hours", help="The hours that the outcome pays for."),
    columns_option("--variable", help="Bonuses and other variable pay. Makes a pay report."),
    options.weight,
    audit_options.person,
    column_option("--strata", help="Also compare within each of its values, such as a category."),
    audit_options.over,
    audit_options.period,
    option("--min-cell", default=default.MIN_CELL, help="Withhold the figures of fewer people."),
    options.file_option("--html", help="Also save a report as one page."),
    options.file_option("--excel", help="Also save a workbook with a sheet for each table."),
    option("--title", help="The title of the report and of the workbook."),
    options.as_json,
    option(
        "--fail-over",
        type=(click.Choice(_MEASURES), click.FloatRange(0)),
        metavar="MEASURE LIMIT",
        multiple=True,
        help=f"A limit, as in: mean_gap 0.05. The measures are {', '.join(_MEASURES)}.",
        **_CHECK,
    ),
    options.file_option(
        "--baseline", help="An earlier --json. No group may be worse than there.", **_CHECK
    ),
    option("--min-rows", default=0, help="Let smaller groups through.", **_CHECK),
    option("--significant", is_flag=True, help="Let a gap through if it may be chance.", **_CHECK),
    outputs=("html", "excel"),
)
def gaps(
    source: "Source",
    sensitive: list[str],
    html: Path | None,
    excel: Path | None,
    title: str | None,
    as_json: bool,
    fail_over: tuple[tuple[str, float], ...],
    baseline: Path | None,
    min_rows: int,
    significant: bool,
    **settings: Any,
) -> None:
    """Show how far a number, such as pay, differs between groups, and what accounts for it.

    \b
    fairframe gaps payroll.xlsx --sensitive sex --outcome pay --explain grade --html pay.html

    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.
    """
    from fairframe._gaps import api

    is_gate = bool(fail_over) or baseline is not None
    if (min_rows or significant) and not is_gate:
        raise FairframeError("Nothing would be checked. Add --fail-over or --baseline.")
    found = api.gaps(source.rows, audit_options.groups(sensitive, source), **settings)
    click.echo(found.to_json().rstrip() if as_json else found)
    if html:
        found.to_html(html, title=title)
    if excel:
        found.to_excel(excel, title=title)
    if is_gate:
        limits: dict[str, Any] = {"mean_gap": None, **dict(fail_over), "baseline": baseline}
        found.check(**limits, min_rows=min_rows, significant=significant)


# A number takes the label's place.
gaps.params = [setting for setting in gaps.params if setting.name not in ("label", "favorable")]
