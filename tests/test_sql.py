"""The public macros, as a plain DuckDB session uses them."""

from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import fisher_exact

import fairframe as ff
from fairframe._audit.api import audit
from tests.audit.tables import BERKELEY, counts, random_table

MACROS = ["fair_plan", "fair_audit", "fair_pairs", "fair_check"]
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
        run(f"FROM {macro}('loans', ['a', 'B'], 'Y', 1)").drop("by", strict=False),
        run(f"FROM {macro}('loans', ['a', 'b'], 'y', 1)").drop("by", strict=False),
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
    rows = [found[:, 2:].drop("against", "by", strict=False).rows() for found in (result, plain)]
    assert sorted(rows[0], key=str) == sorted(rows[1], key=str)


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
        ("fair_audit('loans', ['a'], 'y', 1, reference := 'w')", "reference is not a known group"),
        ("fair_audit('loans', ['a'], 'y', 1, count := 'w')", "count must be"),
        ("fair_audit('loans', ['a'], 'y', 1, cutoff := 0.5)", "need a score"),
        ("fair_audit('loans', ['a'], score := 's', \"select\" := 70)", "between 0 and 1"),
        ("fair_check('loans', ['a'], 'y', 1, equalized_odds_difference := 10)", "between 0 and 1"),
        ("fair_check('loans', ['a'], 'y', 1, impact_ratio := NULL)", "nothing to check"),
        ("fair_audit('loans', ['b'], 'y', 1, weight := 'a')", "weight must be"),
        ("fair_audit('loans', ['a'], 'y', 1, prediction := 's')", "prediction holds values"),
    ],
)
def test_bad_input_is_an_error(run, call, message):
    with pytest.raises(duckdb.Error, match=message):
        run(f"FROM {call}")


def in_sql(options):
    """Named options, as parameters."""
    return "".join(f', "{name}" := ?' for name in options), *options.values()


VISITS = LOANS.with_columns(
    id=pl.when(pl.col("s") > 0.1).then(pl.row_index() // 3),
    people=pl.row_index() % 4,
    day=pl.date(2026, 1 + pl.row_index() % 5, 9),
    team=pl.lit(pl.Series(["red", "Blue", "blue ", None, "red", "Blue"])).gather(
        pl.row_index() % 6
    ),
)


@pytest.mark.parametrize(
    "options",
    [
        {"label": "y", "prediction": "p", "person": "id", "weight": "w"},
        {"label": "y", "count": "people", "reference": {"b": 1, "a": "X"}, "unknown": ["z"]},
        {"label": "s", "favorable": ">=0.4", "prediction": "p", "unknown": []},
        {"label": "y", "score": "s", "select": 0.3, "weight": "w"},
        {"score": "s", "cutoff": 0.6, "person": "id"},
        {"score": "s", "count": "people"},
        {"label": "y", "over": "day", "period": "quarter", "person": "id"},
        {"label": "y", "over": "people"},
    ],
)
def test_every_option_means_what_it_does_in_python(run, options):
    python = audit(VISITS, ["a", "b"], **options)
    expected = python.periods if "over" in options else python.groups
    named, *values = in_sql(options)
    result = run(f"FROM fair_audit('t', ['a', 'b']{named})", VISITS, *values)
    shared = [name for name in expected.columns if name in result.columns]
    assert {"impact_ratio_low", "shortfall", options.get("over", "a")} <= set(shared)
    assert_frame_equal(result.select(shared), expected.select(shared), check_dtypes=False)


def test_strata_are_pooled_as_in_python(run):
    result = run("FROM fair_pairs('t', ['a'], 'y', prediction := 'p', strata := 'team')", VISITS)
    assert_frame_equal(result, audit(VISITS, "a", "y", prediction="p", strata="team").pairs)
    pair = run("FROM fair_pairs('t', ['g'], 'y', count := 'n', strata := 'dept')", BERKELEY)
    assert pair.select("strata_differ", "widest_stratum").row(0) == (True, "A")


@pytest.mark.slow
def test_the_check_returns_the_rows_that_stop_python(run, connection, tmp_path):
    earlier = VISITS.with_columns(p=(pl.col("a") == "x") | (pl.col("w") > 2))
    options = {"label": "y", "prediction": "p"}
    run("FROM fair_audit('t', ['a'], 'y', prediction := 'p')", earlier).write_parquet(
        saved := tmp_path / "baseline.parquet"
    )
    limits = {"equalized_odds_difference": 0.1, "min_rows": 5}
    limits |= {"impact_ratio": 0.95, "conditional_parity_difference": 0.02}
    python = audit(VISITS, "a", **options, strata="team")
    expected = python.checks(**limits, baseline=audit(earlier, "a", **options)).sort("measure", "a")
    named, *values = in_sql({**options, **limits, "strata": "team", "baseline": str(saved)})
    for every, rows in [("true", expected), ("false", expected.filter("stops"))]:
        result = run(f"FROM fair_check('t', ['a']{named}, every := {every})", VISITS, *values)
        assert_frame_equal(result.with_columns(pl.col("against").struct[0].alias("against")), rows)
    assert expected.filter("stops")["measure"].n_unique() >= 3


@pytest.mark.parametrize(
    ("groups", "failing"),
    [
        ({"a": (55, 100), "b": (60, 100), "unknown": (1, 100)}, []),
        ({"a": (24, 28), "b": (18, 60)}, [("b", "fail")]),
        ({"a": (5, 10)}, [("a", "too few")]),
        ({"?": (5, 10)}, [("?", "too few")]),
        ({"a": (0, 0)}, [(None, "too few")]),
    ],
)
def test_a_check_that_cannot_be_made_returns_a_row(run, groups, failing):
    result = run("FROM fair_check('t', ['g'], 'y', count := 'n')", counts(**groups))
    assert result.select("g", "status").rows() == failing


def test_fishers_test_is_right_for_several_rows_at_once(run):
    """DuckDB 1 once gave 1.0 here."""
    table = counts(a=(50, 200), b=(30, 60), c=(10, 40), d=(1, 9))
    p_values = run("FROM fair_audit('t', ['g'], 'y', count := 'n')", table)["p_value"]
    exact = [fisher_exact([[k, n - k], [30, 30]]).pvalue for k, n in [(50, 200), (10, 40), (1, 9)]]
    assert p_values.drop_nulls().to_list() == pytest.approx(exact)


def test_stored_macros_outlive_their_connection(tmp_path):
    with duckdb.connect(tmp_path / "db") as connection:
        connection.from_arrow(LOANS.to_arrow()).create("loans")
        ff.register(connection, stored=True)
    with duckdb.connect(tmp_path / "db", read_only=True) as connection:
        assert connection.sql("SELECT a FROM fair_audit('loans', ['a'], 'p')").pl().height == 4
