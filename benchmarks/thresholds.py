"""Decision rules beside Fairlearn's `ThresholdOptimizer` and a bare DuckDB histogram.

Run with `python -m benchmarks.thresholds`. Both libraries are handed finished scores, and
Fairlearn gets the groups as ready-made integer codes, so that it has no text to merge.
There are eight groups, and two for `calibrated_odds`.
"""

from functools import partial

import duckdb
import numpy as np
import polars as pl
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from benchmarks.audit import decided
from benchmarks.synthetic import OPTIONS
from benchmarks.timing import best_of, duration, print_table
from fairframe._decisions.api import thresholds
from fairframe._decisions.checks import check_model
from fairframe._decisions.methods import METHODS

CONSTRAINTS = {
    "parity": "demographic_parity",
    "equal_opportunity": "true_positive_rate_parity",
    "equalized_odds": "equalized_odds",
}
BARE = "SELECT race, sex, approved, floor(score * 2048), count(*) FROM loans GROUP BY ALL"


class Scores(BaseEstimator):
    """A model that costs nothing: its one feature is the score."""

    def fit(self, scores, labels):
        return self

    def predict(self, scores):
        return scores[:, 0]

    def __sklearn_is_fitted__(self):
        return True


def optimizer(method):
    return ThresholdOptimizer(
        estimator=Scores(), constraints=CONSTRAINTS[method], prefit=True, predict_method="predict"
    )


def rules(n):
    loans = decided(n).select("race", "sex", "approved", "score")
    scores, labels = loans.select("score").to_numpy(), loans["approved"].to_numpy()
    groups = (loans["race"] + loans["sex"]).rank("dense").to_numpy()
    connection = duckdb.connect()
    connection.register("loans", loans.to_arrow(compat_level=pl.CompatLevel.newest()))
    for method in METHODS:
        fit = partial(thresholds, loans, **OPTIONS, score="score", method=method)
        if method == "calibrated_odds":  # The eight groups are too far apart for it.
            fit = partial(fit, sensitive="sex")
        rule = fit()
        ours, bare = best_of(5, fit), best_of(5, lambda: connection.execute(BARE).fetchnumpy())
        accuracy = f"{(rule.apply(loans)['prediction'] == loans['approved']).mean():.4f}"
        versus = ["", ""]
        if method in CONSTRAINTS:
            peer = optimizer(method)
            peer_fit = partial(peer.fit, scores, labels, sensitive_features=groups)
            theirs = best_of(5 if n < 10_000 else 2, peer_fit)
            versus = [duration(theirs), f"{theirs / ours:.1f}x"]
            predictions = peer.predict(scores, sensitive_features=groups, random_state=0)
            accuracy += f" ({np.mean(predictions == labels):.4f})"
        eager = best_of(3, partial(rule.apply, loans))
        lazy = best_of(3, rule.apply(loans.lazy()).collect)
        yield [
            *(f"{n:,}", f"`{method}`", duration(ours), *versus, f"{ours / bare:.1f}x", accuracy),
            *(duration(eager), duration(lazy)),
        ]


def checks(n):
    loans = decided(n)

    def model(rows):
        return rows["income"] > 40_000 + 5_000 * (rows["sex"] == "female").cast(int)

    check = partial(check_model, model, loans, OPTIONS["sensitive"])
    return [f"{n:,}", duration(best_of(3, check))]


def main():
    sizes = (1_000, 1_000_000)
    headings = [
        *("Rows", "Method", "Fit", "ThresholdOptimizer", "Speed-up", "Times the bare scan"),
        *("Accuracy (Fairlearn's)", "Apply", "Apply lazily"),
    ]
    print_table(headings, (row for n in sizes for row in rules(n)))
    print_table(["Rows", "`check_model` of a trivial model, 14 columns"], map(checks, sizes))


if __name__ == "__main__":
    main()
