"""`gaps` beside statsmodels and a bare DuckDB `GROUP BY`, and how well it finds planted effects.

`python -m benchmarks.gaps` times it, in about a minute. `python -m benchmarks.gaps truth` runs the
seeded simulations, which take a few minutes and need no quiet machine.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import process
from benchmarks.timing import best_of, duration, print_table

MIXED = [
    "school",
    "job",
    "hours",
    "debt",
    "approved",
    "race",
    "age",
    "region",
    "married",
    "applied",
]
NUMBERS = [f"x{place}" for place in range(10)]
# Each side is a whole process, so that its peak memory is its own.
WRITE = """
import sys, numpy as np, polars as pl
from benchmarks.synthetic import people
numbers = pl.DataFrame(np.random.default_rng(1).normal(size=(1_000_000, 10)), {NUMBERS})
people(1_000_000).cast({{"applied": int}}).hstack(numbers).write_parquet(sys.argv[1])
"""
FIT = """
import sys, time, pathlib
{imports}
path, columns = sys.argv[1], sys.argv[2:]
def fit(rows):
    return {fit}
rows = {read}(path, columns=["sex", "income", *columns])
fit(rows[:5_000])
start = time.perf_counter()
coefficient, error = fit(rows)
pathlib.Path(path + ".txt").write_text(f"{{time.perf_counter() - start}} {{coefficient}} {{error}}")
"""
SIDES = {
    "fairframe": FIT.format(
        imports="import polars as pl, fairframe as ff",
        read="pl.read_parquet",
        fit='ff.gaps(rows, "sex", "income", reference="female", explain=columns[:5], '
        'background=columns[5:]).explained["log_coefficient", "log_error"].row(0)',
    ),
    "statsmodels": FIT.format(
        imports="import numpy as np, pandas as pd, statsmodels.formula.api as smf",
        read="pd.read_parquet",
        fit='(f := smf.ols("np.log(income) ~ sex + " + " + ".join(columns), rows)'
        '.fit(cov_type="HC1")).params["sex[T.male]"], f.bse["sex[T.male]"]',
    ),
}


def against_statsmodels(folder):
    """We give every table. statsmodels gives the one fit of logs, and must agree on it."""
    path = Path(folder, "people.parquet")
    process.run_python("-c", WRITE.format(NUMBERS=NUMBERS), path)
    for name, columns in {"4 categories, 6 others": MIXED, "10 numbers": NUMBERS}.items():
        runs = []
        for code in SIDES.values():
            peak = process.run_python("-c", code, path, *columns).peak_bytes
            runs.append((peak, *map(float, Path(f"{path}.txt").read_text().split())))
        (our_peak, ours, *our_fit), (their_peak, theirs, *their_fit) = runs
        assert all(abs(a / b - 1) < 1e-6 for a, b in zip(our_fit, their_fit, strict=True))
        times = [duration(ours), duration(theirs), f"{theirs / ours:.1f}x"]
        peaks = [f"{our_peak / 1e6:,.0f} MB", f"{their_peak / 1e6:,.0f} MB"]
        yield [name, *times, *peaks, f"{our_peak / their_peak:.2f}"]


def against_a_bare_scan():
    import duckdb
    import polars as pl

    import fairframe as ff
    from benchmarks.synthetic import people

    rows = pl.concat([people(1_000_000, seed)["race", "sex", "income"] for seed in range(10)])
    connection = duckdb.connect()
    ff.register(connection)
    connection.register("frame", rows.to_arrow(compat_level=pl.CompatLevel.newest()))
    for keys in (["sex"], ["race", "sex"]):
        bare = f"SELECT {', '.join(keys)}, avg(income), median(income) FROM frame GROUP BY ALL"
        macro = f"FROM fair_gaps('frame', {keys}, 'income')"
        jobs = [
            lambda keys=keys: ff.gaps(rows, keys, "income").groups,
            lambda sql=macro: connection.execute(sql).fetchall(),
            lambda sql=bare: connection.execute(sql).fetchall(),
        ]
        rounds = [[best_of(1, job) for job in jobs] for _ in range(4)]
        python, sql, floor = map(min, zip(*rounds, strict=True))
        ratios = [f"{python / floor:.1f}x", f"{sql / floor:.1f}x"]
        yield [", ".join(keys), *map(duration, (floor, python, sql)), *ratios]


def coverage(draws=1_000):
    """Every row of every draw is new. `tests/gaps/tables.py` plants the effects."""
    import numpy as np
    import polars as pl

    import fairframe as ff
    from tests.gaps.tables import CHANCES, PLANTED, guessed, staff

    def summary(name, rows, column, planted):
        low, high = rows[f"{column}_low"], rows[f"{column}_high"]
        covered = ((low < planted) & (planted < high)).mean()
        return [name, column, f"{planted:.3f}", f"{rows[column].mean():.3f}", f"{covered:.1%}"]

    options = {"reference": "M", "explain": ["grade", "site"], "background": "age"}
    whole = ff.gaps(staff(4_000_000, draws), "sex", "pay", **options)
    for name, n, weight in [("200 rows", 200, None), ("2,000 rows, weighted", 2_000, "w")]:
        found = [ff.gaps(staff(n, s), "sex", "pay", weight=weight, **options) for s in range(draws)]
        parts = pl.concat(one.explained for one in found)
        yield from (summary(name, parts, part, planted) for part, planted in PLANTED.items())
        yield summary(name, parts, "adjusted_gap", whole.explained["adjusted_gap"][0])
        women = pl.concat(one.groups[0] for one in found)
        yield from (
            summary(name, women, gap, whole.groups[gap][0]) for gap in ("mean_gap", "median_gap")
        )
    table = guessed(500 * draws).with_columns(draw=np.arange(500 * draws) % draws)
    rows = ff.gaps(table, CHANCES, "pay", reference="A", over="draw").periods.filter(group="B")
    yield summary("500 rows of probabilities", rows, "mean_gap", 0.2)


def look_alikes():
    """A random 40% are the group. It is treated fairly, and then loses 10% of its good labels."""
    import numpy as np

    import fairframe as ff
    from benchmarks.synthetic import people

    loans, adult = people(20_000).drop("race", "sex"), ff.datasets.adult()
    tables = {
        "A rule with no noise": (
            loans.drop("approved"),
            (loans["income"] > 40_000) & (loans["age"] > 30),
        ),
        "Simulated loans": (loans.drop("approved"), loans["approved"] == 1),
        "Adult": (adult.drop("income"), adult["income"] == ">50K"),
    }
    for name, (table, label) in tables.items():
        random, label = np.random.default_rng(0), label.to_numpy()
        in_group = random.random(len(label)) < 0.4
        flipped = in_group & label & (random.random(len(label)) < 0.1)
        fair, biased = (
            ff.audit(
                table.with_columns(side=in_group, y=y), "side", "y", reference=False
            ).look_alikes()
            for y in (label, label & ~flipped)
        )
        found, refused = flipped[biased["row"]], (in_group & ~label).sum()
        shares = [
            found.mean(),
            flipped.sum() / (refused + flipped.sum()),
            found.sum() / flipped.sum(),
        ]
        yield [
            name,
            f"{len(found):,}",
            *(f"{s:.0%}" for s in shares),
            f"{fair.height:,} of {refused:,}",
        ]


def main():
    if sys.argv[1:] == ["truth"]:
        print_table(
            ["look_alikes", "Listed", "Precision", "By chance", "Recall", "On fair labels"],
            look_alikes(),
        )
        print_table(["1,000 draws of", "Figure", "Planted", "Mean found", "Covered"], coverage())
        return
    with tempfile.TemporaryDirectory() as folder:
        headings = ["1M rows, explained by", "gaps", "ols", "Speed-up", "Peak", "ols", "Share"]
        print_table(headings, against_statsmodels(folder))
    headings = [
        "10M rows, by",
        "Bare GROUP BY",
        "gaps",
        "fair_gaps",
        "gaps / bare",
        "fair_gaps / bare",
    ]
    print_table(headings, against_a_bare_scan())


if __name__ == "__main__":
    main()
