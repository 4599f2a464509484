"""`fairframe plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe._cli import options

if TYPE_CHECKING:
    import polars as pl

    from fairframe._tables.files.scan import Source


@options.table_command(
    options.target,
    options.weight,
    options.count,
    options.file_option("-o", "--output", help="Also save the plan, to edit and use as --target."),
    options.as_json,
    outputs=("output",),
)
def plan(source: "Source", output: Path | None, as_json: bool, **settings: Any) -> None:
    """Show how many rows rebalance would add to each group.

    \b
    fairframe plan loans.csv --sensitive race,sex --label approved
    """
    from fairframe._output.stored import Format
    from fairframe._tables.files.writing import write

    planned = ff.plan(source.rows, **settings)
    if output:
        write(planned, output)
    if as_json:
        click.echo(Format("plan", version=1).dump({"groups": planned}).encode(), nl=False)
    else:
        click.echo(plan_text(planned))


def plan_text(planned: "pl.DataFrame") -> str:
    """The plan in the width of a terminal: the reference is named in the notes."""
    import polars as pl

    from fairframe._output.render import table_text

    reference = pl.when("is_reference").then(pl.lit("reference"))
    noted = planned.with_columns(note=pl.coalesce("note", reference, pl.lit("")))
    unused = [n for n in ("add_favorable", "add_unfavorable") if not planned[n].sum()][-1:]
    return table_text(noted.drop("is_reference", *unused))
