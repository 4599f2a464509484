"""What each command costs on a small file, against a process that copies it with Polars.

python -m benchmarks.startup
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.etl import COPY, GENERATE, GROUPS
from benchmarks.process import best_of, run_python

N_ROWS = 2_000
COMMAND = ["-m", "fairframe"]


def measure(kind, folder):
    source, output = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
    run_python("-c", GENERATE, source, N_ROWS)
    jobs = {
        "Polars scan and sink": ["-c", COPY.format(kind, ""), source, output],
        "`fairframe --help`": [*COMMAND, "--help"],
        "`fairframe plan`": [*COMMAND, "plan", source, *GROUPS],
        "`fairframe audit`": [*COMMAND, "audit", source, *GROUPS],
        "`fairframe rebalance`": [*COMMAND, "rebalance", source, *GROUPS, "-o", output],
    }
    return dict(zip(jobs, best_of(5, jobs.values()), strict=True))


def main():
    print("| Input | Job | Time | Times Polars | CPU time |\n|---|---|--:|--:|--:|")
    for kind in ("parquet", "csv"):
        with TemporaryDirectory() as folder:
            costs = measure(kind, folder)
        copy = next(iter(costs.values()))
        for job, cost in costs.items():
            print(
                f"| {kind}, {N_ROWS:,} rows | {job} | {cost.seconds:.2f} s "
                f"| {cost.seconds / copy.seconds:.1f} | {cost.cpu_seconds:.2f} s |"
            )


if __name__ == "__main__":
    main()
