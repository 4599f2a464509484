"""`fairframe rebalance`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe import _options as default
from fairframe._cli import options
from fairframe._cli.options import column_option, columns_option, file_option, option
from fairframe._tables.files.atomic import replacing

if TYPE_CHECKING:
    from fairframe._tables.files.places import Place
    from fairframe._tables.files.scan import Source


@options.table_command(
    options.output(required=True),
    options.partition_by,
    options.mode,
    option(
        "--method",
        metavar="NAME",
        default=default.METHOD,
        help=f"How rows are made or chosen: {', '.join(default.METHODS)}.",
    ),
    options.distance,
    options.target,
    options.weight,
    options.seed,
    options.ignore,
    options.keep,
    columns_option("--carry", help="Leave out of the distance, and copy from the parent."),
    options.key,
    options.move,
    column_option("--person", help="Says whose row it is, and so is null in new rows."),
    option(
        "--rule",
        "--rules",
        "rules",
        metavar="SQL",
        multiple=True,
        help="A condition that every new row meets, such as 'debt <= limit'; repeat for several.",
    ),
    option("--provenance", is_flag=True, help="Add the input rows that each new row came from."),
    options.limit_option(
        "--block-rows",
        default=str(default.BLOCK_ROWS),
        help="Cut a larger subgroup into blocks.",
    ),
    options.max_growth,
    file_option("--record", help="Save the options, the plan and the findings as JSON."),
    options.progress,
    outputs=("output", "record"),
)
def rebalance(
    source: "Source",
    output: "Place",
    partition_by: list[str],
    mode: str | None,
    record: Path | None,
    **settings: Any,
) -> None:
    """Add synthetic rows until every group has the same share of favorable labels.

    INPUT streams, so it may be larger than memory. The output appears whole or not at all.

    \b
    fairframe rebalance loans.parquet -o fair.parquet --sensitive race,sex --label approved
    """
    import polars as pl

    from fairframe._neighbors.jit import in_parallel
    from fairframe._tables.files.verbatim import rewrite

    counts = []

    def count(batch: pl.DataFrame) -> pl.DataFrame:
        counts.append((batch.height, batch[default.FLAG].sum()))
        return batch

    def run(_: None) -> None:
        def change(rows: pl.LazyFrame) -> pl.LazyFrame:
            return ff.rebalance(rows, record=draft, **settings).map_batches(count, streamable=True)

        # The record takes its name after the table does, so it never describes a run that failed.
        with replacing(record) if record else nullcontext() as draft:
            rewrite(source, change, output, partition_by, mode)

    # Polars can miss Ctrl-C. This thread only waits, so it gets it and stops the other's jobs.
    list(in_parallel(run, [None]))
    n_rows, n_synthetic = map(sum, zip((0, 0), *counts, strict=True))
    click.echo(f"Wrote {n_rows:,} rows to {output}, {n_synthetic:,} of them synthetic.", err=True)
