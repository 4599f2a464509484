"""The options of every command that holds groups against each other."""

from typing import TYPE_CHECKING, Any

import click

from fairframe._cli.options import column_option, option
from fairframe._cli.values import ColumnName, respell

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source


def groups(sensitive: list[str], source: "Source") -> list[Any]:
    """The sensitive columns, then a dict of those that are given as GROUP=COLUMN."""
    names = source.rows.collect_schema().names()
    plain = [text for text in sensitive if text in names or "=" not in text]
    settings = (text.rpartition("=") for text in sensitive if text not in plain)
    chances = {group: respell(ColumnName(column), names) for group, _, column in settings}
    return [*plain, chances] if chances else plain


def _reference(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> str | dict[str, str] | None:
    """One value, or a setting for each column. The `=` in a band such as `>=60` sets nothing."""
    settings = [text.partition("=") for text in given]
    if all(sign and name and name[-1] not in "<>" for name, sign, _ in settings):
        return {ColumnName(name): value for name, _, value in settings} or None
    if len(given) > 1:
        raise click.BadParameter("give one value, or COLUMN=VALUE for each sensitive column.")
    return given[0]


reference = option(
    "--reference",
    metavar="VALUE|COLUMN=VALUE",
    multiple=True,
    callback=_reference,
    help="The group that others are held against. With several columns, repeat it for each.",
)
intersect = option(
    "--intersect/--no-intersect",
    default=True,
    help="Judge the combinations of the sensitive columns, as well as each alone.",
)
person = column_option("--person", help="Whose row it is, if a person can have several.")
over = column_option("--over", help="Also measure each period, or each value, of this column.")
period = option(
    "--period", metavar="day|week|month|quarter|year", help="The period, if --over holds dates."
)
