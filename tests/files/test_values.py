"""What a column of text is read as."""

from contextlib import nullcontext
from datetime import UTC, date, datetime, time

import polars as pl
import pytest

import fairframe as ff
from fairframe._tables.files import delimited
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.scan import open_source


def csv(values, delimiter=";"):
    return f"value{delimiter}sex\n" + "".join(f'"{value}"{delimiter}F\n' for value in values)


DAYS = [date(2024, 1, 31), date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["1", "-2", "3", "?", "NA", "-"], [1, -2, 3, None, None, None]),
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
            ["2024-01-31T10:00:00Z", "2024-01-31T13:00:00+02:00"],
            [datetime(2024, 1, 31, hour, tzinfo=UTC) for hour in (10, 11)],
        ),
        (["0.0", "-0.0", "1.000000000000000056e-01"], [0.0, -0.0, 0.1]),
        (
            ["9999-12-31", "2024-01-31 09:30"],
            [datetime(9999, 12, 31), datetime(2024, 1, 31, 9, 30)],
        ),
        (["09:30:00"], [time(9, 30)]),
        (["Private", "?", "NA", "None", "-"], ["Private", None, "NA", "None", "-"]),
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
        ["Asia", "NA"],
        ["1.1", "1.10", "1.2"],
        ["12", "12.0"],
        ["038.9", "250.1"],
        ["-007", "5"],
        ["192.168.100.200", "172.100.200.255"],
        ["12E4", "1234"],
        ["+44", "33"],
        ["0.12345678901234567890123", "1.5"],
        ["9007199254740993", "1.5"],
        ["1e999", "1.5"],
        ["true", "TRUE"],
        ["1/2/2024", "01/02/2024", "31/01/2024"],
        ["9999-12-31", "2024-01-31 09:30:00.1234567"],
        ["2024-01-31T10:00:00Z", "2024-01-31T11:00:00"],
        ["23:59:60", "23:59:59"],
        ["0", "1", "2", "3+"] * 10,
        [*map(str, range(100, 150)), "V57", "V58", "E80", "E81"],
    ],
)
def test_codes_stay_text(read, words):
    assert read(csv(words))["value"].to_list() == words


@pytest.mark.parametrize(
    ("late", "value"), [("1.6", 1.6), *((text, text) for text in ("01234", "+44", "0." + "3" * 30))]
)
@pytest.mark.filterwarnings("ignore:Column 'value' .* is kept as text")
def test_row_100_000_has_a_say(read, monkeypatch, late, value):
    monkeypatch.setattr(delimited, "_BLOCK", 1 << 16)
    assert read(csv([*range(99_999), late], ","))["value"][-1] == value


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
        (["1.234"], "'1.234' in .*, which can be read two ways", {"decimal": ","}, 1234),
        (["1,234"], "decimal='.' or decimal=','", {"decimal": ","}, 1.234),
        ([*range(10), "ten"], "data row 11 of .* has 'ten'", {"text": "value"}, "ten"),
        ([*range(30), *["refused"] * 9], "data row 31", {"missing": "refused"}, None),
        (["2024-01-31"] * 9 + ["31/01/2024"] * 3, "holds dates", {"text": "value"}, "31/01/2024"),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, spelled, message, options, last):
    with pytest.raises(ff.FairframeError, match=message):
        read(csv(spelled))
    assert read(csv(spelled), **options)["value"][-1] == last


@pytest.mark.parametrize("row", ["1.234;0,5", "1.234;1.234,5", "01/02/2024;31/01/2024"])
def test_another_column_settles_nothing(read, row):
    with pytest.raises(ff.FairframeError, match=r"Column 'a' .* two ways"):
        read(f"a;b\n{row}\n")


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_list_of_answers_is_no_decimal(read, delimiter):
    table = read('picks;rate\n"1,2";1.250\n3;2.500\n'.replace(";", delimiter))
    assert table.rows() == [("1,2", 1.25), ("3", 2.5)]


def test_decimal_commas_elsewhere_raise_doubt(read):
    with pytest.raises(ff.FairframeError, match="two ways"):
        read("bonus\tpay\n6.620\t81.073,83\n", "t.tsv")


