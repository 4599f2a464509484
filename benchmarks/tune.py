"""`tune` beside Fairlearn's `ExponentiatedGradient`, and beside the best that any rule can do.

`python -m benchmarks.tune --timing` takes about a minute. Without it, every setting is measured on
the same 10 test splits, which takes about 25 minutes of one core. Each line is printed when ready.
"""

import argparse
import time
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from scipy import sparse
from sklearn.base import clone

import fairframe as ff
from fairframe._groups.spec import Spec
from fairframe._growth.job import Job
from fairframe._models.containers import as_polars
from fairframe._tables.table import open_table
from fairframe._tune.guide import Chances
from fairframe._tune.replay import subgroups_in
from fairframe._tune.solver import Band, Solver
from fairframe._tune.study import Study
from tests import real_tables

GOAL = 0.8
CAREFUL = {"max_iter": 200, "max_leaf_nodes": 12, "l2_regularization": 10, "early_stopping": True}
OPTIONS = {"ACS": {"categorical": ["COW", "MAR", "OCCP", "POBP", "RELP"], "ignore": "index"}}


def acs_sample():
    case = real_tables.two_race_acs()
    return replace(case, data=case.data.sample(60_000, seed=0))


def merged(load, **sensitive):
    """A table by fewer groups than its own."""
    return lambda: replace(load(), **sensitive)


TABLES = {
    "Adult": real_tables.published_adult,
    "ACS": acs_sample,
    "COMPAS": real_tables.published_compas,
    "German": real_tables.published_german,
    "Bank": real_tables.bank,
    "Bank by age": merged(real_tables.bank, sensitive=["age"]),
    "Diabetes": real_tables.diabetes,
}


@dataclass(frozen=True)
class Setting:
    table: str
    model: str = "boosting"
    blind: bool = True
    select: float | None = None
    peer: bool = True
    tuning: dict = field(default_factory=dict)

    def __str__(self):
        share = f", top {self.select:.0%}" if self.select else ""
        more = "".join(f", {name}={value}" for name, value in self.tuning.items())
        sight = "blind" if self.blind else "groups in view"
        return f"{self.table}, {self.model}, {sight}{share}{more}"


SETTINGS = [
    Setting("Adult"),
    Setting("COMPAS"),
    Setting("ACS"),
    Setting("Adult", blind=False),
    Setting("ACS", select=0.25, peer=False),
    *(Setting(table, "logistic") for table in ("Adult", "COMPAS", "ACS")),
    *(Setting(table, peer=False) for table in ("Bank", "Bank by age", "Diabetes", "German")),
    Setting("Adult", peer=False, tuning={"using": "massage"}),
    Setting("Adult", peer=False, tuning={"using": "duplicate"}),
    Setting("Adult", "logistic", blind=False, peer=False),
]


def study_of(rows, options, blind):
    table = open_table(rows)
    return Study.of(table, Job(Spec.of(table, **options)), "boosting", blind, as_polars)


def bound(train, test, options, blind, usual, reached):
    """The most accuracy that a rule on boosted scores can have at the test rates `reached`.

    The rule is applied directly, with a second model for the groups. It is solved for the `usual`
    rates, and its prices then carry its accuracy over to the others, which errs in its favor.
    """
    study = study_of(train, options, blind)
    cases, encode = study.cases(), study.model.encoder(train)
    groups, labels = np.divmod(subgroups_in(study.census, test), 2)
    booster, inputs = study.model.unfitted().set_params(**CAREFUL), encode(cases.rows)
    favorable = clone(booster).fit(inputs, cases.favorable).predict_proba(encode(test))[:, 1]
    members = np.eye(len(usual))[groups]
    guesses = booster.fit(inputs, cases.groups).predict_proba(encode(test)) if blind else members
    chances = Chances(favorable, sparse.csr_array(np.repeat(guesses / 2, 2, axis=1)))
    shares, none = members.mean(axis=0), np.zeros((len(usual), 1))
    solver = Solver(chances, np.ones((1, 2)), 0.5, select=usual @ shares)
    pulls = solver.solve(Band(1, 0, none[0], none + 1e-3, none + 10), -usual[:, None])
    accepted = solver.accepted(pulls) > 0.5
    rates = accepted @ members / members.sum(axis=0)
    return np.mean(accepted == labels) + 2 * (pulls[::2] * shares) @ (rates - reached)


