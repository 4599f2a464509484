"""Delta and Iceberg tables."""

import json
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from threading import Lock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from benchmarks.synthetic import people
from fairframe._tables.table import open_table
from tests.files.test_formats import FAR, TABLE, save_int96
from tests.files.test_stores import GROUPS, command, night, same_rows

deltalake = pytest.importorskip("deltalake")


def test_a_delta_table_has_only_its_current_rows(tmp_path):
    TABLE.write_delta(tmp_path / "loans")
    table = deltalake.DeltaTable(tmp_path / "loans")
    table.delete("y = 0")
    for data in (tmp_path / "loans", table):
        same_rows(open_table(data).rows.collect(), TABLE.filter(y=1))
    assert json.loads(ff.audit(tmp_path / "loans", "sex", "member").to_json())["input"][
        "files"
    ] == [{"name": "loans", "size": None, "version": 1}]


def test_rows_of_an_unpartitioned_table_are_replaced_only_when_asked(lake):
    lake.write(night(1), "t.delta")
    with pytest.raises(ff.FairframeError, match="mode='append'"):
        lake.write(night(2), "t.delta")
    lake.write(night(2), "t.delta", mode="append")
    same_rows(lake.scan("t.delta").collect(), pl.concat([night(1), night(2)]))
    lake.write(night(3), "t.delta", mode="overwrite")
    same_rows(lake.scan("t.delta").collect(), night(3))


def test_a_table_of_any_name_keeps_its_own_partitions(tmp_path):
    night(1).write_delta(tmp_path / "t", delta_write_options={"partition_by": ["day"]})
    for mode in ("partitions", "append", "overwrite"):
        ff.write(night(2), tmp_path / "t", mode=mode)
    table = deltalake.DeltaTable(tmp_path / "t")
    assert (table.version(), table.partitions()) == (3, [{"day": "2026-01-02"}])


@pytest.mark.parametrize(
    "values",
    [
        [1, -2],
        [1.5, 2.0],
        [Decimal("1.50"), Decimal("2.00")],
        [datetime(2026, 1, 1, 12), datetime(2026, 1, 2)],
        [datetime(2026, 1, 1, 12, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)],
        pl.Series(["a", "b"], dtype=pl.Categorical),
    ],
)
def test_partitions_of_any_type(tmp_path, values):
    table = pl.DataFrame({"key": values, "n": [1, 2]})
    ff.write(table, tmp_path / "t.delta", partition_by="key")
    ff.write(table.tail(1).with_columns(pl.col("n") + 1), tmp_path / "t.delta", mode="partitions")
    assert sorted(ff.scan(tmp_path / "t.delta").collect()["n"]) == [1, 3]
    ff.write(table, tmp_path / "t.delta")


def test_types_that_delta_lacks_are_stored_only_if_nothing_changes(tmp_path):
    table = pl.DataFrame(
        [
            pl.Series("count", [2**32 - 1], pl.UInt32),
            pl.Series("kind", [["a"]], pl.List(pl.Categorical)),
            pl.Series("at", [datetime(2026, 1, 1)], pl.Datetime("ns", "Europe/Oslo")),
            pl.Series("vector", [[0.5, 1]], pl.Array(pl.Float32, 2)),
            pl.Series("nothing", [None]),
        ]
    )
    ff.write(table, tmp_path / "t.delta")
    assert ff.scan(tmp_path / "t.delta").collect().rows() == table.rows()
    for odd in (
        pl.Series([1], dtype=pl.Datetime("ns")),
        pl.Series([2**63], dtype=pl.UInt64),
        pl.Series([timedelta(1)]),
    ):
        with pytest.raises(ff.FairframeError, match=r"u\.delta"):
            ff.write(odd.to_frame("odd"), tmp_path / "u.delta")
    with pytest.raises(ff.FairframeError, match="stores as null"):
        ff.write(TABLE.with_columns(sex=pl.lit("")), tmp_path / "u.delta", partition_by="sex")


@pytest.mark.parametrize("moment", FAR[:2])
@pytest.mark.parametrize("nest", [lambda at: at, pl.struct, pl.concat_list])
def test_a_delta_table_from_spark_keeps_its_far_dates(tmp_path, moment, nest):
    table = pl.DataFrame({"until": [moment.replace(tzinfo=UTC)]}).select(nest(pl.col("until")))
    table.write_delta(tmp_path / "t")
    [file] = map(Path, deltalake.DeltaTable(tmp_path / "t").file_uris())
    size = file.stat().st_size
    save_int96(table, file)
    [log] = tmp_path.glob("t/_delta_log/*.json")
    log.write_text(log.read_text().replace(f'"size":{size}', f'"size":{file.stat().st_size}'))
    assert_frame_equal(ff.scan(tmp_path / "t").collect(), table)


