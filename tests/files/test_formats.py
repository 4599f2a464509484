"""Parquet, IPC, NDJSON, workbooks and DuckDB files, alone and as folders and globs."""

from datetime import date, datetime, time

import duckdb
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._tables.files.scan import scan
from fairframe._tables.files.writing import write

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
        (["t.parquet", "_delta_log/0.json"], "", "Delta"),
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
