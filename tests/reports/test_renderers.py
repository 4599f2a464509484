"""One report, through each renderer."""

import csv
import shutil
import subprocess
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest

import fairframe as ff
from fairframe._output.charts import lines, palette
from fairframe._output.render import Reported
from fairframe._output.report import Chart, Dots, Report, Section, Table, with_interval
from fairframe._output.words import amount, count, p_text, percent, ratio_text
from tests.reports.reading import Page, sheets, trimmed

TEXTS = ['=HYPERLINK("x")', "<script>alert(1)</script>", "<r>{{ 7 * 7 }} $a$ 女性</r>", "007"]
FIGURES = pl.DataFrame(
    {
        "code": [1000, 2000, 2**60],
        "n": [12_345, 40, 3],
        "rate": [0.137, -0.02, None],
        "ratio": [0.72, 0.7996, None],
        "ratio_low": [0.7, 0.5, None],
        "ratio_high": [0.741, 1.2, None],
        "p": [1e-9, 0.04, None],
        "pay": [52_000.5, -3.0, None],
    }
)
DASH = "\N{EN DASH}"


class Result(Reported):
    def __init__(self, text="words"):
        self.text, self.asked = text, []

    def _report(self, min_cell):
        self.asked.append(min_cell)
        text, rows = self.text, FIGURES
        kinds = {"code": str, "n": count, "rate": percent, **with_interval("ratio", ratio_text)}
        kinds |= {"p": p_text, "pay": amount}
        dots = Dots("rate", (-0.02, 0.2))
        table = Table(rows.with_columns(is_withheld=pl.col("n") < 5), kinds, dots=dots)
        points = pl.DataFrame({"name": text, "x": [0, 1], "y": [0, 1]})
        chart = Chart(lambda: lines(points, palette([text])), text, text)
        own = Table(pl.DataFrame({text: [text]}), {text: str}, text, text, {text: text})
        words = Section(text, [text, own, chart], text)
        sections = [Section("Figures", [table]), words, words]
        return Report(text, text, [text], table, [text], lambda: sections)


def test_each_renderer_shows_each_kind_as_it_is_meant(tmp_path):
    shown = [
        ["1000", "12,345", "13.7%", "0.72", "0.70", "0.74", "<0.001", "52,000.50"],
        ["2000", "40", "-2.0%", "0.7996", "0.50", "1.20", "0.040", "-3.00"],
        [str(2**60), "3", "withheld", DASH, DASH, DASH, DASH, DASH],
    ]
    assert Page.of(Result(), tmp_path).rows[1:4] == shown
    assert Page(Result()._repr_html_()).rows[1:4] == shown
    printed = [line.split() for line in str(Result()).splitlines()[3:6]]
    assert printed == [" ".join(row).split() for row in shown]
    assert sheets(Result(), tmp_path)["Figures"][-3:] == [
        ["1000", "12,345", "13.7%", "0.72", "0.70", "0.74", "<0.001", "52,000.50"],
        ["2000", "40", "-2.0%", "0.7996", "0.50", "1.20", "0.040", "-3.00"],
        [str(2**60), "3", "withheld"],
    ]
    held = list(openpyxl.load_workbook(tmp_path / "book.xlsx")["Figures"].values)
    assert held[-3] == FIGURES.row(0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="It needs LibreOffice.")
def test_libreoffice_displays_what_the_tests_read(tmp_path):
    read = sheets(Result(), tmp_path)["Figures"]
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true,false,false,2"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", as_shown, "book.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    shown = (tmp_path / "book-Figures.csv").read_text(encoding="utf-8").splitlines()
    assert list(map(trimmed, csv.reader(shown))) == read


@pytest.mark.parametrize("text", TEXTS)
def test_users_text_stays_text(text, tmp_path):
    plain, page = Page.of(Result(), tmp_path), Page.of(Result(text), tmp_path)
    assert (page.tags, page.text.count(text)) == (plain.tags, plain.text.count("words"))
    assert text in page.chart_text
    assert "script" not in Page(Result(text)._repr_html_()).tags
    first, _, second, third = sheets(Result(text), tmp_path).values()
    assert first.count([text]) == 3
    assert second == third
    assert {cell for row in second for cell in row} == {text}


def test_every_report_has_a_title_and_a_date_and_takes_min_cell(tmp_path):
    result, today = Result(), f"{datetime.now(UTC):%Y-%m-%d}"
    assert (
        f"Pay, 2026 words Reported on {today}" in Page.of(result, tmp_path, title="Pay, 2026").text
    )
    summary = sheets(result, tmp_path, title="Pay, 2026", min_cell=10)["Summary"]
    assert summary[:2] == [["Pay, 2026"], [f"words Reported on {today}."]]
    repr(result)
    assert result.asked == [5, 10, None]
    with pytest.raises(ff.FairframeError, match="min_cell"):
        result.to_html(tmp_path / "page.html", min_cell=2.5)


def test_a_long_table_keeps_the_rows_that_matter_in_their_order():
    table = Table(pl.DataFrame({"a": list("wxyz"), "_ff_rank": [3, 1, 2, 0]}), {"a": str})
    assert [row["a"] for row in table.listed(2)] == ["x", "z"]


def test_a_users_own_table_keeps_its_headings_and_may_be_empty(tmp_path):
    audit = ff.audit(pl.DataFrame({"g": ["a", "b"] * 9, "y": [0, 1, 1] * 6}), "g", "y")
    checks = {"Own": pl.DataFrame({"price": [1], "price_high": [2]}), "Empty": pl.DataFrame()}
    assert ["Price", "Price high"] in Page.of(audit, tmp_path, checks=checks).rows
    assert ["Price", "Price high"] in sheets(audit, tmp_path, checks=checks)["Own"]