@pytest.mark.slow
def test_a_folder_with_a_bare_space_on_a_store(bucket):
    table = pl.DataFrame({"n": [1, 2], "home town": ["Hull", "York"]})
    bucket.write(table, "t.delta", partition_by="home town")
    same_rows(bucket.scan("t.delta").collect(), table)
    if pl.__version__ >= "2":  # Polars 1 cannot hand PyArrow a filter on such a name.
        same_rows(
            bucket.scan("t.delta").filter(pl.col("home town") == "York").collect(), table.tail(1)
        )


def test_a_path_below_a_table_picks_a_partition(lake):
    lake.write(pl.concat([night(1), night(2)]), "t.delta", partition_by="day")
    lake.write(night(2, 10), "t.delta", mode="partitions")
    same_rows(lake.scan("t.delta/day=2026-01-02").collect(), night(2, 10))
    for path, message in [("day=2026-01-03", "no row"), ("dy=1", "'day'"), ("*", "deleted rows")]:
        with pytest.raises(ff.FairframeError, match=message):
            lake.scan(f"t.delta/{path}")


@pytest.mark.slow
def test_a_commit_in_the_middle_of_a_job_changes_nothing(lake):
    lake.write(people(2_000), "t.delta")
    expected = ff.rebalance(lake.scan("t.delta"), "sex", "approved").collect()
    commits, lock = [], Lock()

    def commit(batch):
        with lock:
            lake.write(people(500, seed=len(commits) + 1), "t.delta", mode="overwrite")
            commits.append(batch.height)
        return batch

    rows = lake.scan("t.delta").map_batches(commit, streamable=True)
    assert_frame_equal(ff.rebalance(rows, "sex", "approved").collect(), expected)
    assert len(commits) > 2, "each pass of the job was to see a commit"
    assert lake.scan("t.delta").collect().height == 500


WRITER = """
import sys, polars as pl, fairframe as ff
rows = pl.select(n=pl.int_range(5_000_000), day=pl.int_range(5_000_000) % 50)
ff.write(rows, sys.argv[1], partition_by="day", mode="overwrite")
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t", "t.delta"])
def test_a_kill_during_a_write_leaves_the_last_version_whole(tmp_path, name):
    last = pl.DataFrame({"n": [1, 2], "day": [1, 2]})
    ff.write(last, tmp_path / name, partition_by="day")
    before = set(tmp_path.rglob("*.parquet"))
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / name]) as writer:
        while writer.poll() is None and set(tmp_path.rglob("*.parquet")) == before:
            time.sleep(0.001)
        writer.kill()
    assert set(tmp_path.rglob("*.parquet")) > before
    same_rows(ff.scan(tmp_path / name).collect(), last)
    ff.write(last.head(1), tmp_path / name, partition_by="day", mode="overwrite")
    same_rows(ff.scan(tmp_path / name).collect(), last.head(1))


@pytest.mark.slow
def test_a_night_on_the_command_line(lake):
    days = [people(600, day).with_columns(day=date(2026, 1, day)) for day in (1, 2)]
    lake.write(pl.concat(days), "loans.delta", partition_by="day")
    output = ["-o", lake / "train.delta", "--partition-by", "day", *GROUPS, *lake.flags]
    command("rebalance", lake / "loans.delta/day=2026-01-01", *output)
    second = ["rebalance", lake / "loans.delta/day=2026-01-02", *output]
    assert "--mode 'partitions'" in command(*second, code=2).stderr
    command(*second, "--mode", "partitions")
    real = lake.scan("train.delta").collect().filter(~pl.col("is_synthetic")).drop("is_synthetic")
    same_rows(real, pl.concat(days))
    refused = command(*second, "--mode", "overwrite", "-o", lake / "loans.delta", code=2)
    assert "is the input, or holds it" in refused.stderr


@pytest.fixture
def iceberg(lake, tmp_path):
    """A table that has had rows deleted. Its catalog is on disk."""
    catalogs = pytest.importorskip("pyiceberg.catalog.sql")
    names = ["s3.endpoint", "s3.region", "s3.access-key-id", "s3.secret-access-key"]
    store = dict(zip(names, (lake.options or {}).values(), strict=False))
    warehouse = lake.root if store else tmp_path.as_uri()
    catalog = catalogs.SqlCatalog(
        "c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=warehouse, **store
    )
    catalog.create_namespace("bank")
    table = catalog.create_table("bank.loans", TABLE.to_arrow().schema)
    table.append(TABLE.to_arrow())
    table.delete("y = 0")
    return table


@pytest.mark.slow
def test_an_iceberg_table_is_read_as_it_was_when_opened(iceberg, lake):
    with pytest.raises(ff.FairframeError, match=r"current \.metadata\.json"):
        ff.scan(iceberg.location(), storage_options=lake.options)
    by_file = ff.scan(iceberg.metadata_location, storage_options=lake.options)
    by_object = open_table(iceberg).rows
    iceberg.append(TABLE.to_arrow())
    for rows in (by_file, by_object):
        same_rows(rows.collect(), TABLE.filter(y=1))
    assert ff.plan(iceberg, "sex", "y")["n_favorable"].sum() == 6
