"""The commands that print a report: `audit`, `gaps` and `check-rows`."""

from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe._cli.options import CHECKS, Option, column, columns, flag, number, section
from fairframe._cli.tables import table_command, take
from fairframe._errors import FairframeError, printable

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source

_REPORT = "reference intersect strata over period min_share weight person as_json html excel title"
_RATIOS = ("equal_opportunity_ratio", "predictive_equality_ratio")
_CRITERIA = (
    *("demographic_parity", "conditional_parity", "equal_opportunity", "predictive_equality"),
    *("average_odds", "equalized_odds", "predictive_parity"),
)
_DIFFERENCES = (*(f"{name}_difference" for name in _CRITERIA), "adverse_ratio")
_GAPS = ("mean_gap", "median_gap", "adjusted_gap", "strata_gap", "mean_difference")
_ERRORS = ("mae_ratio", "bias", "mae", "rmse")


def _limits(flags: str, measures: tuple[str, ...], most: float | None = None) -> Option:
    kinds = (click.Choice(measures), click.FloatRange(0, most))
    said = f"A limit on one of: {', '.join(measures)}."
    return Option(flags, said, dict, CHECKS, type=kinds, metavar="MEASURE LIMIT", multiple=True)


@table_command(
    *section("Groups", column("--label", "The outcome. A score needs none.")),
    column("--prediction", "The decisions. Without it, the label is audited."),
    column("--score", "A number that is higher for the favorable outcome."),
    column("--risk", "Or a number that is higher for the unfavorable one."),
    number("--cutoff", "The decision is a score from this value up, or a risk up to it."),
    f"favorable select count {_REPORT} min_cell",
    number("--beta", "The weight of recall against precision in f_beta."),
    number("--opportunity-gap", "The gap that tp_to_gain aims to get within."),
    flag("--local-law-144", "Add the tables of a New York City bias audit."),
    number("--leave-out-under", "Leave smaller shares out of that law's ratios. It allows 0.02."),
    Option("--fail-under", "The least impact ratio.", section=CHECKS, type=click.FloatRange(0, 1)),
    _limits("--fail-under-ratio", _RATIOS, most=1),
    _limits("--fail-over", _DIFFERENCES),
    "baseline min_rows significant",
)
def audit(
    source: "Source", local_law_144: bool = False, leave_out_under: float = 0, **given: Any
) -> None:
    """Show who is treated worse, by how much, and whether it is more than chance.

    \b
    fairframe audit hires.xlsx --sensitive race,sex --label hired --fail-under 0.8

    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.
    """
    from fairframe._audit.report.local_law import LEGAL_KINDS
    from fairframe._output.render import table_text
    from fairframe._output.report import Table

    limits, showing = _take_limits(given), take(given, "as_json", "html", "excel", "title")
    saving = {"min_share": leave_out_under, **take(given, "min_cell")}
    found = ff.audit(source.rows, **given)
    is_printed = local_law_144 and not showing.get("as_json")
    tables = found.local_law_144(leave_out_under) if is_printed else {}
    saving |= {"local_law_144": True} if local_law_144 else {}  # A workbook has them unasked.
    show(found, **showing, **saving)
    for name, rows in tables.items():
        click.echo(f"\nLocal Law 144. {printable(name)}\n{table_text(Table.of(rows, LEGAL_KINDS))}")
    if limits:
        found.check(limits.pop("fail_under", None), **limits)


@table_command(
    columns("--outcome", "The number. Several columns are added up.", required=True),
    column("--prediction", "What a model predicts for it. Adds the errors by group."),
    columns("--explain", "What the group may affect, such as a job level."),
    columns("--background", "What merely goes with the group, such as age."),
    flag("--pooled", "Split by one fit of everyone, not of each group."),
    column("--hours", "The hours that the outcome pays for."),
    columns("--variable", "Bonuses and other variable pay. Makes a pay report."),
    f"{_REPORT} min_cell",
    _limits("--fail-over", _GAPS + _ERRORS),
    "baseline min_rows significant",
)
def gaps(source: "Source", **given: Any) -> None:
    """Show how far a number, such as pay, differs between groups, and what accounts for it.

    \b
    fairframe gaps payroll.xlsx --sensitive sex --outcome pay --explain grade --html pay.html

    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.
    """
    limits, showing = _take_limits(given), take(given, "as_json", "html", "excel", "title")
    found = ff.gaps(source.rows, **given)
    show(found, **showing)
    if limits:
        found.check(limits.pop("mean_gap", None), **limits)


@table_command("label favorable ignore keep carry key rules person weight seed as_json html title")
def check_rows(source: "Source", **given: Any) -> None:
    """Show how valid, realistic and revealing the new rows of a rebalanced table are.

    \b
    fairframe check-rows balanced.parquet --sensitive race,sex --label approved
    """
    showing = take(given, "as_json", "html", "title")
    show(ff.check_rows(source.rows, **given), **showing)


def _take_limits(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a result's `check`, or none if nothing is to be checked."""
    limits = take(given, "fail_under", "baseline")
    for by_measure in take(given, "fail_over", "fail_under_ratio").values():
        limits |= by_measure
    leniency = take(given, "min_rows", "significant")
    if any(leniency.values()) and not limits:
        raise FairframeError("Nothing is checked. Add --fail-under, --fail-over or --baseline.")
    return limits and limits | leniency


def show(found: Any, as_json: bool = False, **saving: Any) -> None:
    """Print a result, and save it in each form that has a path. Other options are for reports."""
    click.echo(found.to_json().rstrip() if as_json else found)
    plot, reports = saving.pop("plot", None), take(saving, "html", "excel")
    for form, path in reports.items():
        getattr(found, f"to_{form}")(path, **saving)
    if plot:
        found.plot(plot)
