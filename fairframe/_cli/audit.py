"""`fairframe audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairframe._cli import options
from fairframe._cli.options import column_option, option

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source

_CHECK: dict[str, Any] = {"section": "Checks (exit with 1 if one fails)"}
_MEASURES = (
    *("demographic_parity", "conditional_parity", "equal_opportunity", "predictive_equality"),
    *("average_odds", "equalized_odds", "predictive_parity"),
)


@options.table_command(
    column_option("--prediction", help="The decisions. Without it, the label is audited."),
    column_option("--score", help="A number that is higher for the favorable outcome."),
    column_option("--weight", help="Sample weights."),
    column_option("--strata", help="What may explain a gap, such as a department."),
    option("--beta", type=float, help="The weight of recall against precision in f_beta."),
    option("--opportunity-gap", type=float, help="The gap that tp_to_gain aims to get within."),
    options.file_option("--html", help="Also save a report as one page."),
    options.as_json,
    option(
        "--fail-under",
        type=click.FloatRange(0, 1),
        metavar="RATIO",
        help="The least impact ratio that a group may have, such as 0.8.",
        **_CHECK,
    ),
    option(
        "--fail-over",
        type=(click.Choice([f"{name}_difference" for name in _MEASURES]), click.FloatRange(0, 1)),
        metavar="MEASURE GAP",
        multiple=True,
        help="The most that two groups may differ, as in: equal_opportunity_difference 0.1.",
        **_CHECK,
    ),
    option("--min-rows", default=0, help="Let smaller groups through.", **_CHECK),
    option(
        "--significant", is_flag=True, help="Let a ratio through if it may be chance.", **_CHECK
    ),
    outputs=("html",),
)
def audit(
    source: "Source",
    html: Path | None,
    as_json: bool,
    fail_under: float | None,
    fail_over: tuple[tuple[str, float], ...],
    min_rows: int,
    significant: bool,
    **settings: Any,
) -> None:
    """Show who is treated worse, by how much, and whether it is more than chance.

    \b
    fairframe audit hires.xlsx --sensitive race,sex --label hired --fail-under 0.8
    """
    from fairframe._audit import api

    found = api.audit(
        source.rows, **{k: value for k, value in settings.items() if value is not None}
    )
    click.echo(found.to_json().rstrip() if as_json else found)
    if html:
        found.to_html(html)
    if fail_under is not None or fail_over:
        found.check(fail_under, **dict(fail_over), min_rows=min_rows, significant=significant)
