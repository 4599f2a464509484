"""Workbooks as offices keep them, in each format."""

from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table

import fairframe as ff
from tests.files.test_formats import save_workbook

HEADER = ["name", "sex", "zip", "pay", "hired"]
PEOPLE = [
    ("Ann", "F", "01234", 41000.5, date(2020, 1, 31)),
    ("Bob", "M", "90210", 1 / 3, date(2021, 2, 1)),
    ("Eve", "F", "00501", 52000.0, date(1999, 12, 31)),
]


def test_a_payroll_with_a_title_currencies_and_totals(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet, money = book.add_worksheet(), book.add_format({"num_format": '"£"#,##0.00'})
        sheet.merge_range("A1:E2", "Payroll, April 2024")
        sheet.write_row("A3", ["Run on", date(2024, 4, 5)])
        sheet.set_column("D:D", 12, money)
        for at, row in enumerate([HEADER, *PEOPLE], start=4):
            sheet.write_row(at, 0, row)
        sheet.write("A10", "Total (3 employees)")
        sheet.write_formula("D10", "=SUM(D6:D8)", money, sum(row[3] for row in PEOPLE))
        sheet.write("A12", "Confidential")
    with pytest.warns(ff.FairframeWarning, match="totals"):
        table = ff.scan(tmp_path / "t.xlsx").collect()
    assert (table.columns, table.rows()) == (HEADER, PEOPLE)


def test_an_old_excel_file_with_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("a", cell_overwrite_ok=True), xlwt.easyxf(num_format_str="D-MMM-YY")
    people = [PEOPLE[0], PEOPLE[2], PEOPLE[1]]
    for at, row in enumerate([["Payroll"], HEADER, *people]):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell, *[day] * isinstance(cell, date))
    sheet.write_merge(2, 3, 1, 1, "F")
    book.save(tmp_path / "t.xls")
    assert ff.scan(tmp_path / "t.xls").collect().rows() == people


def test_an_open_document_file(tmp_path):
    frame = pd.DataFrame(PEOPLE, columns=HEADER)
    frame.to_excel(tmp_path / "t.ods", index=False, startrow=2, engine="odf")
    assert ff.scan(tmp_path / "t.ods").collect().rows() == PEOPLE
    book = opendocument.load(tmp_path / "t.ods")
    book.getElementsByType(table.TableCell)[6].setAttribute("numberrowsspanned", 2)
    book.save(tmp_path / "t.ods")
    with pytest.raises(ff.FairframeError, match="merged rows"):
        ff.scan(tmp_path / "t.ods")


def test_merged_cells_give_their_value_to_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["sex", "y"])
        sheet.write_column("B2", [1, 0, 1, 0, 0])
        sheet.merge_range("A2:A4", "F")
        sheet.merge_range("A5:A6", "M")
    assert ff.scan(tmp_path / "t.xlsx").collect()["sex"].to_list() == list("FFFMM")


def test_a_duration_of_more_than_a_day(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["worked", "y"])
        sheet.write_column("A2", [31 / 24, 6 / 24], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column("B2", [1, 0])
    worked = ff.scan(tmp_path / "t.xlsx").collect()["worked"]
    assert worked.to_list() == [timedelta(hours=31), timedelta(hours=6)]


def test_a_placeholder_day_in_1900_is_still_a_day(tmp_path):
    days = [datetime(1900, 1, 2), datetime(1980, 5, 6, 7, 8)]
    save_workbook(tmp_path / "t.xlsx", a=[["born", "y"], *([day, 1] for day in days)])
    assert ff.scan(tmp_path / "t.xlsx").collect()["born"][1] == days[1]


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["sex", "y"])
        sheet.write_row("A2", ["F", 1])
        sheet.write("XFD20000", "x")
    with pytest.raises(ff.FairframeError, match="column XFD and row 20,000"):
        ff.scan(tmp_path / "t.xlsx")


def test_a_sheet_without_a_header(tmp_path):
    save_workbook(tmp_path / "t.xlsx", a=PEOPLE)
    with pytest.raises(ff.FairframeError, match="columns="):
        ff.scan(tmp_path / "t.xlsx")
    assert ff.scan(tmp_path / "t.xlsx", columns=HEADER).collect().rows() == PEOPLE


def test_a_workbook_that_is_damaged_inside_is_named(tmp_path):
    save_workbook(path := tmp_path / "t.xlsx", a=[HEADER, *PEOPLE])
    content = bytearray(path.read_bytes())
    start = content.index(name := b"xl/worksheets/sheet1.xml") + len(name)
    content[start : start + 8] = b"\xff" * 8
    path.write_bytes(content)
    with pytest.raises(ff.FairframeError, match=r"Cannot read .*t\.xlsx"):
        ff.scan(path)


def test_the_largest_table_is_the_one_suggested(tmp_path):
    legend = [["code", "meaning"], ["F", "female"]]
    save_workbook(tmp_path / "t.xlsx", Codes=legend, Staff=[HEADER, *PEOPLE])
    with pytest.raises(ff.FairframeError, match="as in sheet='Staff'"):
        ff.scan(tmp_path / "t.xlsx")


PAY = [["sex", "pay", "bonus"], ["F", 10, "=B2/10"], ["M", 20, "=B3/10"]]


def save_with_openpyxl(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("save", [save_with_openpyxl, save_workbook])
def test_formulas_with_no_saved_value_are_refused_on_their_own_sheet(tmp_path, save):
    save(tmp_path / "t.xlsx", **{"Pay & bonus": PAY, "Plain": [row[:2] for row in PAY]})
    with pytest.raises(ff.FairframeError, match="formulas with no saved value"):
        ff.scan(tmp_path / "t.xlsx", sheet="Pay & bonus")
    assert ff.scan(tmp_path / "t.xlsx", sheet="Plain").collect().height == 2


def test_formulas_with_saved_values_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(PAY):
            sheet.write_row(at, 0, row)
        sheet.write_formula("C3", "=B3/10", None, 2)
    assert ff.scan(tmp_path / "t.xlsx").collect()["bonus"].to_list() == [0, 2]


def test_an_open_document_formula_with_no_saved_value(tmp_path):
    pd.DataFrame(PEOPLE, columns=HEADER).to_excel(tmp_path / "t.ods", index=False, engine="odf")
    book = opendocument.load(tmp_path / "t.ods")
    book.getElementsByType(table.TableRow)[1].addElement(table.TableCell(formula="of:=[.D2]/10"))
    book.save(tmp_path / "t.ods")
    with pytest.raises(ff.FairframeError, match="formulas with no saved value"):
        ff.scan(tmp_path / "t.ods")
