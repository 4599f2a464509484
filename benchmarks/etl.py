"""File to file, against a plain Polars copy or read of the same file. Each run is a whole process.

python -m benchmarks.etl     # 10 million rows of Parquet and Delta, 1 million of CSV and NDJSON
python -m benchmarks.etl parquet:100_000_000 --rounds 1
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import best_of, run_python

CASES = ["parquet:10_000_000", "delta:10_000_000", "csv:1_000_000", "ndjson:1_000_000"]
CHUNK_ROWS = 500_000
GROUPS = ["--sensitive", "race,sex", "--label", "approved"]
GENERATE = (
    "import sys; from benchmarks.etl import generate; generate(sys.argv[1], int(sys.argv[2]))"
)
COPY = "import sys, polars as pl; pl.scan_{0}(sys.argv[1]).sink_{0}(sys.argv[2]{1})"
READ = "import sys, polars as pl; pl.read_{0}(sys.argv[1])"


def generate(path, n_rows):
    """One file of distinct rows, a chunk at a time."""
    from benchmarks.synthetic import people
    from fairframe._tables.deferred import deferred
    from fairframe._tables.files.writing import write

    def chunks():
        for seed, start in enumerate(range(0, n_rows, CHUNK_ROWS)):
            yield people(min(CHUNK_ROWS, n_rows - start), seed)

    write(deferred(chunks, people(100).schema), path, mode="overwrite")


def measure(kind, n_rows, rounds):
    with TemporaryDirectory() as folder:
        source, output = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
        copy = COPY.format(kind, ", mode='overwrite'" if kind == "delta" else "")
        writing = ["-o", output, "--mode", "overwrite"]
        jobs = {
            "Polars scan and sink": ["-c", copy, source, Path(folder, f"copy.{kind}")],
            "`fairframe plan`": ["-m", "fairframe", "plan", source, *GROUPS],
            "`fairframe audit`": ["-m", "fairframe", "audit", source, *GROUPS],
            "`fairframe rebalance`": ["-m", "fairframe", "rebalance", source, *writing, *GROUPS],
        }
        if kind == "ndjson":  # What counts here is the reading, so the yardstick is a bare read.
            plan = "`fairframe plan`"
            jobs = {"Polars read": ["-c", READ.format(kind), source], plan: jobs[plan]}
        run_python("-c", GENERATE, source, 10_000)
        best_of(1, jobs.values())  # Compiles the kernels, which happens once per install.
        run_python("-c", GENERATE, source, n_rows)
        return dict(zip(jobs, best_of(rounds, jobs.values()), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    lines = []
    for kind, size in (case.split(":") for case in arguments.cases):
        costs = measure(kind, int(size), arguments.rounds)
        copy = next(iter(costs.values()))
        lines += [
            f"| {kind}, {int(size):,} rows | {job} | {cost.seconds:.2f} s "
            f"| {cost.seconds / copy.seconds:.1f} | {cost.cpu_seconds:.1f} s "
            f"| {cost.peak_bytes / 1e9:.2f} GB |"
            for job, cost in costs.items()
        ]
    print("| Input (12 columns) | Job | Time | Times Polars | CPU time | Peak memory |")
    print("|---|---|--:|--:|--:|--:|", *lines, sep="\n")


if __name__ == "__main__":
    main()