def bounds(case, options, setting, found, seed):
    census = study_of(case.data, options, setting.blind).census
    numbers = census.show(pl.DataFrame({"group": range(len(census)), "at": range(len(census))}))
    splits = found.groups.filter(method="tune").sort("repeat", maintain_order=True)
    rates = splits["selection_rate"].to_numpy().reshape(-1, len(census))
    rates = rates[:, numbers["at"].arg_sort()]
    for repeat, reached in enumerate(rates):
        train, test = ff.split(case.data, **case.options, seed=seed + repeat)
        yield bound(train, test, options, setting.blind, rates.mean(axis=0), reached)


def measure(setting, repeats, seed):
    case = TABLES[setting.table]()
    options = case.options | OPTIONS.get(setting.table, {})
    methods = {"none": "none", "tune": {"method": "tune", "impact_ratio": GOAL, **setting.tuning}}
    if setting.peer:
        methods["peer"] = "exponentiated-gradient"
    how = {"model": setting.model, "blind": setting.blind, "select": setting.select}
    found = ff.compare(case.data, **options, **how, methods=methods, repeats=repeats, seed=seed)

    def cell(method):
        if method not in methods:
            return "not run"
        row = found.summary.filter(method=method).row(0, named=True)
        cost = "auc" if setting.select else "accuracy"
        return f"{row['worst_ratio']:.3f} ± {row['worst_ratio_std'] or 0:.3f} / {row[cost]:.4f}"

    best = "not run"
    if setting.peer and setting.model == "boosting":
        best = f"{np.mean(list(bounds(case, options, setting, found, seed))):.4f}"
    tuned = found.runs.filter(method="tune")
    growth = 1 + tuned["rows_added"].mean() / (0.7 * case.data.height)
    met = tuned.filter("is_met")
    held = (met["worst_ratio"] >= GOAL).sum()
    cells = [setting, cell("none"), cell("tune"), f"{growth:.2f}", f"{held} of {met.height}"]
    print(f"| {' | '.join(map(str, [*cells, best, cell('peer')]))} |", flush=True)
    return held, met.height


def accuracy_table(settings, repeats, seed):
    print(f"Lowest rate over highest / accuracy (AUC at a set share), over {repeats} splits\n")
    print("| Setting | None | `tune` | Rows | Held, of met | Bound | `ExponentiatedGradient` |")
    print(f"{'|---' * 7}|", flush=True)
    held, met = np.sum([measure(setting, repeats, seed) for setting in settings], axis=0)
    print(f"\nWhere `met` was true, the goal held on {held} of {met} test splits.")


def timing_table():
    """From a training table to a fitted model. Fairlearn is handed its matrix ready made."""
    case = real_tables.published_adult()
    train, _ = ff.split(case.data, **case.options)
    ff.tune(train[:3_000], **case.options).data  # noqa: B018  It loads the compiled kernels.
    print(f"| Boosting, {train.height:,} rows | `tune`, then one fit | Fairlearn | Speed-up |")
    print("|---|---|---|---|")
    for blind in (True, False):
        study = study_of(train, case.options, blind)
        cases, inputs = study.cases(), study.model.encoder(train)(train)
        mix = ExponentiatedGradient(
            study.model.unfitted(), DemographicParity(difference_bound=0.02)
        )
        start = np.array([time.perf_counter(), time.process_time()])
        study.fit(ff.tune(train, **case.options, model="boosting", blind=blind).data)
        middle = np.array([time.perf_counter(), time.process_time()])
        mix.fit(inputs, cases.favorable.astype(int), sensitive_features=cases.groups)
        ours, theirs = middle - start, [time.perf_counter(), time.process_time()] - middle
        cells = [f"{wall:.1f} s ({cpu:.1f} s of CPU)" for wall, cpu in (ours, theirs)]
        wall, cpu = theirs / ours
        name = "Blind" if blind else "Groups in view"
        print(f"| {name} | {' | '.join(cells)} | {wall:.1f}x ({cpu:.1f}x) |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timing", action="store_true", help="Only the time, on Adult.")
    parser.add_argument("--only", nargs="+", type=int, help="Only these lines, counted from 1.")
    parser.add_argument("--no-peer", action="store_true", help="Skip Fairlearn and the bound.")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="That of the first split.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ff.FairframeWarning)
    if arguments.timing:
        timing_table()
    else:
        chosen = [SETTINGS[n - 1] for n in arguments.only] if arguments.only else SETTINGS
        chosen = [replace(one, peer=one.peer and not arguments.no_peer) for one in chosen]
        accuracy_table(chosen, arguments.repeats, arguments.seed)
