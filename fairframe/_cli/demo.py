"""`fairframe demo`: the main job, from start to end, on the Adult census table."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe._cli.command import Command
from fairframe._cli.options import SHARED
from fairframe._cli.repair import plan_text

if TYPE_CHECKING:
    import polars as pl

_GROUPS: dict[str, Any] = {"sensitive": "sex", "label": "income", "favorable": ">50K"}


@click.command(cls=Command, params=[SHARED["seed"]])
def demo(seed: int) -> None:
    """Rebalance the Adult census table, and see what that does to a model."""
    import polars as pl

    from fairframe._output.render import table_text

    people = ff.datasets.adult()
    train, test = ff.split(people.drop("fnlwgt", "education_num"), **_GROUPS, seed=seed)
    click.echo(
        f"Who earns over $50K? {len(people):,} adults from the 1994 US census\n"
        f"(Becker and Kohavi, CC BY 4.0): {len(train):,} to train on, {len(test):,} to test on."
    )

    _step("1. Plan: the rows that each group lacks")
    click.echo(plan_text(ff.plan(train, **_GROUPS)))

    _step("2. Rebalance the training rows")
    balanced = ff.rebalance(train, **_GROUPS, seed=seed)
    click.echo(f"Added {balanced['is_synthetic'].sum():,} synthetic rows.")

    _step("3. Tune the table, so that a logistic regression reaches an impact ratio of 0.8")
    tuning = ff.tune(train, **_GROUPS, impact_ratio=0.8, test=test, seed=seed)
    click.echo(f"Added {tuning.changes['added']:,} synthetic rows instead.")
    click.echo(fill(tuning.notes[0], 96))

    _step("4. Train that model on each table, and audit it on the test rows")
    tables = {"before": train, "rebalanced": balanced, "tuned": tuning.data}
    audits = {name: _audit_model(rows, test) for name, rows in tables.items()}
    selected = {
        name: pl.Series([f"{rate:6.1%}" for rate in audit.groups["selection_rate"]])
        for name, audit in audits.items()
    }
    by_group = audits["before"].groups.select("sex", **selected)
    click.echo(f"The share of each group that it selects:\n{table_text(by_group)}\n")
    measures = {
        "impact_ratio": "lowest impact ratio (1 is parity)",
        "equal_opportunity_difference": "widest gap in true positive rates",
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced accuracy",
    }
    overall = {name: audit.summary.select(*measures).row(0) for name, audit in audits.items()}
    click.echo(table_text(pl.DataFrame({"": list(measures.values()), **overall})))
    click.echo("\nThe measures conflict: equal selection rates widen the gap in true positives.")

    _step("Now your own table")
    click.echo(
        "fairframe audit loans.csv --sensitive race,sex --label approved\n"
        "fairframe rebalance loans.csv -o fair.csv --sensitive race,sex --label approved"
    )


def _step(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _audit_model(train: "pl.DataFrame", test: "pl.DataFrame") -> "ff.Audit":
    from fairframe._tune.study import Study

    study = Study.of(data=train[test.columns], **_GROUPS)
    decided = test.with_columns(decision=study.fit(study.cases.rows).predict(test))
    return ff.audit(decided, **_GROUPS, prediction="decision")
