"""`fairframe audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairframe import _options as default
from fairframe._cli import audit_options, options
from fairframe._cli.options import column_option, option
from fairframe._errors import FairframeError, printable

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source

_CHECK: dict[str, Any] = {"section": "Checks (exit with 1 if one fails)"}
_RATIOS = ("equal_opportunity_ratio", "predictive_equality_ratio")
_MEASURES = (
    *("demographic_parity", "conditional_parity", "equal_opportunity", "predictive_equality"),
    *("average_odds", "equalized_odds", "predictive_parity"),
)


@options.table_command(
    column_option("--prediction", help="The decisions. Without it, the label is audited."),
    column_option("--score", help="A number that is higher for the favorable outcome."),
    column_option("--risk", help="Or a number that is higher for the unfavorable one."),
    option(
        "--cutoff",
        type=float,
        help="The decision is a score from this value up, or a risk up to it.",
    ),
    option("--select", type=float, metavar="SHARE", help="Or a score in this top share: 0.3."),
    options.weight,
    options.count,
    audit_options.person,
    audit_options.reference,
    audit_options.intersect,
    audit_options.over,
    audit_options.period,
    column_option("--strata", help="What may explain a gap, such as a department."),
    option("--beta", type=float, help="The weight of recall against precision in f_beta."),
    option("--opportunity-gap", type=float, help="The gap that tp_to_gain aims to get within."),
    options.file_option("--html", help="Also save a report as one page."),
    options.file_option("--excel", help="Also save the report as a workbook."),
    option("--title", help="The title of the report and of the workbook."),
    option("--local-law-144", is_flag=True, help="Add the tables of a New York City bias audit."),
    option(
        "--leave-out-under",
        default=0.0,
        metavar="SHARE",
        help="Leave smaller categories out of that law's ratios. It allows 0.02.",
    ),
    option("--min-cell", default=default.MIN_CELL, help="Files withhold outcomes of fewer people."),
    options.as_json,
    option(
        "--fail-under",
        type=click.FloatRange(0, 1),
        metavar="RATIO",
        help="The least impact ratio that a group may have, such as 0.8.",
        **_CHECK,
    ),
    option(
        "--fail-under-ratio",
        type=(click.Choice(_RATIOS), click.FloatRange(0, 1)),
        metavar="MEASURE RATIO",
        multiple=True,
        help="The least ratio of an error rate, as in: equal_opportunity_ratio 0.8.",
        **_CHECK,
    ),
    option(
        "--fail-over",
        type=(
            click.Choice([*(f"{name}_difference" for name in _MEASURES), "adverse_ratio"]),
            float,
        ),
        metavar="MEASURE GAP",
        multiple=True,
        help="The most that two groups may differ, as in: equal_opportunity_difference 0.1.",
        **_CHECK,
    ),
    options.file_option(
        "--baseline", help="An earlier --json. No group may be worse than there.", **_CHECK
    ),
    option("--min-rows", default=0, help="Let smaller groups through.", **_CHECK),
    option(
        "--significant", is_flag=True, help="Let a ratio through if it may be chance.", **_CHECK
    ),
    outputs=("html", "excel"),
)
def audit(
    source: "Source",
    sensitive: list[str],
    html: Path | None,
    excel: Path | None,
    title: str | None,
    local_law_144: bool,
    leave_out_under: float,
    min_cell: int,
    as_json: bool,
    fail_under: float | None,
    fail_under_ratio: tuple[tuple[str, float], ...],
    fail_over: tuple[tuple[str, float], ...],
    baseline: Path | None,
    min_rows: int,
    significant: bool,
    **settings: Any,
) -> None:
    """Show who is treated worse, by how much, and whether it is more than chance.

    \b
    fairframe audit hires.xlsx --sensitive race,sex --label hired --fail-under 0.8

    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.
    """
    from fairframe._audit import api
    from fairframe._audit.report.sections import LEGAL_KINDS
    from fairframe._output.render import table_text
    from fairframe._output.report import Table

    is_gate = fail_under is not None or bool(fail_over or fail_under_ratio) or baseline is not None
    if (min_rows or significant) and not is_gate:
        raise FairframeError(
            "Nothing would be checked. Add --fail-under, --fail-over or --baseline."
        )
    given = {name: value for name, value in settings.items() if value is not None}
    found = api.audit(source.rows, audit_options.groups(sensitive, source), **given)
    tables = found.local_law_144(leave_out_under) if local_law_144 and not as_json else {}
    click.echo(found.to_json().rstrip() if as_json else found)
    for name, rows in tables.items():
        table = table_text(Table.of(rows, LEGAL_KINDS))
        click.echo(f"\nLocal Law 144. {printable(name)}\n{table}")
    saving: dict[str, Any] = {"title": title, "min_cell": min_cell, "min_share": leave_out_under}
    if html:
        found.to_html(html, local_law_144=local_law_144, **saving)
    if excel:
        found.to_excel(excel, **saving)
    if is_gate:
        limits = {"baseline": baseline, "min_rows": min_rows, "significant": significant}
        found.check(fail_under, **dict(fail_over + fail_under_ratio), **limits)


# A score needs no label.
next(setting for setting in audit.params if setting.name == "label").required = False