def test_amounts_in_two_spellings_stay_text_until_the_user_says(read):
    content = csv([*range(30), "12.0"], ",")
    with pytest.warns(ff.FairframeWarning, match=r"numbers=\['value'\]"):
        assert read(content)["value"].n_unique() == 31
    assert read(content, numbers="value")["value"][-1] == 12


@pytest.mark.parametrize("american", ["01/02/2024", "01/31/2024"])
def test_one_file_does_not_settle_the_dates_of_another(tmp_path, american):
    (tmp_path / "uk.csv").write_text(csv(["31/01/2024", "01/02/2024"]))
    (tmp_path / "us.csv").write_text(csv([american]))
    with pytest.raises(ff.FairframeError, match="Column 'value'"):
        ff.scan(tmp_path).collect()


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["1.10", "1.20", "?"], ["1.10", "1.20", None]),
        (["1,000", "2,000"], ["1,000", "2,000"]),
        (["1", "2", "NA"], [1, 2, None]),
        (["0.00", "1.00"], [0.0, 1.0]),
    ],
)
def test_groups_and_labels_keep_their_spelling(tmp_path, spelled, values):
    (tmp_path / "t.csv").write_text(csv(spelled, ","))
    rows = open_source(tmp_path / "t.csv", Reading(keys=["value"])).rows
    assert rows.collect()["value"].to_list() == values


def test_na_beside_two_labels_is_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text(csv(["hired", "rejected", "NA"]))
    with pytest.warns(ff.FairframeWarning, match=r"missing=\['NA'\]"):
        open_source(tmp_path / "t.csv", Reading(keys=["value"])).rows.collect()


def test_grades_that_differ_in_a_last_zero_are_two_groups(tmp_path):
    rows = "1.1,1\n" * 8 + "1.1,0\n" * 2 + "1.10,1\n" * 2 + "1.10,0\n" * 8
    (tmp_path / "t.csv").write_text("grade,y\n" + rows)
    assert ff.plan(tmp_path / "t.csv", "grade", "y")["n_favorable"].to_list() == [8, 2]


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


@pytest.mark.parametrize(
    ("spelling", "late", "is_text"),
    [
        ("{}.5", "70001.50", True),
        ("{}.50", "70001.5", True),
        ("{}", "70001.0", True),
        ("{}", "7.0001e4", True),
        ("${}.25", "$70,001.25", True),
        ("{}.50", "70001.7", False),
        ("{}", "70001.5", False),
    ],
)
@pytest.mark.parametrize("at", [pytest.param(90_001, marks=pytest.mark.slow), 150_000])
def test_a_second_spelling_among_very_many_values(read, monkeypatch, spelling, late, is_text, at):
    monkeypatch.setattr(delimited, "_BLOCK", 1 << 17)
    texts = [spelling.format(n) for n in range(150_000)]
    texts.insert(at, late)
    with pytest.warns(ff.FairframeWarning, match="kept as text") if is_text else nullcontext():
        values = read(csv(texts))["value"]
    assert values.n_unique() == len(texts)
    assert (values.dtype == pl.String) == is_text


@pytest.mark.parametrize("delimiter", ",;\t")
def test_thousands_beside_a_whole_number_are_not_taken_for_decimals(read, delimiter):
    content = csv(["1.000", "2.500", "750"], delimiter)
    with pytest.raises(ff.FairframeError, match="decimal="):
        read(content)
    assert read(content, decimal=",")["value"].to_list() == [1000, 2500, 750]
    assert read(content, decimal=".")["value"].to_list() == [1, 2.5, 750]
    assert read(csv(["1.125", "2.5", "750"], delimiter))["value"].to_list() == [1.125, 2.5, 750]


def test_dates_in_several_formats(read):
    content = csv(["09-03-2016"] * 9 + ["3/22/16", "3/23/2016"])
    with pytest.raises(ff.FairframeError, match="date_format= once for each of its formats"):
        read(content)
    days = read(content, date_format=["%m-%d-%Y", "%m/%d/%Y", "%m/%d/%y"])["value"]
    assert days.tail(3).to_list() == [date(2016, 9, 3), date(2016, 3, 22), date(2016, 3, 23)]
    with pytest.raises(ff.FairframeError, match="reads '09-03-2016' in two ways"):
        read(content, date_format=["%m-%d-%Y", "%d-%m-%Y"])
