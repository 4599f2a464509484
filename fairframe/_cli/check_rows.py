"""`fairframe check-rows`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairframe._cli import options

if TYPE_CHECKING:
    from fairframe._tables.files.scan import Source


@options.table_command(
    options.columns_option("--ignore", help="Leave out of the check."),
    options.keep,
    options.columns_option("--carry", help="Columns that new rows copy, and that are no features."),
    options.key,
    options.column_option("--person", help="Says whose row it is."),
    options.weight,
    options.option(
        "--rule", "--rules", "rules", metavar="SQL", multiple=True, help="One more tie to check."
    ),
    options.seed,
    options.file_option("--html", help="Also save a page, with a picture of each column."),
    options.as_json,
    outputs=("html",),
)
def check_rows(source: "Source", html: Path | None, as_json: bool, **settings: Any) -> None:
    """Show how valid, realistic and revealing the new rows of a rebalanced table are.

    \b
    fairframe check-rows balanced.parquet --sensitive race,sex --label approved
    """
    from fairframe._row_check import api

    del settings["min_share"]  # No group is a reference here.
    found = api.check_rows(source.rows, **settings)
    click.echo(found.to_json().rstrip() if as_json else found)
    if html:
        found.to_html(html)
