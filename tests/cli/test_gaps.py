"""`fairframe gaps` gives what `ff.gaps` does."""

import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import fairframe as ff
from tests.gaps.tables import CHANCES, guessed

CALL = "gaps loans.parquet --sensitive SEX --outcome income"


@pytest.mark.slow
def test_the_options_reach_the_library(run, loans):
    flags = "--reference male --explain school,hours --background age --variable debt --strata race"
    printed = run(f"{CALL} {flags} --hours hours --html gaps.html --excel gaps.xlsx").stdout
    options = {"explain": ["school", "hours"], "background": "age", "variable": "debt"}
    expected = ff.gaps(
        loans, "sex", "income", reference="male", strata="race", hours="hours", **options
    )
    assert printed == f"{expected}\n"
    assert "Figures for a pay report" in Path("gaps.html").read_text(encoding="utf-8")
    assert "Pay report" in openpyxl.load_workbook("gaps.xlsx").sheetnames


def test_probabilities_are_named_with_their_columns(run):
    guessed(500).write_csv("guessed.csv")
    record = json.loads(
        run("gaps guessed.csv --sensitive A=p_a,B=P_B,C=p_c --outcome pay --json").stdout
    )
    means = ff.gaps(guessed(500), CHANCES, "pay").groups["mean"].to_list()
    assert [row["mean"] for row in record["groups"]] == pytest.approx(means)


@pytest.mark.slow
def test_a_models_errors_and_a_baseline(run, loans):
    miss = pl.when(sex="female").then(3_000).otherwise(1_000) * (pl.row_index() % 3).cast(int).sub(
        1
    )
    loans.with_columns(guess=pl.col("income") + miss).write_parquet("loans.parquet")
    call = f"{CALL} --prediction guess"
    assert run(f"{call} --fail-over mae 2500 --html m.html --title Model").stdout.startswith(
        "The mean absolute error of guess"
    )
    assert "<h1>Model</h1>" in Path("m.html").read_text(encoding="utf-8")
    assert "is above 2" in run(f"{call} --fail-over mae_ratio 2", code=1).stderr
    Path("base.json").write_text(run(f"{call} --json").stdout, encoding="utf-8")
    run(f"{call} --baseline base.json")
    loans.with_columns(guess=pl.col("income") + miss**3).write_parquet("loans.parquet")
    assert "fell behind" in run(f"{call} --baseline base.json", code=1).stderr


@pytest.mark.slow
def test_each_column_is_judged_alone_without_intersect(run):
    call = "gaps loans.parquet --sensitive sex,race --outcome income --fail-over mean_gap 0.0001"
    assert " / " in run(call, code=1).stderr
    assert " / " not in run(f"{call} --no-intersect", code=1).stderr


def test_exit_codes(run):
    run(f"{CALL} --fail-over mean_gap 0.5")
    assert (
        "female against male: median_gap"
        in run(f"{CALL} --fail-over median_gap 0.001", code=1).stderr
    )
    assert (
        "--outcome 'job' holds String"
        in run("gaps loans.parquet --sensitive sex --outcome job", code=2).stderr
    )
    run(f"{CALL} --excel loans.parquet", code=2)
    assert "Nothing is checked" in run(f"{CALL} --significant", code=2).stderr
