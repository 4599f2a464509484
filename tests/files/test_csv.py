"""A CSV file as people save it reads as the clean one does, or the error names the cause."""

import gzip
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fairframe import FairframeError, FairframeWarning
from fairframe._tables.files import delimited, text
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
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "details of the export": "Exported,2024-02-01\nBy,payroll\n" + CLEAN,
    "full-width digits": CLEAN.replace("12.75", "\uff11\uff12\uff0e\uff17\uff15"),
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
        ("utf-16", ["Varón", "東京"]),
        ("cp932", ["女性です", "東京", "大阪から"]),
    ],
)
def test_windows_encodings(read, encoding, words):
    words = [*words, *["plain"] * 100]
    content = ("word,n\n" + "".join(f"{word},1\n" for word in words) * 10).encode(encoding)
    with pytest.raises(FairframeError, match="encoding="):
        read(content)
    assert read(content, encoding=encoding)["word"].to_list() == words * 10


@pytest.mark.parametrize("edge", [1 << 20, 1 << 22])
def test_an_accent_across_the_edge_of_a_block(read, edge):
    top = "word,n\n" + ("x" * 997 + ",1\n") * (edge // 1000 - 1)
    name = "J" + "o" * (edge - len(top) - 3) + "sé"
    assert read(f"{top}{name},2\n")["word"][-1] == name


def test_a_row_of_totals_is_not_a_person(read):
    for ending in ("", "Prepared by payroll,,,,,,\n"):
        with pytest.warns(FairframeWarning, match="totals"):
            assert_frame_equal(read(CLEAN + "Total,,,70,14.5,,\n" + ending), TABLE)


@pytest.mark.parametrize(
    "rows", ["Shell,12,1\nEni,30,0\nTotal,25,1\n", "Total,1,1\nPartial,2,0\nTotal,3,1\n"]
)
def test_an_employer_called_total_is_kept(read, rows):
    assert read("employer,n,y\n" + rows).row(-1)[0] == "Total"


def test_the_user_settles_rows_that_may_be_totals(read):
    content = CLEAN.replace("yes\n", "yes\nSales total,,,51,1.5,,\n") + "Total,,,70,14.5,,\n"
    with pytest.raises(FairframeError, match=r"'Sales total'.* totals='drop'"):
        read(content)
    with pytest.warns(FairframeWarning, match="totals"):
        assert_frame_equal(read(content, totals="drop"), TABLE)
    assert read(content, totals="keep").height == 5


@pytest.mark.parametrize("units", [",,,years,%,,", ",,,-,-,,"])
def test_a_row_of_units_is_left_out_aloud(read, units):
    with pytest.warns(FairframeWarning, match="units"):
        assert_frame_equal(read(CLEAN.replace(HEADER, f"{HEADER}{units}\n")), TABLE)
    assert read(CLEAN.replace(HEADER, HEADER + ",F,,?,NA,,\n")).height == 4


def test_a_repeated_header_is_left_out_aloud(read):
    with pytest.warns(FairframeWarning, match="repeats its header"):
        assert_frame_equal(read(CLEAN.replace("yes\n", "yes\n" + HEADER)), TABLE)


@pytest.mark.parametrize("at", [0, 1, 5])
def test_a_fuller_row_does_not_become_the_header(read, at):
    rows = ["F,0,", "M,1,", "F,1,", "M,0,", "F,0,"]
    rows.insert(at, "M,1,late")
    table = read("sex,y,\n" + "\n".join(rows))
    assert (table.columns, table.height) == (["sex", "y", "column_3"], 6)


def test_semicolons_inside_fields_do_not_split_them(read):
    table = read("col1,col2\n" + "1;2;3,4;5;6\n" * 3)
    assert table.to_dicts() == [{"col1": "1;2;3", "col2": "4;5;6"}] * 3


def test_stray_quotes_do_not_join_rows(read):
    content = 'name\tsex\n"Bob\tM\nAnn\tF\nJoe"\tM\n'
    with pytest.raises(FairframeError, match=r"Row 2 .* quote=''"):
        read(content, "t.tsv")
    assert read(content, "t.tsv", quote="")["name"].to_list() == ['"Bob', "Ann", 'Joe"']
    assert read(content, "t.tsv", quote='"')["name"].to_list() == ["Bob\tM\nAnn\tF\nJoe"]
    unpaired = read('name\tsex\n"Bob\tM\n"Big" Al\tM\n"Joe\tM\n"Ann"\tF\n', "t.tsv")
    assert unpaired["name"].to_list() == ['"Bob', '"Big" Al', '"Joe', "Ann"]


HEADLESS = {
    "people.data": "39, State-gov, M\n50, Private, F\n",
    "people.test": "|1x3 Cross validator\n39, State-gov, M\n50, Private, F\n\n",
    "people": "39 State-gov M\n50 Private F\n",
    "people.csv": "39,State-gov,M\n50,Private,F\n",
    "people.data.gz": gzip.compress(b"39;State-gov;M\n50;Private;F\n"),
}


@pytest.mark.parametrize("name", HEADLESS)
def test_a_file_without_a_header_needs_columns(read, name):
    with pytest.raises(FairframeError, match="columns="):
        read(HEADLESS[name], name)
    table = read(HEADLESS[name], name, columns=["age", "work", "sex"])
    assert table.rows() == [(39, "State-gov", "M"), (50, "Private", "F")]


def test_a_first_row_of_words_that_come_again_is_no_header(read):
    with pytest.raises(FairframeError, match="columns="):
        read("F,yes\nM,no\nF,no\nM,yes\n")


def test_a_name_that_is_also_a_value_is_still_a_name(read):
    assert read("sex,hired\nF,hired\nM,rejected\n").columns == ["sex", "hired"]


def test_one_column_of_lists_is_not_a_title_above_a_table(read):
    with pytest.raises(FairframeError, match="header_row="):
        read("tags\na;b\nc;d\n")


def test_columns_replace_a_header_that_is_pointed_out(read):
    assert read("a,b\n1,2\n", columns=["x", "y"], header_row=1).to_dicts() == [{"x": 1, "y": 2}]


def test_sparks_backslashes_however_late_they_come(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 1 << 12)
    rows = ["DOM\\tom,1", r'"a\\b, c",2', *["plain,3"] * 2000, r'"say \"hi\", Ann",4']
    said = read("said,n\n" + "\n".join(rows))["said"].unique(maintain_order=True)
    assert said.to_list() == ["DOM\\tom", r"a\b, c", "plain", 'say "hi", Ann']


def test_a_backslash_in_a_standard_file_escapes_nothing(read):
    assert read('path,n\n"C:\\dir\\",1\n"a\\""b",2\n')["path"].to_list() == ["C:\\dir\\", 'a\\"b']


def test_long_cells_and_a_last_one_that_ends_a_line(read):
    long = "word, " * 24_000 + "end"
    table = read(f'n,said\n1,"{long}"\n2,"hello, world\n"\n')
    assert table["said"].to_list() == [long, "hello, world"]


def test_free_text_over_several_lines_is_no_stray_quote(read):
    assert read('n,said\n1,"Good\nBut, slow"\n2,"Fine\nThanks"\n').height == 2


def test_a_row_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 100)
    monkeypatch.setattr(delimited, "_LONGEST_ROW", 1000)
    with pytest.raises(FairframeError, match="over 1,000 characters"):
        read("n,said\n1," + "x" * 2000)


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
        (CLEAN.replace("M,0", '"M,x,0', 1) + 'Eve,a"b', {}, "Row 2 .* 8 fields"),
        (CLEAN.replace("yes", '"yes'), {}, "never closed"),
        (CLEAN.replace("age", "sex"), {}, "more than one column named 'sex'"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not all utf-8"),
        (HEADER.encode("utf-16-le"), {}, "encoding='utf-16'"),
        (CLEAN, {"encoding": "klingon"}, "not all klingon text"),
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


@pytest.mark.parametrize("kept", [0, 10**9])
def test_queries_over_many_batches(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(text, "_MOST_KEPT", kept)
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


@pytest.mark.parametrize("block", [pytest.param(1, marks=pytest.mark.slow), 50, 997, 1 << 22])
@pytest.mark.parametrize("notes", [0, 3])
def test_totals_are_found_wherever_the_file_is_cut(read, monkeypatch, block, notes):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    rows = "sex,pay\n" + "".join(f"{'FM'[n % 2]},{n}.5\n" for n in range(120))
    with pytest.warns(FairframeWarning, match="totals"):
        assert read(rows + "Total,7200\n" + "Source: payroll,\n" * notes).height == 120
    assert read(rows + "Total,7100\n").height == 121
    assert read(rows.replace("F,0.5", "Total,0.5") + "Total,7200\n").height == 121


@pytest.mark.parametrize("block", [1, 1 << 22])
def test_line_breaks_in_fields_are_judged_over_the_whole_file(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    rows = ['1,"Good\nBut, slow"', *["2,Fine"] * 30, '3,"Fine\nThanks"']
    assert read("n,said\n" + "\n".join(rows)).height == 32


def test_too_many_columns_are_refused_before_any_is_parsed(read, monkeypatch):
    monkeypatch.delattr(pl, "read_csv")
    header = ",".join(f"c{at}" for at in range(60_000))
    with pytest.raises(FairframeError, match="over 50,000 columns"):
        read(f"{header}\n{','.join('1' * 60_000)}\n")
