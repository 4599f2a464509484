"""Whatever a common library writes is refused, or read with no row lost and no values merged."""

import csv
import warnings

import duckdb
import polars as pl
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import fairframe as ff
from fairframe._tables.files import delimited
from fairframe._tables.files.reading import MARKS

CODES = st.text("0123456789.,+-eE/:$% ", max_size=7)
WORDS = st.text("aZé1,;|\t\"\\'=\n\r ", max_size=6)
NEAR = st.sampled_from(
    [
        *("1", "1.0", "1.1", "1.10", "01", "+1", "1e0", "1,0", "1,000", "1000", "1.000", "-0", "0"),
        *("0.0", "$1", "1%", "true", "TRUE", "1/2/2024", "01/02/2024", "13/02/2024", "2024-02-01"),
        *("2024-02-01T00:00", "9007199254740993", "9007199254740992", "=A1", "'=A1"),
    ]
)
# Outer spaces and the spellings of a missing value are the two things that reading sets aside.
TEXTS = [t.map(str.strip).map(lambda s: s + "0" * (s in MARKS)) for t in (CODES, WORDS, NEAR)]
NUMBERS = [st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.booleans()]
VALUES = [*TEXTS, *NUMBERS, st.dates(), st.datetimes()]


@st.composite
def tables(draw):
    height = draw(st.integers(1, 12))
    kinds = draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=3))
    columns = [draw(st.lists(k | st.none(), min_size=height, max_size=height)) for k in kinds]
    # A row of nulls alone is a blank row, which is passed over.
    columns.insert(draw(st.integers(0, len(kinds))), [f"row {at}" for at in range(height)])
    return pl.DataFrame({f"col{at}": column for at, column in enumerate(columns)})


def with_csv_module(table, path, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows([table.columns, *table.rows()])


def with_duckdb(table, path):
    with duckdb.connect(path if path.suffix == ".duckdb" else ":memory:") as connection:
        connection.from_arrow(table.to_arrow()).create("t")
        if path.suffix != ".duckdb":
            connection.sql(f"COPY t TO '{path}'")


def in_pandas(table):
    return table.to_pandas(use_pyarrow_extension_array=True)


WRITERS = {
    "polars.csv": pl.DataFrame.write_csv,
    "pandas.csv": lambda table, path: in_pandas(table).to_csv(
        path, index=False, lineterminator="\r\n"
    ),
    "duckdb.csv": with_duckdb,
    "python.csv": with_csv_module,
    "python.tsv": lambda table, path: with_csv_module(table, path, delimiter="\t", quoting=1),
    "polars.ndjson": pl.DataFrame.write_ndjson,
    "duckdb.ndjson": with_duckdb,
    "polars.json": pl.DataFrame.write_json,
    "polars.parquet": pl.DataFrame.write_parquet,
    "pandas.parquet": lambda table, path: in_pandas(table).to_parquet(path),
    "polars.arrow": pl.DataFrame.write_ipc,
    "duckdb.duckdb": with_duckdb,
    "fairframe.xlsx": ff.write,
}


@pytest.mark.parametrize(
    "name", [n if n == "python.csv" else pytest.param(n, marks=pytest.mark.slow) for n in WRITERS]
)
@settings(max_examples=settings().max_examples // 2)
@given(table=tables())
def test_no_row_is_lost_and_no_values_merge(tmp_path_factory, name, table):
    if "json" in name:  # JSON has no infinity.
        table = table.with_columns(pl.col(pl.Float64).clip(-1e308, 1e308))
    WRITERS[name](table, path := tmp_path_factory.mktemp("t") / name)
    try:
        with warnings.catch_warnings(action="ignore"):
            back = ff.scan(path).collect()
    except ff.FairframeError as error:
        back = str(error).replace(str(path), "")
    if isinstance(back, str):
        event("refused")
        assert "=" in back, "a refusal names an option"
        return
    assert (back.columns, back.height) == (table.columns, table.height)
    for written, read in zip(table, back, strict=True):
        assert read.is_null().equals(written.is_null())
        assert read.cast(pl.String).n_unique() >= written.n_unique()
        if written.dtype.is_numeric() and read.dtype.is_numeric():
            assert read.to_list() == written.to_list()


LINES = ["F,1", "M,2", "M,3", "Total,3", "Total,6", "Total,", ",4", "sex,pay", "", '"a,1\nb",2']


@given(lines=st.lists(st.sampled_from(LINES), max_size=25), block=st.integers(20, 60))
@pytest.mark.slow
def test_the_result_does_not_depend_on_where_a_file_is_cut(tmp_path_factory, lines, block):
    path = tmp_path_factory.mktemp("t") / "t.csv"
    path.write_text("\n".join(["sex,pay", *["F,0"] * 100, *lines]))

    def outcome():
        try:
            with warnings.catch_warnings(action="ignore"):
                return ff.scan(path).collect().rows()
        except ff.FairframeError as error:
            return str(error)

    whole = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK", 400 + block)
        assert outcome() == whole
