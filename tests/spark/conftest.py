import shutil
from functools import partial

import polars as pl
import pytest

import fairframe as ff
from tests.audit import test_audit, test_peers
from tests.spark.session import local_spark
from tests.spark.tables import local, to_spark

SETTINGS = {
    # Jobs are tiny, so the JVM should spend its time on them and not on compiling.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.coalescePartitions.enabled": "false",
    "spark.sql.session.timeZone": "+05:30",  # One that Polars cannot parse.
}
PARENT = "parent_row"


@pytest.fixture(scope="session")
def spark():
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    with local_spark("local[2,2]", SETTINGS) as session:  # Two cores, and two tries for a task.
        yield session


@pytest.fixture
def engine(spark, monkeypatch):
    """Makes a test that was written for one machine send its tables through Spark."""
    sent = []

    def send(frame):
        sent.append(frame)
        return to_spark(spark, frame)

    def counting(function, frame, *arguments, **options):
        return function(send(frame), *arguments, **options)

    def rebalance(function, frame, *arguments, provenance=False, **options):
        """Spark has no provenance, but a struct that holds a row's number is inherited."""
        rows, is_lazy = frame.lazy().collect(), isinstance(frame, pl.LazyFrame)
        traced = rows.with_columns(pl.struct(pl.int_range(pl.len()).alias(PARENT)))
        # A LazyFrame must give the same result, so it goes in another order and partitions.
        data = send(traced.reverse()).repartition(3) if is_lazy else send(traced)
        result = function(data, *arguments, **options)
        assert result.dtypes == [*data.dtypes, ("is_synthetic", "boolean")]
        back = local(result).unnest(PARENT).cast(rows.schema)
        back = back.sort("is_synthetic", PARENT, maintain_order=True)
        back = back if provenance else back.drop(PARENT)
        return back.lazy() if is_lazy else back

    for home in (test_audit, test_peers):
        monkeypatch.setattr(home, "audit", partial(counting, ff.audit))
    monkeypatch.setattr(ff, "plan", partial(counting, ff.plan))
    monkeypatch.setattr(ff, "rebalance", partial(rebalance, ff.rebalance))
    yield
    assert sent, "The test never reached Spark."
