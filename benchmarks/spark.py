"""Parquet to Parquet on a local cluster of two executor processes, one core each. Linux only.

python -m benchmarks.spark                # 1 and 10 million rows, then a run in which a task fails
python -m benchmarks.spark 100_000_000
"""

import re
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fairframe as ff
from benchmarks.etl import GENERATE, GROUPS
from benchmarks.process import run_python
from benchmarks.synthetic import OPTIONS
from benchmarks.timing import best_of, duration, print_table
from tests.spark.session import local_spark

CORES = 2
SETTINGS = {"spark.executor.memory": "2g", "spark.sql.shuffle.partitions": "8"}
HEADINGS = [
    *("Rows", "Spark copy", "`plan`", "`audit`", "`reweigh` and write"),
    *("`rebalance`", "and write", "Times the copy", "µs a row"),
    *("Driver peak: Python", "JVM", "Worker peak", "Without Spark"),
]


def peak_memory(process):
    """In gigabytes, since the process began."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e9


def worker_peak():
    """Of the Python workers, which Spark keeps alive between jobs."""
    workers = subprocess.check_output(["pgrep", "--full", "pyspark.daemon"])
    return max(map(peak_memory, workers.decode().split()))


def measure(spark, folder, n_rows):
    source, output = folder / f"{n_rows}.parquet", folder / "out"
    run_python("-c", GENERATE, source, n_rows)  # In a process of its own: this one is the driver.
    frame = spark.read.parquet(str(source))

    def write(rows):
        rows.write.mode("overwrite").parquet(str(output))

    result = ff.rebalance(frame, **OPTIONS)
    jobs = [
        lambda: write(frame),
        lambda: ff.plan(frame, **OPTIONS),
        lambda: ff.audit(frame, **OPTIONS).groups,
        lambda: write(ff.reweigh(frame, **OPTIONS)),
        lambda: ff.rebalance(frame, **OPTIONS),
        lambda: write(result),
    ]
    times = [best_of(1, job) for job in jobs]
    require_exact(frame, spark.read.parquet(str(output)))
    total = times[-2] + times[-1]
    driver = "self", spark.sparkContext._gateway.proc.pid
    alone = run_python("-m", "fairframe", "rebalance", source, "-o", f"{output}.parquet", *GROUPS)
    return [
        *(f"{n_rows:,}", *map(duration, times)),
        *(f"{total / times[0]:.1f}", f"{total / n_rows * 1e6:.1f}"),
        *(f"{peak:.2f} GB" for peak in [*map(peak_memory, driver), worker_peak()]),
        duration(alone.seconds),
    ]


def require_exact(frame, written):
    before, after = (ff.plan(rows, **OPTIONS) for rows in (frame, written))
    for side in ("favorable", "unfavorable"):
        assert (after[f"n_{side}"] == before[f"n_{side}"] + before[f"add_{side}"]).all()


def fail_once(marker, batches):
    """Loses the first task that has handed on new rows, so that Spark runs its blocks again."""
    for batch in batches:
        yield batch
        if batch["is_synthetic"].true_count and not marker.exists():
            marker.touch(exist_ok=False)
            raise OSError("This task fails on purpose.")


def retry(spark, folder, n_rows):
    frame = spark.read.parquet(str(folder / f"{n_rows}.parquet"))
    result, marker = ff.rebalance(frame.repartition(5), **OPTIONS), folder / "failed"
    result.mapInArrow(partial(fail_once, marker), result.schema).write.parquet(f"{folder}/retried")
    written = spark.read.parquet(f"{folder}/retried")
    assert marker.exists()
    require_exact(frame, written)
    new, undisturbed = written.where("is_synthetic"), result.where("is_synthetic")
    assert new.exceptAll(undisturbed).isEmpty()
    n_executors = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1
    print(
        f"On {n_executors} executors, after a shuffle and a failed task: {new.count():,} new rows, "
        "as planned for every subgroup, and the same rows as without the failure."
    )


def main():
    warnings.simplefilter("ignore", FutureWarning)  # PySpark's, about pandas.
    sizes = sorted(map(int, sys.argv[1:])) or [1_000_000, 10_000_000]
    master = f"local-cluster[{CORES},1,2048]"
    with TemporaryDirectory() as name, local_spark(master, SETTINGS) as spark:
        folder = Path(name)
        measure(spark, folder, 200_000)  # Starts the workers and warms the JVMs.
        print_table(HEADINGS, (measure(spark, folder, n_rows) for n_rows in sizes))
        retry(spark, folder, sizes[0])


if __name__ == "__main__":
    main()
