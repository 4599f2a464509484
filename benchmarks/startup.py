"""What each command costs on a small file, against importing the two engines.

python -m benchmarks.startup
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.etl import GENERATE, GROUPS
from benchmarks.process import best_of, run_python


def main():
    with TemporaryDirectory() as folder:
        parquet, csv = Path(folder, "in.parquet"), Path(folder, "in.csv")
        command = ["-m", "fairframe"]
        jobs = {
            "`import polars, duckdb`": ["-c", "import polars, duckdb"],
            "`import fairframe`": ["-c", "import fairframe"],
            "`fairframe --help`": [*command, "--help"],
            "`fairframe demo`": [*command, "demo"],
        }
        for source in (parquet, csv):
            run_python("-c", GENERATE, source, 1_000)
            output = ["-o", source.with_stem("out")]
            for name, more in {"plan": [], "audit": [], "rebalance": output}.items():
                title = f"`fairframe {name}`, 1,000 rows of {source.suffix[1:]}"
                jobs[title] = [*command, name, source, *GROUPS, *more]
        costs = best_of(5, jobs.values())
    print("| Process | Time | Times the import |\n|---|--:|--:|")
    for title, cost in zip(jobs, costs, strict=True):
        print(f"| {title} | {cost.seconds:.3f} s | {cost.seconds / costs[0].seconds:.2f} |")


if __name__ == "__main__":
    main()
