"""Spark Connect. Before PySpark 4, its frame is no `pyspark.sql.DataFrame`.

Only PySpark 4 ships the server. For an older client, name its folder in FAIRFRAME_SPARK_SERVER.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from benchmarks.synthetic import people
from tests.spark.session import LOOPBACK, ROOT, SETTINGS

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.slow]


@pytest.fixture
def session(tmp_path):
    pyspark = pytest.importorskip("pyspark")
    pytest.importorskip("grpc")
    home = Path(os.environ.get("FAIRFRAME_SPARK_SERVER") or Path(pyspark.__file__).parent)
    if not (shutil.which("java") and any(home.glob("jars/spark-connect_*"))):
        pytest.skip("The server needs Java and PySpark 4")
    from pyspark.sql.connect.session import SparkSession

    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    binding = {"spark.connect.grpc.binding.address": host, "spark.connect.grpc.binding.port": port}
    settings = SETTINGS | binding | {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
    command = [home / "bin" / "spark-submit", "--master", "local[2]"]
    command += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    paths = {"SPARK_HOME": str(home), "PYSPARK_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | LOOPBACK | paths, **quiet
    ) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, "The server did not start."
                with suppress(OSError), socket.create_connection((host, port)):
                    break
                time.sleep(0.1)
            session = SparkSession(f"sc://{host}:{port}")
            yield session
            session.stop()
        finally:
            server.terminate()


def test_each_kind_of_job_agrees_with_one_machine(session, tmp_path):
    rows = people(400).select("sex", "age", "income", "approved")
    ff.write(rows, tmp_path / "t.parquet")
    frame, options = session.read.parquet(str(tmp_path / "t.parquet")), ("sex", "approved")
    assert_frame_equal(ff.audit(frame, *options).groups, ff.audit(rows, *options).groups)
    for job, added in [(ff.reweigh, "weight"), (ff.rebalance, "is_synthetic")]:
        job(frame, *options).write.parquet(str(tmp_path / added))
        ours, theirs = (
            table.group_by(*options).agg(pl.sum(added)).sort(*options)
            for table in (ff.scan(tmp_path / added).collect(), job(rows, *options))
        )
        assert_frame_equal(ours, theirs)
