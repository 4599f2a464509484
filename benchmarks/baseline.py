"""How often the baseline gate cries wolf, and how often it catches a fall.

Run with `python -m benchmarks.baseline`. Every night has 10,000 rows and a baseline of its own.
"""

import numpy as np
import polars as pl

import fairframe as ff
from benchmarks.timing import print_table

ROWS, FAIR_NIGHTS, FALLEN_NIGHTS = 10_000, 1_000, 200
SEXES = {"F": 0.497, "M": 0.5, "X": 0.002, "Declined": 0.001}
RACES = {"A": 0.6, "B": 0.2, "C": 0.12, "D": 0.05, "E": 0.02, "F": 0.007, "G": 0.002, "H": 0.001}


def night(random, sensitive, women, others):
    groups = pl.DataFrame({"sex": list(SEXES)}).join(
        pl.DataFrame({"race": list(RACES)}), how="cross"
    )
    n = random.multinomial(ROWS, np.outer(list(SEXES.values()), list(RACES.values())).ravel())
    selected = random.binomial(n, np.where(groups["sex"] == "F", women, others))
    counts = [groups.with_columns(y=y, n=k) for y, k in [(1, selected), (0, n - selected)]]
    return ff.audit(pl.concat(counts), sensitive, "y", count="n")


def alarms(n_nights, sensitive, then, now, others):
    random = np.random.default_rng(0)

    def stops():
        baseline, tonight = (night(random, sensitive, women, others) for women in (then, now))
        return tonight.checks(None, baseline=baseline)["stops"].any()

    return f"{sum(stops() for _ in range(n_nights))} of {n_nights:,}"


def main():
    rows = (
        (
            " and ".join(sensitive),
            f"{others:.0%}",
            alarms(FAIR_NIGHTS, sensitive, 0.4, 0.4, others),
            alarms(FALLEN_NIGHTS, sensitive, 0.4, 0.32, others),
        )
        for sensitive in (["sex"], ["sex", "race"])
        for others in (0.4, 0.5)
    )
    print_table(["By", "Men's rate", "Alarms, women at 40%", "Alarms, women fall to 32%"], rows)


if __name__ == "__main__":
    main()
