"""`reweigh` for a Spark frame."""

from typing import TYPE_CHECKING

from fairframe._groups.census import Census
from fairframe._groups.grouping import Grouping
from fairframe._groups.reweigh import WEIGHT, Weighing
from fairframe._spark.table import SparkTable
from fairframe._tables.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def reweigh_on_spark(table: Table, grouping: Grouping, weighing: Weighing) -> "DataFrame":
    assert isinstance(table, SparkTable)
    census = Census.take(table, grouping)
    return table.beside(WEIGHT, table.by_row(census, weighing.weight(census), "double"))
