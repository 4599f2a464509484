"""The options for reading and writing files."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff

GROUPS = "--sensitive sex --label approved"


def test_a_file_without_a_header(run, loans):
    loans.write_csv("loans.data", include_header=False)
    assert "--columns" in run(f"plan loans.data {GROUPS}", code=2).stderr
    named = run(f"plan loans.data --columns {','.join(loans.columns)} {GROUPS}")
    assert named.stdout == run(f"plan loans.parquet {GROUPS}").stdout


def test_groups_keep_their_spelling_however_the_column_is_typed(run):
    Path("t.csv").write_text("Grade,y\n" + "1.10,1\n1.10,0\n1.20,1\n1.20,0\n" * 10)
    lines = run("plan t.csv --sensitive grade --label y").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["Grade", "1.10", "1.20"]
    assert ff.plan("t.csv", "Grade", "y")["Grade"].to_list() == ["1.10", "1.20"]


@pytest.mark.slow
def test_a_workbook_holds_the_rows_that_parquet_does(run):
    for name in ("fair.xlsx", "fair.parquet"):
        run(f"rebalance loans.parquet -o {name} {GROUPS}")
    rows = pl.read_parquet("fair.parquet")
    assert_frame_equal(ff.scan("fair.xlsx").collect(), rows, check_dtypes=False, check_exact=True)


def test_csv_gives_the_rows_that_parquet_does_and_says_the_same(run, loans):
    loans.write_csv("loans.csv")
    said = [run(f"rebalance loans.{s} -o fair.{s} {GROUPS}").stderr for s in ("csv", "parquet")]
    assert said[0].replace("csv", "parquet") == said[1]
    rows = pl.read_parquet("fair.parquet")
    assert_frame_equal(ff.scan("fair.csv").collect(), rows, check_dtypes=False, check_exact=True)


def test_a_partitioned_folder_as_output(run):
    run(f"rebalance loans.parquet -o fair.parquet {GROUPS}")
    run(f"rebalance loans.parquet -o fair --partition-by race,sex {GROUPS}")
    parts = ff.scan("fair").collect()
    assert_frame_equal(
        parts, pl.read_parquet("fair.parquet"), check_row_order=False, check_column_order=False
    )
    for output, message in (("fair", "holds it"), ("fair/more", "would become part")):
        line = f"rebalance fair -o {output} --partition-by sex {GROUPS}"
        assert message in run(line, code=2).stderr


@pytest.mark.slow
def test_a_header_with_a_line_break(run, loans):
    loans.rename({"income": "Base\npay", "job": "Job,\r\ntitle"}).write_csv("t.csv")
    for typed in ("Base\npay", "base pay"):
        assert "female" in run(f"gaps t.csv --sensitive sex --outcome '{typed}'").stdout
    run(f"""rebalance t.csv -o fair.parquet {GROUPS} --ignore 'Base\npay,"Job,\r\ntitle"'""")
    new = pl.read_parquet("fair.parquet").filter("is_synthetic")
    assert new["Base\npay"].count() == new["Job,\r\ntitle"].count() == 0 < new.height


def test_several_date_formats(run):
    Path("t.csv").write_text("day,y\n" + "09-03-2016,1\n3/22/16,0\n" * 10)
    formats = "--date-format %m-%d-%Y --date-format %m/%d/%y"
    planned = run(f"plan t.csv --sensitive day --bins day=2016-06-01 --label y {formats} --json")
    assert [group["n_favorable"] for group in json.loads(planned.stdout)["groups"]] == [0, 10]


def test_streamed_blocks_give_the_rows_that_memory_does(run, loans):
    run("rebalance loans.parquet -o fair.parquet --sensitive sex --label approved --block-rows 100")
    expected = ff.rebalance(loans, "sex", "approved", block_rows=100)
    assert pl.read_parquet("fair.parquet").equals(expected)
