"""`fairframe compare` and `fairframe tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe import _compare, _tune
from fairframe import _options as default
from fairframe._cli import audit_options, options, values
from fairframe._cli.command import CHECK_FAILED
from fairframe._cli.options import columns_option, file_option, option

if TYPE_CHECKING:
    import polars as pl

    from fairframe._tables.files.places import Place
    from fairframe._tables.files.scan import Source

_SHARED = [
    option("--model", type=click.Choice(default.MODELS), default=default.MODELS[0]),
    option("--blind", is_flag=True, help="Never give the model the sensitive columns."),
    option("--select", type=float, help="The share that you accept, from the highest score down."),
    options.column_option("--person", help="Keep each person's rows on one side of every split."),
    file_option("--plot", help="Draw fairness against accuracy: a .png, .svg or .pdf file."),
    options.as_json,
    options.seed,
    columns_option("--ignore", help="Hide from the model, and leave out of the distance."),
    options.keep,
    options.weight,
    audit_options.intersect,
    columns_option("--carry", help="Leave out of the distance, and copy from the parent."),
    options.key,
    options.move,
    option("--rule", "rules", metavar="SQL", multiple=True, help="A condition for every new row."),
    options.distance,
    options.max_growth,
    options.progress,
]


@options.table_command(
    option(
        "--methods",
        metavar="NAMES",
        multiple=True,
        default=[",".join(_compare.METHODS)],
        callback=lambda *given: list(map(str, values.columns(*given))),
        help="The mitigations to compare.",
    ),
    option("--repeats", default=_compare.REPEATS, help="How many splits each is run on."),
    option("--test-size", default=default.TEST_SIZE, help="The share that a split holds out."),
    option("--pairs", is_flag=True, help="Also show each pair of groups."),
    file_option("-o", "--output", help="Save every measure's mean and spread as a table."),
    *_SHARED,
    outputs=("output", "plot"),
)
def compare(
    source: "Source",
    output: Path | None,
    plot: Path | None,
    pairs: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Show which mitigation suits this table, on rows that none of them touched.

    \b
    fairframe compare loans.csv --sensitive race,sex --label approved --plot methods.png
    """
    from fairframe._tables.files.writing import write

    _check_kinds(plot, output)
    found = ff.compare(source.rows, **settings)
    if as_json:
        click.echo(found.to_json(pairs=pairs).encode(), nl=False)
    else:
        click.echo(f"{found}\n\n{_pairs_text(found.pairs)}" if pairs else found)
    if output:
        write(found.summary, output)
    if plot:
        found.plot(plot)


@options.table_command(
    option("--impact-ratio", type=float, help=f"The goal.  [default: {_tune.IMPACT_RATIO}]"),
    option("--equal-opportunity-ratio", type=float, help="Or that of the true positive rates."),
    option("--opportunity-gap", type=float, help="Or the widest gap in true positive rates."),
    option("--odds-gap", type=float, help="Or the widest gap in true or false positive rates."),
    option("--max-loss", type=float, help="The most accuracy, or with --select AUC, to give up."),
    audit_options.reference,
    option("--test", metavar="PATH", help="Rows that the search never sees, to confirm it on."),
    file_option("--html", help="Save a record for a model review."),
    options.output(),
    options.partition_by,
    options.mode,
    file_option("--targets", help="Save the targets, to use them again."),
    option(
        "--method",
        metavar="NAME",
        default=default.METHOD,
        help="weights, a way of making rows, or massage to relabel.",
    ),
    options.limit_option(
        "--sample",
        default=str(_tune.SAMPLE),
        help="Search a larger table on a sample of so many rows.",
    ),
    *_SHARED,
    outputs=("output", "targets", "plot", "html"),
)
def tune(
    source: "Source",
    output: "Place | None",
    partition_by: list[str],
    mode: str | None,
    targets: Path | None,
    html: Path | None,
    plot: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the training table on which a model meets a fairness goal most accurately.

    If the goal is not met, the files hold the nearest result and the exit code is 1.
    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.

    \b
    fairframe tune loans.csv --sensitive race,sex --label approved --blind --targets targets.csv
    """
    from fairframe._tables.files.verbatim import rewrite
    from fairframe._tables.files.writing import output_format

    _check_kinds(plot, targets)
    if output:
        output_format(output, partition_by, mode)
    settings["sensitive"] = audit_options.groups(settings["sensitive"], source)
    found = ff.tune(source.rows, **settings)
    if as_json:
        click.echo(found.to_json().encode(), nl=False)
    else:
        click.echo(found)
    if targets:
        found.save(targets)
    if output:
        rewrite(source, found.apply, output, partition_by, mode)
    if plot:
        found.plot(plot)
    if html:
        found.to_html(html)
    if not found.met:
        raise click.exceptions.Exit(CHECK_FAILED)


def _check_kinds(plot: Path | None, *tables: Path | None) -> None:
    """Refuse a file of the wrong kind now, rather than after minutes of training."""
    from fairframe._tables.files.writing import output_format

    for table in filter(None, tables):
        output_format(table, ())
    if plot:
        from fairframe._tune.plots import check_picture

        check_picture(plot)


def _pairs_text(pairs: "pl.DataFrame") -> str:
    import polars as pl

    from fairframe._output.render import table_text

    names = [
        pl.Series(side, [" / ".join(map(str, group.values())) for group in pairs[side]])
        for side in ("unprivileged", "privileged")
    ]
    return table_text(pairs.with_columns(names).select(pl.exclude("^.*_std$")))
