"""The options that several commands take. Each has the name and meaning that it has in Python."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from fairframe import _options as default
from fairframe._cli import values
from fairframe._cli.command import Command, Option
from fairframe._cli.startup import loading

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

option = partial(click.option, cls=Option, show_default=True)
column_option = partial(option, metavar="COLUMN", callback=values.column)
columns_option = partial(option, metavar="COLUMNS", multiple=True, callback=values.columns)
limit_option = partial(option, metavar="INTEGER|none", callback=values.row_limit)
file_option = partial(option, metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))

target = option(
    "--target",
    metavar="RULE|RATIO|FILE",
    default=default.TARGET,
    callback=values.target,
    help="overall, max, equal_size, a ratio of favorable to unfavorable rows, or a saved plan.",
)
seed = option("--seed", default=0, help="The same seed gives the same result.")
ignore = columns_option("--ignore", help="Leave out of the distance, and null in new rows.")
keep = columns_option("--keep", help="Use as features, though they look like identifiers.")
weight = column_option("--weight", help="Sample weights.")
count = column_option("--count", help="How many people each row stands for.")
distance = option(
    "--distance",
    metavar="|".join(default.DISTANCES),
    default=default.DISTANCE,
    help="How alike two rows are.",
)
max_growth = option(
    "--max-growth",
    default=default.MAX_GROWTH,
    help="Refuse a plan that adds more than this many times the table.",
)
progress = option(
    "--progress/--no-progress",
    default=None,
    callback=values.progress,
    help="Show a bar.  [default: on a terminal]",
)
output = partial(
    option,
    "-o",
    "--output",
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="A .parquet, .csv, .tsv, .arrow, .ndjson or .xlsx file, or a folder to partition.",
)
partition_by = columns_option(
    "--partition-by", help="Write a folder of Parquet files, with a Hive folder for each value."
)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")

_GROUPS: dict[str, Any] = {"section": "Groups"}
_GROUPING = [
    columns_option(
        "--sensitive", required=True, help="Whose values make the groups: race,sex.", **_GROUPS
    ),
    column_option("--label", required=True, help="The outcome.", **_GROUPS),
    option(
        "--favorable",
        metavar="VALUE",
        multiple=True,
        callback=lambda _context, _option, given: given or None,
        help="The good outcome (repeat for several), or a cut-off such as '>=70'. Not needed for "
        "0/1, yes/no or true/false.",
        **_GROUPS,
    ),
    option(
        "--bins",
        metavar="COLUMN=EDGES",
        multiple=True,
        callback=values.bins,
        help="Cut a number or a date into bands: age=25,60.",
        **_GROUPS,
    ),
    columns_option("--categorical", help="Numbers that are codes, not amounts.", **_GROUPS),
    option(
        "--unknown",
        metavar="VALUE",
        multiple=True,
        callback=values.unknown,
        help="A sensitive value that means 'not known'; repeat for several. "
        "With '', every group is known.",
        **_GROUPS,
    ),
    option(
        "--min-share",
        default=default.MIN_SHARE,
        help="The share of the table that a group needs to be the reference.",
        **_GROUPS,
    ),
    option("--max-groups", default=default.MAX_GROUPS, help="Refuse more groups.", **_GROUPS),
]

_reading = partial(option, section="Reading (needed only when an error asks for one)")
_reading_names = partial(_reading, metavar="COLUMNS", multiple=True, callback=values.columns)
_READING = [
    _reading_names("--columns", help="The names for a file that has no header: age,sex."),
    _reading("--delimiter", metavar="CHAR", callback=values.delimiter, help="Such as ';' or tab."),
    _reading("--quote", metavar="CHAR", help="'' if quotes are plain text, or '\"'."),
    _reading("--encoding", metavar="NAME", help="Such as utf-8 or cp1252."),
    _reading("--header-row", type=int, metavar="ROW", help="The row of column names, from 1."),
    _reading("--totals", type=click.Choice(["drop", "keep"]), help="Rows that look like totals."),
    _reading("--decimal", type=click.Choice(".,"), help="The decimal mark."),
    _reading("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y."),
    _reading("--missing", metavar="VALUE", multiple=True, help="One more spelling of null."),
    _reading_names("--text", help="Keep as text."),
    _reading_names("--numbers", help="Read as numbers, even if 12 and 12.0 merge."),
    _reading("--sheet", metavar="NAME", help="The sheet of a workbook."),
    _reading("--table", metavar="NAME", help="The table of a DuckDB file."),
]


def table_command(*own: Decorator, outputs: tuple[str, ...] = ()) -> Callable[..., click.Command]:
    """Make a command that takes INPUT, the options for groups and for reading, and its `own`.

    The function is given the opened `Source`, then every option but those for reading. `outputs`
    names the options that are files to write, which are checked before anything is read.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(path: str, **options: Any) -> None:
            from fairframe._groups.spec import as_spelled
            from fairframe._tables.files.paths import check_outputs
            from fairframe._tables.files.reading import Reading
            from fairframe._tables.files.scan import open_source

            written = [options[name] for name in outputs if options[name]]
            check_outputs(written, path)
            if Path(goal := str(options.get("target"))).is_file():
                check_outputs(written, goal)
            given = {f.name: options.pop(f.name) for f in fields(Reading) if f.name != "keys"}
            grouped = [*options["sensitive"], *default.as_names(options.get("strata") or ())]
            keys = as_spelled(grouped, *map(options.get, ("label", "favorable", "bins")))
            source = open_source(path, Reading(**given, keys=keys), loading(function.__name__))
            names = source.rows.collect_schema().names()
            function(source, **{k: values.respell(value, names) for k, value in options.items()})

        command: Callable[..., None] = run
        for add in reversed([click.argument("path", metavar="INPUT"), *_GROUPING, *own, *_READING]):
            command = add(command)
        return click.command(cls=Command)(command)

    return decorate
