"""What an auditor hands in."""

import json
from datetime import UTC, datetime, timedelta

import openpyxl
import polars as pl
import pytest
from pytest import approx  # noqa: PT013

import fairframe as ff
from tests.audit.tables import counts, random_table
from tests.audit.test_checks import full_audit


@pytest.mark.parametrize(
    ("sizes", "ratio"),
    [([(3589, 4824), (3682, 4869)], 0.983835), ([(717, 901), (1018, 1024)], 0.800473)],
)
def test_the_worked_examples_of_local_law_144(sizes, ratio):
    audit = ff.audit(counts(a=sizes[0], b=sizes[1]), "g", "y", count="n")
    table = audit.local_law_144()["By g"]
    assert table.select("selected", "applicants").rows() == sizes
    assert table["impact_ratio"].to_list() == approx([ratio, 1], abs=1e-6)
    assert not audit.groups["is_flagged"].any()


def test_the_law_counts_the_unknown_and_may_leave_out_a_category_under_2_in_100():
    women = counts(A=(200, 500), B=(9, 10), unknown=(7, 7)).with_columns(sex=pl.lit("F"))
    men = counts(A=(250, 500)).with_columns(sex=pl.lit("M"))
    nobody_knows = counts(A=(1, 3)).with_columns(sex=pl.lit(None, pl.String))
    audit = ff.audit(pl.concat([women, men, nobody_knows]), ["sex", "g"], "y", count="n")
    tables = audit.local_law_144()
    assert tables.pop("Unknown category").rows() == [
        ("By sex", 3),
        ("By g", 7),
        ("By sex and g", 10),
    ]
    assert tables["By sex and g"].drop("note").rows() == [
        ("F", "A", 500, 200, 0.4, approx(0.8)),
        ("F", "B", 10, 9, 0.9, None),
        ("M", "A", 500, 250, 0.5, 1),
    ]
    everyone = audit.local_law_144(min_share=0)["By sex and g"]
    assert everyone["impact_ratio"].to_list() == approx([4 / 9, 1, 5 / 9])


def test_the_law_takes_a_score_at_its_median_and_each_class_alone():
    table = random_table(500).with_columns(band=pl.col("y") + pl.col("p"))
    scored = ff.audit(table, "a", score="s").local_law_144()["By a"]
    assert scored["above_median"].sum() == 250
    classes = ff.audit(table, "a", "band", favorable=2).local_law_144()["By a"]
    assert (
        classes.group_by("class").agg(pl.max("impact_ratio"))["impact_ratio"].to_list() == [1] * 3
    )
    assert classes["selected"].sum() == 500


def test_the_workbook_has_a_sheet_for_each_table(tmp_path):
    audit = full_audit()
    audit.to_excel(tmp_path / "audit.xlsx", title="Screening, 2026")
    book = openpyxl.load_workbook(tmp_path / "audit.xlsx")
    assert book.sheetnames == [
        *("Findings", "Summary", "Groups", "Pairs", "Calibration", "Curve", "Strata", "Periods"),
        *("Classes", "LL144 by b", "LL144 unknown category"),
    ]
    assert book["Findings"]["A1"].value == "Screening, 2026"
    assert list(book["Groups"].values) == [tuple(audit.groups.columns), *audit.groups.rows()]


def test_text_in_the_workbook_stays_text(tmp_path):
    names = ["=1+1 [a/b] and a very long name, the first", "=1+1 [a/b] and a very long name, too"]
    values = ['=HYPERLINK("x")', "@SUM(1)", "007"] * 2
    table = pl.DataFrame({names[0]: values, names[1]: values, "y": [0, 1] * 3})
    ff.audit(table, names, "y").to_excel(tmp_path / "audit.xlsx", title="=2+2")
    book = openpyxl.load_workbook(tmp_path / "audit.xlsx")
    cells = [cell for sheet in book for row in sheet.rows for cell in row]
    assert len(book.sheetnames) == 10
    assert {*values, *names, "=2+2"} <= {cell.value for cell in cells if cell.data_type == "s"}
    assert "f" not in {cell.data_type for cell in cells}


@pytest.mark.parametrize("opened", [str, ff.scan])
def test_the_json_and_the_page_say_when_and_from_what(opened, tmp_path):
    (folder := tmp_path / "private" / "hires").mkdir(parents=True)
    for name in ("a.parquet", "b.parquet"):
        random_table(50).write_parquet(folder / name)
    audit = ff.audit(opened(folder), "a", "y")
    record, size = json.loads(audit.to_json()), (folder / "a.parquet").stat().st_size
    assert record["format"] == "fairframe-audit"
    assert datetime.now(UTC) - datetime.fromisoformat(record["made_at"]) < timedelta(minutes=5)
    assert record["input"] == {
        "files": [{"name": "a.parquet", "size": size}, {"name": "b.parquet", "size": size}],
        "columns": list("abypsw"),
        "rows": 100,
    }
    audit.to_html(tmp_path / "audit.html", title="Hires <2026>")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "<h1>Hires &lt;2026&gt;</h1>" in page
    assert f"from a.parquet ({size:,} bytes) and b.parquet" in page
    assert "private" not in page + audit.to_json()
