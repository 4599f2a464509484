"""Rerun the experiments of Deiana (2024), tables 5.2 to 5.14, and print them as Markdown.

    python -m examples.reproduce FOLDER

FOLDER holds `german.data` (UCI Statlog German Credit) and `compas.csv` (ProPublica's two-year
scores). Adult ships with fairframe. Each cell gives our figure, then the published one in brackets.
"""

import argparse
from pathlib import Path

import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import fairframe as ff
from tests import real_tables

TABLES = {
    "German": real_tables.published_german,
    "COMPAS": real_tables.published_compas,
    "Adult": real_tables.published_adult,
}
COUNTS = {"German": "5.2", "Adult": "5.4", "COMPAS": "5.6"}
METHODS = {
    **{name: name for name in ("none", "fair-smote", "reweigh", "remedy")},
    **{
        name: {"method": name, "target": "max"}
        for name in ("dbscan-strict", "kmeans", "borderline")
    },
    "equal size": {"method": "dbscan-strict", "target": "equal_size"},
}
HEADINGS = {
    "disparate_impact": "Impact",
    "average_odds_difference": "Odds",
    "equal_opportunity_difference": "Opportunity",
    "consistency": "Consistency",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "f1": "F1",
}


def published_model(case):
    """Logistic regression on z-scored numbers and on categories numbered alphabetically."""
    features = case.data.drop(case.label)
    text = [name for name, dtype in features.schema.items() if not dtype.is_numeric()]
    ordinal = OrdinalEncoder(categories=[sorted(features[name].unique()) for name in text])
    columns = make_column_transformer((ordinal, text), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression(solver="newton-cholesky"))


def counts(case):
    """The favorable and unfavorable training rows of each group, before and after each target."""
    train, _ = ff.split(case.data, **case.options)
    columns = {}
    for title, target in {
        "Original": None,
        "Equal size": "equal_size",
        "Equal ratio": "max",
    }.items():
        plan = ff.plan(train, **case.options, target=target or "max")
        sides = [
            pl.col(f"n_{side}") + (pl.col(f"add_{side}") if target else 0)
            for side in ("favorable", "unfavorable")
        ]
        columns[title] = plan.select(pl.format("{} / {}", *sides)).to_series()
    return plan.select(Group=pl.concat_str(case.sensitive, separator=" "), **columns)


def measure(case, repeats):
    """A row for each method, and one for each pair of groups under `dbscan-strict`."""
    model = published_model(case)
    found = ff.compare(case.data, **case.options, methods=METHODS, model=model, repeats=repeats)
    unprivileged, privileged = (
        pl.concat_str(pl.col(side).struct.unnest(), separator=" ")
        for side in ("unprivileged", "privileged")
    )
    pairs = found.pairs.filter(method="dbscan-strict")
    pairs = pairs.with_columns(method=pl.format("{} to {}", unprivileged, privileged))
    both = pl.concat([found.summary, pairs], how="diagonal")
    return {row["method"]: row for row in both.iter_rows(named=True)}


def beside(published, ours):
    """One published table, with our figure before each of its own."""
    return pl.DataFrame(
        {
            "Data": row["data"],
            "Row": row["row"],
            **{
                heading: f"{ours[row['data']][row['row']][name]:z.3f} ({row[name]})"
                for name, heading in HEADINGS.items()
                if row[name] is not None
            },
        }
        for row in published.iter_rows(named=True)
    )


def markdown(table):
    lines = [table.columns, ["---"] * table.width, *table.rows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    real_tables.FOLDER = arguments.folder
    cases = {name: TABLES[name]() for name in arguments.tables}
    tables = {COUNTS[name]: counts(case) for name, case in cases.items()}
    ours = {name: measure(case, arguments.repeats) for name, case in cases.items()}
    file = Path(__file__).with_name("published.csv")
    published = pl.read_csv(file, comment_prefix="#", infer_schema=False)
    for (number,), rows in published.filter(pl.col("data").is_in(list(cases))).group_by("table"):
        tables[number] = beside(rows, ours)
    for number in sorted(tables, key=lambda number: int(number[2:])):
        print(f"### Table {number}\n\n{markdown(tables[number])}\n")


if __name__ == "__main__":
    main()
