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
from tests.reports.reading import sheets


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
    tables = audit.local_law_144(min_share=0.02)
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
    everyone = audit.local_law_144()["By sex and g"]
    assert everyone["impact_ratio"].to_list() == approx([4 / 9, 1, 5 / 9])


def test_by_default_even_a_category_under_2_in_100_has_its_ratio():
    audit = ff.audit(counts(a=(480, 1_000), b=(470, 1_000), c=(6, 18)), "g", "y", count="n")
    assert audit.local_law_144()["By g"]["impact_ratio"].to_list() == approx([1, 47 / 48, 25 / 36])


@pytest.mark.parametrize(("n", "column"), [(500, "score"), (501, "score"), (500, "risk")])
def test_the_law_has_the_median_score_and_the_scoring_rate_beside_the_decision(n, column):
    table = random_table(n)
    tables = ff.audit(table, "a", select=0.2, **{column: "s"}).local_law_144()
    assert list(tables) == ["By a", "Scoring rate by a", "Median score", "Unknown category"]
    assert tables["Median score"]["median_score"].item() == approx(table["s"].median())
    is_above = pl.col("s") > pl.median("s") if column == "score" else pl.col("s") < pl.median("s")
    above = table.with_columns(above=is_above).group_by("a").agg(pl.sum("above")).sort("a")
    assert tables["Scoring rate by a"]["a", "above_median"].rows() == above.rows()
    assert tables["By a"]["selected"].sum() == approx(n / 5, abs=1)
    at_the_median = ff.audit(table, "a", **{column: "s"}).local_law_144()["By a"]
    assert at_the_median.equals(tables["Scoring rate by a"])


def test_the_audited_decision_comes_before_each_class(tmp_path):
    stages = ["hired", "shortlisted", "rejected"]
    sizes = {"g": list("aaabbb"), "y": stages * 2, "n": [10, 20, 70, 20, 30, 50]}
    audit = ff.audit(pl.DataFrame(sizes), "g", "y", favorable=stages[:2], count="n")
    tables = audit.local_law_144()
    assert list(tables) == ["By g", "Each class by g", "Unknown category"]
    assert tables["By g"]["impact_ratio"].to_list() == approx([0.6, 1])
    rows = sheets(audit, tmp_path)["Local Law 144"]
    assert rows.index(["a", "100", "30", "30.0%", "0.60"]) < rows.index(
        ["a", "hired", "100", "10", "10.0%", "0.50"]
    )


def test_the_law_counts_each_real_applicant_once():
    real = random_table(400).select("a", "y", "s", "w")
    expected = ff.audit(real, "a", "y").local_law_144()["By a"]
    assert ff.audit(ff.rebalance(real, "a", "y"), "a", "y").local_law_144()["By a"].equals(expected)
    assert ff.audit(real, "a", "y", weight="w").local_law_144()["By a"].equals(expected)


def test_the_workbook_shows_fractions_as_they_are_meant(tmp_path):
    book = sheets(ff.audit(counts(F=(360, 1_000), M=(500, 1_000)), "g", "y", count="n"), tmp_path)
    assert list(book) == ["Summary", "Local Law 144", "Groups"]
    assert book["Summary"][3][0].endswith("against 50.0% for M: an impact ratio of 0.72.")
    assert ["F", "1,000", "360", "36.0%", "0.72"] in book["Local Law 144"]
    figures = ["1,000", "36.0%", "0.72", "0.65", "0.80", "<0.001", "140"]
    assert ["F", *figures, "below 4/5"] in book["Groups"]


def test_the_workbook_has_every_table_of_the_page(tmp_path):
    book = sheets(full_audit(), tmp_path, title="Screening, 2026", local_law_144=False)
    assert book["Summary"][0] == ["Screening, 2026"]
    assert list(book)[:6] == [
        *("Summary", "Groups", "Against the label", "Over time", "Within strata"),
        "Each class",
    ]


def test_text_in_the_workbook_stays_text(tmp_path):
    names = ["=1+1 [a/b] and a very long name, the first", "=1+1 [a/b] and a very long name, too"]
    values = ['=HYPERLINK("x")', "@SUM(1)", "007"] * 10
    table = pl.DataFrame({names[0]: values, names[1]: values, "y": [0, 1] * 15})
    ff.audit(table, names, "y").to_excel(tmp_path / "audit.xlsx", title="=2+2")
    book = openpyxl.load_workbook(tmp_path / "audit.xlsx")
    cells = [cell for sheet in book for row in sheet.rows for cell in row]
    assert {*values, f"By {names[0]}", "=2+2"} <= {
        cell.value for cell in cells if cell.data_type == "s"
    }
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
    assert f"Measured on {record['made_at'][:10]} from a.parquet and b.parquet" in page
    assert "private" not in page + audit.to_json()
