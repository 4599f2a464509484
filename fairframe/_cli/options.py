"""The options that several commands take. Each has the name and meaning that it has in Python."""

import sys
from functools import partial
from typing import Any

import click

from fairframe import _options as default
from fairframe._cli import values


class Option(click.Option):
    """An option that `--help` lists under a `section`, and whose text `parse` makes a value of."""

    def __init__(
        self, flags: str, help: str, parse: Any = None, section: str = "Options", **settings: Any
    ) -> None:
        super().__init__(flags.split(), help=help, show_default=True, callback=_parse, **settings)
        self.parse, self.section = parse, section


def _parse(_context: click.Context, option: Any, text: Any) -> Any:
    return option.parse(text) if option.parse and text not in (None, ()) else text


column = partial(Option, metavar="COLUMN", parse=values.ColumnName)
columns = partial(Option, metavar="COLUMNS", multiple=True, parse=values.columns)
repeated = partial(Option, metavar="VALUE", multiple=True)
flag = partial(Option, is_flag=True)
number = partial(Option, type=float)
row_limit = partial(Option, metavar="INTEGER|none", type=str, parse=values.row_limit)
file = partial(Option, metavar="FILE")
table = partial(Option, metavar="PATH")


def section(title: str, *options: Option) -> list[Option]:
    for option in options:
        option.section = title
    return list(options)


OUTPUT = (
    "A .parquet, .csv, .tsv, .arrow, .ndjson or .xlsx file, a folder to partition, or a Delta "
    "table (a new one ends in .delta). It may be a URL."
)
CHECKS = "Checks (exit with 1 if one fails)"
GROUPS = section(
    "Groups",
    columns("--sensitive", "Whose values make the groups: race,sex.", required=True),
    repeated("--bins", "Cut a group or label: age=25,60.", values.bins, metavar="COLUMN=EDGES"),
    columns("--categorical", "Numbers that are codes, not amounts."),
    repeated("--unknown", "A group that is not known; repeat, or '' for none.", values.unknown),
    Option("--max-groups", "Refuse more groups.", default=default.MAX_GROUPS),
)
READING = section(
    "Reading (needed only when an error asks for one)",
    columns("--columns", "The names for a file that has no header: age,sex."),
    Option("--delimiter", "Such as ';' or tab.", lambda c: "\t" if c in (r"\t", "tab") else c),
    Option("--quote", "'' if quotes are plain text, or '\"'."),
    Option("--encoding", "Such as utf-8 or cp1252."),
    Option("--header-row", "The row of column names, from 1.", type=int),
    Option("--totals", "Rows that look like totals.", type=click.Choice(["drop", "keep"])),
    Option("--decimal", "The decimal mark.", type=click.Choice(".,")),
    repeated("--date-format", "Such as %d/%m/%Y; repeat for several.", metavar="FORMAT"),
    repeated("--missing", "One more spelling of null."),
    columns("--text", "Keep as text."),
    columns("--numbers", "Read as numbers, even if 12 and 12.0 merge."),
    Option("--sheet", "The sheet of a workbook."),
    Option("--table", "The table of a DuckDB file."),
)
STORAGE = repeated(
    "--storage-option --storage-options storage_options",
    "A setting for URLs, such as aws_region=eu-west-1; repeat for several.",
    values.storage_options,
    metavar="NAME=VALUE",
)

_SHARED = [
    *section(
        "Groups",
        column("--label", "The outcome.", required=True),
        repeated("--favorable", "The good outcome (repeat for several), or a cut-off: '>=70'."),
        Option("--min-share", "The least share of a reference group.", default=default.MIN_SHARE),
        repeated(
            "--reference",
            "The group that others are held against. With several columns, repeat it for each.",
            values.reference,
            metavar="VALUE|COLUMN=VALUE",
        ),
        Option("--intersect/--no-intersect", "Judge the columns' combinations too.", default=True),
        column("--strata", "Also compare within each of its values, such as a department."),
        column("--over", "Also measure each period, or each value, of this column."),
        Option("--period", "If --over holds dates: day, week, month, quarter or year."),
    ),
    column("--weight", "Sample weights."),
    column("--count", "How many people each row stands for."),
    column("--person", "Whose row it is, or '' if each row is a person.", parse=values.person),
    number("--select", "The share that is accepted, from the highest score down."),
    Option("--seed", "The same seed gives the same result.", default=0),
    Option(
        "--target",
        "overall, max, equal_size, a ratio of favorable to unfavorable rows, or a saved plan.",
        lambda text: values.parsed(text, float),
        metavar="RULE|RATIO|FILE",
        default=default.TARGET,
    ),
    *section(
        "New rows",
        columns("--ignore", "No features, and null in new rows."),
        columns("--keep", "Features, though they look like identifiers."),
        columns("--carry", "Left out of the distance, and copied from the parent."),
        columns("--key", "What tells rows apart. New rows get fresh keys."),
        columns("--move", "The only amounts that may move; '' for none."),
        repeated("--rule --rules rules", "What each must meet: 'debt <= limit'.", metavar="SQL"),
        Option("--distance", f"{' or '.join(default.DISTANCES)}.", default=default.DISTANCE),
        Option("--max-growth", "Refuse to add more times the table.", default=default.MAX_GROWTH),
    ),
    Option("--model", "What is trained.", type=click.Choice(default.MODELS), default="logistic"),
    flag("--blind", "Never give the model the sensitive columns."),
    columns("--partition-by", "Write a partition, such as a Hive folder, for each value."),
    Option(
        "--mode",
        "Replace the whole table, or only the partitions that the rows are in, or add to Delta.",
        type=click.Choice(["overwrite", "partitions", "append"]),
    ),
    flag("--json as_json", "Print JSON instead of a table."),
    file("--html", "Also save a report as one page."),
    file("--excel", "Also save the report as a workbook."),
    file("--plot", "Draw fairness against accuracy: a .png, .svg or .pdf file."),
    Option("--title", "The title of the saved report."),
    Option("--min-cell", "Withhold the figures of fewer people.", default=default.MIN_CELL),
    flag("--progress/--no-progress", "Show a bar.", default=lambda: sys.stderr.isatty()),
    *section(
        CHECKS,
        file("--baseline", "An earlier --json. No group may be worse than there."),
        Option("--min-rows", "Let smaller groups through.", default=0),
        flag("--significant", "Let a group through if its gap may be chance."),
    ),
]
SHARED = {option.name: option for option in _SHARED}
