import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.audit.tables import random_table
from tests.spark.tables import to_spark

pytestmark = pytest.mark.xdist_group("spark")


@pytest.mark.parametrize(
    ("options", "tables"),
    [
        ({"label": "s", "favorable": ">=0.4", "count": "n", "unknown": "y"}, ["summary"]),
        (
            {"score": "s", "select": 0.3, "person": "id", "over": "at", "period": "month"},
            ["periods", "curve"],
        ),
    ],
)
def test_an_audit_is_that_of_one_machine(spark, options, tables):
    rows = random_table(4_500).with_columns(
        n=pl.row_index().cast(int) % 3,
        id=pl.format("p{}", pl.row_index() % 1_000),
        at=pl.datetime(2026, 1 + pl.row_index() % 3, 15, time_zone="UTC"),
    )
    frame = to_spark(spark, rows).repartition(2)
    ours, theirs = (ff.audit(data, "a", **options, reference="z") for data in (frame, rows))
    for name in ["groups", *tables]:
        assert_frame_equal(getattr(ours, name), getattr(theirs, name))
    assert_frame_equal(ours.checks(baseline=theirs), theirs.checks(baseline=theirs))
