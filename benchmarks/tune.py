"""`tune` beside Fairlearn's `ExponentiatedGradient` and `ThresholdOptimizer`.

`python -m benchmarks.tune --timing` takes about a minute. Without it, the fairness and accuracy of
each are measured too, on the same 10 test splits, which takes about 40 minutes of one core.
"""

import argparse
import time
from dataclasses import replace

import polars as pl
from fairlearn.reductions import DemographicParity, ExponentiatedGradient

import fairframe as ff
from fairframe._experiments.study import plain_study
from tests import real_tables

ACS_OPTIONS = {"categorical": ["COW", "MAR", "OCCP", "POBP", "RELP"], "ignore": "index"}
PARITY = {
    "none": "none",
    "tune": {"method": "tune", "impact_ratio": 0.8},
    "tune, duplicate": {"method": "tune", "impact_ratio": 0.8, "using": "duplicate"},
    "ExponentiatedGradient": "exponentiated-gradient",
    "ThresholdOptimizer": "threshold-optimizer",
}
EQUAL_TPR = {"constraints": "true_positive_rate_parity"}
OPPORTUNITY = {
    "none": "none",
    "tune": {"method": "tune", "opportunity_gap": 0.05},
    "ExponentiatedGradient": {"method": "exponentiated-gradient", **EQUAL_TPR},
    "ThresholdOptimizer": {"method": "threshold-optimizer", **EQUAL_TPR},
}


def acs_sample():
    case = real_tables.two_race_acs()
    return replace(case, data=case.data.sample(60_000, seed=0))


TABLES = {
    "Adult": real_tables.published_adult,
    "COMPAS": real_tables.published_compas,
    "German": real_tables.published_german,
    "ACS": acs_sample,
}


def worst_ratios(found):
    return found.runs.select("method", fairness="worst_ratio")


def gaps_of_two_largest(found):
    largest = pl.col("tpr").top_k_by("n", 2)
    return found.groups.group_by("method", "repeat").agg(fairness=largest.max() - largest.min())


GOALS = {
    "impact_ratio": ("Lowest rate over highest", PARITY, worst_ratios, list(TABLES)),
    "opportunity_gap": (
        "Gap of the two largest",
        OPPORTUNITY,
        gaps_of_two_largest,
        ["Adult", "ACS"],
    ),
}


def accuracy_table(goal, repeats, wanted, skipped):
    title, methods, fairness, tables = GOALS[goal]
    methods = {name: method for name, method in methods.items() if name not in skipped}
    print(f"\n{title} / accuracy in %, as mean ± standard deviation of {repeats} splits\n")
    print(f"| Data | Model | {' | '.join(methods)} |\n{'|---' * (len(methods) + 2)}|", flush=True)
    for name in (name for name in tables if name in wanted):
        case = TABLES[name]()
        options = case.options | (ACS_OPTIONS if name == "ACS" else {})
        for model in ("logistic", "boosting"):
            found = ff.compare(case.data, **options, methods=methods, model=model, repeats=repeats)
            cells = []
            for method in methods:
                fair = fairness(found).filter(method=method)["fairness"]
                right = 100 * found.runs.filter(method=method)["accuracy"]
                cells.append(
                    f"{fair.mean():.3f} ± {fair.std():.3f} / {right.mean():.1f} ± {right.std():.1f}"
                )
            print(f"| {name} | {model} | {' | '.join(cells)} |", flush=True)


def timing_table():
    """From a training table to a fitted model. Fairlearn is handed its matrix ready made."""
    case = real_tables.published_adult()
    train, _ = ff.split(case.data, **case.options)
    study = plain_study(train, model="boosting", **case.options)
    rows, subgroups = study.people(None)
    inputs = study.model.encoder(rows)(rows)

    def ours(method):
        tuned = ff.tune(train, **case.options, model="boosting", method=method).data
        study.fit(tuned.with_columns(pl.col(case.label) == case.favorable))

    def theirs():
        mix = ExponentiatedGradient(study.model.estimator, DemographicParity(difference_bound=0.02))
        mix.fit(inputs, subgroups % 2, sensitive_features=subgroups // 2)

    ff.rebalance(train, **case.options)  # Loads the compiled kernels.
    jobs = {
        "Fairlearn `ExponentiatedGradient`": theirs,
        "`tune`, then one fit": lambda: ours("dbscan"),
        '`tune(method="duplicate")`, then one fit': lambda: ours("duplicate"),
    }
    times = {}
    for name, job in jobs.items():
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times[name] = time.perf_counter() - wall, time.process_time() - cpu
    print(f"| Boosting on Adult, {train.height:,} rows | Time | CPU time | Speed-up |")
    print("|---|---|---|---|")
    peer = next(iter(times.values()))[0]
    for name, (wall, cpu) in times.items():
        print(f"| {name} | {wall:.1f} s | {cpu:.1f} s | {peer / wall:.1f}x |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timing", action="store_true", help="Only the time, on Adult.")
    parser.add_argument("--goal", choices=GOALS, help="Only one goal's table.")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--skip", nargs="+", choices=PARITY, default=[], help="Methods to omit.")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    if not arguments.goal:
        timing_table()
    if not arguments.timing:
        for goal in [arguments.goal] if arguments.goal else GOALS:
            accuracy_table(goal, arguments.repeats, arguments.tables, arguments.skip)
