"""What new rows do to a model, and how real they look: python -m benchmarks.rows [table ...]"""

import sys
import warnings

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

import fairframe as ff
from benchmarks.timing import print_table
from tests import real_tables

ACS_OPTIONS = {"categorical": ["COW", "MAR", "OCCP", "POBP", "RELP"], "ignore": "index"}
TABLES = {
    "Adult": (real_tables.published_adult, {}),
    "COMPAS": (real_tables.published_compas, {}),
    "ACS": (real_tables.two_race_acs, ACS_OPTIONS),
    "Bank": (real_tables.bank, {}),
}
METHODS = ["none", "duplicate", "dbscan"]
MOST_ROWS = 60_000


def load(name):
    loader, options = TABLES[name]
    case = loader()
    data = case.data.sample(min(len(case.data), MOST_ROWS), shuffle=True, seed=0)
    return data, case.options | options


def effects(names, methods=METHODS):
    """The impact ratio and the accuracy of a boosted model, on real rows that were held out."""
    for name in names:
        data, options = load(name)
        n = 30 if len(data) < 10_000 else 5  # A small table's splits differ more.
        for target in ("overall", "max"):
            entries = {m: m if m == "none" else {"method": m, "target": target} for m in methods}
            found = ff.compare(data, **options, methods=entries, model="boosting", repeats=n)
            cells = found.summary.select("disparate_impact", "accuracy").rows()
            yield name, target, *(f"{impact:.3f} / {accuracy:.4f}" for impact, accuracy in cells)


def tell_apart(data, options, method, target):
    """The AUC of a boosted classifier, for new rows against unseen real ones of their subgroups.

    A fold holds all the rows of a parent, or the classifier could learn each parent by heart.
    """
    seen, unseen = data[::2], data[1::2]
    keys = [*options["sensitive"], options["label"]]
    new = ff.rebalance(seen, **options, method=method, target=target, provenance=True)
    new = new.filter("is_synthetic").sample(fraction=1, shuffle=True, seed=0)
    new = new.unique("parent_row", keep="first", maintain_order=True)
    turn = pl.int_range(pl.len()).over(keys).alias("turn")
    new, unseen = new.with_columns(turn), unseen.with_columns(turn)
    new, unseen = (
        a.join(b, [*keys, "turn"], how="semi") for a, b in [(new, unseen), (unseen, new)]
    )
    names = [name for name in data.columns if new[name].count()]
    both = pl.concat([new[names], unseen[names]])
    features = both.with_columns(pl.col(pl.String).rank("dense")).to_numpy().astype(float)
    is_new = np.arange(len(both)) < len(new)
    model = HistGradientBoostingClassifier(
        categorical_features=[dtype == pl.String for dtype in both.dtypes], random_state=0
    )
    families = np.append(new["parent_row"], -1 - np.arange(len(unseen)))
    chances = cross_val_predict(
        model, features, is_new, groups=families, cv=GroupKFold(3), method="predict_proba"
    )
    return roc_auc_score(is_new, chances[:, 1])


def realism(names, methods=("dbscan-strict", "dbscan", "smote")):
    for name in names:
        data, options = load(name)
        data = ff.datasets.adult() if name == "Adult" else data
        for target in ("overall", "max"):
            yield name, target, *(f"{tell_apart(data, options, m, target):.2f}" for m in methods)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FairframeWarning)
    chosen = sys.argv[1:] or list(TABLES)
    print_table(["Impact ratio / accuracy", "target", *METHODS], effects(chosen))
    headings = ["AUC, new against real", "target", "dbscan-strict", "dbscan", "smote"]
    print_table(headings, realism([name for name in chosen if name in ("Adult", "ACS")]))
