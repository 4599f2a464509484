"""Labels of several classes, and numbers in bands: python -m benchmarks.classes [gaps] [speed]"""

import sys
import warnings
from functools import partial

import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTENC
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import fairframe as ff
from benchmarks import synthetic
from benchmarks.timing import best_of, duration, print_table
from tests import real_tables

SPLITS = 3


def predictions(data, options, model, unread=()):
    """For each split, its test rows with the predictions of a model trained in three ways."""
    label = options["label"]
    features = data.drop(label, *unread).columns
    for seed in range(SPLITS):
        train, test = ff.split(data, **options, seed=seed)
        tables = {
            "As it is": train.with_columns(weight=1),
            "`rebalance`": ff.rebalance(train, **options, ignore=unread).with_columns(weight=1),
            "`reweigh`": ff.reweigh(train, **options),
        }
        for name, table in tables.items():
            both = pl.concat([table[features], test[features]])
            coded = both.with_columns(pl.col(pl.String).rank("dense")).to_numpy().astype(float)
            fitted = model(random_state=0).fit(coded[: len(table)], table[label], table["weight"])
            yield test.with_columns(
                table=pl.lit(name), predicted=fitted.predict(coded[len(table) :]), split=seed
            )


def readmissions():
    """The widest gap between races of 1,000 patients or more in the share of each prediction."""
    options = {"sensitive": "race", "label": "readmitted"}
    unread = ("encounter_id", "patient_nbr")
    data = real_tables.diabetes().data.rename({"weight": "kilos"})
    found = pl.concat(predictions(data, options, HistGradientBoostingClassifier, unread))
    large = data.drop_nulls("race").filter(pl.len().over("race") >= 1_000)["race"].unique()
    for (name,), rows in found.group_by("table", maintain_order=True):
        by_race = rows.filter(pl.col("race").is_in(large.implode())).group_by("race")
        shares = by_race.agg(
            (pl.col("predicted") == k).mean().alias(k) for k in ("NO", ">30", "<30")
        )
        gaps = 100 * np.ptp(shares.drop("race").to_numpy(), axis=0)
        accuracy = (rows["predicted"] == rows["readmitted"]).mean()
        yield name, *(f"{gap:.1f}" for gap in gaps), f"{accuracy:.3f}"


def hours():
    """Adult's weekly hours, in four bands."""
    options = {"sensitive": "sex", "label": "hours_per_week"}
    options["bins"] = {"hours_per_week": [30, 40, 41]}
    found = pl.concat(predictions(ff.datasets.adult(), options, HistGradientBoostingRegressor))
    for (name,), rows in found.group_by("table", maintain_order=True):
        women, men = rows.group_by("sex").agg(pl.mean("predicted")).sort("sex")["predicted"]
        error = (rows["predicted"] - rows["hours_per_week"]).abs().mean()
        yield name, f"{men - women:.2f}", f"{error:.2f}"


def against_smotenc():
    """The peer is handed each group ready-made, with the sizes of our plan."""
    people = synthetic.people(200_000)
    noise = np.random.default_rng(0).normal(0, 0.3, len(people))
    merit = pl.col("income").log() + pl.col("approved") + noise
    data = people.with_columns(grade=merit.rank() * 4 // (len(people) + 1)).drop(
        "approved", "applied"
    )
    data, keys = data.cast({"grade": pl.Int8}), ["race", "sex"]
    plans = ff.plan(data, keys, "grade").partition_by(keys, as_dict=True)
    groups = [
        (rows.drop(*keys, "grade").to_pandas(), rows["grade"].to_numpy(), plans[group])
        for group, rows in data.partition_by(keys, as_dict=True).items()
    ]

    def peer():
        for features, grades, plan in groups:
            sizes = dict(zip(plan["label"], plan["n"] + plan["add"], strict=True))
            sampler = SMOTENC(["school", "job", "region", "married"], sampling_strategy=sizes)
            sampler.fit_resample(features, grades)

    theirs, ours = best_of(1, peer), best_of(10, partial(ff.rebalance, data, keys, "grade"))
    n_new = sum(plan["add"].sum() for plan in plans.values())
    yield f"{n_new:,}", duration(theirs), duration(ours), f"{theirs / ours:.0f}x"


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FairframeWarning)
    chosen = sys.argv[1:] or ["gaps", "speed"]
    if "gaps" in chosen:
        print_table(["Diabetes", "None", "After 30 days", "Within 30", "Accuracy"], readmissions())
        print_table(["Adult's hours", "Men less women", "Mean error"], hours())
    if "speed" in chosen:
        print_table(
            ["New rows", "`SMOTENC` per group", "fairframe", "Faster by"], against_smotenc()
        )
