"""Where a job runs: on one machine or on Spark. The choice is made here, and nowhere else."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table, open_table

if TYPE_CHECKING:
    from fairframe._growth.job import Job


def open_any(data: Any, keys: Collection[str] = ()) -> AnyTable:
    """Like `open_table`, but it takes a Spark frame too."""
    # Before PySpark 4, a frame of Spark Connect is no subclass of the classic one.
    modules = filter(None, map(sys.modules.get, ["pyspark.sql", "pyspark.sql.connect.dataframe"]))
    if any(isinstance(data, module.DataFrame) for module in modules):
        from fairframe._engines.spark.table import SparkTable

        return SparkTable.of(data)
    return open_table(data, keys=keys)


def rebalanced(table: Any, job: "Job") -> Any:
    """The table's own rows and the new ones, as the kind of frame that the caller expects."""
    # Both engines load numba, which an audit does without.
    if isinstance(table, Table):
        from fairframe._engines.local import rebalance_here

        return rebalance_here(table, job.on(table))
    from fairframe._engines.spark.rebalance import rebalance_on_spark

    return rebalance_on_spark(table, job.on(table))
