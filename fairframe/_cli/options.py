"""The options that several commands take. Each has the name and meaning that it has in Python."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairframe import _options as default
from fairframe._cli import values
from fairframe._cli.command import Command, Option, loading

if TYPE_CHECKING:
    from fairframe._tables.files.places import Place
    from fairframe._tables.files.scan import Source

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

option = partial(click.option, cls=Option, show_default=True)
column_option = partial(option, metavar="COLUMN", callback=values.column)
columns_option = partial(option, metavar="COLUMNS", multiple=True, callback=values.columns)
limit_option = partial(option, metavar="INTEGER|none", callback=values.row_limit)
_FILE = click.Path(dir_okay=False)  # The command is given a Path on this machine, even for a URL.
file_option = partial(option, metavar="FILE", type=_FILE)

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
key = columns_option(
    "--key",
    callback=values.columns_if_given,
    help="What tells rows apart. New rows get fresh keys.",
)
move = columns_option(
    "--move", callback=values.columns_if_given, help="The only amounts that may move; '' for none."
)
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
    help="A .parquet, .csv, .tsv, .arrow, .ndjson or .xlsx file, a folder to partition, or a Delta "
    "table (a new one ends in .delta). It may be a URL.",
)
partition_by = columns_option(
    "--partition-by", help="Write a partition, such as a Hive folder, for each value."
)
mode = option(
    "--mode",
    type=click.Choice(["overwrite", "partitions", "append"]),
    help="Replace the whole table, or only the partitions that the rows are in, or add to Delta.",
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
    _reading(
        "--date-format",
        metavar="FORMAT",
        multiple=True,
        help="Such as %d/%m/%Y; repeat for several.",
    ),
    _reading("--missing", metavar="VALUE", multiple=True, help="One more spelling of null."),
    _reading_names("--text", help="Keep as text."),
    _reading_names("--numbers", help="Read as numbers, even if 12 and 12.0 merge."),
    _reading("--sheet", metavar="NAME", help="The sheet of a workbook."),
    _reading("--table", metavar="NAME", help="The table of a DuckDB file."),
    option(
        "--storage-option",
        "--storage-options",
        "storage_options",
        metavar="NAME=VALUE",
        multiple=True,
        callback=values.storage_options,
        help="A setting for URLs, such as aws_region=eu-west-1; repeat for several.",
    ),
]


def table_command(*own: Decorator, outputs: tuple[str, ...] = ()) -> Callable[..., click.Command]:
    """Make a command that takes INPUT, the options for groups and for reading, and its `own`.

    The function is given the opened `Source`, then every option but those for reading. `outputs`
    names the options that are files to write, which are checked before anything is read.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(path: str, storage_options: dict[str, str], **options: Any) -> None:
            from fairframe._tables.files.paths import check_outputs
            from fairframe._tables.files.places import locate

            place = partial(locate, storage_options=storage_options)
            written = {name: place(options[name]) for name in outputs if options[name]}
            check_outputs(list(written.values()), place(path))
            goal = options.get("target")
            if isinstance(goal, str) and ("://" in goal or Path(goal).is_file()):
                check_outputs(list(written.values()), saved := place(goal))
                options["target"] = saved.local if "://" in goal else goal
            parameters = click.get_current_context().command.params
            files = [p.name for p in parameters if p.type is _FILE and p.name and options[p.name]]
            with ExitStack() as stack:
                for name in files:
                    here = _on_this_machine(place(options[name]), is_output=name in written)
                    options[name] = stack.enter_context(here)
                options |= {name: output for name, output in written.items() if name not in files}
                source = _open(place(path), options, function.__name__)
                names = source.rows.collect_schema().names()
                function(source, **{k: values.respell(v, names) for k, v in options.items()})

        command: Callable[..., None] = run
        for add in reversed([click.argument("path", metavar="INPUT"), *_GROUPING, *own, *_READING]):
            command = add(command)
        return click.command(cls=Command)(command)

    return decorate


def _open(place: "Place", options: dict[str, Any], command: str) -> "Source":
    """The input, as the options for reading say. They are taken out of `options`."""
    from fairframe._groups.spec import as_spelled
    from fairframe._tables.files.reading import Reading
    from fairframe._tables.files.scan import open_source

    given = {f.name: options.pop(f.name) for f in fields(Reading) if f.name != "keys"}
    grouped = [*options["sensitive"], *default.as_names(options.get("strata") or ())]
    keys = as_spelled(grouped, *map(options.get, ("label", "favorable", "bins")))
    return open_source(place, Reading(**given, keys=keys), loading(command))


@contextmanager
def _on_this_machine(file: "Place", is_output: bool) -> Iterator[Path]:
    """A report, a record or a baseline. One at a URL is copied down, or up once it is written."""
    from fairframe._tables.files.places import Remote

    if not isinstance(file, Remote):
        yield Path(file.path)
    elif not is_output:
        yield file.local
    else:
        with file.staging() as folder:
            draft = folder / file.path.name
            try:
                yield draft
            finally:  # A report is saved even if its check fails.
                if draft.exists():
                    file.put(draft)
