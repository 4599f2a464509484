"""Spark reads back what we write, and we read what Spark writes."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import fairframe as ff
from fairframe._tables.containers import from_arrow
from tests.files.test_stores import same_rows
from tests.spark.tables import EVERY_TYPE, is_recent, local, to_spark

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.slow]

ODD = pl.DataFrame(
    {
        "race/ethnicity": [">50K", "Métis", "a b", "50%", "a/b=c", "Jr.", None],
        "day": [date(2026, 1, 1 + at % 2) for at in range(7)],
        "until": datetime(9999, 12, 31, tzinfo=UTC),
        "since": datetime(2026, 1, 1, 12, 30, 0, 123_456),
        "n": range(7),
    }
)


def from_spark(frame):
    zoned = pl.selectors.datetime(time_zone="*")
    rows = from_arrow(frame.toArrow()) if is_recent(frame.sparkSession) else local(frame)
    return rows.with_columns(zoned.dt.convert_time_zone("UTC"))


@pytest.mark.parametrize("keys", [[], ["race/ethnicity", "day"]])
def test_a_table_goes_from_spark_through_us_and_back(spark, tmp_path, keys):
    to_spark(spark, ODD).write.partitionBy(*keys).parquet(str(tmp_path / "theirs"))
    rows = ff.scan(tmp_path / "theirs")
    same_rows(rows.collect(), ODD)
    ff.write(rows, tmp_path / "ours.parquet", partition_by=keys)
    same_rows(from_spark(spark.read.parquet(str(tmp_path / "ours.parquet"))), ODD)


def test_spark_reads_every_type_that_it_has(spark, tmp_path):
    table = EVERY_TYPE.drop(pl.selectors.duration())
    ff.write(table, tmp_path / "t", partition_by="group")
    same_rows(from_spark(spark.read.parquet(str(tmp_path / "t"))), table)


def test_spark_reads_moments_that_came_as_nanoseconds(spark, tmp_path):
    table = ODD.select("since", "n")
    ff.write(table.cast({"since": pl.Datetime("ns")}), tmp_path / "t.parquet")
    same_rows(from_spark(spark.read.parquet(str(tmp_path / "t.parquet"))), table)


def test_we_replace_one_of_sparks_partitions(spark, tmp_path):
    to_spark(spark, ODD).write.partitionBy("day").parquet(str(tmp_path / "t"))
    first, second = ODD.partition_by("day")
    ff.write(second.head(1), tmp_path / "t", partition_by="day", mode="partitions")
    expected = pl.concat([first, second.head(1)])
    same_rows(from_spark(spark.read.parquet(str(tmp_path / "t"))), expected)
    same_rows(ff.scan(tmp_path / "t").collect(), expected)


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_text_both_ways(spark, tmp_path, kind):
    table = ODD.select("day", "n", said=pl.lit('a "b", c'))
    frame = to_spark(spark, table).repartition(3).filter("n > 5")  # Some tasks have no rows.
    frame.write.format(kind).option("header", True).save(str(tmp_path / "theirs"))
    same_rows(ff.scan(tmp_path / "theirs").collect(), table.tail(1))
    ff.write(table, ours := tmp_path / {"csv": "t.csv", "json": "t.ndjson"}[kind])
    reader = spark.read.format(kind).schema(frame.schema).options(header=True, escape='"')
    same_rows(from_spark(reader.load(str(ours))), table)
