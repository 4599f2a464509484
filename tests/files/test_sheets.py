"""Workbooks as output, read back by another library."""

import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from fairframe import FairframeError, write


def cells(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_name("Sheet1", load_merged_cells=False)


def test_text_stays_text(tmp_path):
    words = ["=1+1", "{=A1}", "https://example.org", "01234", "<r><t>a</t></r>", "_x000D_"]
    write(pl.DataFrame({"=A1": words}), path := tmp_path / "t.xlsx")
    assert cells(path).to_python() == [[word] for word in ["=A1", *words]]
    markup = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in markup
    assert b"<f " not in markup
    assert b"hyperlink" not in markup


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        *((value, value) for value in (0.1 + 0.2, True, date(2024, 1, 31), time(9, 30))),
        *((value, value) for value in (datetime(2024, 1, 31, 9, 30), timedelta(hours=31))),
        (2**60 + 1, str(2**60 + 1)),
        (float("inf"), "inf"),
        (date(1850, 1, 31), "1850-01-31"),
        (datetime(2024, 1, 31, tzinfo=UTC), "2024-01-31 00:00:00.000000+00:00"),
        (datetime(2024, 1, 31, microsecond=1), "2024-01-31 00:00:00.000001"),
    ],
)
def test_no_value_is_rounded_or_shifted(tmp_path, value, stored):
    write(pl.DataFrame({"value": [value]}), tmp_path / "t.xlsx")
    assert cells(tmp_path / "t.xlsx").to_python()[1] == [stored]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1]], "nested .* 'value'"),
        (["x" * 40_000], "32,767"),
        (pl.zeros(1 << 20, eager=True), "1,048,575 rows"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, values, message):
    with pytest.raises(FairframeError, match=message):
        write(pl.DataFrame({"value": values}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_numbers_are_shown_as_they_are_meant(tmp_path):
    row = {"ratio": 0.72, "id": 123_456_789_012, "pay": Decimal("12.50"), "member": True}
    write(pl.DataFrame([row]), tmp_path / "t.xlsx")
    shown = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [cell.number_format for cell in shown] == ["General", "0", "0.00", "General"]
