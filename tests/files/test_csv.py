"""A CSV file as people save it reads as the clean one does, or the error names the cause."""

import gzip
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fairframe import FairframeError, FairframeWarning
from fairframe._tables.files import delimited
from fairframe._tables.files.scan import scan

CLEAN = """name,sex,zip,age,rate,applied,approved
José,M,01234,51,1.5,2024-01-31,yes
Ann Müller,F,90210,,0.25,2024-02-01,no
#Bob,M,00501,19,12.75,2023-12-25,no
"""
TABLE = pl.DataFrame(
    {
        "name": ["José", "Ann Müller", "#Bob"],
        "sex": ["M", "F", "M"],
        "zip": ["01234", "90210", "00501"],
        "age": [51, None, 19],
        "rate": [1.5, 0.25, 12.75],
        "applied": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 25)],
        "approved": ["yes", "no", "no"],
    }
)
HEADER = CLEAN.splitlines(keepends=True)[0]
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "quotes": QUOTED,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": QUOTED.replace(",", ", "),
    "title": "Loans, by month\n\n" + CLEAN,
    "title and bare CR": ("Loans\n\n" + CLEAN).replace("\n", "\r"),
    "title over two lines": '"Loans\nin May"\n' + CLEAN,
    "padded title": "Loans,,,,,,\n,,,,,,\n" + CLEAN,
    "two header rows": "Person,,,,Loan,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("yes\n", "yes\n\n  \n,,,,,,\n") + "\n\n",
    "repeated header": CLEAN.replace("yes\n", "yes\n" + HEADER),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    **{f"{mark} for null": CLEAN.replace(",,", f",{mark},") for mark in ("?", "NA", "#DIV/0!")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_table(read, form):
    assert_frame_equal(read(SAVED_AS[form]), TABLE)


def test_gzip_and_capitals_in_the_suffix(read):
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), "LOANS [2].CSV.GZ"), TABLE)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Varón", "España", "Größe"]),
        ("cp1250", ["mężczyzna", "Łódź", "Kraków"]),
        ("cp1251", ["женский", "мужской", "Москва"]),
        ("cp932", ["女性です", "東京", "大阪から"]),
    ],
)
def test_windows_encodings(read, encoding, words):
    words = [*words, *["plain"] * 100]
    content = ("word,n\n" + "".join(f"{word},1\n" for word in words) * 10).encode(encoding)
    with pytest.warns(FairframeWarning, match="not UTF-8"):
        assert read(content)["word"].to_list() == words * 10
    assert read(content, encoding=encoding)["word"].to_list() == words * 10


def test_an_accent_after_megabytes_of_ascii(read):
    assert read("word,n\n" + "plain text,1\n" * 100_000 + "José,2\n")["word"][-1] == "José"


def test_a_row_of_totals_is_not_a_person(read):
    with pytest.warns(FairframeWarning, match="totals"):
        assert_frame_equal(read(CLEAN + "Total,,,70,14.5,,\n"), TABLE)
    assert read("loss,n\nTotal,1\nPartial,2\nTotal,3\n").height == 3


def test_an_unnamed_index_column_is_kept(read):
    assert read(",sex,city\nr1,F,Lyon\nr2,M,Oslo\n").columns == ["column_1", "sex", "city"]


def test_a_header_of_numbers(read):
    assert read("0,1,2\nF,Lyon,yes\nM,Oslo,no\n").shape == (2, 3)


def test_header_row_and_delimiter_overrule(read):
    assert read("a b\nc d\n1 2\n", header_row=2, delimiter=" ").to_dicts() == [{"c": 1, "d": 2}]


def test_quotes_in_cells(read):
    assert read('size,n\n5" nail,1\n6" nail,2\n')["size"].to_list() == ['5" nail', '6" nail']
    assert read('said,n\n"a \\"b\\", c",1\n"d",2\n')["said"].to_list() == ['a "b", c', "d"]


def test_names_that_look_like_patterns(read):
    table = read("^a.*$,*,Sex,sex\n1,2024-01-31,F,M\n")
    assert table.to_dicts() == [{"^a.*$": 1, "*": date(2024, 1, 31), "Sex": "F", "sex": "M"}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "a header but no rows"),
        (CLEAN + "Eve,F,123", {}, "Row 5 .* 3 fields where the header has 7: 'Eve,F,123'"),
        (CLEAN + "Eve,F,1,2,3,2024-01-01,no,extra\n", {}, "Row 5 .* 8 fields"),
        (CLEAN.replace("yes", '"yes'), {}, "never closed"),
        (CLEAN.replace("age", "sex"), {}, "more than one column named 'sex'"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not all utf-8"),
        (CLEAN, {"encoding": "klingon"}, "unknown"),
        (CLEAN, {"delimiter": ";;"}, "one character"),
        (CLEAN, {"decimal": "x"}, "decimal='x'"),
        (CLEAN, {"date_format": "dd/mm/yyyy"}, "date_format="),
        (CLEAN, {"text": "zap"}, "Closest match: 'zip'"),
        (CLEAN, {"header_row": 9}, "is empty"),
    ],
)
def test_errors_name_the_cause(read, content, options, message):
    with pytest.raises(FairframeError, match=message):
        read(content, **options)


def test_a_truncated_download_is_refused(read):
    whole = gzip.compress((CLEAN + CLEAN.removeprefix(HEADER) * 1000).encode())
    with pytest.raises(FairframeError, match="whole"):
        read(whole[:-20], "loans.csv.gz")


def test_queries_over_many_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 256)
    table = pl.DataFrame({"n": range(300), "word": ["a", "b\nc", "d,e"] * 100})
    table.write_csv(tmp_path / "t.csv")
    rows = scan(tmp_path / "t.csv")
    for query in (
        lambda t: t,
        lambda t: t.head(70).filter(pl.col("n") > 50),
        lambda t: t.filter(pl.col("n") > 50).head(70).select("word"),
        lambda t: t.select("word", "n").tail(3),
        lambda t: t.select(pl.len()),
    ):
        assert_frame_equal(query(rows).collect(), query(table))


words = st.text('ab é,;|"\n', min_size=0, max_size=6).map(lambda middle: f"w{middle}w")
numbers = st.floats(allow_nan=False).filter(lambda x: x != int(x) if abs(x) < 1e300 else True)


@given(st.lists(st.tuples(words, st.integers(-(10**18), 10**18), numbers, st.dates()), min_size=1))
def test_what_polars_writes_reads_back(tmp_path, rows):
    table = pl.DataFrame(rows, ["word", "whole", "real", "day"], orient="row")
    table.write_csv(tmp_path / "t.csv")
    assert_frame_equal(scan(tmp_path / "t.csv").collect(), table, check_exact=True)
