"""`tune` beside Fairlearn's `ExponentiatedGradient`, and beside OxonFair with inferred groups.

`python -m benchmarks.tune` measures each table on the same 10 test splits, and prints each line
when it is ready. OxonFair needs `pip install oxonfair`, and is very slow with four groups.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.base import clone

import fairframe as ff
from fairframe._tune.study import Study
from tests import real_tables

GOAL = 0.8
OPTIONS = {"ACS": {"categorical": ["COW", "MAR", "OCCP", "POBP", "RELP"], "ignore": "index"}}


def acs_sample():
    case = real_tables.two_race_acs()
    return replace(case, data=case.data.sample(60_000, seed=0))


def merged(load, **sensitive):
    """A table by fewer groups than its own."""
    return lambda: replace(load(), **sensitive)


TABLES = {
    "Adult": real_tables.published_adult,
    "Adult by sex": merged(real_tables.published_adult, sensitive=["sex"]),
    "ACS": acs_sample,
    "COMPAS": real_tables.published_compas,
}
PEERS = ("ExponentiatedGradient", "OxonFair")
OURS = ("dbscan", "weights")


def oxonfair(case, options, seed):
    """Its fast path, with boosting for the groups too. A third of the rows set the thresholds."""
    from oxonfair import DataDict, FairPredictor, group_metrics

    train, test = ff.split(case.data, **case.options, seed=seed)
    study = Study.of(data=train, **options, model="boosting", blind=True, seed=seed)
    cases, is_kept = study.cases, np.random.default_rng(seed).random(train.height) < 2 / 3
    fitted, held = study.fit(cases[is_kept].rows), cases[~is_kept]
    of_groups = clone(fitted.estimator).fit(
        fitted.encode(cases[is_kept].rows), cases.groups[is_kept]
    )
    validation = DataDict(held.favorable * 1, fitted.encode(held.rows), held.groups)
    rule = FairPredictor(fitted.estimator, validation, inferred_groups=of_groups)
    rule.fit(group_metrics.accuracy, group_metrics.disparate_impact, GOAL)
    truth = (test[case.label] == case.favorable).to_numpy()
    selected = rule.predict(DataDict(truth * 1, fitted.encode(test))) == 1
    rates = test.with_columns(selected=selected).group_by(case.sensitive).agg(pl.mean("selected"))
    return rates["selected"].min() / rates["selected"].max(), np.mean(selected == truth)


def cell(ratios, costs):
    return f"{np.mean(ratios):.3f} ± {np.std(ratios, ddof=1):.3f} / {np.mean(costs):.4f}"


def measure(table, methods, how, repeats, seed):
    case = TABLES[table]()
    options = case.options | OPTIONS.get(table, {})
    tunings = {
        name: {"method": "tune", "impact_ratio": GOAL, "using": name}
        for name in methods
        if name not in PEERS
    }
    contenders = {"none": "none", **tunings}
    if PEERS[0] in methods:
        contenders[PEERS[0]] = "exponentiated-gradient"
    found = ff.compare(case.data, **options, **how, methods=contenders, repeats=repeats, seed=seed)
    for (name,), runs in found.runs.group_by("method", maintain_order=True):
        figures = cell(*runs["worst_ratio", "auc" if how["select"] else "accuracy"].to_numpy().T)
        growth = 1 + runs["rows_added"].mean() / (0.7 * case.data.height)
        met = runs.filter("is_met")
        held = f"{(met['worst_ratio'] >= GOAL).sum()} of {met.height}" if name in tunings else ""
        print(f"| {table} | {name} | {figures} | {growth:.2f} | {held} |", flush=True)
    if PEERS[1] in methods:
        results = []
        for repeat in range(repeats):
            try:
                results.append(oxonfair(case, options, seed + repeat))
            except (AssertionError, IndexError, ValueError):  # It does, with four groups.
                continue
        figures = cell(*np.transpose(results)) if len(results) > 1 else "no result"
        failed = (
            f" (it raised an error on {repeats - len(results)})" if len(results) < repeats else ""
        )
        print(f"| {table} | {PEERS[1]} | {figures}{failed} | 1.00 | |", flush=True)


def timing_table():
    """From a training table to a fitted model. Fairlearn is handed its matrix ready made."""
    case = real_tables.published_adult()
    train, _ = ff.split(case.data, **case.options)
    ff.tune(train[:3_000], **case.options).data  # noqa: B018  It loads the compiled kernels.

    def timed(work):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        return [time.perf_counter(), time.process_time()] - start

    print(f"| Boosting, {train.height:,} rows | `tune`, then one fit | Fairlearn | Speed-up |")
    print("|---|---|---|---|")
    for blind in (True, False):
        options = {"data": train, **case.options, "model": "boosting", "blind": blind}
        study = Study.of(**options)
        cases, fitted = study.cases, study.fit(train)
        mix = ExponentiatedGradient(
            clone(fitted.estimator), DemographicParity(difference_bound=0.02)
        )
        inputs, labels = fitted.encode(train), cases.favorable.astype(int)
        theirs = timed(lambda: mix.fit(inputs, labels, sensitive_features=cases.groups))  # noqa: B023
        for method in ("dbscan", "weights"):
            # The number of trials varies with the seed.
            tunings = (partial(ff.tune, **options, method=method, seed=seed) for seed in range(3))
            ours = np.mean([timed(lambda: tune()._fitted()) for tune in tunings], axis=0)  # noqa: B023
            cells = [f"{wall:.1f} s ({cpu:.1f} s of CPU)" for wall, cpu in (ours, theirs)]
            wall, cpu = theirs / ours
            name = f"{'Blind' if blind else 'Groups in view'}, {method}"
            print(f"| {name} | {' | '.join(cells)} | {wall:.1f}x ({cpu:.1f}x) |", flush=True)


def aequitas_table(methods, goals):
    """Aequitas Flow's ACSIncome, by nine races that the model does not see, on its test split."""
    train = pl.read_parquet(real_tables.FOLDER / "acs_income_train.parquet")
    options = {"sensitive": "RAC1P", "label": "PINCP", "favorable": 1, **OPTIONS["ACS"]}
    options |= {"model": "boosting", "blind": True, "sample": None, "test": real_tables.acs().data}
    print("| Method | Goal | Lowest true positive rate over the highest | Accuracy | Points lost |")
    print("|---|---|---|---|---|")
    for method in methods:
        for goal in goals:
            tuning = ff.tune(train, **options, method=method, equal_opportunity_ratio=goal)
            found = {
                name: sides
                for name, *sides in tuning.test_estimates["measure", "before", "after"].rows()
            }
            (was, now), (plain, tuned) = found["equal_opportunity_ratio"], found["accuracy"]
            figures = (
                f"{was:.3f} to {now:.3f} | {plain:.2%} to {tuned:.2%} | {100 * (plain - tuned):.2f}"
            )
            print(f"| {method} | {goal} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timing", action="store_true", help="Only the time, on Adult.")
    parser.add_argument("--aequitas", nargs="*", type=float, help="Only that, at these goals.")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--methods", nargs="+", default=OURS, help=f"Or the peers: {PEERS}.")
    parser.add_argument("--model", default="boosting")
    parser.add_argument("--groups-in-view", action="store_true")
    parser.add_argument("--select", type=float)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="That of the first split.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ff.FairframeWarning)
    if arguments.timing:
        timing_table()
    elif arguments.aequitas is not None:
        aequitas_table(arguments.methods, arguments.aequitas or [0.7, 0.8])
    else:
        print("| Table | Method | Lowest rate over highest / accuracy | Rows | Held, of met |")
        print("|---|---|---|---|---|", flush=True)
        how = {"model": arguments.model, "blind": not arguments.groups_in_view}
        how["select"] = arguments.select
        for table in arguments.tables:
            measure(table, arguments.methods, how, arguments.repeats, arguments.seed)
