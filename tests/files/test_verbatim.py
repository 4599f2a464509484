"""From a text format to the same one, records come out as they went in, and new ones are alike."""

import json

import polars as pl
import pytest

from fairframe._tables.files import text
from fairframe._tables.files.places import locate
from fairframe._tables.files.reading import Reading
from fairframe._tables.files.scan import open_source
from fairframe._tables.files.verbatim import CARRIER, rewrite
from fairframe._tables.files.writing import Output


@pytest.fixture(params=[text._MOST_KEPT, 0], ids=["in memory", "on disk"])
def grown(tmp_path, monkeypatch, request):
    """A file's lines after one row is added: its first, with some values changed."""
    monkeypatch.setattr(text, "_MOST_KEPT", request.param)

    def grown(content, name="t.csv", output=None, reading=None, **changes):
        def change(rows):
            new = rows.head(1).with_columns(**changes, new=True)
            return pl.concat([rows.with_columns(new=False), new], how="vertical_relaxed")

        (tmp_path / name).write_bytes(content.encode())
        output = tmp_path / (output or f"out.{name}")
        rewrite(open_source(tmp_path / name, reading or Reading()), change, Output(locate(output)))
        return output.read_bytes().decode()

    return grown


@pytest.mark.parametrize(
    ("header", "rows", "new"),
    [
        ("a, b, n", ["x, y, 1", "z, ?, 2"], "x, w, 3"),
        ('"a","b","n"', ['"x","y","1"', '"z","","2"'], '"x","w","3"'),
        ('"a","b","n"', ['"x ""1""","y",1', '"z\nz",NA,2'], '"x ""1""","w",3'),
        ("a,b,n", [r'"say \"hi\"",y,1', r"DOM\tom,z,2"], r'"say \"hi\"",w,3'),
        ("a;b;n", ["01;y;$1.200,50", "02;z;$7,00"], "01;w;$1.202,50"),
        ("a,b,n", ['=A1,y,"1,200"', "x,z,7"], '=A1,w,"1,202"'),
        ("a,b,n", ["x,y,1.0", "x,z,2.5"], "x,w,3.0"),
        ("a,b,n", ["x,y,1", "x,z,2.5"], "x,w,3"),
        ("a,b,n,", ["x,y,-12.50%,", "x,z,2.25%,"], "x,w,-10.50%,"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_csv(grown, header, rows, new, newline):
    mark = ";" if ";" in header else ","
    lines = [f"{header}{mark}new", *(f"{row}{mark}false" for row in rows), f"{new}{mark}true", ""]
    content = newline.join([header, *rows, ""])
    assert grown(content, b=pl.lit("w"), n=pl.col("n") + 2) == newline.join(lines)


def test_new_dates_booleans_nulls_and_formulas(grown):
    content = "\ufeffday;member;rate;note\n30/1/2024;FALSE;9,99;a\n31/1/2024;TRUE;NA;b\n"
    changes = {"member": True, "rate": pl.lit(None, float), "note": pl.lit("=A1;")}
    output = grown(content, day=pl.col("day").dt.offset_by("2d"), **changes)
    assert output.startswith("\ufeffday;")
    assert output.endswith('\n1/2/2024;TRUE;NA;"\'=A1;";true\n')


def test_a_new_null_is_not_in_quotes(grown):
    assert grown('"id","n"\n"ann","1"\n', id=pl.lit(None, pl.String)).endswith('\n,"1",true\n')


def test_a_row_that_lost_its_record_is_spelled_like_the_first(grown):
    changes = {CARRIER: None, "id": pl.lit(None, pl.String), "n": pl.lit(7, pl.Int64)}
    assert grown("n, id\n1, ann\n2, bob\n", **changes).endswith("\n7, ,true\n")


def test_another_delimiter_gets_the_values(grown):
    assert grown("a,n\nx,1.50\n", output="o.tsv").startswith("a\tn\tnew\nx\t1.5\tfalse\n")
    text = grown("x,y 1.50\n", "t.data", "o.csv", Reading(columns=["a", "n"], delimiter=" "))
    assert text.startswith('a,n,new\n"x,y",1.5,false\n')


def test_a_file_without_a_header_gains_one(grown):
    text = grown("x, 1.50\n", "t.data", "o.csv", Reading(columns=["=a", "n,m"]))
    assert text.startswith('\'=a,"n,m",new\nx, 1.50,false\n')


@pytest.mark.parametrize(
    ("second", "written"),
    [
        ('a,n\r\n"y,z",2.50\r\n', 'a,n,k\nx,1.50,1\n"y,z",2.50,2\n'),
        ("n;a\n2.50;y,z\n", 'a,n,k\nx,1.5,1\n"y,z",2.5,2\n'),
    ],
)
def test_files_in_hive_folders_become_one(tmp_path, second, written):
    for name, content in {"k=1/t.csv": "a,n\nx,1.50\n", "k=2/t.csv": second}.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        (tmp_path / "in" / name).write_bytes(content.encode())
    output = Output(locate(tmp_path / "o.csv"))
    rewrite(open_source(tmp_path / "in", Reading()), lambda rows: rows, output)
    assert (tmp_path / "o.csv").read_text() == written


def test_ndjson(grown):
    records = [
        '{"tags": ["01-02-03"], "in": {"at": "2024-01-31T10:00:00+02:00", "day": "31-01-2024"}, '
        '"id": 12345678901234567890123, "mix": 1, "n": 1.50, "text": "7", "who": "Jos\\u00e9"}',
        '{"n": 2e0,   "mix": "one", "text": "8"}',
    ]
    lines = grown("\n".join(records), "t.ndjson", n=pl.col("n") + 1, text=pl.col("text") + 2)
    *old, new = lines.splitlines()
    assert old == [record[:-1] + ', "new": false}' for record in records]
    assert json.loads(new) == {**json.loads(records[0]), "n": 2.5, "text": "9", "new": True}


@pytest.mark.parametrize("value", ["{}", "[]", "[{}]", '{"b":{}}', '{"b":null}', "[[1],[null]]"])
@pytest.mark.parametrize("name", ["a", "^a$", "*", "record"])
def test_hollow_values_and_odd_names(grown, name, value):
    record = f'{{"{name}":{value},"n":1'
    lines = grown(record + "}\n", "t.ndjson").splitlines()
    assert lines == [record + ',"new":false}', record + ',"new":true}']
