"""The public macros, as a plain DuckDB session uses them."""

from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._audit.api import audit
from tests.audit.tables import random_table

MACROS = ["fair_plan", "fair_audit", "fair_pairs"]
LOANS = random_table(400).with_columns(
    a=pl.when(pl.col("w") > 2.8)
    .then(None)
    .when(pl.col("w") > 2.6)
    .then(pl.lit("X "))
    .otherwise("a")
)


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        connection.execute((Path(__file__).parents[1] / "sql" / "fairframe.sql").read_text())
        connection.from_arrow(LOANS.to_arrow()).create("loans")
        connection.execute("CREATE VIEW loan_view AS FROM loans")
        yield connection


@pytest.fixture
def run(connection):
    def run(sql, table=None, *parameters):
        if table is not None:
            connection.register("t", table)
        return connection.sql(sql, params=parameters).pl()

    return run


@pytest.mark.parametrize("source", ["loans", "loan_view", "loans.parquet"])
def test_the_macros_give_what_python_gives(run, source, tmp_path):
    if source.endswith(".parquet"):
        LOANS.write_parquet(source := str(tmp_path / source))
    python = audit(LOANS, ["a", "b"], "y", prediction="p", weight="w")
    more = ", prediction := 'p', weight := 'w'"
    for macro, options, expected in [
        ("fair_plan", "", ff.plan(LOANS, ["a", "b"], "y")),
        ("fair_audit", more, python.groups),
        ("fair_pairs", more, python.pairs),
    ]:
        result = run(f"FROM {macro}(?, ['a', 'b'], 'y', 1{options})", None, source)
        assert_frame_equal(result, expected)


def test_without_a_prediction_the_label_is_the_decision(run):
    result, python = (
        run("FROM fair_audit('loans', ['a'], 'y', 0)"),
        audit(LOANS, "a", "y", favorable=0),
    )
    assert_frame_equal(result.select(python.groups.columns), python.groups)
    assert result["tpr"].is_null().all()


def test_register_installs_the_macros_in_a_read_only_database(tmp_path):
    with duckdb.connect(tmp_path / "db") as connection:
        connection.execute("CREATE TABLE t AS FROM (VALUES ('F', 'no'), ('M', 'hired')) v(sex, y)")
    with duckdb.connect(tmp_path / "db", read_only=True) as connection:
        ff.register(connection)
        sql = "SELECT sex, impact_ratio FROM fair_audit('t', ['sex'], 'y', ['hired', 'kept'])"
        assert connection.sql(sql).fetchall() == [("F", 0), ("M", 1)]


@pytest.mark.parametrize("macro", MACROS)
@pytest.mark.parametrize("columns", ["['a', 'typo'], 'y'", "['a'], 'typo'"])
def test_a_misspelled_column_is_an_error(run, macro, columns):
    with pytest.raises(duckdb.Error, match="typo"):
        run(f"FROM {macro}('loans', {columns}, 1)")


@pytest.mark.parametrize("option", ["prediction", "weight"])
def test_a_misspelled_optional_column_is_an_error(run, option):
    with pytest.raises(duckdb.Error, match="typo"):
        run(f"FROM fair_audit('loans', ['a'], 'y', 1, {option} := 'typo')")


@pytest.mark.parametrize("macro", MACROS)
def test_names_ignore_case_as_everywhere_in_duckdb(run, macro):
    assert_frame_equal(
        run(f"FROM {macro}('loans', ['a', 'B'], 'Y', 1)"),
        run(f"FROM {macro}('loans', ['a', 'b'], 'y', 1)"),
    )


@pytest.mark.parametrize("macro", MACROS)
@pytest.mark.parametrize(
    "names",
    [
        ('it\'s "a"', "x.y", "y'); DROP TABLE loans; --"),
        ("^a.*$", "*", "<script>"),
        ("n", "outcome", "label"),
        ("label", "weight", "favorable"),
        ("prediction", "favorable", "tbl"),
        ("sensitive", "keys", "target"),
        ("attrs", "cells", "n_favorable"),
    ],
)
def test_any_name_is_only_a_name(run, macro, names):
    table = pl.DataFrame({name: LOANS[old] for name, old in zip(names, "aby", strict=True)})
    result = run(f"FROM {macro}('t', ?, ?, 1)", table, list(names[:2]), names[2])
    plain = run(f"FROM {macro}('loans', ['a', 'b'], 'y', 1)")
    assert result[:, 2:].rows() == plain[:, 2:].rows()


def test_synthetic_rows_are_counted(run):
    table = LOANS.with_columns(is_synthetic=pl.col("w") > 2)
    expected = audit(table, "a", "y", prediction="p").groups
    assert expected["n_synthetic"].sum() > 0
    assert_frame_equal(
        run("FROM fair_audit('t', ['a'], 'y', 1, prediction := 'p')", table), expected
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[(f"{macro}('loans', ['a'], 'y', 'hired')", "no label is favorable") for macro in MACROS],
        ("fair_plan('loans', ['a'], 'y', 1, target := 'most')", "target must be"),
        ("fair_audit('loans', ['b'], 'y', 1, weight := 'a')", "weight must be"),
        ("fair_audit('loans', ['a'], 'y', 1, prediction := 's')", "prediction holds values"),
    ],
)
def test_bad_input_is_an_error(run, call, message):
    with pytest.raises(duckdb.Error, match=message):
        run(f"FROM {call}")
