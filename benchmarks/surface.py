"""Every public function and command, beside its floor, on shapes that nothing was tuned to.

python -m benchmarks.surface [shapes] [inputs] [commands] [growth] [models]
"""

import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

import fairframe as ff
from benchmarks.process import run_python
from benchmarks.shapes import SHAPES
from benchmarks.synthetic import OPTIONS, people
from benchmarks.timing import best_of, duration, print_table
from fairframe._tune.study import Study

FORMATS = ["parquet", "arrow", "csv", "csv.gz", "ndjson", "xlsx", "duckdb"]


def timed(work):
    """Warm, and the best of three unless a run takes seconds."""
    first = best_of(1, work)
    return min(first, best_of(2 if first < 0.5 else 1, work)) if first < 2 else first


def cell(work):
    try:
        return duration(timed(work))
    except ff.FairframeError:  # Such as too few people for what is asked.
        return "refused"


def with_scores(table):
    noise = np.random.default_rng(0).random(len(table))
    score = 0.3 * pl.col("approved") + 0.7 * pl.Series(noise)
    return table.with_columns(score=score, decision=(score > 0.5).cast(pl.Int8))


def functions(table, folder):
    """The floor comes first: a Parquet write, which any job pays to keep its result."""
    scored = with_scores(table)
    audit = partial(ff.audit, scored, **OPTIONS, prediction="decision")
    fit = partial(ff.thresholds, scored, **OPTIONS, score="score", method="parity")
    rule, sampler = fit(), ff.Rebalancer(OPTIONS["sensitive"])
    gaps = partial(ff.gaps, scored, OPTIONS["sensitive"], "score")
    explaining = table.drop(*OPTIONS["sensitive"], "approved").columns[:5]
    balanced = ff.rebalance(table, **OPTIONS)

    def model(rows):
        return rows["score"] > 0.5

    return {
        "floor: Polars writes Parquet": lambda: table.write_parquet(folder / "floor.parquet"),
        "`plan`": lambda: ff.plan(table, **OPTIONS),
        "`split`": lambda: ff.split(table, **OPTIONS),
        "`reweigh`": lambda: ff.reweigh(table, **OPTIONS),
        "`rebalance`": lambda: ff.rebalance(table, **OPTIONS),
        "`Rebalancer`": lambda: sampler.fit_resample(table.drop("approved"), table["approved"]),
        "`check_rows`": lambda: ff.check_rows(balanced, **OPTIONS).subgroups,
        "`audit`": lambda: audit().groups,
        "`audit` with scores": lambda: audit(score="score").summary,
        "`.proxies`": lambda: audit().proxies(),
        "`.subgroups`": lambda: audit().subgroups(),
        "`.consistency`": lambda: audit().consistency(),
        "`.look_alikes`": lambda: audit().look_alikes(),
        "`.to_html`": lambda: audit().to_html(folder / "report.html"),
        "`gaps`": lambda: gaps().groups,
        "`gaps` with `explain`": lambda: gaps(explain=explaining).explained,
        "`thresholds`": fit,
        "`.apply`": lambda: rule.apply(scored),
        "`check_model`": lambda: ff.check_model(model, scored, OPTIONS["sensitive"]),
    }


def across_shapes(measure, folder):
    """One column per shape."""
    columns = [measure(make, n, folder) for make, n in SHAPES.values()]
    rows = ([name, *(column.get(name, "") for column in columns)] for name in columns[0])
    print_table(["", *SHAPES], rows)


def shapes(folder):
    def measure(make, n, folder):
        return {name: cell(work) for name, work in functions(make(n), folder).items()}

    across_shapes(measure, folder)


def growth(folder):
    """Time, and the peak of Python's and NumPy's memory, at ten times the rows."""

    def cost(work):
        seconds = timed(work)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    small, large = (functions(people(n), folder) for n in (300_000, 3_000_000))
    costs = ((name, cost(small[name]), cost(large[name])) for name in small)
    rows = ([name, f"{b[0] / a[0]:.1f}x", f"{b[1] / a[1]:.1f}x"] for name, a, b in costs)
    print_table(["300,000 to 3M rows", "Time", "NumPy memory"], rows)


