"""`rebalance` beside its peers, its growth with the table, and its first call.

python -m benchmarks.rebalance
"""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace

import gower
import polars as pl
from imblearn.over_sampling import SMOTENC

import fairframe as ff
from benchmarks import synthetic
from benchmarks.timing import best_of, duration, print_table
from tests import naive, real_tables

ACS_CODES = ["COW", "MAR", "OCCP", "POBP", "RELP"]


def growing_groups(case):
    """Each growing group's features, labels and quota. The peers get these ready-made."""
    for group in ff.plan(case.data, **case.options).filter(pl.col("add_favorable") > 0).to_dicts():
        rows = case.data.filter(**{name: group[name] for name in case.sensitive})
        features = rows.drop(case.label, *case.sensitive, "index", strict=False).to_pandas()
        yield features, (rows[case.label] == case.favorable).to_numpy(), group["add_favorable"]


def smotenc(groups, categories):
    for features, is_favorable, quota in groups:
        sizes = {True: is_favorable.sum() + quota}
        SMOTENC(categories, sampling_strategy=sizes).fit_resample(features, is_favorable)


def gower_dbscan(groups, categories):
    """Only the matrix and the eps search: this peer is not charged for making rows."""
    for features, is_favorable, _ in groups:
        is_category = features.columns.isin(categories)
        matrix = gower.gower_matrix(features[is_favorable].to_numpy(), cat_features=is_category)
        naive.classify(matrix, naive.search_eps(matrix)[0])


def against_peers():
    adult, acs = real_tables.published_adult(), real_tables.two_race_acs()
    text = adult.data.select(pl.col(pl.String)).columns
    text = [name for name in text if name not in (adult.label, *adult.sensitive)]
    for name, case, categories, peer_name, peer in [
        ("Adult", adult, text, "`SMOTENC` per group", smotenc),
        ("ACS", acs, ACS_CODES, "`SMOTENC` per group", smotenc),
        (
            "ACS",
            replace(acs, data=acs.data[:80_000]),
            ACS_CODES,
            "`gower` + `DBSCAN`",
            gower_dbscan,
        ),
    ]:
        groups = list(growing_groups(case))

        def ours(case=case, categories=categories):
            ff.rebalance(case.data, **case.options, categorical=categories)

        peer(groups[:1], categories)
        theirs = best_of(3, lambda: peer(groups, categories))  # noqa: B023
        mine = best_of(10, ours)
        work = f"{name}, {len(case.data):,} rows"
        yield work, peer_name, duration(theirs), duration(mine), f"{theirs / mine:.0f}x"


def growth():
    first = None
    for n in (1_000_000, 10_000_000):
        data = synthetic.people(n)
        seconds = best_of(3, lambda data=data: ff.rebalance(data, **synthetic.OPTIONS))
        first = first or seconds
        yield f"{n:,}", duration(seconds), f"{seconds / first:.1f}x"


def first_call():
    """A new process, with an empty kernel cache and then a full one."""
    code = (
        "import time, fairframe as ff; data = ff.datasets.adult(); ff.rebalance;"
        "start = time.perf_counter();"
        "ff.rebalance(data, ['race', 'sex'], 'income', favorable='>50K');"
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in ("on a new machine, compiling", "in a later process"):
            seconds = subprocess.check_output([sys.executable, "-c", code], env=environment)
            yield name, duration(float(seconds))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FairframeWarning)
    print_table(["Work", "Peer", "Peer's time", "fairframe", "Faster by"], against_peers())
    print_table(["Rows", "Time", "Growth"], growth())
    print_table(["First call on Adult", "Time"], first_call())
