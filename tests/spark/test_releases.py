"""Every call that we make to PySpark, in a test short enough to run on its oldest release too."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.spark.tables import EVERY_TYPE, local, to_spark

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning"),
]


def test_each_kind_of_job_agrees_with_one_machine(spark):
    rows = EVERY_TYPE.with_columns(score=pl.int_range(pl.len()) / 20)
    frame, options = to_spark(spark, rows), {"sensitive": "group", "label": "label"}
    ours, theirs = (ff.audit(data, **options, score="score") for data in (frame, rows))
    assert_frame_equal(ours.groups, theirs.groups)
    weighted = local(ff.reweigh(frame, **options))
    assert weighted["weight"].equals(ff.reweigh(rows, **options)["weight"])
    options |= {"target": 3, "block_rows": 2}
    grown = ff.rebalance(frame, **options)
    assert grown.dtypes[:-1] == frame.dtypes
    sizes = [
        table.group_by("group", "label").len().sort("group", "label")
        for table in (local(grown), ff.rebalance(rows, **options))
    ]
    assert_frame_equal(*sizes)
