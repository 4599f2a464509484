"""`fairframe demo`: the main job, from start to end, on the Adult census table."""

from typing import TYPE_CHECKING, Any

import click

import fairframe as ff
from fairframe._cli import options
from fairframe._cli.command import Command
from fairframe._cli.plan import plan_text

if TYPE_CHECKING:
    import polars as pl

    from fairframe._audit.result import Audit

_GROUPS: dict[str, Any] = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K"}


@click.command(cls=Command)
@options.seed
def demo(seed: int) -> None:
    """Rebalance the Adult census table, and see what that does to a model."""
    import polars as pl

    from fairframe._audit.report.tables import table_text

    # The other races leave a few dozen test rows to a group, too few to show a change.
    people = ff.datasets.adult().filter(pl.col("race").is_in(["Black", "White"]))
    train, test = ff.split(people.drop("fnlwgt", "education_num"), **_GROUPS, seed=seed)
    click.echo(
        f"Who earns over $50K? {len(people):,} Black and White adults from the 1994 US census\n"
        f"(Becker and Kohavi, CC BY 4.0): {len(train):,} to train on, {len(test):,} to test on."
    )

    _step("1. Plan: the rows that each group lacks")
    click.echo(plan_text(ff.plan(train, **_GROUPS)))

    _step("2. Rebalance the training rows")
    balanced = ff.rebalance(train, **_GROUPS, seed=seed)
    click.echo(f"Added {balanced['is_synthetic'].sum():,} synthetic rows.")

    _step("3. Audit a logistic regression on the test rows, trained before and after")
    before, after = (_audit_model(rows, test) for rows in (train, balanced.drop("is_synthetic")))
    by_group = before.groups.select("race", "sex")
    for title, measure in {"selected": "selection_rate", "true positives": "tpr"}.items():
        pairs = zip(before.groups[measure], after.groups[measure], strict=True)
        by_group = by_group.with_columns(
            pl.Series(title, [f"{a:5.1%} -> {b:5.1%}" for a, b in pairs])
        )
    click.echo(table_text(by_group) + "\n")
    measures = {
        "impact_ratio": "lowest impact ratio (1 is parity)",
        "demographic_parity_difference": "widest gap in selection (0 is parity)",
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced accuracy",
    }
    overall = {
        "": list(measures.values()),
        "before": [before.summary[name].item() for name in measures],
        "after": [after.summary[name].item() for name in measures],
    }
    click.echo(table_text(pl.DataFrame(overall)))

    _step("Now your own table")
    click.echo(
        "fairframe audit loans.csv --sensitive race,sex --label approved\n"
        "fairframe rebalance loans.csv -o fair.csv --sensitive race,sex --label approved"
    )


def _step(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _audit_model(train: "pl.DataFrame", test: "pl.DataFrame") -> "Audit":
    import polars as pl
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    from fairframe._audit.api import audit

    numbers = pl.selectors.numeric()
    both = pl.concat([train, test]).drop("income")
    scaled = both.with_columns(
        (numbers - numbers.head(len(train)).mean()) / numbers.head(len(train)).std()
    )
    features = csr_array(scaled.to_dummies(pl.selectors.string()).to_numpy())
    model = LogisticRegression(max_iter=1000).fit(features[: len(train)], train["income"] == ">50K")
    decided = test.with_columns(decision=model.predict(features[len(train) :]))
    return audit(decided, **_GROUPS, prediction="decision")
