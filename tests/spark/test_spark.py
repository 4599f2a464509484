"""What is particular to Spark: the same answers, blocks that survive a retry, and refusals."""

import runpy
from collections import Counter
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._engines.engine import open_any
from fairframe._engines.spark import rebalance as dealing
from fairframe._engines.spark import table as spark_table
from fairframe._tables.table import open_table
from tests.audit.tables import random_table
from tests.rebalance import planted
from tests.spark.session import ROOT
from tests.spark.tables import EVERY_TYPE, is_recent, local, to_spark

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning"),
]


def loans(spark, n, *more):
    """Group 0 has a third of its rows favorable and group 1 two thirds, so n / 3 rows are added."""
    label = "int(id % 3 < 1 + id % 2) AS y"
    return spark.range(0, n, 1, 2).selectExpr("id % 2 AS g", label, *more)


@pytest.mark.parametrize("bins", [None, {"y": [1, 3]}])
def test_every_class_is_evened_out_as_on_one_machine(spark, bins):
    label = "int(least(id % 7, 3 - id % 2 * (id % 3))) AS y"
    frame = spark.range(0, 840, 1, 2).selectExpr("id % 2 AS g", label, "sqrt(id) AS x")
    plan = ff.plan(local(frame), "g", "y", bins=bins)
    assert plan["add"].sum() > 100
    assert_frame_equal(ff.plan(frame, "g", "y", bins=bins), plan)
    grown = ff.plan(local(ff.rebalance(frame, "g", "y", bins=bins)), "g", "y", bins=bins)
    assert grown["n"].to_list() == (plan["n"] + plan["add"]).to_list()
    weights = [ff.reweigh(rows, "g", "y", bins=bins) for rows in (frame, local(frame))]
    assert_frame_equal(local(weights[0]).sort("x"), weights[1].sort("x"))


def test_odd_names_give_the_plan_audit_and_weights_of_one_machine(spark):
    rows = random_table(5_000).with_columns(
        age=(pl.col("w") * 30).round().replace(30, float("nan")), d=pl.col("w") > 2
    )
    rows.columns = ["a.b", "A.B", "`y`", "*", "^s.*$", "c0", "count", "with space"]
    frame = to_spark(spark, rows).repartition(2)
    options = {"sensitive": ["a.b", "A.B", "count"], "label": "`y`", "bins": {"count": [25, 60]}}
    plan = ff.plan(rows, **options)
    assert_frame_equal(ff.plan(frame, **options), plan, check_exact=True)

    more = {"prediction": "*", "score": "^s.*$", "weight": "c0", "strata": "with space"}
    ours, theirs = (ff.audit(data, **options, **more) for data in (frame, rows))
    for name in ("groups", "pairs", "summary", "calibration", "strata"):
        assert_frame_equal(getattr(ours, name), getattr(theirs, name), rel_tol=1e-9)
    with pytest.raises(ff.FairframeError, match="holds only counts"):
        ours.proxies()

    weighted, expected = local(ff.reweigh(frame, **options)), ff.reweigh(rows, **options)
    assert weighted.columns == expected.columns
    assert Counter(map(repr, weighted.rows())) == Counter(map(repr, expected.rows()))
    grown = ff.rebalance(frame, **options)
    assert grown.columns == [*rows.columns, "is_synthetic"]
    assert grown.count() == len(rows) + sum(plan["add_favorable"] + plan["add_unfavorable"])


def test_ties_rules_and_keys_hold_as_on_one_machine(spark):
    rows, checks = planted.table_with(["whole_sum", "product", "age_band", "order"], 12_000, seed=0)
    frame = to_spark(spark, rows.with_columns(id=pl.format("L-{}", pl.row_index()))).repartition(3)
    with pytest.warns(ff.FairframeWarning, match=f"broken by {(rows['free0'] <= -1).sum():,} of"):
        result = ff.rebalance(frame, "sex", "good", key="id", rules="free0 > -1", block_rows=900)
    result = local(result)
    new = result.filter("is_synthetic")
    assert not planted.broken(new, checks | {"rule": pl.col("free0") > -1})
    assert result["id"].drop_nulls().n_unique() == len(result)
    assert new["id"].str.starts_with("synthetic-").all()
    assert new["total"].is_in(rows["total"].implode()).mean() < 0.5


def test_a_sensitive_column_may_have_any_type(spark):
    rows = pl.concat([EVERY_TYPE, EVERY_TYPE.with_columns(label=1 - pl.col("label"))[:15]])
    frame, options = to_spark(spark, rows), (rows.drop("label").columns, "label")
    assert_frame_equal(ff.plan(frame, *options), ff.plan(rows, *options), check_exact=True)
    weights = local(ff.reweigh(frame, *options))["weight"]
    assert weights.equals(ff.reweigh(rows, *options)["weight"])


