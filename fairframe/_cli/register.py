"""`fairframe register`."""

from pathlib import Path

import click

from fairframe._cli.command import Command
from fairframe._errors import FairframeError


@click.command(cls=Command)
@click.argument("database", type=click.Path(dir_okay=False, path_type=Path))
def register(database: Path) -> None:
    """Store the SQL macros in a DuckDB file, for dbt and other tools that open it later.

    The file is made if it does not exist. Its tables are not touched.

    \b
    fairframe register warehouse.duckdb
    """
    import duckdb

    from fairframe._groups.sql import install

    # DuckDB would open any other file as a view in memory, and the macros would be lost.
    if database.suffix.lower() not in (".duckdb", ".db", ".ddb"):
        raise FairframeError(f"{database} is not a DuckDB file. Name a .duckdb, .db or .ddb file.")
    try:
        with duckdb.connect(database.absolute()) as connection:
            install(connection, stored=True)
    except duckdb.Error as error:
        raise FairframeError(f"Cannot store the macros in {database}: {error}") from error
    click.echo(f"Stored the macros in {database}.", err=True)
