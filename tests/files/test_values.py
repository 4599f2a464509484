"""What a column of text is read as."""

from datetime import UTC, date, datetime, time

import polars as pl
import pytest

import fairframe as ff
from fairframe._tables.files import delimited


def csv(values, delimiter=";"):
    return f"value{delimiter}sex\n" + "".join(f'"{value}"{delimiter}F\n' for value in values)


DAYS = [date(2024, 1, 31), date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["1", "-2", "+3", "?", "NA", "-"], [1, -2, 3, None, None, None]),
        (["9007199254740993"], [2**53 + 1]),
        (["1e3", ".5", "inf"], [1000.0, 0.5, float("inf")]),
        (["1,234.5", "12"], [1234.5, 12.0]),
        (["1.234,5", "12"], [1234.5, 12.0]),
        (["1\u00a0234,5"], [1234.5]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["$1,200.50", "-$3"], [1200.5, -3.0]),
        (["12,5 %", "3%"], [12.5, 3.0]),
        (["TRUE", "false", ""], [True, False, None]),
        (["31/01/2024", "01/02/2024"], DAYS),
        (["1/31/2024", "2/1/2024"], DAYS),
        (["31.01.2024", "01.02.2024"], DAYS),
        (["31 Jan 2024", "1 Feb 2024"], DAYS),
        (["January 31, 2024", "February 1, 2024"], DAYS),
        (["2024-01-31", "2024-01-31 09:30"], [datetime(2024, 1, 31), datetime(2024, 1, 31, 9, 30)]),
        (["1/31/2024 2:05 PM"], [datetime(2024, 1, 31, 14, 5)]),
        (
            ["2024-01-31T10:00:00Z", "2024-01-31T12:00:00+02:00"],
            [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 2,
        ),
        (["09:30:00"], [time(9, 30)]),
        (["Private", "?", "NA", "None", "-"], ["Private", None, None, "None", "-"]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
    ],
)
def test_spellings(read, spelled, values):
    column = read(csv(spelled))["value"]
    assert column.to_list() == values
    assert column.dtype == pl.Series(values).dtype


@pytest.mark.parametrize(
    "words",
    [
        ["01234", "90210"],
        ["+15551234567"],
        ["12345678901234567890"],
        ["yes", "no"],
        ["T", "F"],
        ["EU", "NA"],
        ["0", "1", "2", "3+"] * 10,
        [*map(str, range(100, 150)), "V57", "V58", "E80", "E81"],
    ],
)
def test_codes_stay_text(read, words):
    assert read(csv(words))["value"].to_list() == words


@pytest.mark.parametrize(("late", "value"), [("1.6", 1.6), ("01234", "01234")])
def test_row_60_000_has_a_say(read, monkeypatch, late, value):
    monkeypatch.setattr(delimited, "_BLOCK", 1 << 16)
    assert read(csv([*range(59_999), late], ","))["value"][-1] == value


@pytest.mark.parametrize(
    ("spelled", "message", "options", "last"),
    [
        (
            ["01/02/2024"],
            "'%d/%m/%Y' or date_format='%m/%d/%Y'",
            {"date_format": "%m/%d/%Y"},
            date(2024, 1, 2),
        ),
        (["1/31/24"], "without a century", {"date_format": "%m/%d/%y"}, DAYS[0]),
        (["1.234"], "'1.234', which can be read two ways", {"decimal": ","}, 1234),
        (["1,234"], "decimal='.' or decimal=','", {"decimal": ","}, 1.234),
        ([*range(10), "ten"], "data row 11 has 'ten'", {"text": "value"}, "ten"),
        ([*range(30), *["refused"] * 9], "data row 31", {"missing": "refused"}, None),
        (["2024-01-31"] * 9 + ["31/01/2024"] * 3, "holds dates", {"text": "value"}, "31/01/2024"),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, spelled, message, options, last):
    with pytest.raises(ff.FairframeError, match=message):
        read(csv(spelled))
    assert read(csv(spelled), **options)["value"][-1] == last


def test_other_columns_settle_a_doubt(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n")
    assert table.row(0) == (1234, 0.5, DAYS[1], DAYS[0])


def test_a_comma_separated_file_has_decimal_points(read):
    assert read('a,b\n1.234,"1,234"\n').row(0) == (1.234, 1234)


def test_a_doubt_does_not_stop_a_job_that_skips_its_column(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("sex,day,y\n" + "F,01/02/2024,1\nF,01/02/2024,0\n" * 2)
    assert ff.plan(path, "sex", "y")["n_favorable"].to_list() == [2]
    with pytest.raises(ff.FairframeError, match="two ways"):
        ff.plan(path, "day", "y")


@pytest.mark.parametrize(
    ("spelled", "date_format", "value"),
    [
        ("20240131", "%Y%m%d", DAYS[0]),
        ("01/02/2024 09:30", "%d/%m/%Y", datetime(2024, 2, 1, 9, 30)),
        ("01|02|2024 09h30m05.5", "%d|%m|%Y %Hh%Mm%S%.f", datetime(2024, 2, 1, 9, 30, 5, 500_000)),
    ],
)
def test_a_given_date_format_comes_first(read, spelled, date_format, value):
    assert read(f"day,rate\n{spelled},0.5\n", date_format=date_format).row(0) == (value, 0.5)


def test_a_given_date_format_does_not_invent_the_year_24(read):
    with pytest.raises(ff.FairframeError, match="without a century"):
        read(csv(["1/2/24"]), date_format="%d/%m/%Y")
