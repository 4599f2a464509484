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


def test_people_beside_probabilities_are_counted_as_on_one_machine(spark):
    rows = random_table(4_500).with_columns(
        id=pl.format("p{}", pl.row_index() % 1_000), p=pl.row_index() % 10 / 10
    )
    rows = rows.with_columns(q=1 - pl.col("p"))
    options = {"sensitive": {"A": "p", "B": "q"}, "label": "s", "favorable": ">=0.4"}
    ours = ff.audit(to_spark(spark, rows).repartition(2), **options, person="id").groups
    assert_frame_equal(ours, ff.audit(rows, **options, person="id").groups)
    as_strangers = ff.audit(rows, **options, person=False).groups
    assert (ours["selection_rate_low"] < as_strangers["selection_rate_low"]).all()
