"""Where a job runs: on one machine or on Spark. The choice is made here, and nowhere else."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table, open_table

if TYPE_CHECKING:
    from fairframe._growth.job import Job


class Engine(Protocol):
    """An engine counts its table, and deals that table's blocks to the driver."""

    @property
    def table(self) -> AnyTable: ...

    def rebalance(self, job: "Job") -> Any:
        """The table's own rows and the new ones, as the kind of frame that the caller expects."""


@dataclass(frozen=True)
class OneMachine:
    table: Table

    def rebalance(self, job: "Job") -> Any:
        from fairframe._engines.local import rebalance_here  # An audit needs no numba.

        return rebalance_here(self.table, job.on(self.table))


def choose_engine(data: Any, keys: Collection[str] = ()) -> Engine:
    # Before PySpark 4, a frame of Spark Connect is no subclass of the classic one.
    modules = filter(None, map(sys.modules.get, ["pyspark.sql", "pyspark.sql.connect.dataframe"]))
    if any(isinstance(data, module.DataFrame) for module in modules):
        from fairframe._engines.spark.engine import Spark

        return Spark.of(data)
    return OneMachine(open_table(data, keys=keys))