def test_a_rule_is_fitted_and_applied_as_on_one_machine(spark):
    rows = random_table(5_000).with_row_index("person").with_columns(pl.col("person").cast(int))
    frame = to_spark(spark, rows).repartition(2)
    options = {"sensitive": "a", "label": "y", "score": "s", "method": "equalized_odds"}
    ours, theirs = (ff.thresholds(data, **options) for data in (frame, rows))
    assert_frame_equal(ours.groups, theirs.groups)
    decided = local(ours.apply(frame, identifier="person")).sort("person")
    assert decided["prediction"].equals(theirs.apply(rows, identifier="person")["prediction"])


def test_quantiles_are_exact_across_signs_magnitudes_and_ties(spark):
    random = np.random.default_rng(0)
    spread = random.normal(size=900) * 10.0 ** random.integers(-300, 300, 900)
    values = [*spread, *random.uniform(700, 700.5, 500), *[0.0, -0.0, 0.5, None] * 200]
    rows = pl.DataFrame({"x": values}, {"x": pl.Float64})
    ours, theirs = open_any(to_spark(spark, rows)), open_table(rows)
    found, expected = (table.quantiles(table.column("x"), 97) for table in (ours, theirs))
    assert found.to_list() == expected.to_list()


def test_blocks_are_even_and_repeat_though_rows_are_copies_and_tasks_fail(spark, monkeypatch):
    def report(rows, quota, seed):
        """Fails on a task's first try, then writes down what the block was like."""
        import polars as pl
        from pyspark import TaskContext

        if not TaskContext.get().attemptNumber():
            raise OSError("A disk failed.")
        seen = f"{len(rows)} {rows['x'].n_unique()} {pl.thread_pool_size()} {quota} {seed}"
        return rows.sample(quota, with_replacement=True).with_columns(seen=pl.lit(seen))

    def shuffled(rows):
        """Another order at each read."""
        import random

        for batch in rows:
            yield batch.take(random.SystemRandom().sample(range(len(batch)), len(batch)))

    frame = loans(spark, 2_406, "id % 5 / 2 AS x", "'' AS seen")
    frame = frame.mapInArrow(shuffled, frame.schema).repartition(3)
    result = ff.rebalance(frame, "g", "y", method=report, block_rows=100, target=2)
    first, second = (local(result.where("is_synthetic")) for _ in range(2))
    assert first["seen"].sort().equals(second["seen"].sort())
    assert first.group_by("g", "y").len().rows() == [(0, 1, 1_203)]
    blocks = sorted(tuple(map(int, seen.split()[:3])) for seen in first["seen"].unique())
    assert blocks == [(80, 5, 1)] * 4 + [(81, 5, 1)]


def test_a_vast_quota_is_made_in_rounds(spark):
    frame = loans(spark, 600, "sin(id) AS x")
    target = pl.DataFrame({"g": [0], "target_ratio": [(dealing.ROUND_ROWS + 102) / 200]})
    new = ff.rebalance(frame, "g", "y", target=target, max_growth=1e6).where("is_synthetic")
    x = local(new)["x"]
    assert len(x) == dealing.ROUND_ROWS + 2
    assert x.n_unique() > 0.99 * len(x)


def test_spark_s_own_types_survive_and_identifiers_become_null(spark, capsys):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import when

    nested = {
        "tags": "map('k', id)",
        "payload": f"if(id < 12, NULL, {'parse_json' if is_recent(spark) else ''}(string(id)))",
        "visits": "array(timestamp_seconds(id))",
        "empty": "NULL",
        "vector": "array(id / 1)",
    }
    frame = loans(spark, 24, "id", *(f"{sql} AS {name}" for name, sql in nested.items()))
    frame = frame.selectExpr("*", "binary(string(id)) AS uuid")
    frame = frame.withColumn("vector", when(frame.id >= 12, array_to_vector(frame.vector)))
    frame = frame.withMetadata("tags", {"comment": "kept"})
    assert not frame.schema["id"].nullable
    with pytest.warns(ff.FairframeWarning, match="identifiers, and null in new rows: 'id', 'uuid'"):
        result = ff.rebalance(frame, "g", "y", target="max", keep=list(nested))
    assert result.dtypes[:-1] == frame.dtypes
    assert result.schema["tags"].metadata == {"comment": "kept"}
    rows = result.selectExpr("is_synthetic", "id", f"string(struct({', '.join(nested)}))").collect()
    parents = {text for is_new, key, text in rows if not is_new and key % 6 == 0}
    assert {text for is_new, _, text in rows if is_new} == parents
    assert [key for is_new, key, _ in rows if is_new] == [None] * 12

    # Spark drops the branch that a filter rules out, and what is left is a plain scan.
    result.where("NOT is_synthetic").explain()
    originals = capsys.readouterr().out
    assert "Range" in originals
    assert "Exchange" not in originals
    assert "Arrow" not in originals