def save(table, path):
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as database:
            database.from_arrow(table.to_arrow()).create("people")
    else:
        ff.write(table, path)
    return path


def files(folder):
    """Each format's file, with a bare read of it by Polars or DuckDB."""
    table = people(500_000)
    readers = {
        "parquet": pl.read_parquet,
        "arrow": pl.read_ipc,
        "ndjson": pl.read_ndjson,
        "xlsx": lambda path: (
            CalamineWorkbook.from_path(path, load_merged_cells=False)
            .get_sheet_by_index(0)
            .to_python()
        ),
        "duckdb": lambda path: duckdb.connect(path, read_only=True).table("people").pl(),
    }
    for suffix in FORMATS:
        path, rows = folder / f"people.{suffix}", table[: 50_000 if suffix == "xlsx" else None]
        yield path if path.exists() else save(rows, path), readers.get(suffix, pl.read_csv)


def inputs(folder):
    table = people(500_000)
    relation = duckdb.connect().from_arrow(table.to_arrow())
    sources = [
        ("Polars", table, None),
        ("LazyFrame", table.lazy(), None),
        ("pandas", table.to_pandas(), pl.from_pandas),
        ("Arrow", table.to_arrow(), pl.from_arrow),
        ("DuckDB relation", relation, pl.DataFrame),
        *((path.name, path, read) for path, read in files(folder)),
    ]
    calls = {
        "`plan`": lambda data: ff.plan(data, **OPTIONS),
        "`audit`": lambda data: ff.audit(data, **OPTIONS).groups,
        "`gaps`": lambda data: ff.gaps(data, OPTIONS["sensitive"], "income").groups,
        "`reweigh`": lambda data: ff.reweigh(data, **OPTIONS).lazy().collect(),
        "`rebalance`": lambda data: ff.rebalance(data, **OPTIONS).lazy().collect(),
    }
    rows = (
        [name, *(duration(timed(partial(f, data))) if f else "" for f in (read, *calls.values()))]
        for name, data, read in sources
    )
    print_table(["500,000 rows (xlsx: 50,000)", "floor: a bare read", *calls], rows)


def commands(folder):
    groups = ["--sensitive", "race,sex", "--label", "approved"]
    jobs = {"plan": [], "audit": [], "rebalance": ["-o", folder / "out.parquet"]}

    def seconds(*arguments):
        return duration(min(run_python(*arguments).seconds for _ in range(2)))

    rows = (
        [path.name, *(seconds("-m", "fairframe", job, path, *groups, *jobs[job]) for job in jobs)]
        for path, _ in files(folder)
    )
    print_table(["Whole process", *(f"`fairframe {job}`" for job in jobs)], rows)
    small = save(people(10_000), folder / "small.parquet")
    others = {
        "floor: `import polars, duckdb`": ["-c", "import polars, duckdb"],
        "`fairframe demo`": ["-m", "fairframe", "demo"],
        "`fairframe tune`, 10,000 rows": ["-m", "fairframe", "tune", small, *groups],
        "`fairframe compare`, 10,000 rows": ["-m", "fairframe", "compare", small, *groups],
    }
    print_table(["Whole process", "Time"], ([name, seconds(*a)] for name, a in others.items()))


def models(folder):
    """These fit many models, so their floor is one fit, and they get a tenth of the rows."""

    def measure(make, n, _):
        table = make(max(n // 10, 200))
        study = Study.of(data=table, **OPTIONS, model="logistic")
        rows = study.cases.rows
        jobs = {
            "floor: one logistic fit": lambda: study.fit(rows),
            "`tune`": lambda: ff.tune(table, **OPTIONS),
            "`compare`, 1 split": lambda: ff.compare(table, **OPTIONS, repeats=1),
        }
        return {name: duration(best_of(1, work)) for name, work in jobs.items()}

    measure(people, 2000, folder)  # Loads scikit-learn and the kernels.
    across_shapes(measure, folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FairframeWarning)
    parts = {part.__name__: part for part in (shapes, inputs, commands, growth, models)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
