"""`rebalance` beside its peers, its growth with the table, and its first call.

python -m benchmarks.rebalance [peers] [amounts] [shapes] [growth] [first]
"""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from imblearn.over_sampling import SMOTE, SMOTENC

import fairframe as ff
from benchmarks import synthetic
from benchmarks.shapes import KEYS, all_floats, sparse
from benchmarks.timing import best_of, duration, print_table
from tests import naive, real_tables

ACS_CODES = ["COW", "MAR", "OCCP", "POBP", "RELP"]


def growing_groups(case, target):
    """Each group's features, which rows grow, and by how many. The peers get these ready-made."""
    for group in ff.plan(case.data, **case.options, target=target).to_dicts():
        rows = case.data.filter(**{name: group[name] for name in case.sensitive})
        features = rows.drop(case.label, *case.sensitive, "index", strict=False).to_pandas()
        is_favorable = (rows[case.label] == case.favorable).to_numpy()
        for grows, side in [(is_favorable, "add_favorable"), (~is_favorable, "add_unfavorable")]:
            if group[side]:
                yield features, grows, group[side]


def smotenc(groups, categories):
    for features, grows, quota in groups:
        sizes = {True: grows.sum() + quota}
        SMOTENC(categories, sampling_strategy=sizes).fit_resample(features, grows)


def smote(groups):
    for features, grows, quota in groups:
        SMOTE(sampling_strategy={True: grows.sum() + quota}).fit_resample(features, grows)


def gower_dbscan(groups, categories):
    """Only the matrix and the eps search: this peer is not charged for making rows."""
    import gower

    for features, is_favorable, _ in groups:
        is_category = features.columns.isin(categories)
        matrix = gower.gower_matrix(features[is_favorable].to_numpy(), cat_features=is_category)
        naive.classify(matrix, naive.search_eps(matrix)[0])


def against_peers():
    adult, acs = real_tables.published_adult(), real_tables.two_race_acs()
    text = adult.data.select(pl.col(pl.String)).columns
    text = [name for name in text if name not in (adult.label, *adult.sensitive)]
    part = replace(acs, data=acs.data[:80_000])
    for name, case, target, categories, peer in [
        ("Adult", adult, "max", text, smotenc),
        ("ACS", acs, "max", ACS_CODES, smotenc),
        ("ACS", acs, "overall", ACS_CODES, smotenc),
        ("ACS", part, "max", ACS_CODES, gower_dbscan),
    ]:
        groups = list(growing_groups(case, target))
        ours = partial(
            ff.rebalance, case.data, **case.options, target=target, categorical=categories
        )
        # In turns, so that a busy moment cannot fall on one side alone.
        turns = range(5 if case is adult else 1)
        times = [(best_of(1, partial(peer, groups, categories)), best_of(20, ours)) for _ in turns]
        theirs, mine = map(min, zip(*times, strict=True))
        work = f'{name}, {len(case.data):,} rows, `"{target}"`'
        peer_name = "`SMOTENC` per group" if peer is smotenc else "`gower` + `DBSCAN`"
        yield work, peer_name, duration(theirs), duration(mine), f"{theirs / mine:.0f}x"


def against_smote():
    """Tables of amounts alone, where the search for ties weighs most."""
    random = np.random.default_rng(0)
    amounts = pl.DataFrame(random.lognormal(6, 0.7, (30_000, 20)).round(2))
    in_cents = (pl.col(pl.Float64) * 100 + 2_000).round(2)
    for work, rows in [
        ("40,000 rows of 9 floats", all_floats(40_000)[:, :12]),
        ("30,000 rows of 20 amounts", all_floats(30_000).with_columns(in_cents)),
        ("The same, all unrelated", synthetic.people(30_000).select(KEYS).hstack(amounts)),
    ]:
        case = real_tables.Case(rows.drop("race"), ["sex"], "approved", 1)
        groups = list(growing_groups(case, "overall"))
        ours = partial(ff.rebalance, case.data, **case.options)
        times = [(best_of(1, partial(smote, groups)), best_of(10, ours)) for _ in range(5)]
        theirs, mine = map(min, zip(*times, strict=True))
        yield work, "`SMOTE` per group", duration(theirs), duration(mine), f"{theirs / mine:.1f}x"


def shapes():
    """Pairs of jobs whose times should be close, or in proportion."""

    def job(table, **options):
        return partial(ff.rebalance, table, **synthetic.OPTIONS, **options)

    large, people = synthetic.people(2_000_000), synthetic.people(200_000)
    few, many = (people.with_columns(race=(pl.row_index() % n).cast(str)) for n in (3, 1_500))
    for work, first, second in [
        ('`"overall"` against `"max"`, 2 million rows', job(large, target="max"), job(large)),
        ("3,000 groups against 6, on 200,000 rows", job(few), job(many)),
        ("4,000 sparse columns against 400", job(sparse(2_000, 400)), job(sparse(2_000, 4_000))),
    ]:
        turns = [(best_of(1, first), best_of(1, second)) for _ in range(4)]
        base, other = map(min, zip(*turns, strict=True))
        yield work, duration(other), duration(base), f"{other / base:.1f}x"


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
    tables = {
        "peers": (["Work", "Peer", "Peer's time", "fairframe", "Faster by"], against_peers),
        "amounts": (["Work", "Peer", "Peer's time", "fairframe", "Faster by"], against_smote),
        "shapes": (["Work", "Time", "Against", "Ratio"], shapes),
        "growth": (["Rows", "Time", "Growth"], growth),
        "first": (["First call on Adult", "Time"], first_call),
    }
    for headings, measure in map(tables.get, sys.argv[1:] or tables):
        print_table(headings, measure())
