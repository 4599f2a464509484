"""Containers, laziness, threads, records and refusals."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._engines import local
from tests import real_tables
from tests.lazy import LAZY_ERROR

OPTIONS = {"sensitive": ["race", "sex"], "label": "income", "favorable": ">50K", "block_rows": 300}


@pytest.fixture(scope="module")
def adult():
    return ff.datasets.adult().filter(pl.col("race").is_in(["White", "Black"])).head(12_000)


@pytest.fixture(scope="module")
def expected(adult):
    return ff.rebalance(adult, **OPTIONS)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_every_container_gives_the_same_rows(container, adult, expected):
    data = container(adult)
    result = ff.rebalance(data, **OPTIONS)
    assert isinstance(result, pl.LazyFrame if isinstance(data, pl.LazyFrame) else pl.DataFrame)
    assert_frame_equal(result.lazy().collect(), expected)


def test_text_and_categorical_columns_give_the_same_rows(adult, expected):
    result = ff.rebalance(adult.cast({pl.String: pl.Categorical}), **OPTIONS)
    assert_frame_equal(result.cast({pl.Categorical: pl.String}), expected)


def test_the_chunks_that_a_table_arrives_in_do_not_show(adult, expected, monkeypatch):
    monkeypatch.setattr(local, "_CHUNK_ROWS", 777)
    assert_frame_equal(ff.rebalance(adult, **OPTIONS), expected)


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.slow
def test_the_thread_count_does_not_show(threads, adult, expected, tmp_path):
    source, result = tmp_path / "in.parquet", tmp_path / "out.parquet"
    adult.write_parquet(source)
    call = f"ff.rebalance(pl.scan_parquet({str(source)!r}), **{OPTIONS})"
    code = f"import fairframe as ff, polars as pl; {call}.sink_parquet({str(result)!r})"
    python(code, POLARS_MAX_THREADS=threads)
    assert_frame_equal(pl.read_parquet(result), expected)


def test_another_seed_gives_other_rows(adult, expected):
    assert not ff.rebalance(adult, **OPTIONS, seed=1).equals(expected)


def test_a_lazy_frame_is_not_read_until_it_runs(adult, expected):
    reads = []
    source = pl.defer(lambda: reads.append(1) or adult, schema=adult.schema)
    result = ff.rebalance(source, **OPTIONS)
    assert result.collect_schema() == expected.schema
    assert not reads
    assert_frame_equal(result.collect(), expected)


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows.select("is_synthetic", "age"),
        lambda rows: rows.filter(pl.col("age") > 50).select("sex"),
        lambda rows: rows.filter("is_synthetic").head(7),
        lambda rows: rows.head(12_500).filter(pl.col("age") > 50),
        lambda rows: rows.tail(9),
        lambda rows: rows.select(pl.len()),
    ],
)
def test_queries_on_a_lazy_result_are_right(query, adult, expected):
    assert_frame_equal(query(ff.rebalance(adult.lazy(), **OPTIONS)).collect(), query(expected))


def test_an_input_that_changes_between_reads_is_refused(adult):
    sizes = iter(range(12_000, 0, -500))
    source = pl.defer(lambda: adult.head(next(sizes)), schema=adult.schema)
    with pytest.raises(LAZY_ERROR, match="changed between two reads"):
        ff.rebalance(source, **OPTIONS).collect()


def test_a_sink_is_refused_before_it_copies_any_row(adult, tmp_path):
    copied = []
    result = ff.rebalance(adult.lazy(), **OPTIONS | {"favorable": "rich"})
    watched = result.map_batches(lambda rows: copied.append(len(rows)) or rows, streamable=True)
    with pytest.raises(LAZY_ERROR, match="'rich' is not a value"):
        watched.sink_parquet(tmp_path / "out.parquet")
    assert sum(copied) == 0


def test_an_error_in_the_input_keeps_its_class(adult):
    broken = adult.lazy().with_columns(pl.col("sex").cast(pl.Int64))
    with pytest.raises(pl.exceptions.PolarsError, match="conversion"):
        ff.plan(broken, "sex", "income", favorable=">50K")


def test_a_named_pandas_index_is_kept(adult):
    result = ff.rebalance(adult.to_pandas().set_index("education"), **OPTIONS)
    assert result["education"].head(len(adult)).equals(adult["education"])


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.parametrize("loader", real_tables.WHOLE)
@pytest.mark.slow
def test_whole_public_tables_need_no_options(loader, load):
    case = load(loader)
    plan, result = ff.plan(case.data, **case.options), ff.rebalance(case.data, **case.options)
    assert_frame_equal(result.head(len(case.data)).drop("is_synthetic"), case.data)
    after = ff.plan(result, **case.options)
    for side in ("favorable", "unfavorable"):
        assert after[f"n_{side}"].to_list() == (plan[f"n_{side}"] + plan[f"add_{side}"]).to_list()
    new = result.filter("is_synthetic")
    blank = {column.name for column in new if column.is_null().all()}
    assert blank == {
        "acs": {"index"},
        "compas": {"id"},
        "diabetes": {"encounter_id", "patient_nbr"},
        "titanic": {"name", "ticket", "cabin", "body", "home.dest"},
    }.get(loader.__name__, set())


def test_the_record_keeps_its_format(tmp_path):
    table = pl.DataFrame(
        {"sex": list("FFFFFFFFMMMM"), "label": [1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0]}
    )
    table = table.with_columns(income=pl.Series([30.5, 31.5, 40.5] * 4))
    with pytest.warns(ff.FairframeWarning, match="favorable share"):
        ff.rebalance(table, "sex", "label", target="max", record=tmp_path / "record.json")
    written = json.loads((tmp_path / "record.json").read_text())
    stored = json.loads(Path(__file__).with_name("record_v1.json").read_text())
    assert_holds(written, stored | {"fairframe_version": ff.__version__})


def assert_holds(written, stored):
    """Later releases add keys, and change none."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_holds(written[name], value)
    elif isinstance(stored, list):
        for pair in zip(written, stored, strict=True):
            assert_holds(*pair)
    else:
        assert written == stored


