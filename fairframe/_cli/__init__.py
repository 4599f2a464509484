"""The `fairframe` command. Nothing here imports a heavy library before a command runs."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

import fairframe as ff
from fairframe._cli.command import BUG, Command
from fairframe._cli.demo import demo
from fairframe._cli.measure import audit, check_rows, gaps
from fairframe._cli.repair import compare, plan, rebalance, reweigh, tune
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

    # DuckDB would open any other file as a view in memory, and the macros would be lost.
    if database.suffix.lower() not in (".duckdb", ".db", ".ddb"):
        raise FairframeError(f"{database} is not a DuckDB file. Name a .duckdb, .db or .ddb file.")
    # A new file is otherwise in a format that only the installed release of DuckDB opens.
    config: dict[str, Any] = {"storage_compatibility_version": "v1.4.0"}
    try:
        with duckdb.connect(database.absolute(), config=config) as connection:
            ff.register(connection, stored=True)
    except duckdb.Error as error:
        raise FairframeError(f"Cannot store the macros in {database}: {error}") from error
    click.echo(f"Stored the macros in {database}.", err=True)


@click.group(
    commands=[audit, check_rows, compare, demo, gaps, plan, rebalance, register, reweigh, tune],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(ff.__version__, prog_name="fairframe")
def main() -> None:
    """Measure and repair unequal outcomes between groups in a training table.

    Results go to stdout and messages to stderr. The exit code is 0 when all is well, 1 when a
    fairness check fails, and 2 for bad input. Start with `fairframe demo`.
    """


def run() -> None:
    """`main`, in a process of its own, which ends without unloading its libraries one by one."""
    code: Any = BUG
    atexit.register(lambda: os._exit(code))  # The first runs last, once all else has tidied up.
    gc.set_threshold(200_000)  # Imports make many objects, which each collection would walk again.
    sys.setswitchinterval(5e-4)  # Or beside a busy thread, each call to Polars ends 5 ms late.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 on every system. A terminal may lack some letters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        # On Windows, Click would expand even a quoted glob into several arguments.
        main(prog_name="fairframe", windows_expand_args=False)
    except SystemExit as end:
        code = end.code