def test_large_arrow_types_and_types_that_arrow_lacks(spark):
    frame = loans(spark, 24, "string(id % 3) AS kind", "id / 7 AS x")
    spark.conf.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        assert ff.rebalance(frame, "g", "y").count() == 32
        assert local(ff.reweigh(frame, "g", "y"))["weight"].sum() == pytest.approx(24)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.useLargeVarTypes")
    place = "st_geomfromwkb(X'0101000000000000000000F03F0000000000000040')"
    odd = frame.selectExpr(
        "*", f"{place if spark.version >= '4.2' else 'make_ym_interval(1)'} AS odd"
    )
    assert ff.plan(odd, "g", "y").height == 2
    for function in (ff.rebalance, ff.reweigh):
        with pytest.raises(ff.FairframeError, match="Arrow cannot carry 'odd'"):
            function(odd, "g", "y")


def test_names_that_start_below_the_sample_are_found(spark):
    late = "if(id < 100000, NULL, concat(id, '@example.org')) AS contact"
    with pytest.warns(ff.FairframeWarning, match="null in new rows: 'contact'"):
        ff.rebalance(loans(spark, 100_060, late), "g", "y", block_rows=100_000)


def test_a_table_that_changes_before_it_is_written_is_refused(spark, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("0,1\n0,1\n0,0\n0,0\n0,0\n1,1\n1,0\n")
    result = ff.rebalance(spark.read.csv(str(path), "g int, y int"), "g", "y", target=3)
    path.write_text("0,1\n0,1\n0,1\n0,0\n0,0\n1,1\n1,0\n")
    with pytest.raises(Exception, match="changed between two reads"):
        result.collect()


def test_too_many_counts_stay_off_the_driver(spark, monkeypatch):
    monkeypatch.setattr(spark_table, "MOST_CELLS", 10)
    with pytest.raises(ff.FairframeError, match="more than 10 combinations"):
        ff.plan(loans(spark, 11, "string(id) AS name"), "name", "y")


def test_an_empty_table_is_named(spark):
    with pytest.raises(ff.FairframeError, match="is empty"):
        ff.plan(loans(spark, 0), "g", "y")


def test_refusals_name_the_way_out_and_run_no_job(spark, tmp_path):
    frame = loans(spark, 12, "double(raise_error('read')) AS x")
    rebalance = partial(ff.rebalance, sensitive="g", label="y")
    elsewhere = r"bring a whole Spark table to the driver"
    for call, message in [
        (partial(rebalance, frame, method="adasyn"), "Choose from 'dbscan', .*'duplicate'"),
        (partial(rebalance, frame, distance="hvdm"), "Use 'gower'"),
        (partial(rebalance, frame, block_rows=None), "whole subgroup in one task"),
        (partial(rebalance, frame, provenance=True), "needs row numbers"),
        (partial(rebalance, frame, record=tmp_path / "r.json"), "record=.* has nothing to report"),
        (partial(rebalance, frame.select("*", "x")), "Two columns are named 'x'"),
        (partial(rebalance, frame.selectExpr("*", "make_ym_interval(1) AS gap")), "carry 'gap'"),
        (partial(rebalance, spark.readStream.format("rate").load()), "foreachBatch"),
        (partial(rebalance, frame, target=frame), elsewhere),
        (partial(ff.reweigh, frame.toDF("g", "y", "Weight"), "g", "y"), "named 'Weight'"),
        (partial(ff.split, frame, "g", "y"), elsewhere),
        (partial(ff.write, frame, tmp_path / "out.parquet"), elsewhere),
        (partial(ff.Rebalancer("g").fit_resample, frame, [1]), "not a local frame"),
    ]:
        with pytest.raises(ff.FairframeError, match=message):
            call()


def test_the_example_job_writes_a_balanced_table(spark, tmp_path):
    ff.datasets.adult().write_parquet(tmp_path / "raw.parquet")
    job = runpy.run_path(str(ROOT / "examples" / "spark_job.py"))
    job["run"](spark, str(tmp_path / "raw.parquet"), str(tmp_path / "out"))
    written = pl.read_parquet(tmp_path / "out" / "*.parquet")
    rates = written.group_by("race", "sex").agg(rate=(pl.col("income") == ">50K").mean())["rate"]
    assert rates.min() / rates.max() > 0.98
    assert written.filter(~pl.col("is_synthetic")).height == 48_842

    damaged = ff.datasets.adult().filter((pl.col("sex") == "Male") | (pl.col("income") != ">50K"))
    damaged.write_parquet(tmp_path / "raw.parquet")
    with pytest.raises(ff.FairnessCheckError, match="Female"):
        job["run"](spark, str(tmp_path / "raw.parquet"), str(tmp_path / "never"))
    assert not (tmp_path / "never").exists()
