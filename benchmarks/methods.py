"""Every method on a small and a large table, and four of them beside imbalanced-learn on ACS.

python -m benchmarks.methods
"""

import warnings
from functools import partial

import polars as pl
from imblearn.over_sampling import ADASYN, SMOTENC, BorderlineSMOTE, KMeansSMOTE

import fairframe as ff
from benchmarks import synthetic
from benchmarks.rebalance import ACS_CODES, growing_groups
from benchmarks.timing import best_of, duration, print_table
from fairframe._options import METHODS
from fairframe._rebalance.reweigh import reweigh
from tests import real_tables

SIZES = (10_000, 1_000_000)
PEERS = {
    "smote": partial(SMOTENC, ACS_CODES),
    "borderline": BorderlineSMOTE,
    "adasyn": ADASYN,
    # At its default threshold, it may find no cluster that it is willing to grow.
    "kmeans": partial(KMeansSMOTE, kmeans_estimator=5, cluster_balance_threshold=0.01),
}


def every_method():
    calls = {f"`{name}`": partial(ff.rebalance, method=name) for name in METHODS}
    calls['`dbscan`, `distance="hvdm"`'] = partial(ff.rebalance, distance="hvdm")
    # As approvals, this table's ratios are all within Remedy's tolerance. As refusals they are not.
    calls["`remedy`"] = partial(ff.rebalance, method="remedy", favorable=0)
    calls["`reweigh`"] = reweigh
    small, large = (synthetic.people(n) for n in SIZES)
    for name, call in calls.items():
        on_small, on_large = (partial(call, table, **synthetic.OPTIONS) for table in (small, large))
        times = best_of(5, on_small), best_of(1 if name == "`fair-smote`" else 3, on_large)
        yield name, *map(duration, times), f"{len(on_large()):,}"


def resample_each(peer, groups):
    for features, is_favorable, quota in groups:
        sizes = {True: is_favorable.sum() + quota}
        peer(sampling_strategy=sizes, random_state=0).fit_resample(features, is_favorable)


def against_peers():
    """A peer gets each growing group ready-made and scaled, so it searches that group alone.

    Only SMOTENC knows categories. The others take their codes for numbers, which is less work.
    """
    case = real_tables.two_race_acs()
    groups = [
        ((features - features.min()) / (features.max() - features.min()), labels, quota)
        for features, labels, quota in growing_groups(case, "max")
    ]
    for method, peer in PEERS.items():
        call = partial(
            ff.rebalance,
            case.data,
            **case.options,
            method=method,
            target="max",
            categorical=ACS_CODES,
        )
        ours, theirs = best_of(5, call), best_of(2, partial(resample_each, peer, groups))
        n_added = call().select(pl.col("is_synthetic").sum()).item()
        yield (
            *(f"`{method}`", f"{n_added:,}", duration(ours)),
            *(f"`{type(peer()).__name__}`", duration(theirs), f"{theirs / ours:.1f}x"),
        )


def main():
    warnings.simplefilter("ignore", ff.FairframeWarning)
    print_table(["Method", *(f"{n:,} rows" for n in SIZES), "Rows in the result"], every_method())
    headings = ["Method, on ACS", "Rows added", "Time", "imbalanced-learn", "Its time", "Speed-up"]
    print_table(headings, against_peers())


if __name__ == "__main__":
    main()
