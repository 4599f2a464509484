"""Spark behind the interface of an engine."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairframe._engines.spark.table import SparkTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from fairframe._growth.job import Job


@dataclass(frozen=True)
class Spark:
    table: SparkTable

    @classmethod
    def of(cls, data: "DataFrame") -> "Spark":
        return cls(SparkTable.of(data))

    def rebalance(self, job: "Job") -> "DataFrame":
        from fairframe._engines.spark.rebalance import rebalance_on_spark  # It loads numba.

        return rebalance_on_spark(self.table, job.on(self.table))