def test_progress_goes_to_stderr_when_asked_for(adult, capsys):
    ff.rebalance(adult, **OPTIONS)
    assert capsys.readouterr() == ("", "")
    ff.rebalance(adult, **OPTIONS, progress=True)
    assert "100%" in capsys.readouterr().err


def test_importing_loads_no_heavy_library():
    heavy = "{'numba', 'sklearn', 'polars', 'duckdb'}"
    assert python(f"import sys, fairframe; print({heavy} & set(sys.modules))") == "set()"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive": "Sexx"}, "'Sexx' is not a column.*Closest match: 'sex'"),
        ({"ignore": "ag"}, "ignore='ag' is not a column.*'age'"),
        ({"ignore": "sex"}, "leave it out of ignore"),
        ({"sensitive": []}, "one column or more"),
        ({"sensitive": "income"}, "is the label"),
        ({"favorable": [">50K", ">50"]}, "'>50' is not a value of 'income'"),
        ({"favorable": [">50K", "<=50K"]}, "every value"),
        ({"sensitive": "age"}, "'age' is continuous.*bins="),
        ({"sensitive": "age", "bins": {"age": [60, 25]}}, "rising list"),
        ({"sensitive": "age", "bins": {"age": ["25"]}}, "rising list"),
        ({"bins": {"sex": [1]}}, "bins cannot cut 'sex'"),
        ({"bins": {"age": [25]}}, "add it to sensitive"),
        ({"method": "dbscn"}, "Closest match: 'dbscan'"),
        ({"target": "overal"}, "Closest match: 'overall'"),
        ({"target": {"Male": 1}}, "a ratio, or a table"),
        ({"target": 0}, "above 0"),
        ({"target": 1000}, "more than 20 times the table.*max_growth"),
        ({"max_groups": 3}, "more than 3 groups.*max_groups"),
        ({"seed": None}, "seed=None"),
        ({"block_rows": 1}, "2 or more"),
    ],
)
def test_a_bad_option_names_its_cause(adult, options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.rebalance(adult, **OPTIONS | options)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.head(0), "empty"),
        (lambda table: table.with_columns(income=pl.row_index()), "at most 10,000|cut-off"),
        (lambda table: table.filter(income=">50K"), "has one value, '>50K'"),
        (lambda table: table.with_columns(income=None), "only nulls"),
        (lambda table: table.with_columns(is_synthetic=False), "already has.*'is_synthetic'"),
    ],
)
def test_a_bad_table_names_its_cause(adult, spoil, message, lazy):
    with pytest.raises(LAZY_ERROR, match=message):
        ff.rebalance(spoil(adult.lazy() if lazy else adult), **OPTIONS).lazy().collect()


def test_what_is_not_a_table_is_refused():
    with pytest.raises(ff.FairframeError, match="not a table"):
        ff.rebalance([1, 2], "sex", "label")


def test_a_record_never_replaces_the_input(adult, tmp_path):
    adult.write_parquet(path := tmp_path / "adult.parquet")
    with pytest.raises(ff.FairframeError, match="is the input"):
        ff.rebalance(path, **OPTIONS, record=path)
    assert pl.read_parquet(path).equals(adult)


@pytest.mark.filterwarnings("ignore:1 of 3 groups are left")
def test_pandas_bands_and_numeric_categories_keep_their_meaning(adult):
    frame = adult.to_pandas().astype({"education_num": "category"})
    frame["age"] = pd.cut(frame["age"], [20, 40, 100])
    options = OPTIONS | {"sensitive": "age", "target": "overall"}
    result = ff.rebalance(frame, **options)
    assert ff.plan(frame, "age", "income", favorable=">50K")["age"].to_list() == [
        "(20, 40]",
        "(40, 100]",
        None,
    ]
    plain = result.filter(~pl.col("is_synthetic")).drop("is_synthetic")
    assert_frame_equal(result, ff.rebalance(plain, **options, categorical="education_num"))
    features, _ = ff.Rebalancer("age", favorable=">50K", target="overall").fit_resample(
        frame.drop(columns="income"), frame["income"]
    )
    pd.testing.assert_series_equal(features["age"].head(len(frame)), frame["age"])


@pytest.mark.filterwarnings("ignore:The favorable share moves")
def test_a_small_quota_is_drawn_from_all_over_a_large_sorted_subgroup(tmp_path):
    table = pl.DataFrame({"group": "a", "pay": np.linspace(1, 2, 60_000)})
    table = table.with_columns(label=pl.row_index() % 2)
    options = {"target": 1.05, "provenance": True, "record": tmp_path / "record.json"}
    parents = ff.rebalance(table, "group", "label", **options)["parent_row"].drop_nulls()
    assert np.bincount(parents // 12_000) == pytest.approx([300] * 5, rel=0.2)
    assert json.loads(options["record"].read_text())["subgroups"][0]["rows"] == 2_048
