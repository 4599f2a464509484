"""Parquet, IPC, NDJSON, workbooks and DuckDB files, alone and as folders and globs."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._tables.files.scan import scan
from fairframe._tables.files.writing import write
from fairframe._tables.table import open_table
from tests.lazy import LAZY_ERROR

TABLE = pl.DataFrame(
    {
        "sex": ["F", "F", "F", "M", "M", "M"],
        "zip": ["01234"] * 3 + ["90210"] * 3,
        "rate": [1.234567890123e-7, 0.1, None, 2.0, 1 / 4, 5.5],
        "day": [date(2024, 1, day) for day in range(1, 7)],
        "member": [True, False] * 3,
        "y": [1, 1, 0, 1, 0, 0],
    }
)


def save_database(path, **tables):
    with duckdb.connect(path) as connection:
        for name, table in tables.items():
            connection.from_arrow(table.to_arrow()).create(name)


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)


SAVERS = {
    "t.parquet": TABLE.write_parquet,
    "t.arrow": TABLE.write_ipc,
    "t.jsonl": TABLE.write_ndjson,
    "t.json": TABLE.write_json,
    "t.xlsx": TABLE.write_excel,
    "t.duckdb": lambda path: save_database(path, loans=TABLE),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_table_and_its_plan(tmp_path, name):
    path = tmp_path / "a=1 [copy]" / name
    path.parent.mkdir()
    SAVERS[name](path)
    assert_frame_equal(scan(path).collect(), TABLE, check_exact=True)
    assert_frame_equal(ff.plan(str(path), "sex", "y"), ff.plan(TABLE, "sex", "y"))


@pytest.mark.parametrize("name", SAVERS)
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ff.FairframeError, match=name):
        read(b"not a table, whatever its name", name)


def test_a_path_gives_a_data_frame(tmp_path):
    TABLE.write_parquet(tmp_path / "t.parquet")
    train, _ = ff.split(tmp_path / "t.parquet", "sex", "y")
    assert_frame_equal(train, ff.split(TABLE, "sex", "y")[0])


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv", "ndjson"])
@pytest.mark.parametrize("pattern", ["", "*", "**/part.*"])
def test_hive_folders(tmp_path, suffix, pattern):
    for (sex, code), part in TABLE.group_by("sex", "zip"):
        folder = tmp_path / f"sex={sex}" / f"zip={code}"
        folder.mkdir(parents=True)
        write(part.drop("sex", "zip"), folder / f"part.{suffix}")
        (folder / f".part.{suffix}").write_text("left by a tool")
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(scan(tmp_path / pattern).collect(), TABLE, check_column_order=False)


def test_files_in_a_glob_are_matched_by_name_and_typed_together(tmp_path):
    (tmp_path / "1.csv").write_text("sex,rate\nF,1\n")
    (tmp_path / "2.csv").write_text("rate;sex\n2.5;M\n")
    assert scan(tmp_path / "*.csv").collect().rows() == [("F", 1.0), ("M", 2.5)]
    (tmp_path / "3.csv").write_text("sex,age\nF,1\n")
    with pytest.raises(ff.FairframeError, match="differ in the columns 'age', 'rate'"):
        scan(tmp_path / "*.csv")


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ([], "absent.csv", "does not exist"),
        ([], "", "no table files"),
        (["t.doc"], "t.doc", "names no format"),
        (["t.csv", "t.parquet"], "", "several formats"),
        (["t.parquet", ".hoodie/hoodie.properties"], "", "Hudi"),
        (["day=1/t.parquet", ".hoodie/hoodie.properties"], "day=1", "Hudi"),
        (["data/t.parquet", "metadata/v1.metadata.json"], "data", "Iceberg"),
        (["t.parquet", "_delta_log/0.json"], "*.parquet", "Delta"),
    ],
)
def test_paths_that_mean_no_table(tmp_path, files, path, message):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(ff.FairframeError, match=message):
        scan(tmp_path / path)


def test_a_workbook_as_people_lay_it_out(tmp_path):
    rows = [
        [],
        [None, "Loans in May"],
        [],
        [None, " sex ", "rate", "seen", "at"],
        [None, "F ", 1 / 3, datetime(2024, 1, 2, 3, 4), time(9, 30)],
        [],
        [None, "M", "?", date(2024, 1, 3), None],
        [None, "M", "2.5", "2024-01-04", None],
    ]
    save_workbook(tmp_path / "t.xlsx", Notes=[["Read me"], ["first"]], Loans=rows)
    assert scan(tmp_path / "t.xlsx").collect().to_dict(as_series=False) == {
        "sex": ["F", "M", "M"],
        "rate": [1 / 3, None, 2.5],
        "seen": [datetime(2024, 1, 2, 3, 4), datetime(2024, 1, 3), datetime(2024, 1, 4)],
        "at": [time(9, 30), None, None],
    }


@pytest.mark.parametrize("option", ["sheet", "table"])
def test_one_of_several_tables_must_be_named(tmp_path, option):
    may, june = TABLE.select("sex", "y").head(2), TABLE.select("sex", "y")
    if option == "sheet":
        path = tmp_path / "t.xlsx"
        save_workbook(path, may=[may.columns, *may.rows()], june=[june.columns, *june.rows()])
    else:
        save_database(path := tmp_path / "t.duckdb", may=may, june=june)
    with pytest.raises(ff.FairframeError, match=f"Say which, as in {option}="):
        scan(path)
    with pytest.raises(ff.FairframeError, match="Closest match: 'june'"):
        scan(path, **{option: "jun"})
    assert_frame_equal(scan(path, **{option: "june"}).collect(), june)


def test_json_as_programs_write_it(read):
    lines = ['{"n": 1, "tags": ["a"]}'] * 30_000 + ['{"n": 1.5, "late": "01234", "gap": NaN}']
    last = read("\r\n".join(lines), "t.jsonl").fill_nan(None).row(-1, named=True)
    assert last == {"n": 1.5, "tags": None, "late": "01234", "gap": None}


def test_an_ambiguous_date_in_json_is_not_guessed(read):
    with pytest.raises(ff.FairframeError, match="two ways"):
        read('{"day": "01-02-2024"}', "t.jsonl")


def test_a_glob_skips_what_its_folder_would(tmp_path):
    for name in ("a/t.parquet", "_temporary/0/t.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        TABLE.write_parquet(tmp_path / name)
    assert_frame_equal(scan(tmp_path / "**/*.parquet").collect(), TABLE)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.slow
def test_only_folders_below_the_path_make_columns(tmp_path, suffix):
    root = tmp_path / "env=prod" / "loans"
    places = [f"a={n:03}/loan%20year=__HIVE_DEFAULT_PARTITION__" for n in range(120)]
    for place in [*places, "a=999/loan%20year=2024"]:
        (root / place).mkdir(parents=True)
        getattr(pl.DataFrame({"y": [1]}), f"write_{suffix}")(root / place / f"t.{suffix}")
    table = scan(root).collect()
    assert table.columns == ["y", "a", "loan year"]
    assert table["loan year"].to_list() == [None] * 120 + [2024]


def test_parquet_files_whose_types_differ(tmp_path):
    old = pl.DataFrame({"n": pl.Series([1], dtype=pl.Int32), "note": [None]})
    old.write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"note": ["late"], "n": [2**40]}).write_parquet(tmp_path / "2.parquet")
    assert scan(tmp_path).collect().rows() == [(1, None), (2**40, "late")]
    for odd in (old.with_columns(more=1), old.with_columns(n=pl.lit("one"))):
        odd.write_parquet(tmp_path / "3.parquet")
        with pytest.raises(ff.FairframeError, match=r"3\.parquet"):
            scan(tmp_path)


def test_duckdb_types_that_polars_lacks_are_text(tmp_path):
    with duckdb.connect(tmp_path / "t.duckdb") as connection:
        connection.sql(
            "CREATE TABLE t AS SELECT INTERVAL 1 MONTH AS wait, '1.10' AS grade, "
            "union_value(n := 2)::UNION(n INT, s TEXT) AS either"
        )
    assert scan(tmp_path / "t.duckdb").collect().rows() == [("1 month", "1.10", "2")]


FOREIGN = pa.table(
    {
        "at": pa.array([0], pa.timestamp("us", "+05:30")),
        "small": pa.array([Decimal("1.50")], pa.decimal256(10, 2)),
        "large": pa.array([Decimal(10**50)], pa.decimal256(60, 0)),
    }
)


@pytest.mark.parametrize("form", ["memory", "parquet", "file", "stream"])
def test_arrow_types_that_polars_lacks(tmp_path, form):
    data = tmp_path / ("t.parquet" if form == "parquet" else "t.arrow")
    if form == "memory":
        data = FOREIGN
    elif form == "parquet":
        pq.write_table(FOREIGN, data)
    else:
        with getattr(pa.ipc, f"new_{form}")(data, FOREIGN.schema) as writer:
            writer.write(FOREIGN)
    at, small, large = open_table(data).rows.collect().row(0)
    assert (at.timestamp(), small, large) == (0, Decimal("1.50"), str(10**50))


def test_a_relation_with_an_interval_is_refused_by_name():
    with pytest.raises(ff.FairframeError, match="'wait'"):
        open_table(duckdb.sql("SELECT INTERVAL 1 MONTH AS wait"))


def test_pandas_columns_that_arrow_lacks():
    frame = pd.DataFrame({"sparse": pd.arrays.SparseArray([0, 2])})
    frame["at"] = pd.to_datetime(["1970-01-01 05:30+05:30"] * 2)
    assert open_table(frame).rows.collect()["sparse"].to_list() == [0, 2]
    with pytest.raises(ff.FairframeError, match="'huge'"):
        open_table(frame.assign(huge=[2**70, 1]))


@pytest.mark.parametrize(("text", "value"), [("1,5", 1.5), ("?", None)])
@pytest.mark.parametrize("suffix", ["xlsx", "ndjson"])
def test_a_typed_number_is_never_parsed_again(tmp_path, suffix, text, value):
    rows = [["rate", "other"], [1.234, "0,5"], [text, "1.234,5"], [2.345, "7"]]
    path = tmp_path / f"t.{suffix}"
    if suffix == "xlsx":
        save_workbook(path, a=rows)
    else:
        path.write_text("\n".join(json.dumps(dict(zip(rows[0], r, strict=True))) for r in rows[1:]))
    assert scan(path).collect()["rate"].to_list() == [1.234, value, 2.345]


def test_nested_json_is_never_guessed(read):
    record = {"tags": ["01-02-03"], "in": {"day": "31-01-2024", "at": "2024-01-31T10:00+02:00"}}
    assert read(json.dumps(record), "t.jsonl").to_dicts() == [record]


def test_json_that_no_dtype_holds_stays_text(read):
    records = [{"id": 10**20 + n, "ids": [10**20 + n], "mix": [1, "a"], "Mix": n} for n in (1, 2)]
    table = read("\n".join(map(json.dumps, records)), "t.jsonl")
    assert table.row(0) == (str(10**20 + 1), f"[{10**20 + 1}]", '[1,"a"]', 1)


def test_json_with_a_new_key_in_each_record(read):
    nested = "\n".join(json.dumps({"y": 1, "in": {f"key{n}": n}}) for n in range(40_000))
    assert read(nested, "t.jsonl")["in"][-1] == '{"key39999":39999}'
    with pytest.raises(ff.FairframeError, match="1 to 1,000"):
        read("\n".join(json.dumps({f"key{n}": n}) for n in range(1_001)), "t.jsonl")


@pytest.mark.parametrize("line", ["[1, 2]", "3", '{"a": 1, "a": 2}'])
def test_json_that_is_no_record_is_refused(read, line):
    with pytest.raises(ff.FairframeError, match="one JSON object"):
        read(f'{{"a": 1}}\n{line}\n', "t.jsonl")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_damage_below_a_sound_footer_is_named(tmp_path, suffix):
    write(
        pl.DataFrame({"sex": ["female", "male"] * 5000, "y": [0, 1, 1, 1] * 2500}),
        path := tmp_path / f"t.{suffix}",
    )
    content = bytearray(path.read_bytes())
    start = 4 if suffix == "parquet" else len(content) // 4
    content[start : start + 40] = b"\xff" * 40
    path.write_bytes(content)
    with pytest.raises(LAZY_ERROR, match=f"Cannot read .*t.{suffix}"):
        scan(path).collect()
    with pytest.raises(LAZY_ERROR, match=f"Cannot read .*t.{suffix}"):
        ff.plan(path, "sex", "y")


def test_hive_folders_by_a_roundabout_path(tmp_path, monkeypatch):
    table = pl.DataFrame({"n": [1, 2, 3], "place": ["a b", "c%/d", "\u00e9"]})
    write(table, tmp_path / "t [1]", partition_by="place")
    (tmp_path / "beside").mkdir()
    monkeypatch.chdir(tmp_path / "beside")
    rows = scan("..//./t [1]")
    assert_frame_equal(rows.collect().sort("n"), table)
    assert rows.filter(place="c%/d").select("n").collect().item() == 2


def test_a_folder_is_read_whole_whatever_wrote_its_files(tmp_path):
    TABLE.head(3).write_parquet(tmp_path / "000001_0")
    TABLE.tail(3).write_parquet(tmp_path / "part-0.parquet")
    TABLE.write_parquet(tmp_path / "part-0.parquet.bak")
    (tmp_path / "README").write_text("Loans")
    (tmp_path / "000002_0").touch()
    (tmp_path / ".#README").symlink_to("an editor's lock")
    assert_frame_equal(scan(tmp_path).collect(), TABLE)
    (tmp_path / "000003_0").write_text("F,1\n")
    with pytest.raises(ff.FairframeError, match="000003_0"):
        scan(tmp_path)


FAR = [datetime(9999, 12, 31, 23, 59, 59, 999_999), datetime(1, 1, 1), None]


def save_int96(table, path):
    pq.write_table(table.to_arrow(), path, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_its_far_dates(tmp_path):
    table = pl.DataFrame({"until": FAR, "a.b": [1, 2, 3]}).with_columns(inside=pl.struct("until"))
    (tmp_path / "day=1").mkdir()
    save_int96(table, tmp_path / "day=1" / "t.parquet")
    rows = scan(tmp_path)
    assert_frame_equal(rows.drop("day").collect(), table)
    assert rows.select("a.b").collect().to_series().to_list() == [1, 2, 3]
    assert rows.select("day").collect().to_series().to_list() == [1, 1, 1]


def test_a_time_zone_that_polars_lacks_is_read_as_utc(tmp_path):
    pq.write_table(pa.table({"at": pa.array([0], pa.timestamp("us", "Z"))}), tmp_path / "t.parquet")
    assert scan(tmp_path / "t.parquet").collect().item() == datetime(1970, 1, 1, tzinfo=UTC)


def test_an_interval_in_parquet_is_refused_by_name(tmp_path):
    duckdb.sql("SELECT INTERVAL 1 MONTH AS wait").write_parquet(str(tmp_path / "t.parquet"))
    with pytest.raises(ff.FairframeError, match="'wait' holds an INTERVAL"):
        scan(tmp_path / "t.parquet")


@pytest.mark.parametrize("kind", [pa.list_view(pa.int64()), pa.list_(pa.timestamp("us", "Z"))])
def test_a_nested_type_that_polars_lacks_is_refused_by_name(tmp_path, kind):
    table = pa.table({"items": pa.array([[1]], kind)})
    with pytest.raises(ff.FairframeError, match="'items'"):
        open_table(table)
    with suppress(pa.ArrowNotImplementedError):  # Older releases write no list view.
        pq.write_table(table, tmp_path / "t.parquet")
        with pytest.raises(ff.FairframeError, match="'items'"):
            scan(tmp_path / "t.parquet")


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_files_have_their_value_labels(tmp_path, suffix):
    pyreadstat = pytest.importorskip("pyreadstat")
    codes = pd.DataFrame({"sex": [1, 2, 3, None], "pay": [10.5, 20, 30, -9], "zip": ["01"] * 4})
    labels = {"sex": {1: "Male", 2: "Female"}, "pay": {-9: "Refused"}}
    save = getattr(pyreadstat, f"write_{suffix}")
    save(codes, str(tmp_path / f"t.{suffix}"), variable_value_labels=labels)
    assert scan(tmp_path / f"t.{suffix}").collect().to_dict(as_series=False) == {
        "sex": ["Male", "Female", "3", None],
        "pay": [10.5, 20, 30, -9],
        "zip": ["01"] * 4,
    }
    (tmp_path / f"t.{suffix}").write_text("not a table, whatever its name")
    with pytest.raises(ff.FairframeError, match=f"Cannot read .*t.{suffix}"):
        scan(tmp_path / f"t.{suffix}")


def test_a_stata_file_from_pandas(tmp_path):
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame(
        {"sex": pd.Categorical(["F", "M"]), "day": pd.to_datetime(["2024-01-31"] * 2)}
    )
    frame.to_stata(tmp_path / "t.dta", write_index=False, convert_dates={"day": "td"}, version=118)
    rows = scan(tmp_path / "t.dta").collect().rows()
    assert rows == [("F", date(2024, 1, 31)), ("M", date(2024, 1, 31))]


@pytest.mark.slow
def test_a_hugging_face_dataset_as_it_stands():
    datasets = pytest.importorskip("datasets")
    rows = TABLE.select("sex", "y", job=pl.int_range(6))
    dataset = datasets.Dataset.from_dict(rows.to_dict(as_series=False))
    dataset = dataset.cast_column("job", datasets.ClassLabel(num_classes=6)).select([5, 0, 3])
    table = open_table(dataset)
    assert_frame_equal(table.rows.collect(), rows[[5, 0, 3]])
    assert table.coded == ("job",)
    with pytest.raises(ff.FairframeError, match="one split"):
        open_table(datasets.DatasetDict(train=dataset))
