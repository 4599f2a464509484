"""The commands that change a table, or weigh a change: `plan`, `rebalance`, `tune`, `compare`."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe import _compare, _tune
from fairframe import _options as default
from fairframe._cli import values
from fairframe._cli.command import CHECK_FAILED
from fairframe._cli.measure import show
from fairframe._cli.options import OUTPUT, Option, file, flag, number, repeated, row_limit, table
from fairframe._cli.tables import table_command, take

if TYPE_CHECKING:
    import polars as pl

    from fairframe._tables.files.scan import Source
    from fairframe._tables.files.writing import Output

_GROWING = (
    "label favorable min_share weight person seed progress "
    "ignore keep carry key move rules distance max_growth"
)
_TRAINING = f"{_GROWING} intersect model blind select plot as_json"


@table_command(
    "label favorable min_share target weight count as_json",
    table("-o --output", "Also save the plan, to edit and use as --target."),
)
def plan(source: "Source", output: "Output | None" = None, **given: Any) -> None:
    """Show how many rows rebalance would add to each group.

    \b
    fairframe plan loans.csv --sensitive race,sex --label approved
    """
    from fairframe._output.stored import Format

    as_json = given.pop("as_json", False)
    planned = ff.plan(source.rows, **given)
    if output:
        output.save(planned.lazy())
    stored = Format("plan", version=1)
    click.echo(stored.dump({"groups": planned}).rstrip() if as_json else plan_text(planned))


def plan_text(planned: "pl.DataFrame") -> str:
    """The plan in the width of a terminal: the reference is named in the notes."""
    import polars as pl

    from fairframe._output.render import table_text

    if "is_reference" not in planned:  # A plan for several classes.
        return table_text(planned.with_columns(pl.col("note").fill_null("")))
    reference = pl.when("is_reference").then(pl.lit("reference"))
    noted = planned.with_columns(note=pl.coalesce("note", reference, pl.lit("")))
    unused = [n for n in ("add_favorable", "add_unfavorable") if not planned[n].sum()][-1:]
    return table_text(noted.drop("is_reference", *unused))


@table_command(
    table("-o --output", OUTPUT, required=True),
    Option("--method", f"One of {', '.join(default.METHODS)}.", default=default.METHOD),
    f"target partition_by mode {_GROWING}",
    flag("--provenance", "Add the input rows that each new row came from."),
    row_limit("--block-rows", "Cut a larger subgroup into blocks.", default=default.BLOCK_ROWS),
    file("--record", "Save the options, the plan and the findings as JSON."),
)
def rebalance(source: "Source", output: "Output", record: Any = None, **given: Any) -> None:
    """Add synthetic rows until every group has the same share of favorable labels.

    INPUT streams, so it may be larger than memory. The output appears whole or not at all.

    \b
    fairframe rebalance loans.parquet -o fair.parquet --sensitive race,sex --label approved
    """
    from fairframe._neighbors.jit import in_parallel
    from fairframe._tables.files.places import replacing
    from fairframe._tables.files.verbatim import rewrite

    counts = [(0, 0)]

    def count(batch: "pl.DataFrame") -> "pl.DataFrame":
        counts.append((batch.height, int(batch[default.FLAG].sum())))
        return batch

    def run(_: None) -> None:
        def change(rows: "pl.LazyFrame") -> "pl.LazyFrame":
            return ff.rebalance(rows, record=draft, **given).map_batches(count, streamable=True)

        # The record takes its name after the table does, so it never describes a run that failed.
        with replacing(record) if record else nullcontext() as draft:
            rewrite(source, change, output)

    # Polars can miss Ctrl-C. This thread only waits, so it gets it and stops the other's jobs.
    list(in_parallel(run, [None]))
    n_rows, n_new = map(sum, zip(*counts, strict=True))
    click.echo(f"Wrote {n_rows:,} rows to {output.place}, {n_new:,} of them synthetic.", err=True)


@table_command(
    table("-o --output", "Where to write the table with its weights.", required=True),
    Option(
        "--target",
        "independence (the default), class, any of rebalance's, or a file that tune saved.",
        lambda text: values.parsed(text, float),
    ),
    Option("--name", "What to call the new column.", default=default.WEIGHT),
    "partition_by mode label favorable min_share weight",
)
def reweigh(source: "Source", output: "Output", **given: Any) -> None:
    """Add a column of sample weights, and no rows.

    \b
    fairframe reweigh loans.csv -o fair.csv --sensitive sex --label approved --target targets.csv
    """
    from fairframe._tables.files.verbatim import rewrite

    rewrite(source, lambda rows: ff.reweigh(rows, **given), output)


@table_command(
    number("--impact-ratio", f"The goal.  [default: {_tune.IMPACT_RATIO}]"),
    number("--equal-opportunity-ratio", "Or that of the true positive rates."),
    number("--opportunity-gap", "Or the widest gap in true positive rates."),
    number("--odds-gap", "Or the widest gap in true or false positive rates."),
    number("--max-loss", "The most accuracy, or with --select AUC, to give up."),
    Option("--method", "weights, massage, or a way to make rows.", default=default.METHOD),
    table("--test", "Rows that the search never sees, read as INPUT is."),
    row_limit("--sample", "Search a larger table on so many rows.", default=_tune.SAMPLE),
    file("--targets", "Save the targets, to use them again."),
    table("-o --output", OUTPUT),
    f"partition_by mode html title reference {_TRAINING}",
)
def tune(source: "Source", output: "Output | None" = None, **given: Any) -> None:
    """Find the training table on which a model meets a fairness goal most accurately.

    If the goal is not met, the files hold the nearest result and the exit code is 1.
    For groups that are known only as probabilities, give --sensitive White=p_white,Black=p_black.

    \b
    fairframe tune loans.csv --sensitive race,sex --label approved --blind --targets targets.csv
    """
    from fairframe._tables.files.verbatim import rewrite

    targets, showing = given.pop("targets", None), take(given, "as_json", "html", "plot", "title")
    found = ff.tune(source.rows, **given)
    show(found, **showing)
    if targets:
        found.save(targets)
    if output:
        rewrite(source, found.apply, output)
    if not found.met:
        raise click.exceptions.Exit(CHECK_FAILED)


@table_command(
    repeated(
        "--methods",
        f"The mitigations.  [default: {','.join(_compare.METHODS)}]",
        lambda lists: list(map(str, values.columns(lists))),
    ),
    Option("--repeats", "How many splits each is run on.", default=_compare.REPEATS),
    Option("--test-size", "The share that a split holds out.", default=default.TEST_SIZE),
    flag("--pairs", "Also show each pair of groups."),
    table("-o --output", "Save every measure's mean and spread as a table."),
    _TRAINING,
)
def compare(source: "Source", output: "Output | None" = None, **given: Any) -> None:
    """Show which mitigation suits this table, on rows that none of them touched.

    \b
    fairframe compare loans.csv --sensitive race,sex --label approved --plot methods.png
    """
    plot, pairs, as_json = (given.pop(name, None) for name in ("plot", "pairs", "as_json"))
    found = ff.compare(source.rows, **given)
    click.echo(found.to_json(pairs=bool(pairs)).rstrip() if as_json else found)
    if pairs and not as_json:
        click.echo(f"\n{_pairs_text(found.pairs)}")
    if output:
        output.save(found.summary.lazy())
    if plot:
        found.plot(plot)


def _pairs_text(pairs: "pl.DataFrame") -> str:
    import polars as pl

    from fairframe._output.render import table_text

    names = [
        pl.Series(side, [" / ".join(map(str, group.values())) for group in pairs[side]])
        for side in ("unprivileged", "privileged")
    ]
    return table_text(pairs.with_columns(names).select(pl.exclude("^.*_std$")))
